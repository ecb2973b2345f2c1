"""Matrix products of strided tensors, which skip the zeros of the left side."""

import math
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.cpu import tiles
from rl_sweeps.compute.cpu.calls import run_kernel, run_parallel, shares
from rl_sweeps.compute.cpu.lanes import EIGHT


def _offsets(sizes: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    return np.array(strides) @ np.indices(sizes).reshape(len(sizes), -1)


@lru_cache(maxsize=1024)
def _layout(
    sizes: tuple[int, ...], strides: tuple[int, ...], row_axes: int
) -> tuple[int, np.ndarray, np.ndarray, bool]:
    """The entries spanned, where each row and each column starts, and whether it is by rows."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    rows = _offsets(sizes[1 : 1 + row_axes], strides[1 : 1 + row_axes])
    columns = _offsets(sizes[1 + row_axes :], strides[1 + row_axes :])
    return span, rows, columns, strides[-1] == 1 or sizes[-1] == 1


class Matrices:
    """One for each run, in a tensor [run, *row axes, *column axes]."""

    def __init__(self, tensor: Tensor, row_axes: int = 1) -> None:
        assert tensor.dtype == torch.float32  # The kernel would read anything else as if it were.
        self.tensor, self.row_axes, self._strides = tensor, row_axes, tensor.stride()
        self._span, self.rows, self.columns, self.by_rows = _layout(
            tensor.shape, self._strides, row_axes
        )

    def transposed(self) -> Self:
        rows, columns = range(1, 1 + self.row_axes), range(1 + self.row_axes, self.tensor.ndim)
        return type(self)(self.tensor.permute(0, *columns, *rows), len(columns))

    def operand(self) -> tuple[Tensor, int, np.ndarray, np.ndarray, bool]:
        if not (self.by_rows or self._strides[self.row_axes] == 1):
            return Matrices(self.tensor.contiguous(), self.row_axes).operand()
        values = self.tensor.as_strided((self._span,), (1,))
        return values, self._strides[0], self.rows, self.columns, self.by_rows


@lru_cache(maxsize=1024)
def _division(rows: int, columns: int, together: int, threads: int) -> tuple[int, np.ndarray]:
    """The width of a tile, and each thread's region. So many rows stay `together`."""
    lanes = min(tiles.WIDE, tiles.NARROW, key=lambda lanes: -columns % lanes)
    if rows >= columns or together > 1:
        unit = together if together > 1 else EIGHT  # A square is transposed as a whole.
        return lanes, np.array([(*part, 0, columns) for part in shares(rows, threads, unit)])
    return lanes, np.array([(0, rows, *part) for part in shares(columns, threads, lanes)])


def multiply_into(
    out: Matrices, left: Matrices, right: Matrices, addend: Matrices, rectified: bool = False
) -> None:
    """out = left @ right + addend. The windows of `out` may overlap within one first row index."""
    (runs, items, *_), rows, columns = out.tensor.shape, len(out.rows), len(out.columns)
    lanes, regions = _division(rows, columns, rows // items, torch.get_num_threads())
    floor = 0.0 if rectified else -math.inf
    work = runs, lanes, left.operand(), right.operand(), addend.operand(), floor, out.operand()
    if len(regions) > 1:
        run_parallel(tiles.multiply_regions, regions, *work)
    else:
        run_kernel(tiles.multiply_region, regions[0], *work)


@lru_cache(maxsize=256)
def _zeros(columns: int) -> Tensor:
    return torch.from_numpy(np.zeros(columns, np.float32))  # A recording would repeat torch's.


def multiply(
    left: Matrices, right: Matrices, bias: Tensor | None = None, rectified: bool = False
) -> Tensor:
    """left @ right + bias."""
    runs, rows, columns = left.tensor.shape[0], len(left.rows), len(right.columns)
    if columns < min(rows, tiles.NARROW // 4) and left.tensor.ndim == right.tensor.ndim == 3:
        # So few columns would leave the registers nearly empty.
        out = multiply(right.transposed(), left.transposed()).mT
        if bias is not None:
            out = torch.add(out, bias, out=torch.empty(runs, rows, columns))
        return out.relu_() if rectified else out
    out = torch.empty(runs, rows, columns)
    if bias is None:
        bias = _zeros(columns)
    multiply_into(Matrices(out), left, right, Matrices(bias.expand_as(out)), rectified)
    return out
