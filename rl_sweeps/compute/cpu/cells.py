"""A 3x3 convolution with 16 filters, from the cells of a grid that are not zero.

In MinAtar that is about one in ten. Each adds its taps to the outputs around it, so no patches
are ever laid out.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.cpu.calls import run_kernel
from rl_sweeps.compute.cpu.lanes import (
    add_scaled,
    at_least,
    load,
    load_first,
    lowest_bit,
    nonzero_bits,
    store,
)
from rl_sweeps.compute.cpu.rectified import before_relu
from rl_sweeps.kernels import kernel

FILTERS, SIZE = 16, 3
LANES = 64


@kernel
def _visit_cells(planes: np.ndarray, taps: np.ndarray, outputs: np.ndarray, forward: bool) -> None:
    """Add each cell times its taps to the outputs, or times its outputs to the taps."""
    channels, height, width = planes.shape
    rows, columns = height - SIZE + 1, width - SIZE + 1
    cells = planes.reshape(-1)
    for start in range(0, len(cells), LANES):
        picks = nonzero_bits(load_first(cells, start, len(cells) - start, LANES))
        while picks:
            cell = np.uint32(start + lowest_bit(picks))
            picks &= picks - 1
            line = np.uint32(cell // np.uint32(width))
            channel = np.int64(line // np.uint32(height))
            y, x = np.int64(line) - channel * height, np.int64(cell) - np.int64(line) * width
            for down in range(max(0, y - rows + 1), min(SIZE, y + 1)):
                for right in range(max(0, x - columns + 1), min(SIZE, x + 1)):
                    tap = ((down * SIZE + right) * channels + channel) * FILTERS
                    at = ((y - down) * columns + x - right) * FILTERS
                    weights, values = load(taps, tap, FILTERS), load(outputs, at, FILTERS)
                    if forward:
                        store(outputs, at, add_scaled(values, cells[cell], weights))
                    else:
                        store(taps, tap, add_scaled(weights, cells[cell], values))


@kernel
def _forward(
    planes: np.ndarray, taps: np.ndarray, bias: np.ndarray, floor: float, out: np.ndarray
) -> None:
    for run, item in np.ndindex(planes.shape[:2]):
        outputs, first = out[run, item], load(bias, run * FILTERS, FILTERS)
        for at in range(0, outputs.size, FILTERS):
            store(outputs, at, first)
        _visit_cells(planes[run, item], taps[run], outputs, True)
        for at in range(0, outputs.size, FILTERS):
            store(outputs, at, at_least(load(outputs, at, FILTERS), floor))


@kernel
def _backward(planes: np.ndarray, gradient: np.ndarray, taps: np.ndarray) -> None:
    taps.fill(0)
    for run, item in np.ndindex(planes.shape[:2]):
        _visit_cells(planes[run, item], taps[run], gradient[run, item], False)


class _Cells(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, planes: Tensor, taps: Tensor, bias: Tensor, relu: bool) -> Tensor:
        runs, items, _, height, width = planes.shape
        out = torch.empty(runs, items, (height - SIZE + 1) * (width - SIZE + 1), FILTERS)
        run_kernel(_forward, planes, taps, bias, 0.0 if relu else -np.inf, out)
        context.save_for_backward(planes, taps, out.flatten(1, 2) if relu else None)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (planes, taps, out), (arrived,) = context.saved_tensors, gradients
        gradient, bias_gradient = before_relu(arrived.flatten(1, 2), out)
        tap_gradient = torch.empty_like(taps)
        run_kernel(_backward, planes, gradient.contiguous().view(arrived.shape), tap_gradient)
        return None, tap_gradient, bias_gradient, None


def sparse_patches(planes: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    return _Cells.apply(planes.contiguous(), weight.contiguous(), bias.contiguous(), relu)
