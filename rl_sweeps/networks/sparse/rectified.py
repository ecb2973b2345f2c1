"""Convolutions and dense layers whose inputs come from a ReLU, so that half or more are zero.

Both are one product. An item's input is a list of segments of 64 channels-last values; output
position p reads segment `reads[t, p]` through block t of the weights. A zero input adds nothing to
the outputs or to the weights' gradient, and its own gradient would be stopped by its ReLU.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.kernels import kernel
from rl_sweeps.networks.sparse.lanes import (
    LANES,
    add_scaled,
    aligned_zeros,
    dot,
    load,
    lowest_bit,
    nonzero_bits,
    parallel_kernel,
    store,
    threads,
)

BLOCK = LANES * LANES  # 16 kB of weights, which stay in the first-level cache while they are used
POSITIONS_AT_ONCE = 256  # few enough for their inputs and outputs to stay in the second level


@kernel
def _copy_block(weight: np.ndarray, tap: int, column: int, block: np.ndarray) -> None:
    for row in range(LANES):
        store(block, row * LANES, load(weight, (tap * LANES + row) * weight.shape[1] + column))


@kernel
def _share(count: int, shard: int, shards: int) -> tuple[int, int]:
    return shard * count // shards, (shard + 1) * count // shards


@parallel_kernel
def _forward(
    shards: int, inputs: np.ndarray, reads: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    items, positions, width = out.shape
    group = max(1, POSITIONS_AT_ONCE // positions)
    columns, flat = width // LANES, inputs.reshape(-1)
    for shard in numba.prange(shards):
        block = aligned_zeros(BLOCK)
        # Threads split a convolution by items, and a dense layer by outputs.
        first, last = _share(items, shard, shards) if positions > 1 else (0, items)
        left, right = (0, columns) if positions > 1 else _share(columns, shard, shards)
        for start in range(first, last, group):
            for tap in range(len(reads)):
                for column in range(left * LANES, right * LANES, LANES):
                    _copy_block(weight, tap, column, block)
                    for item in range(start, min(start + group, last)):
                        for position in range(positions):
                            source = item * inputs.shape[1] + reads[tap, position]
                            target = (item * positions + position) * width + column
                            total, bits = load(out, target), nonzero_bits(load(flat, source))
                            while bits:
                                row = lowest_bit(bits)
                                value = flat[np.uint64(source + row)]
                                total = add_scaled(total, value, load(block, row * LANES))
                                bits &= bits - 1
                            store(out, target, total)


@kernel
def _backward_segment(
    inputs: np.ndarray,
    source: int,
    out_gradient: np.ndarray,
    target: int,
    block: np.ndarray,
    block_gradient: np.ndarray,
    input_gradient: np.ndarray,
) -> None:
    gradient, bits = load(out_gradient, target), nonzero_bits(load(inputs, source))
    while bits:
        row = lowest_bit(bits)
        index, at = np.uint64(source + row), row * LANES
        store(block_gradient, at, add_scaled(load(block_gradient, at), inputs[index], gradient))
        input_gradient[index] += dot(load(block, at), gradient)
        bits &= bits - 1


@parallel_kernel
def _backward(
    shards: int,
    inputs: np.ndarray,
    reads: np.ndarray,
    weight: np.ndarray,
    out_gradient: np.ndarray,
    input_gradient: np.ndarray,
    weight_gradients: np.ndarray,
) -> None:
    items, positions, width = out_gradient.shape
    group = max(1, POSITIONS_AT_ONCE // positions)
    flat, flat_gradient = inputs.reshape(-1), input_gradient.reshape(-1)
    for shard in numba.prange(shards):
        block, change = aligned_zeros(BLOCK), aligned_zeros(BLOCK)
        # Threads split a convolution by items, each with its own sums, and a dense layer by inputs.
        first, last = _share(items, shard, shards) if positions > 1 else (0, items)
        top, bottom = (0, len(reads)) if positions > 1 else _share(len(reads), shard, shards)
        sums = weight_gradients[np.int64(shard) if positions > 1 else 0]
        for start in range(first, last, group):
            for tap in range(top, bottom):
                for column in range(0, width, LANES):
                    _copy_block(weight, tap, column, block)
                    if start == first:
                        change.fill(0)
                    else:
                        _copy_block(sums, tap, column, change)
                    for item in range(start, min(start + group, last)):
                        for position in range(positions):
                            source = item * inputs.shape[1] + reads[tap, position]
                            target = (item * positions + position) * width + column
                            _backward_segment(
                                flat, source, out_gradient, target, block, change, flat_gradient
                            )
                    for row in range(LANES):
                        store(sums, (tap * LANES + row) * width + column, load(change, row * LANES))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, reads: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        out = bias.expand(len(inputs), reads.shape[1], -1).clone(
            memory_format=torch.contiguous_format
        )
        _forward(threads(), inputs, reads, weight, out)
        context.save_for_backward(inputs, reads, weight)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        inputs, reads, weight = context.saved_tensors
        shards, gradient = min(threads(), len(inputs)), gradients[0].contiguous()
        sums = torch.empty(shards if reads.shape[1] > 1 else 1, *weight.shape)
        input_gradient = torch.zeros_like(inputs)
        _backward(shards, inputs, reads, weight, gradient, input_gradient, sums)
        return input_gradient, None, sums.sum(0) if len(sums) > 1 else sums[0], gradient.sum((0, 1))


@cache
def _reads(side: int, channels: int, size: int, stride: int) -> Tensor:
    """Where each segment that a convolution reads begins, as [tap, output position]."""
    places = torch.arange(side * side * channels).view(side, side, channels)
    windows = places.unfold(0, size, stride).unfold(1, size, stride).permute(3, 4, 2, 0, 1)
    return windows.flatten(0, 2).flatten(1)[::LANES].contiguous()


def convolve_rectified(planes: Tensor, layer: nn.Conv2d) -> Tensor:
    """`relu(layer(planes))`, for square planes and windows whose rows fill whole segments."""
    _, channels, side, _ = planes.shape
    reads = _reads(side, channels, layer.kernel_size[0], layer.stride[0])
    weight = layer.weight.permute(2, 3, 1, 0).flatten(0, 2).contiguous()
    inputs = planes.permute(0, 2, 3, 1).flatten(1).contiguous()
    outputs = _Product.apply(inputs, reads, weight, layer.bias).relu_()
    return outputs.unflatten(1, (round(reads.shape[1] ** 0.5), -1)).permute(0, 3, 1, 2)


def multiply_rectified(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`inputs @ weight + bias` for a lone run, with both widths multiples of 64."""
    reads = _reads(1, inputs.shape[-1], 1, 1)
    operands = inputs.squeeze(0).contiguous(), reads, weight.squeeze(0).contiguous(), bias.flatten()
    return _Product.apply(*operands).transpose(0, 1)
