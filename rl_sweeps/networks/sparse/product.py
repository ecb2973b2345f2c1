"""Matrix products of strided tensors, which skip the zeros of the left side."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.networks.sparse import tiles
from rl_sweeps.networks.sparse.calls import run_kernel, run_parallel, shares


@lru_cache(maxsize=256)
def _offsets(sizes: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    return np.array(strides) @ np.indices(sizes).reshape(len(sizes), -1)


@dataclass(frozen=True)
class Matrices:
    """One for each run, in a tensor [run, *row axes, *column axes]."""

    tensor: Tensor
    row_axes: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        runs, *sizes = self.tensor.shape
        return runs, math.prod(sizes[: self.row_axes]), math.prod(sizes[self.row_axes :])

    @property
    def by_rows(self) -> bool:
        return self.tensor.stride(-1) == 1 or self.tensor.shape[-1] == 1

    def transposed(self) -> Self:
        assert self.tensor.ndim == 3
        return type(self)(self.tensor.mT)

    def operand(self) -> tiles.Operand:
        tensor, split = self.tensor.detach(), 1 + self.row_axes
        assert tensor.dtype == torch.float32  # The kernel would read anything else as if it were.
        if not (self.by_rows or (tensor.ndim == 3 and tensor.stride(1) == 1)):
            return Matrices(tensor.contiguous(), self.row_axes).operand()
        sizes, strides = tuple(tensor.shape), tensor.stride()
        span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        rows = _offsets(sizes[1:split], strides[1:split])
        columns = _offsets(sizes[split:], strides[split:])
        return tensor.as_strided([span], [1]).numpy(), strides[0], rows, columns, self.by_rows


def multiply_into(
    out: Matrices, left: Matrices, right: Matrices, addend: Matrices, rectified: bool = False
) -> None:
    """out = left @ right + addend. The windows of `out` may overlap within one first row index."""
    runs, rows, columns = out.shape
    lanes = min(tiles.WIDE, tiles.NARROW, key=lambda lanes: -columns % lanes)
    if rows >= columns or out.row_axes > 1:
        parts = [(*part, 0, columns) for part in shares(rows, rows // out.tensor.shape[1])]
    else:
        parts = [(0, rows, *part) for part in shares(columns, lanes)]
    floor = 0.0 if rectified else -math.inf
    work = runs, lanes, left.operand(), right.operand(), addend.operand(), floor, out.operand()
    if len(parts) > 1:
        run_parallel(tiles.multiply_regions, np.array(parts), *work)
    else:
        run_kernel(tiles.multiply_region, np.array(parts[0]), *work)


def multiply(
    left: Matrices, right: Matrices, bias: Tensor | None = None, rectified: bool = False
) -> Tensor:
    """left @ right + bias."""
    runs, rows, columns = *left.shape[:2], right.shape[2]
    if columns < min(rows, tiles.NARROW // 4) and left.tensor.ndim == right.tensor.ndim == 3:
        # So few columns would leave the registers nearly empty.
        out = multiply(right.transposed(), left.transposed()).mT
        if bias is not None:
            out = torch.add(out, bias, out=torch.empty(runs, rows, columns))
        return out.relu_() if rectified else out
    out = torch.empty(runs, rows, columns)
    if bias is None:
        bias = torch.from_numpy(np.zeros(columns, np.float32))
    multiply_into(Matrices(out), left, right, Matrices(bias.expand_as(out)), rectified)
    return out
