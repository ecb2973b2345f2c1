"""Encoders, from one array of an observation [run, item, stack, ...] to [run, item, width]."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from rl_sweeps.compute.cpu.cells import FILTERS, SIZE
from rl_sweeps.compute.layers import (
    compile_grid_kernels,
    convolve,
    convolve_grids,
    convolve_screens,
    convolve_sprites,
    normalize,
)
from rl_sweeps.networks.inputs import Foreground
from rl_sweeps.networks.layers import LayerFactory, Linear, Normed

IMPALA_FILTERS = (16, 32, 32)
CONTRAST_GAIN = 4  # sprites fill a small part of a window, and differ little from the background


class Encoder(nn.Module):
    """`scale` is for one that is given raw observations."""

    def __init__(self, scale: nn.Module | None) -> None:
        super().__init__()
        self.scale = scale or nn.Identity()


class Vector(Encoder):
    def forward(self, observations: Tensor) -> Tensor:
        return self.scale(observations).flatten(2)


class OneHot(nn.Module):
    def __init__(self, states: int) -> None:
        super().__init__()
        self.states = nn.Buffer(torch.arange(states), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations[..., None] == self.states).flatten(2).float()


class Patches(Encoder):
    """MinAtar's one convolution (Young and Tian 2019), as a dense layer over 3x3 patches."""

    def __init__(self, channels: int, scale: nn.Module | None, layers: LayerFactory) -> None:
        super().__init__(scale)
        self.filters = layers.dense([channels * SIZE**2, FILTERS])
        compile_grid_kernels()

    def forward(self, observations: Tensor) -> Tensor:
        planes, layer = (
            self.scale(observations).flatten(2, 3),
            cast(Linear | Normed, self.filters[0]),
        )
        if isinstance(layer, Normed):
            sums = convolve_grids(planes, *layer.linear.weight_and_bias()).flatten(1, 2)
            return layer.norm(sums, relu=True).view(*planes.shape[:2], -1)
        return convolve_grids(planes, *layer.weight_and_bias(), relu=True).flatten(2)


class ChannelNorm(nn.LayerNorm):
    """Over each pixel's channels, as in PQN (Gallici et al. 2025)."""

    def forward(self, planes: Tensor, relu: bool = False) -> Tensor:
        pixels = planes.permute(0, 2, 3, 1)
        # Each image stands in for a run, so that threads can share the images out.
        weight, bias = (each.expand(len(planes), 1, -1) for each in (self.weight, self.bias))
        normed = normalize(pixels.flatten(1, 2), weight, bias, relu)
        return normed.view_as(pixels).permute(0, 3, 1, 2)


def _convolution(channels: int, filters: int, size: int, stride: int, padding: int) -> nn.Conv2d:
    layer = nn.Conv2d(channels, filters, size, stride, padding)
    return layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _activation(channels: int, layer_norm: bool) -> nn.Module:
    return nn.Sequential(ChannelNorm(channels), nn.ReLU()) if layer_norm else nn.ReLU()


@torch.no_grad()
def _start_from_contrast(first: nn.Conv2d, *rest: nn.Conv2d) -> None:
    """He et al.'s (2015) scale, with first filters that sum to zero.

    From torch's start, the features are almost all background, and a learner spends its first
    thousands of updates on finding Pong's ball.
    """
    for layer in (first, *rest):
        layer.weight.mul_(math.sqrt(6))  # from +-1/sqrt(fan_in) to a variance of 2/fan_in
        layer.get_parameter("bias").zero_()
    first.weight.sub_(first.weight.mean((1, 2, 3), keepdim=True)).mul_(CONTRAST_GAIN)


def _flat(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(1)[None]


class Convolutions(Encoder):
    """Those of Mnih et al. (2015), or of other `shapes`, for one run. `screens` are Atari's."""

    def __init__(
        self,
        channels: int,
        scale: nn.Module | None,
        shapes: list[tuple[int, int, int, int]],
        *,
        screens: bool = False,
        layer_norm: bool = False,
        contrast: bool = False,
        foreground: Foreground | None = None,
    ) -> None:
        super().__init__(None if screens else scale)
        widths = [channels, *(filters for filters, *_ in shapes)]
        layers = [_convolution(width, *shape) for width, shape in zip(widths, shapes, strict=False)]
        if contrast:
            _start_from_contrast(*layers)
        self.layers, self.screens, self.foreground = nn.ModuleList(layers), screens, foreground
        self.norms = nn.ModuleList(map(ChannelNorm, widths[1:] if layer_norm else []))

    def _first(self, frames: Tensor, layer: nn.Conv2d, relu: bool) -> Tensor:
        ground = self.foreground
        if not self.screens:
            return convolve((ground(frames) if ground else frames).flatten(1, 2), layer, relu)
        if ground:
            return convolve_sprites(frames.flatten(1, 2), ground.scenery, ground.gain, layer, relu)
        return convolve_screens(frames.flatten(1, 2), layer, relu)

    def forward(self, observations: Tensor) -> Tensor:
        planes = self.scale(observations)[0]
        for index, layer in enumerate(cast(list[nn.Conv2d], self.layers)):
            planes = (convolve if index else self._first)(planes, layer, relu=not self.norms)
            if self.norms:
                planes = self.norms[index](planes, relu=True)
        return _flat(planes)


class Residual(nn.Sequential):
    def __init__(self, channels: int, layer_norm: bool) -> None:
        super().__init__()
        for _ in range(2):
            self.append(_activation(channels, layer_norm))
            self.append(_convolution(channels, channels, 3, 1, 1))

    def forward(self, planes: Tensor) -> Tensor:
        return planes + super().forward(planes)


class Impala(Encoder):
    """Three stages of a convolution, a pooling and two residual blocks (Espeholt et al. 2018)."""

    def __init__(
        self,
        channels: int,
        scale: nn.Module | None,
        width: int,
        *,
        layer_norm: bool,
        contrast: bool,
        foreground: Foreground | None,
    ) -> None:
        super().__init__(scale)
        self.foreground = foreground or nn.Identity()
        self.layers = nn.Sequential()
        for filters in (width * each for each in IMPALA_FILTERS):
            self.layers.extend([_convolution(channels, filters, 3, 1, 1), nn.MaxPool2d(3, 2, 1)])
            self.layers.extend(Residual(filters, layer_norm) for _ in range(2))
            channels = filters
        self.layers.append(_activation(channels, layer_norm))
        if contrast:
            _start_from_contrast(cast(nn.Conv2d, self.layers[0]))

    def forward(self, observations: Tensor) -> Tensor:
        planes = self.foreground(self.scale(observations))[0].flatten(1, 2)
        return _flat(self.layers(planes.contiguous(memory_format=torch.channels_last)))
