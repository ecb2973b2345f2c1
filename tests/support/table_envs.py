"""Envs for the tests of tables and of saved policies."""

import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv


def own_lake(**kwargs):
    """The wrapper changes nothing, but it keeps the lake from being sampled as a model."""
    return gymnasium.Wrapper(FrozenLakeEnv(**kwargs))


gymnasium.register("OwnLake-v0", own_lake, max_episode_steps=100)
