"""Dense layers over inputs [run, item, width], with separate weights for each run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.sparse.rectified import multiply_rectified

NARROW = 1024  # inputs
MANY = 32  # items


def affine(inputs: Tensor, weight: Tensor, bias: Tensor, rectified: bool) -> Tensor:
    """`inputs @ weight + bias`, arranged as BLAS does it fastest for this size."""
    if weight.shape[1] <= NARROW and inputs.shape[1] >= MANY:
        # With items as the last axis, layers with few inputs or outputs still fill the vectors.
        outputs = torch.baddbmm(bias.mT, weight.mT, inputs.mT.contiguous())
        return (outputs.relu_() if rectified else outputs).mT
    outputs = torch.baddbmm(bias, inputs, weight)
    return outputs.relu_() if rectified else outputs


def initial_weight(inputs: int, outputs: int, initial: Streams) -> nn.Parameter:
    """Uniform in +-1/sqrt(inputs), laid out in memory as `affine` reads it."""
    weight = (2 * initial.uniform(inputs, outputs) - 1) / inputs**0.5
    return nn.Parameter(weight.mT.contiguous().mT if inputs <= NARROW else weight)


class Linear(nn.Module):
    skips_zeros = False  # set on layers that read the sparse convolutions' output

    def __init__(self, inputs: int, outputs: int, initial: Streams) -> None:
        super().__init__()
        self.weight = initial_weight(inputs, outputs, initial)
        self.bias = nn.Parameter((2 * initial.uniform(1, outputs) - 1) / inputs**0.5)

    def forward(self, inputs: Tensor, rectified: bool = False) -> Tensor:
        if self.skips_zeros:
            outputs = multiply_rectified(inputs, *self.weight_and_bias())
            return outputs.relu() if rectified else outputs
        return affine(inputs, *self.weight_and_bias(), rectified)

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
