"""Dense layers and convolutions as products that skip zeros.

A ReLU zeroes half or more of a layer's inputs, and as much of the gradient of its outputs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.compute.cpu.calls import refuse_second_derivative, run_kernel
from rl_sweeps.compute.cpu.product import Matrices, multiply, multiply_into
from rl_sweeps.compute.cpu.tiles import DEPTH
from rl_sweeps.kernels import lean_kernel


@lean_kernel
def _pass_back(out: np.ndarray, arrived: np.ndarray, passed: np.ndarray, sums: np.ndarray) -> None:
    """The gradient before a ReLU, and its sum over the items, in one pass."""
    runs, items, width = out.shape
    for run in range(runs):
        sums[run] = 0
        for item in range(items):
            for unit in range(width):
                value, stopped = arrived[run, item, unit], out[run, item, unit] <= 0
                passed[run, item, unit] = value = np.float32(0) if stopped else value
                sums[run, 0, unit] += value


def before_relu(arrived: Tensor, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """The gradients of a layer's sums and of its bias. `out` is None where there was no ReLU."""
    refuse_second_derivative()
    if out is None:
        return arrived, arrived.sum(1, keepdim=True)
    gradient, bias_gradient = torch.empty_like(out), out.new_empty(len(out), 1, out.shape[2])
    run_kernel(_pass_back, out, arrived.contiguous(), gradient, bias_gradient)
    return gradient, bias_gradient


class _Layer(torch.autograd.Function):
    """`windows` shows the inputs as the matrix that the weights multiply."""

    @staticmethod
    def forward(
        context: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor,
        windows: Callable[[Tensor], Matrices],
        rectified: bool,
    ) -> Tensor:
        out = multiply(windows(inputs), Matrices(weight), bias, rectified)
        context.windows, context.is_shared = windows, bias.shape[1] == 1
        context.save_for_backward(inputs, weight, out if rectified else None)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight, out), (arrived,) = context.saved_tensors, gradients
        gradient, bias_gradient = before_relu(arrived, out)
        errors, seen, weights = Matrices(gradient), context.windows(inputs), Matrices(weight)
        # The side with zeros goes on the left. If both have, the weights' layout decides.
        if weights.by_rows or (out is None and context.windows is not Matrices):
            weight_gradient = multiply(seen.transposed(), errors)
        else:
            weight_gradient = multiply(errors.transposed(), seen).mT
        input_gradient = None
        if context.needs_input_grad[0] and context.windows is Matrices:
            input_gradient = multiply(errors, weights.transposed())
        elif context.needs_input_grad[0]:
            input_gradient = torch.zeros_like(inputs)
            overlapping = context.windows(input_gradient)
            multiply_into(overlapping, errors, weights.transposed(), addend=overlapping)
        return (
            input_gradient,
            weight_gradient,
            bias_gradient if context.is_shared else gradient,
            None,
            None,
        )


def sparse_affine(inputs: Tensor, weight: Tensor, bias: Tensor, rectified: bool) -> Tensor:
    """`inputs @ weight + bias` for inputs [run, item, width], with a ReLU if `rectified`."""
    return _Layer.apply(inputs, weight, bias, Matrices, rectified)


def _windows(planes: Tensor, size: int, stride: int) -> Matrices:
    """Rows [item, y, x] and columns [window's row, its pixels], of planes [item, y, x, channel]."""
    windows = planes.unfold(1, size, stride).unfold(2, size, stride)
    return Matrices(windows.permute(0, 1, 2, 4, 5, 3).flatten(4)[None], row_axes=3)


def fits(planes: Tensor, layer: nn.Conv2d) -> bool:
    """Whether each row of a window is whole tiles, as in the later Nature convolutions."""
    row = layer.kernel_size[0] * planes.shape[1]
    return layer.padding == (0, 0) and (layer.kernel_size[0], row) in (
        (4, 2 * DEPTH),
        (3, 3 * DEPTH),
    )


def sparse_convolution(planes: Tensor, layer: nn.Conv2d, rectified: bool) -> Tensor:
    """`layer(planes)` for a layer that `fits`, with a ReLU if `rectified`."""
    size, stride = layer.kernel_size[0], layer.stride[0]
    outputs = _Layer.apply(
        planes.permute(0, 2, 3, 1).contiguous(),
        layer.weight.permute(0, 2, 3, 1).flatten(1).T[None],
        layer.get_parameter("bias").view(1, 1, -1),
        partial(_windows, size=size, stride=stride),
        rectified,
    )
    sides = [(side - size) // stride + 1 for side in planes.shape[2:]]
    return outputs.view(len(planes), *sides, -1).permute(0, 3, 1, 2)
