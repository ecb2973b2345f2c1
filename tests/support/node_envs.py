"""Envs for jobs on the test cluster."""

import os
import time

import gymnasium
from gymnasium import spaces


class OneStep(gymnasium.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, float(action), True, False, {}


class NoGpus(OneStep):
    """Fails in a job that could take a GPU."""

    def step(self, action):
        assert "SLURM_JOB_ID" not in os.environ or os.environ["CUDA_VISIBLE_DEVICES"] == ""
        return super().step(action)


class Idle(OneStep):
    """Lets time pass at no cost."""

    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


for env in (NoGpus, Idle):
    gymnasium.register(f"{env.__name__}-v0", env, max_episode_steps=5)
