"""A 3x3 convolution with 16 filters, from the cells of a grid that are not zero.

In MinAtar that is about one in ten. Each adds its taps to the outputs around it, so no patches
are ever laid out.
"""

from functools import lru_cache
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
    scratch,
    store,
)
from rl_sweeps.compute.cpu.rectified import before_relu
from rl_sweeps.kernels import kernel, lean_kernel

FILTERS, SIZE = 16, 3
MARGIN, ROW, LANES = SIZE - 1, SIZE * FILTERS, 64
Layout = tuple[np.ndarray, np.ndarray, np.ndarray]


@lru_cache(maxsize=16)
def _layout(channels: int, height: int, width: int) -> Layout:
    """Each cell's first tap and first output; each real output's place; each tap's in the weight.

    A margin takes what border cells add, so that all cells are treated alike. A tap's row then
    meets three neighbouring outputs, which is why taps are kept as [channel, -down, -right].
    """
    channel, y, x = np.indices((channels, height, width)).reshape(3, -1)
    places = np.arange((height + MARGIN) * (width + MARGIN)).reshape(height + MARGIN, -1) * FILTERS
    cells = np.stack([channel * SIZE * ROW, places[y, x]], axis=1)
    taps = np.arange(SIZE**2 * channels).reshape(SIZE, SIZE, channels)[::-1, ::-1] * FILTERS
    return cells, places[MARGIN:height, MARGIN:width].flatten(), taps.transpose(2, 0, 1).flatten()


@lean_kernel
def _visit_cells(
    values: np.ndarray,
    cells: np.ndarray,
    taps: np.ndarray,
    padded: np.ndarray,
    stride: int,
    forward: bool,
) -> None:
    """Add each cell times its taps to the outputs, or times its outputs to the taps."""
    for start in range(0, len(values), LANES):
        picks = nonzero_bits(load_first(values, start, len(values) - start, LANES))
        while picks:
            cell = np.uint64(start + lowest_bit(picks))
            picks &= picks - 1
            for row in range(SIZE):
                tap, at = cells[cell, 0] + row * ROW, cells[cell, 1] + row * stride
                weights, outputs = load(taps, tap, ROW), load(padded, at, ROW)
                if forward:
                    store(padded, at, add_scaled(outputs, values[cell], weights))
                else:
                    store(taps, tap, add_scaled(weights, values[cell], outputs))


@kernel
def _forward(
    planes: np.ndarray,
    layout: Layout,
    weight: np.ndarray,
    bias: np.ndarray,
    floor: float,
    out: np.ndarray,
) -> None:
    (cells, real, order), (runs, items, _, height, width) = layout, planes.shape
    values, stride = planes.reshape(runs, items, -1), (width + MARGIN) * FILTERS
    taps, padded = scratch(len(order) * FILTERS), scratch((height + MARGIN) * stride)
    padded.fill(0)
    for run in range(runs):
        for tap, place in enumerate(order):
            store(taps, tap * FILTERS, load(weight, run * len(taps) + place, FILTERS))
        first = load(bias, run * FILTERS, FILTERS)
        for item in range(items):
            for place in real:
                store(padded, place, first)
            _visit_cells(values[run, item], cells, taps, padded, stride, True)
            start = (run * items + item) * len(real)
            for index, place in enumerate(real):
                store(out, (start + index) * FILTERS, at_least(load(padded, place, FILTERS), floor))


@kernel
def _backward(planes: np.ndarray, layout: Layout, gradient: np.ndarray, weight: np.ndarray) -> None:
    (cells, real, order), (runs, items, _, height, width) = layout, planes.shape
    values, stride = planes.reshape(runs, items, -1), (width + MARGIN) * FILTERS
    taps, padded = scratch(len(order) * FILTERS), scratch((height + MARGIN) * stride)
    padded.fill(0)
    for run in range(runs):
        taps.fill(0)
        for item in range(items):
            start = (run * items + item) * len(real)
            for index, place in enumerate(real):
                store(padded, place, load(gradient, (start + index) * FILTERS, FILTERS))
            _visit_cells(values[run, item], cells, taps, padded, stride, False)
        for tap, place in enumerate(order):
            store(weight, run * len(taps) + place, load(taps, tap * FILTERS, FILTERS))


class _Cells(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, planes: Tensor, taps: Tensor, bias: Tensor, relu: bool) -> Tensor:
        runs, items, _, height, width = planes.shape
        out = torch.empty(runs, items, (height - SIZE + 1) * (width - SIZE + 1), FILTERS)
        context.layout = _layout(*planes.shape[2:])
        run_kernel(_forward, planes, context.layout, taps, bias, 0.0 if relu else -np.inf, out)
        context.save_for_backward(planes, taps, out.flatten(1, 2) if relu else None)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (planes, taps, out), (arrived,) = context.saved_tensors, gradients
        gradient, bias_gradient = before_relu(arrived.flatten(1, 2), out)
        tap_gradient = torch.empty_like(taps)
        run_kernel(_backward, planes, context.layout, gradient.contiguous(), tap_gradient)
        return None, tap_gradient, bias_gradient, None


def sparse_patches(planes: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    return _Cells.apply(planes.contiguous(), weight.contiguous(), bias.contiguous(), relu)
