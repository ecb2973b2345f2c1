"""Envs for the tests of tables and of saved policies."""

from copy import deepcopy

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import BlackjackEnv, FrozenLakeEnv

SPACES = {
    "offset": spaces.Discrete(2, start=10),
    "hand": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(4), spaces.Discrete(2)]),
    "dials": spaces.MultiDiscrete([2, 3], start=[5, -1]),
    "switches": spaces.MultiBinary(2),
    "matrix": spaces.Box(-5, 5, (2, 3), np.float64),
    "planes": spaces.Box(0, 255, (10, 10, 6), np.uint8),
    "grey": spaces.Box(0, 255, (8, 8), np.uint8),
    "fields": spaces.Dict(a=spaces.Box(0, 9, (2,)), b=spaces.MultiDiscrete([2, 3], start=[1, 1])),
    "mixed": spaces.Dict(
        picture=spaces.Box(0, 255, (8, 6, 3), np.uint8),
        more=spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(3, start=2), spaces.Text(4)]),
    ),
}


class OwnLake(FrozenLakeEnv):
    """With a step of its own it cannot be sampled as a model. It draws in floats."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward, *rest

    def render(self):
        return np.full((8, 8, 3), [1, 0.2, 0])


class RichBlackjack(BlackjackEnv):
    def step(self, action):
        hand, reward, *rest = super().step(action)
        return hand, 10 * reward, *rest


class Doors(gymnasium.Env):
    """One room whose mask changes. Door n pays n, and the last is never open."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(4)

    def _open(self, doors):
        self.mask = np.isin(range(4), doors)
        return {"action_mask": self.mask, "is_success": not doors}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return 0, self._open([0, 2])

    def step(self, action):
        assert self.mask[action], "an illegal action"
        self.age += 1
        doors = {1: [1], 2: [0, 1], 3: []}[self.age]
        return 0, float(action), not doors, False, self._open(doors)


class Shortcut(gymnasium.Env):
    """A corridor that costs 1 a step. Its table also has a free way out, which is masked."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)
    initial_state_distrib = (1.0, 0, 0)

    def __init__(self):
        self.P = {s: [[(1.0, 2, 0.0, True)], [(1.0, min(s + 1, 2), -1.0, s > 0)]] for s in range(3)}

    def action_mask(self, state):
        return np.int8([0, 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {"action_mask": self.action_mask(0)}

    def step(self, action):
        ((_, self.s, reward, over),) = self.P[self.s][action]
        return self.s, reward, over, False, {"action_mask": self.action_mask(self.s)}


class Random(gymnasium.Env):
    """Shows samples of the named space, and refuses any action outside its own."""

    def __init__(self, sees, takes="offset"):
        self.observation_space, self.action_space = deepcopy(SPACES[sees]), SPACES[takes]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return self.observation_space.sample(), 1.0, False, False, {}


for toy in (OwnLake, RichBlackjack, Doors, Shortcut, Random):
    gymnasium.register(f"{toy.__name__}-v0", toy, max_episode_steps=100)
