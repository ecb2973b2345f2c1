"""Small recorded operations as instructions of `program`, whose results are torch's to the bit."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute import program as p

TYPES = {
    torch.float32: p.FLOAT32,
    torch.float64: p.FLOAT64,
    torch.int64: p.INT64,
    torch.uint8: p.BYTE,
    torch.bool: p.BOOL,
}
BINARY = {"add": p.ADD, "sub": p.SUB, "mul": p.MUL, "div": p.DIV, "lt": p.LESS}
BINARY |= {"clamp_min": p.LARGER, "clamp_max": p.SMALLER}
# Torch's vector loops are faster for more entries, unless broadcasting breaks them into short rows.
MOST_ENTRIES, MOST_IN_SHORT_ROWS, SHORT_ROW = 1536, 16_384, 8


class Unfit(Exception):
    """The operation is left to torch."""


class Instructions:
    def __init__(self) -> None:
        self.steps: list[np.ndarray] = []
        self.tensors: list[Tensor] = []  # The addresses hold for as long as these live.

    def add(self, code: int, out: Tensor, *inputs: Tensor, along: Sequence[int] = (0, 0)) -> None:
        tensors = [out, *(each.expand(out.shape) for each in inputs)]
        if any(each.dtype not in TYPES or not each.is_cpu for each in tensors):
            raise Unfit
        axes = _merged_axes(out.shape, [[n * t.itemsize for n in t.stride()] for t in tensors])
        is_indexed, is_broken_up = code >= p.GATHER, len(axes) > 1 and axes[-1][0] <= SHORT_ROW
        most = MOST_IN_SHORT_ROWS if is_indexed or is_broken_up else MOST_ENTRIES
        if len(axes) > p.AXES or out.numel() > most:
            raise Unfit
        step = np.zeros((p.THIRD + 1, p.WIDTH), np.int64)
        values = tensors[1:2] if is_indexed else tensors[1:]
        step[p.HEAD, :4] = code, not any(t.is_floating_point() for t in (out, *values)), *along
        step[p.SIZES, 2:] = 1
        for axis, sizes in enumerate(sorted(axes), p.WIDTH - len(axes)):  # the longest innermost
            step[p.SIZES : p.OUT + len(tensors), axis] = sizes
        step[p.OUT : p.OUT + len(tensors), :2] = [(t.data_ptr(), TYPES[t.dtype]) for t in tensors]
        self.steps += [step] * bool(out.numel())
        self.tensors += tensors


def _merged_axes(shape: Sequence[int], strides: list[list[int]]) -> list[tuple[int, ...]]:
    """Each one's size and strides, with neighbours joined wherever every operand allows."""
    axes: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if axes and list(axes[-1][1:]) == [size * step for step in steps]:
            axes[-1] = (axes[-1][0] * size, *steps)
        elif size != 1:
            axes.append((size, *steps))
    return axes


def _as(dtype: torch.dtype, value: Any) -> Tensor:
    """An operand whose conversion to the type of the computation loses nothing."""
    if not isinstance(value, Tensor):
        return torch.tensor(value, dtype=dtype)
    exact = (
        dtype,
        torch.bool,
        torch.uint8,
        *[torch.float32, torch.int64] * (dtype == torch.float64),
    )
    if value.dtype not in exact:
        raise Unfit
    return value


def _fixed_at(tensor: Tensor, axis: int, shape: Sequence[int]) -> tuple[Tensor, tuple[int, int]]:
    """The tensor's start along this axis, seen in `shape`, and that axis's size and stride."""
    strides = list(tensor.stride())
    along, strides[axis] = (tensor.shape[axis], strides[axis] * tensor.itemsize), 0
    return tensor.as_strided(shape, strides), along


def _translate(
    into: Instructions, name: str, args: Any, options: dict[str, Any], out: Tensor
) -> None:
    if name in ("copy", "clone", "_to_copy"):
        source = args[name == "copy"]
        if source.dtype != out.dtype and out.dtype == torch.uint8:
            raise Unfit
        into.add(p.COPY, out, source)
    elif name in ("zero", "zeros", "zeros_like", "new_zeros"):
        into.add(p.COPY, out, _as(out.dtype, 0))
    elif name in ("cat", "stack"):
        axis = args[1] if len(args) > 1 else 0
        pieces = [each.unsqueeze(axis) for each in args[0]] if name == "stack" else args[0]
        for place, piece in zip(
            out.split([each.shape[axis] for each in pieces], axis), pieces, strict=True
        ):
            into.add(p.COPY, place, _as(out.dtype, piece))
    elif name == "abs":
        into.add(p.ABS, out, args[0])
    elif name in BINARY and len(args) == 2 and not options:
        dtype = torch.result_type(*args)
        is_inexact = name == "div" and not (dtype.is_floating_point and isinstance(args[1], Tensor))
        if is_inexact or dtype in (torch.bool, torch.uint8) or out.dtype not in (dtype, torch.bool):
            raise Unfit
        into.add(BINARY[name], out, *(_as(dtype, each) for each in args))
    elif name in ("where", "masked_fill") and len(args) == 3:
        mask, chosen, other = args if name == "where" else (args[1], args[2], args[0])
        into.add(p.WHERE, out, _as(out.dtype, chosen), _as(out.dtype, other), mask)
    elif out.ndim == 0 or (len(args) > 2 and getattr(args[2], "dtype", torch.int64) != torch.int64):
        raise Unfit
    elif name in ("gather", "index_select"):
        index = args[2]
        if name == "index_select":
            index = index.view(-1, *[1] * (out.ndim - 1 - args[1] % out.ndim))
        source, along = _fixed_at(args[0], args[1], out.shape)
        into.add(p.GATHER, out, source, index, along=along)
    elif name == "scatter_add" and args[2].shape == args[3].shape and args[2].shape[args[1]] == 1:
        into.add(p.COPY, out, args[0])
        target, along = _fixed_at(out, args[1], args[2].shape)
        into.add(p.SCATTER, target, args[3], args[2], along=along)
    elif name == "argmax" and len(args) == 2 and args[0].shape[args[1]] <= 4 * SHORT_ROW:
        along = args[0].shape[args[1]], args[0].stride(args[1]) * args[0].itemsize
        into.add(p.ARGMAX, out, args[0].select(args[1], 0), along=along)
    else:
        raise Unfit


def instructions(
    name: str, args: Any, options: dict[str, Any], outputs: list[Any]
) -> Instructions | None:
    """For the operation that torch calls `name`, if it is small and simple enough."""
    if len(outputs) != 1 or not isinstance(outputs[0], Tensor):
        return None
    found = Instructions()
    try:
        _translate(found, name, args, {k: v for k, v in options.items() if k != "out"}, outputs[0])
    except (Unfit, IndexError, RuntimeError, TypeError):  # or it has a form not foreseen here
        return None
    return found


@cache
def compiled() -> Callable[..., None]:
    """Called like this, it skips numba's look at the arguments' types."""
    arguments = np.zeros((1, 1, 1), np.int64), *p.scratch()
    return p.run.compile(tuple(map(numba.typeof, arguments)))


def fused(kernels: Sequence[Any]) -> list[Callable[[], object]]:
    """With one call in place of each stretch of instructions."""
    calls: list[Callable[[], object]] = []
    scratch = p.scratch()
    for is_fused, stretch in groupby(kernels, lambda each: isinstance(each, Instructions)):
        if not is_fused:
            calls += stretch
        elif steps := [step for each in stretch for step in each.steps]:
            calls.append(partial(compiled(), np.stack(steps), *scratch))
    return calls
