"""Envs that bend Gymnasium's rules, or use the parts of it that few do."""

import itertools
import os
import random
import threading
import time
from collections import deque
from random import uniform

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv

UNIT = spaces.Box(0, 1, (2,))
BYTES = spaces.Box(0, 255, (4, 4, 3), np.uint8)
HALF = np.float32([0.5, 0.5])
SCRIPTS = {
    "beyond": {"space": spaces.Discrete(2), "first": 1, "next": 2},
    "negative": {"space": spaces.Discrete(2), "first": 1, "next": -1},
    "fraction": {"space": spaces.Discrete(2), "first": 1, "next": 0.5},
    "entry": {"space": spaces.MultiDiscrete([2, 3]), "first": [0, 0], "next": np.array([2, 0])},
    "scalar": {"next": 0.5},
    "short": {"next": np.float32([0.5])},
    "nan": {"next": np.float32([0, np.nan])},
    "text": {"next": ["0", "1"]},
    "floats_as_bytes": {"space": BYTES, "first": BYTES.low, "next": BYTES.low + 0.5},
    "transposed": {"space": BYTES, "first": BYTES.low, "next": BYTES.low.T},
    "no_key": {"space": spaces.Dict(a=UNIT), "first": {"a": HALF}, "next": {"b": HALF}},
    "bare_reset": {"reset": HALF},
    "four": {"step": (HALF, 0.0, False, {})},
    "rewards": {"step": (HALF, [1.0, 2.0], False, False, {})},
    "no_reward": {"step": (HALF, None, False, False, {})},
    "swapped": {"step": (HALF, False, 0.5, False, {})},
    "long_mask": {"step": (HALF, 0.0, False, False, {"action_mask": [1, 1, 1]})},
    "empty_mask": {"step": (HALF, 0.0, False, False, {"action_mask": [0, 0]})},
    "last_mask": {"step": (HALF, 0.0, True, False, {"action_mask": [0, 0]})},
    "overstepped": {"next": np.float64([1.01, -0.01])},
    "loose": {"step": [[[0.5, 1]], np.float32([2]), 0, np.False_, None]},
    "whole": {"space": spaces.Discrete(2, start=3), "first": np.array([3]), "next": 4.0},
}


class Scripted(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, script):
        self.script = SCRIPTS[script]
        self.observation_space = self.script.get("space", UNIT)

    def reset(self, *, seed=None, options=None):
        return self.script.get("reset", (self.script.get("first", HALF), {}))

    def step(self, action):
        return self.script.get("step", (self.script.get("next"), 0.0, False, False, {}))


class Cue(gymnasium.Env):
    """Pays 1 for saying whether the first entry is in the upper half of its values."""

    action_space = spaces.Discrete(2)

    def __init__(self, bound=1.0, size=1.0, offset=0.0):
        self.observation_space = spaces.Box(-float(bound), float(bound), (2,))
        self.size, self.offset = size, offset

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.random()
        return np.float32([self.offset + self.size * self.cue, 0]), {}

    def step(self, action):
        won = action == (self.cue > 0.5)
        info = {"cue": self.cue} | ({"is_success": True} if won else {})
        return np.float32([self.offset, 0]), float(won), True, False, info


class Drawing(gymnasium.Env):
    """Shows its map and some noise, both drawn from the named source."""

    observation_space, action_space = UNIT, spaces.Discrete(2)

    def __init__(self, source, pause=0.0):
        self.source, self.pause = source, pause
        self.own, self.plain = np.random.default_rng(), random.Random()
        self.map = self.draw()

    def draw(self):
        return {
            "numpy": np.random.rand,
            "normal": np.random.normal,
            "python": lambda: uniform(0, 1),
            "gauss": random.gauss,
            "own": self.own.random,
            "plain": self.plain.random,
            "fresh_plain": lambda: random.Random().random(),
            "fresh": lambda: np.random.default_rng().random(),
        }[self.source]()

    def reset(self, *, seed=None, options=None):
        return np.float32([self.map, self.draw()]), {}

    def step(self, action):
        time.sleep(self.pause)
        seen = np.float32([self.map, self.draw()])
        return seen, float(action), seen[1] > 0.8, False, {"process": os.getpid()}


