"""The user's code behind tests/stored. Its behaviour must never change."""

import gymnasium
import numpy as np
from torch import nn

from rl_sweeps.config.networks import FeedForwardOption


class Guess(gymnasium.Env):
    """Pays for saying whether the first number shown is above the last."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, space, largest):
        self.observation_space, self._largest = space, largest

    def _show(self):
        space = self.observation_space
        self._shown = (self.np_random.random(space.shape) * self._largest).astype(space.dtype)
        return self._shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show(), {}

    def step(self, action):
        reward = float(action == (self._shown.flat[0] > self._shown.flat[-1]))
        return self._show(), reward, False, False, {}


class Shrink(nn.Module):
    def forward(self, screens):
        return screens[..., ::12, ::12].flatten(2) / 64


class TinyScreenTorso(FeedForwardOption):
    """The usual convolutions would make a checkpoint of more than a megabyte."""

    def build_torso(self, spec, layers):
        return nn.Sequential(Shrink(), nn.Linear(self.stack(spec) * 49, 4), nn.Tanh())


for name, space, largest in (
    ("LooseBounds-v0", gymnasium.spaces.Box(-1000, 1000, (3,)), 1),
    ("SixPlanes-v0", gymnasium.spaces.Box(0, 255, (10, 10, 6), np.uint8), 100),
):
    gymnasium.register(name, lambda s=space, n=largest: Guess(s, n), max_episode_steps=7)
