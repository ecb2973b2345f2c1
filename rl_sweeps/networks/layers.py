"""Dense layers over inputs [run, item, width], with separate weights for each run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_sweeps.compute.cpu.rectified import sparse_affine
from rl_sweeps.compute.streams import Streams

NARROW = 1024  # Up to this many inputs, each output's weights are neighbours in memory.


def initial_weight(inputs: int, outputs: int, initial: Streams) -> nn.Parameter:
    """Uniform in +-1/sqrt(inputs). Its layout in memory is part of the checkpoint format."""
    weight = (2 * initial.uniform(inputs, outputs) - 1) / inputs**0.5
    return nn.Parameter(weight.mT.contiguous().mT if inputs <= NARROW else weight)


class Linear(nn.Module):
    skips_zeros = False

    def __init__(self, inputs: int, outputs: int, initial: Streams) -> None:
        super().__init__()
        self.weight = initial_weight(inputs, outputs, initial)
        self.bias = nn.Parameter((2 * initial.uniform(1, outputs) - 1) / inputs**0.5)

    def forward(self, inputs: Tensor, rectified: bool = False) -> Tensor:
        weight, bias = self.weight_and_bias()
        if self.skips_zeros:
            return sparse_affine(inputs, weight, bias, rectified)
        outputs = torch.baddbmm(bias, inputs, weight)
        return outputs.relu_() if rectified else outputs

    def weight_and_bias(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.bias


class Dense(nn.ModuleList):
    """Linear layers, each followed by a ReLU."""

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = layer(features, rectified=True)
        return features


@dataclass(frozen=True)
class LayerFactory:
    """Makes a pack's layers. `exploring` is the exploration rule's kind of layer, for heads."""

    initial: Streams
    exploring: Callable[[int, int, Streams], Linear] = Linear

    def dense(self, widths: Sequence[int], *, exploring: bool = False) -> Dense:
        linear = self.exploring if exploring else Linear
        return Dense(linear(inputs, outputs, self.initial) for inputs, outputs in pairwise(widths))