class Slotted:
    __slots__ = ("resets",)


resets_of_module, slotted = 0, Slotted()
slotted.resets = 0


class Ripening(gymnasium.Env):
    """Its reward rises from 1 to 5 after so many resets, which it counts in the named place."""

    observation_space, action_space = UNIT, spaces.Discrete(2)
    resets_of_class = 0

    def __init__(self, place, after=12, noise=0):
        self.place, self.after, self.noise = place, after, noise
        self.resets, self.seeds, self.lock = 0, deque(), threading.Lock()
        self.hidden = itertools.count(1).__next__ if place == "hidden" else None
        self.process = os.getpid()

    def count(self, seed):
        global resets_of_module
        self.resets += 1
        if self.place == "class" or (self.place == "late" and self.resets > 30):
            Ripening.resets_of_class += 1
            return Ripening.resets_of_class
        if self.place == "module":
            resets_of_module += 1
            return resets_of_module
        if self.place == "slots":
            slotted.resets += 1
            return slotted.resets
        if self.place == "list":
            self.seeds.append(seed)
            return len(self.seeds)
        return self.hidden() if self.hidden else self.resets

    def reset(self, *, seed=None, options=None):
        self.reward, self.left = 5.0 if self.count(seed) > self.after else 1.0, 3
        return HALF, {}

    def step(self, action):
        assert self.process == os.getpid()
        self.left -= 1
        return (
            HALF + (self.noise and np.random.rand() * self.reward),
            self.reward,
            not self.left,
            False,
            {},
        )


class Endless(Cue):
    def step(self, action):
        return np.float32([0, 0]), 1.0, False, False, {}


class Strict(gymnasium.Env):
    """Pays the action's number, allows two of its four at a time, and raises on the others."""

    action_space = spaces.Discrete(4, start=10)

    def __init__(self, discrete=False):
        self.observation_space = spaces.Discrete(3) if discrete else spaces.Box(0, 2, (1,))

    def show(self):
        self.least = int(self.np_random.integers(3))
        mask = np.int8([self.least <= action <= self.least + 1 for action in range(4)])
        seen = np.float32([self.least]) if self.observation_space.shape else self.least
        return seen, {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def step(self, action):
        assert self.least <= action - 10 <= self.least + 1, "an illegal action"
        seen, info = self.show()
        return seen, float(action - 10), False, False, info


class SeeAndRead(gymnasium.Env):
    """Pays 1 for saying whether the picture's bright half is the one that the vector names."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (8, 8, 3), np.uint8),
        more=spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(3), spaces.Text(9)]),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        half, named = self.np_random.integers(2, size=2)
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[4 * half : 4 * half + 4, :, 1] = 200
        self.answer = half == named
        self.seen = {"picture": picture, "more": (np.float32([2 * named - 1]), 2, "words")}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


class Goal(Cue):
    """Needs `size` as a tuple, and would silently never reach a `goal` that is a list."""

    def __init__(self, goal=(0, 0), size=None, label=None):
        super().__init__()
        self.goal, self.shape, self.label = goal, (1,) + (size or ()), label


class RichLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


class LoggingLake(FrozenLakeEnv):
    def step(self, action):
        return super().step(action)


class RepaintedLake(FrozenLakeEnv):
    def __init__(self, successor=3):
        super().__init__()
        self.P[0][0] = [(1.0, successor, 0.0, False)]


for odd in (Scripted, Cue, Drawing, Ripening, Strict, SeeAndRead, Goal):
    gymnasium.register(f"{odd.__name__}-v0", odd, max_episode_steps=20)
for odd in (RichLake, LoggingLake, RepaintedLake):
    gymnasium.register(f"{odd.__name__}-v0", odd, max_episode_steps=100)
gymnasium.register("Endless-v0", Endless)
