"""Putting a network together, from plain numbers and from whatever parts a user supplies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.layers import plain_torch
from rl_sweeps.compute.separate import only
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.envs.frames import Observed, Range
from rl_sweeps.errors import UserError
from rl_sweeps.networks import torsos
from rl_sweeps.networks.cores import LSTM, NoMemory
from rl_sweeps.networks.inputs import Foreground, Inputs, SideBySide, scaling
from rl_sweeps.networks.layers import LayerFactory
from rl_sweeps.networks.network import Network
from rl_sweeps.networks.shapes import NATURE, SMALL, is_grid, is_large_image

TorsoBuilder = Callable[[LayerFactory], nn.Module]


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    spec: EnvSpec
    stack: int
    widths: Sequence[int]  # The last is the head's hidden layer, or the LSTM.
    after_lstm: Sequence[int] | None = None  # None is a network without memory.
    images: str = "auto"
    impala_width: int = 1
    conv_init: str = "fan_in"
    layer_norm: bool = False
    input_range: Range | None = None  # in place of the env's
    raw_inputs: bool = False
    own_torso: TorsoBuilder | None = None

    def build(
        self,
        layers: LayerFactory,
        head: Callable[[Sequence[int], LayerFactory], nn.Module],
        hardware: Hardware,
    ) -> Network:
        layers, runs = replace(layers, layer_norm=self.layer_norm), len(layers.initial.seeds)
        scales = [
            nn.Identity()
            if self._is_raw()
            else scaling(array, self.input_range or array.usual_range, runs)
            for array in self.spec.arrays
        ]
        inputs = Inputs(self.spec, scales)

        def own_torso(alone: LayerFactory) -> nn.Module:
            assert self.own_torso
            torso = self.own_torso(alone)
            if any(map(nn.parameter.is_lazy, torso.parameters())):
                torso.eval()(only(inputs(self._blanks(runs)), 0))  # It draws its weights only now.
            return torso

        torso = layers.separately(own_torso) if self.own_torso else self.torso(layers)
        features = _width(torso, inputs(self._blanks(runs)), runs)
        core: nn.Module = NoMemory()
        widths = [features, self.widths[-1]]
        if self.after_lstm is not None:
            core, widths = LSTM(features, widths[1], layers.initial), [widths[1], *self.after_lstm]
        network = Network(inputs, torso, core, head(widths, layers), hardware.bf16)
        return network.to(hardware.device).train()

    def torso(self, layers: LayerFactory) -> nn.Module:
        """The built-in one: an encoder for each array, and all but the last hidden layer."""
        runs, arrays = len(layers.initial.seeds), self.spec.arrays
        encoders = [self._encoder(array, layers) for array in arrays]
        width = sum(
            _width(encode, blank if self._is_raw() else scaling(array, None)(blank), runs)
            for encode, array, blank in zip(encoders, arrays, self._blanks(runs), strict=True)
        )
        encoder = SideBySide(encoders) if self.spec.parts else encoders[0]
        return nn.Sequential(encoder, layers.dense([width, *self.widths[:-1]]))

    def _takes_screens(self) -> bool:
        """The first convolution then reads Atari's bytes themselves."""
        usual = self.raw_inputs or not self.own_torso
        return usual and self.spec.flat_colours and self.images in ("auto", "nature")

    def _is_raw(self) -> bool:
        return self.raw_inputs or self._takes_screens()

    def _encoder(self, array: Observed, layers: LayerFactory) -> nn.Module:
        if array.states is not None:
            return torsos.OneHot(array.states)
        is_image, declared = array.observation == "image", self.input_range or array.bounds
        if is_image and declared:
            declared = (0.0,), declared[1]
        scale = scaling(array, declared) if self._is_raw() else None
        if not is_image:
            return torsos.Vector(scale)
        channels = self.stack * array.shape[0]
        is_plain_grid = is_grid(array) and self.conv_init == "fan_in"
        if self.images == "minatar" or (self.images == "auto" and is_plain_grid):
            return torsos.Patches(channels, scale, layers)

        def convolutions(_: LayerFactory) -> nn.Module:
            style: dict[str, Any] = {
                "layer_norm": self.layer_norm,
                "contrast": self.conv_init == "contrast",
                "foreground": self._foreground(array, scale),
            }
            if self.images == "impala":
                return torsos.Impala(channels, scale, self.impala_width, **style)
            shapes, screens = NATURE if is_large_image(array) else SMALL, self._takes_screens()
            return torsos.Convolutions(channels, scale, shapes, screens=screens, **style)

        return layers.separately(convolutions)

    def _foreground(self, array: Observed, scale: nn.Module | None) -> Foreground | None:
        """`scale` is the encoder's own, if its inputs have had none."""
        if self.conv_init != "foreground" or not array.find_samples:
            return None
        samples = torch.tensor(array.find_samples())
        if self._takes_screens():
            return Foreground(samples, bright=255)
        scale = scale or scaling(array, self.input_range or array.usual_range)
        return Foreground(scale(samples)[0, 0], bright=1)

    def _blanks(self, runs: int) -> list[torch.Tensor]:
        return [
            torch.zeros(runs, 2, self.stack, *array.shape, dtype=getattr(torch, array.dtype))
            for array in self.spec.arrays
        ]


@torch.no_grad()
def _width(torso: nn.Module, blanks: Any, runs: int) -> int:
    with torch.random.fork_rng(devices=[]), plain_torch():  # A GPU run needs no CPU kernels.
        shape = torso.eval()(blanks).shape
    if len(shape) != 3 or shape[:2] != (runs, 2):
        raise UserError(
            "A torso has to return [1, item, width]. For 2 items, this one returned "
            f"{[shape[0] // runs, *shape[1:]]}."
        )
    return shape[2]
