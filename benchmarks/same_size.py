"""The built-in CartPole torso, as a user would write it."""

from torch import nn

from rl_sweeps.config.networks import FeedForwardOption


class Torso(FeedForwardOption):
    def build_torso(self, spec, layers):
        return nn.Sequential(nn.Flatten(2), nn.Linear(4, 120), nn.LayerNorm(120), nn.ReLU())
