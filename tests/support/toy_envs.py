"""Small envs whose right answers are known."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counting(gymnasium.Env):
    """Shows its step count, and pays it. It ends after a random length if `longest` is given."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, longest=None):
        self.longest = longest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        self.length = self.np_random.integers(1, self.longest + 1) if self.longest else np.inf
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), float(self.count), self.count >= self.length, False, {}


class Recall(gymnasium.Env):
    """Shows a cue on the first step only, and pays 1 for repeating it on the fourth."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        return np.float32([0, self.time / 4]), float(over and action == self.cue), over, False, {}


class Faulty(Recall):
    """Misbehaves on its 100th step, for as long as the file `while_exists` does."""

    def __init__(self, fault="none", while_exists="/"):
        self.fault, self.steps = fault if Path(while_exists).exists() else "none", 0

    def step(self, action):
        self.steps += 1
        observation, reward, *rest = super().step(action)
        if self.steps == 100:
            if self.fault == "raise":
                raise RuntimeError("the simulator broke")
            if self.fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(600)
        return observation, np.nan if self.fault == "poison" else reward, *rest


class Unrepeatable(Counting):
    def step(self, action):
        observation, *rest = super().step(action)
        return observation + os.urandom(1)[0] / 256, *rest


class Showing(gymnasium.Env):
    """Shows random samples of one of several kinds of space."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space):
        self.observation_space = {
            "rgb": spaces.Box(0, 255, (40, 48, 3), np.uint8),
            "small": spaces.Box(0, 1, (2, 7, 7)),
            "dict": spaces.Dict(place=spaces.Box(0, 1, (2,)), colour=spaces.Discrete(3)),
            "tuple": spaces.Tuple([spaces.Discrete(2, start=5), spaces.Discrete(3)]),
        }[space]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), float(action), False, False, {}


class Modelled(gymnasium.Env):
    """One state and a published model. Action 0 stays, and action 1 may leave."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, staying=0.0, leaving=0.0, can_leave=True):
        self.initial_state_distrib = [1.0]
        self.P = {0: {0: [(1.0, 0, staying, False)], 1: [(1.0, 0, leaving, can_leave)]}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return *self.P[0][action][0][1:], False, {}


class Misdescribed(Modelled):
    def step(self, action):
        return 0, 5.0, True, False, {}


for toy in (Counting, Recall, Faulty, Unrepeatable, Showing, Modelled, Misdescribed):
    limit = None if issubclass(toy, Modelled) else 50
    gymnasium.register(f"{toy.__name__}-v0", toy, max_episode_steps=limit)
