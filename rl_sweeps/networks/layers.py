"""Dense layers over inputs [run, item, width], with separate weights for each run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_sweeps.compute.layers import affine, normalize
from rl_sweeps.compute.separate import Separate
from rl_sweeps.compute.streams import GlobalGenerators, Streams

NARROW = 1024  # Up to this many inputs, each output's weights are neighbours in memory.


def initial_weight(inputs: int, outputs: int, initial: Streams) -> nn.Parameter:
    """Uniform in +-1/sqrt(inputs)."""
    weight = (2 * initial.uniform(inputs, outputs) - 1) / inputs**0.5
    return nn.Parameter(weight.mT.contiguous().mT if inputs <= NARROW else weight)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, initial: Streams) -> None:
        super().__init__()
        self.weight = initial_weight(inputs, outputs, initial)
        self.bias = nn.Parameter((2 * initial.uniform(1, outputs) - 1) / inputs**0.5)

    def forward(self, inputs: Tensor, relu: bool = False) -> Tensor:
        return affine(inputs, *self.weight_and_bias(), relu)

    def weight_and_bias(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.bias


class LayerNorm(nn.Module):
    """Ba et al. (2016), over the last axis."""

    def __init__(self, width: int, runs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(runs, 1, width))
        self.bias = nn.Parameter(torch.zeros(runs, 1, width))

    def forward(self, inputs: Tensor, relu: bool = False) -> Tensor:
        return normalize(inputs, self.weight, self.bias, relu)


class Normed(nn.Module):
    """A linear layer with a LayerNorm before its ReLU."""

    def __init__(self, linear: Linear) -> None:
        super().__init__()
        runs, _, width = linear.weight.shape
        self.linear, self.norm = linear, LayerNorm(width, runs)

    def forward(self, inputs: Tensor, relu: bool = False) -> Tensor:
        return self.norm(self.linear(inputs), relu)


class Dense(nn.ModuleList):
    """Linear layers, each followed by a ReLU."""

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = layer(features, relu=True)
        return features


@dataclass(frozen=True)
class LayerFactory:
    """Makes a pack's layers. `exploring` is the exploration rule's kind of layer, for heads."""

    initial: Streams
    exploring: Callable[[int, int, Streams], Linear] = Linear
    layer_norm: bool = False
    generators: GlobalGenerators | None = None  # None within `separately`, where they are in use

    def dense(self, widths: Sequence[int], *, exploring: bool = False) -> Dense:
        linear = self.exploring if exploring else Linear
        layers = [linear(inputs, outputs, self.initial) for inputs, outputs in pairwise(widths)]
        return Dense(map(Normed, layers) if self.layer_norm else layers)

    def separately(self, build: Callable[["LayerFactory"], nn.Module]) -> nn.Module:
        """For modules with no run axis in their weights, such as torch's own."""
        if self.generators is None:
            return build(self)
        modules = []
        for run in range(len(self.initial.seeds)):
            with self.generators.in_use(run):
                modules.append(
                    build(replace(self, initial=self.initial.only(run), generators=None))
                )
        return Separate(modules)
