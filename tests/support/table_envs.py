"""Envs for the tests of tables and of saved policies."""

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv


class OwnLake(FrozenLakeEnv):
    """With a step of its own it cannot be sampled as a model. It draws in floats."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward, *rest

    def render(self):
        return np.full((8, 8, 3), [1, 0.2, 0])


gymnasium.register(
    "OwnLake-v0", lambda **kwargs: gymnasium.Wrapper(OwnLake(**kwargs)), max_episode_steps=100
)
