"""From raw observations [run, item, stack, ...] to features [run, item, width]."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from rl_sweeps.compute.cpu.pixels import convolve_pixels
from rl_sweeps.compute.cpu.rectified import convolve_rectified
from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.networks.layers import LayerFactory

NATURE_MIN_SIDE = 36  # the Nature convolutions shrink anything smaller to nothing
CONTRAST_GAIN = 4  # sprites fill a small part of a window, and differ little from the background


class Vector(nn.Module):
    """Brings entries to a common size: MountainCar's speed is otherwise all but invisible."""

    def __init__(self, spec: EnvSpec, stack: int, sizes: Sequence[float] | None) -> None:
        super().__init__()
        bounds = ([-size for size in sizes], sizes) if sizes else spec.bounds
        low, high = torch.tensor(bounds or ([-1.0], [1.0]))
        self.width = stack * math.prod(spec.shape)
        self.scale = nn.Buffer(2 / torch.where(high > low, high - low, 2.0), persistent=False)
        self.offset = nn.Buffer(-self.scale * (high + low) / 2, persistent=False)
        self.rescales = bounds is not None

    def forward(self, observations: Tensor) -> Tensor:
        if self.rescales:
            observations = (observations * self.scale).add_(self.offset)
        return observations.flatten(2)


class OneHot(nn.Module):
    def __init__(self, states: int, stack: int) -> None:
        super().__init__()
        self.width = states * stack
        self.states = nn.Buffer(torch.arange(states), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations[..., None] == self.states).flatten(2).float()


class Convolutions(nn.Module):
    """The three of Mnih et al. (2015), or two padded ones for small images. One run only."""

    def __init__(self, spec: EnvSpec, stack: int) -> None:
        super().__init__()
        channels, *sides = spec.shape
        if min(sides) >= NATURE_MIN_SIDE:
            shapes = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)]
        else:
            shapes = [(16, 3, 1, 1), (32, 3, 2, 1)]
        channels *= stack
        self.layers = nn.ModuleList()
        for filters, size, stride, padding in shapes:
            self.layers.append(nn.Conv2d(channels, filters, size, stride, padding))
            channels, sides = filters, [(side + 2 * padding - size) // stride + 1 for side in sides]
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.width = channels * math.prod(sides)
        self.scale = 1 / (spec.bounds[1][0] or 1) if spec.bounds else 1.0
        self.skips_background = self.skips_zeros = False

    @torch.no_grad()
    def start_from_contrast(self) -> None:
        """He et al.'s (2015) scale, with first filters that sum to zero.

        From torch's start, the features are almost all background, and a learner spends its first
        thousands of updates on finding Pong's ball.
        """
        layers = cast(list[nn.Conv2d], self.layers)
        for layer in layers:
            layer.weight.mul_(math.sqrt(6))  # from +-1/sqrt(fan_in) to a variance of 2/fan_in
            layer.get_parameter("bias").zero_()
        first = layers[0].weight
        first.sub_(first.mean((1, 2, 3), keepdim=True)).mul_(CONTRAST_GAIN)

    def forward(self, observations: Tensor) -> Tensor:
        planes = observations[0].flatten(1, 2)
        first, *rest = cast(list[nn.Conv2d], self.layers)
        if self.skips_background:
            planes = convolve_pixels(planes, first.weight, first.bias, self.scale)
        else:
            planes = planes.contiguous(memory_format=torch.channels_last)
            planes = first(planes * self.scale).relu_()
        for layer in rest:
            planes = (
                convolve_rectified(planes, layer) if self.skips_zeros else layer(planes).relu_()
            )
        return planes.permute(0, 2, 3, 1).flatten(1)[None]


def default_torso(option: FeedForwardOption, spec: EnvSpec, layers: LayerFactory) -> nn.Module:
    encoder: Vector | OneHot | Convolutions
    if spec.states is not None:
        encoder = OneHot(spec.states, option.stack(spec))
    elif spec.observation == "image":
        encoder = Convolutions(spec, option.stack(spec))
        if option.conv_init == "contrast":
            encoder.start_from_contrast()
    else:
        encoder = Vector(spec, option.stack(spec), option.input_scale)
    return nn.Sequential(encoder, layers.dense([encoder.width, *option.widths(spec)[:-1]]))
