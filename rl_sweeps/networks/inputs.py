"""From stored frames [run, item, stack, ...] to what a torso takes, at a usable size."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rl_sweeps.compute.layers import without_scenery
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.envs.frames import Observed, Range

Observation = Tensor | dict[str, Tensor]  # a compound one has a tensor for each part
# The root mean square of Space Invaders' screen, on which torch's start learns well as it is.
SPRITE_SIZE = 0.1
MOST_GAIN = 8  # Random play may show next to nothing of what a game has in store.
# Times the sprites' size. A screen with less is left alone, since its median is largely of sprites.
HARMLESS_SCENERY = 2


class Scale(nn.Module):
    """Maps a vector's range to [-1, 1], and an image's to [0, 1].

    MountainCar's speed is otherwise all but invisible. Given `runs`, the scale is saved with each
    run's weights, which mean nothing without it.
    """

    scale: Tensor
    offset: Tensor

    def __init__(self, array: Observed, span: Range | None, runs: int | None = None) -> None:
        super().__init__()
        is_image = array.observation == "image"
        low, high = torch.tensor(span or ([0.0 if is_image else -1.0], [1.0]))
        size = 1 if is_image else 2
        scale = size / torch.where(high > low, high - low, size)
        offset = -scale * (low if is_image else (high + low) / 2)
        shape = (runs or 1, 1, 1, array.shape[0], *[1] * (len(array.shape) - 1))
        for name, values in (("scale", scale), ("offset", offset)):
            values = values.view(-1, *shape[4:]).expand(shape).clone()
            self.register_buffer(name, values, persistent=runs is not None)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations * self.scale).add_(self.offset)


def scaling(array: Observed, span: Range | None, runs: int | None = None) -> nn.Module:
    return nn.Identity() if array.observation == "discrete" else Scale(array, span, runs)


def _size(pixels: Tensor) -> float:
    return float(pixels.double().square().mean().sqrt())


class Foreground(nn.Module):
    """Takes the scenery out of images, and brings what is left to a standard size.

    Adam moves every weight by about the same step. A filter's hundreds of weights on the scenery
    all move together, and so drown its few on Pong's ball. `samples` are [item, channel, y, x], and
    `bright` is the value of full brightness in them.
    """

    def __init__(self, samples: Tensor, bright: float) -> None:
        super().__init__()
        scenery = samples.median(0).values
        sprites = _size(without_scenery(samples, scenery)) / bright
        gain = SPRITE_SIZE / max(sprites, SPRITE_SIZE / MOST_GAIN)
        if _size(scenery) / bright < HARMLESS_SCENERY * sprites:
            scenery, gain = torch.zeros_like(scenery), 1
        self.scenery, self.gain = nn.Buffer(scenery), nn.Buffer(torch.tensor(gain / bright))

    def forward(self, frames: Tensor) -> Tensor:
        return without_scenery(frames, self.scenery) * self.gain


class Inputs(nn.ModuleList):
    """A module for each of the spec's arrays."""

    def __init__(self, spec: EnvSpec, scales: list[nn.Module]) -> None:
        super().__init__(scales)
        self._names, self._fields, self._masked = list(spec.parts), spec.frame.fields, spec.masked

    def split(self, frames: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Each array [..., stack, *shape], and the actions [..., action] that are legal now."""
        arrays = [
            frames[..., start:stop].view(getattr(torch, dtype)).view(*frames.shape[:-1], *shape)
            for start, stop, shape, dtype in self._fields
        ]
        if not self._masked:
            return arrays or [frames], None
        legal = arrays.pop()[..., -1, :]
        # An episode's last observation may allow nothing, and is still passed through the network.
        return arrays, legal | ~legal.any(-1, keepdim=True)

    def forward(self, arrays: list[Tensor]) -> Observation:
        scaled = [scale(array) for scale, array in zip(self, arrays, strict=True)]
        return dict(zip(self._names, scaled, strict=True)) if self._names else scaled[0]


class SideBySide(nn.ModuleList):
    """The features of each part of a compound observation, joined."""

    def forward(self, parts: Mapping[str, Tensor]) -> Tensor:
        features = [encode(part) for encode, part in zip(self, parts.values(), strict=True)]
        return torch.cat(features, dim=-1)
