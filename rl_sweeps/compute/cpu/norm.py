"""A LayerNorm and the ReLU after it, in one pass each way. Arrays are [run, item, width]."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.cpu.calls import refuse_second_derivative, run_kernel, run_parallel
from rl_sweeps.kernels import kernel, parallel_kernel

EPS = 1e-5  # torch's own
Arrays = tuple[np.ndarray, ...]


def _summing(function: Any) -> Any:
    """Its sums may be vectorised. Their order then depends on the width alone."""
    return kernel(function, _nrt=False, fastmath={"reassoc", "contract"})


@_summing
def _forward(first: int, last: int, floor: float, arrays: Arrays) -> None:
    inputs, weight, bias, out, moments = arrays
    (_, items, width), least = inputs.shape, np.float32(floor)
    share = np.float32(1 / width)
    for run in range(np.uint64(first), np.uint64(last)):
        for item in range(items):
            mean = np.float32(0)
            for at in range(width):
                mean += inputs[run, item, at]
            moments[run, item, 0] = mean * share
        for item in range(items):
            mean, spread = moments[run, item, 0], np.float32(0)
            for at in range(width):
                spread += (inputs[run, item, at] - mean) ** 2
            moments[run, item, 1] = np.float32(1) / np.sqrt(spread * share + np.float32(EPS))
        for item in range(items):
            mean, scale = moments[run, item, 0], moments[run, item, 1]
            for at in range(width):
                value = (inputs[run, item, at] - mean) * scale * weight[run, 0, at] + bias[
                    run, 0, at
                ]
                out[run, item, at] = least if value < least else value


@_summing
def _backward(first: int, last: int, floor: float, arrays: Arrays) -> None:
    """Each `at_` is the gradient there."""
    inputs, weight, out, moments, at_out, at_inputs, at_weight, at_bias = arrays
    (_, items, width), least = inputs.shape, np.float32(floor)
    share = np.float32(1 / width)
    for run in range(np.uint64(first), np.uint64(last)):
        at_weight[run], at_bias[run] = 0, 0
        for item in range(items):
            mean, scale = moments[run, item, 0], moments[run, item, 1]
            level = tilt = np.float32(0)
            for at in range(width):
                normed, arrived = (inputs[run, item, at] - mean) * scale, at_out[run, item, at]
                arrived = np.float32(0) if out[run, item, at] <= least else arrived
                at_weight[run, 0, at] += arrived * normed
                at_bias[run, 0, at] += arrived
                at_inputs[run, item, at] = arrived = arrived * weight[run, 0, at]
                level, tilt = level + arrived, tilt + arrived * normed
            level, tilt = level * share, tilt * share * scale
            for at in range(width):
                along = level + (inputs[run, item, at] - mean) * tilt
                at_inputs[run, item, at] = (at_inputs[run, item, at] - along) * scale


@parallel_kernel
def _forward_on_threads(first: int, last: int, floor: float, arrays: Arrays) -> None:
    for run in numba.prange(first, last):
        _forward(np.int64(run), np.int64(run + 1), floor, arrays)


@parallel_kernel
def _backward_on_threads(first: int, last: int, floor: float, arrays: Arrays) -> None:
    for run in numba.prange(first, last):
        _backward(np.int64(run), np.int64(run + 1), floor, arrays)


def _for_runs(alone: Any, on_threads: Any, floor: float, *arrays: Tensor) -> None:
    if torch.get_num_threads() > 1:
        run_parallel(on_threads, 0, len(arrays[0]), floor, arrays)
    else:
        run_kernel(alone, 0, len(arrays[0]), floor, arrays)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, floor: float) -> Tensor:
        out, moments = torch.empty_like(inputs), inputs.new_empty(*inputs.shape[:2], 2)
        _for_runs(_forward, _forward_on_threads, floor, inputs, weight, bias, out, moments)
        context.floor = floor
        context.save_for_backward(inputs, weight, out, moments)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        inputs, weight, *_ = saved = context.saved_tensors
        found = torch.empty_like(inputs), torch.empty_like(weight), torch.empty_like(weight)
        arrays = *saved, gradients[0].contiguous(), *found
        _for_runs(_backward, _backward_on_threads, context.floor, *arrays)
        return *found, None


def fused_norm(inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    tensors = (each.contiguous() for each in (inputs, weight, bias))
    return _Norm.apply(*tensors, 0.0 if relu else -np.inf)
