"""A torso of residual blocks, in plain torch.nn."""

import math

from torch import nn

from rl_sweeps.config.networks import FeedForwardOption


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.inner = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, features):
        return features + self.inner(self.norm(features))


class Residual(FeedForwardOption):
    width: int = 64
    blocks: int = 1

    def build_torso(self, spec, layers):
        first = nn.Linear(self.stack(spec) * math.prod(spec.shape), self.width)
        blocks = [Block(self.width) for _ in range(self.blocks)]
        return nn.Sequential(nn.Flatten(2), first, *blocks, nn.ReLU())
