"""A kernel that runs a list of small element-wise operations without returning to Python.

An instruction is a row of integers. Operands are read a line at a time into float64 or int64, where
a sum, product or quotient of two float32 values rounds back to just what float32 itself gives.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types

from rl_sweeps.kernels import kernel

intrinsic: Any = numba.extending.intrinsic  # Callers leave out its first argument.

COPY, ABS, ADD, SUB, MUL, DIV, LESS, LARGER, SMALLER, WHERE, GATHER, SCATTER, ARGMAX = range(13)
FLOAT32, FLOAT64, INT64, BYTE, BOOL = range(5)
AXES, LINE = 4, 256
# An instruction's first row has its operation, whether that is in integers, and the size and the
# stride of the axis that an index runs along. The second has the sizes, and the rest are the output
# and up to three inputs: an address, a type and the strides in bytes.
HEAD, SIZES, OUT, FIRST, SECOND, THIRD = range(6)
WIDTH = 2 + AXES


@intrinsic
def _read(_: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.PointerType(context.get_value_type(kind.dtype))
        return builder.load(builder.inttoptr(args[0], pointer))

    return kind.dtype(types.int64, kind), generate


@intrinsic
def _write(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], ir.PointerType(args[1].type)))

    return types.void(types.int64, value), generate


def _plain(function: Any) -> Any:
    return kernel(function, _nrt=False)


@_plain
def _load(kind: int, places: np.ndarray, start: int, stride: int, line: np.ndarray, n: int) -> None:
    """From `start + i * stride + places[i]`."""
    if kind == FLOAT32:
        for i in range(n):
            line[i] = _read(start + i * stride + places[i], np.float32)
    elif kind == FLOAT64:
        for i in range(n):
            line[i] = _read(start + i * stride + places[i], np.float64)
    elif kind == INT64:
        for i in range(n):
            line[i] = _read(start + i * stride + places[i], np.int64)
    else:
        for i in range(n):
            line[i] = _read(start + i * stride + places[i], np.uint8)


@_plain
def _store(
    kind: int, places: np.ndarray, start: int, stride: int, line: np.ndarray, n: int
) -> None:
    if kind == FLOAT32:
        for i in range(n):
            _write(start + i * stride + places[i], np.float32(line[i]))
    elif kind == FLOAT64:
        for i in range(n):
            _write(start + i * stride + places[i], np.float64(line[i]))
    elif kind == INT64:
        for i in range(n):
            _write(start + i * stride + places[i], np.int64(line[i]))
    else:
        for i in range(n):
            _write(
                start + i * stride + places[i], np.uint8(line[i] != 0 if kind == BOOL else line[i])
            )


@_plain
def _combine(code: int, a: np.ndarray, b: np.ndarray, c: np.ndarray, n: int) -> None:
    """Into `a`. As in torch, a NaN on either side of a comparison of sizes comes through."""
    if code == ABS:
        for i in range(n):
            a[i] = abs(a[i])
    elif code in (ADD, SCATTER):
        for i in range(n):
            a[i] += b[i]
    elif code == SUB:
        for i in range(n):
            a[i] -= b[i]
    elif code == MUL:
        for i in range(n):
            a[i] *= b[i]
    elif code == DIV:
        for i in range(n):
            a[i] = a[i] / b[i]
    elif code == LESS:
        for i in range(n):
            a[i] = a[i] < b[i]
    elif code == LARGER:
        for i in range(n):
            a[i] = b[i] if a[i] < b[i] or b[i] != b[i] else a[i]
    elif code == SMALLER:
        for i in range(n):
            a[i] = b[i] if a[i] > b[i] or b[i] != b[i] else a[i]
    elif code == WHERE:
        for i in range(n):
            a[i] = a[i] if c[i] else b[i]


@_plain
def _run_line(
    step: np.ndarray, starts: np.ndarray, n: int, lines: np.ndarray, indices: np.ndarray
) -> bool:
    """False for an index that is out of range."""
    code, length, jump = step[HEAD, 0], step[HEAD, 2], step[HEAD, 3]
    a, b, c, none, places = lines[0], lines[1], lines[2], indices[0], indices[1]
    if code in (GATHER, SCATTER):
        _load(INT64, none, starts[SECOND], step[SECOND, -1], places, n)
        for i in range(n):
            if not 0 <= places[i] < length:
                return False
            places[i] *= jump
    _load(step[FIRST, 1], places if code == GATHER else none, starts[FIRST], step[FIRST, -1], a, n)
    if code == ARGMAX:
        for i in range(n):
            c[i] = 0
        for other in range(1, length):
            _load(step[FIRST, 1], none, starts[FIRST] + other * jump, step[FIRST, -1], b, n)
            for i in range(n):
                is_better = b[i] > a[i] or (b[i] != b[i] and a[i] == a[i])
                a[i], c[i] = (b[i], other) if is_better else (a[i], c[i])
        a = c
    elif code == SCATTER:
        _load(step[OUT, 1], places, starts[OUT], step[OUT, -1], b, n)
    elif ADD <= code <= WHERE:
        _load(step[SECOND, 1], none, starts[SECOND], step[SECOND, -1], b, n)
    if code == WHERE:
        _load(BOOL, none, starts[THIRD], step[THIRD, -1], c, n)
    _combine(code, a, b, c, n)
    _store(step[OUT, 1], places if code == SCATTER else none, starts[OUT], step[OUT, -1], a, n)
    return True


@_plain
def run(steps: np.ndarray, floats: np.ndarray, integers: np.ndarray) -> None:
    """The other two arguments are from `scratch`."""
    whole, indices, starts = integers[:3], integers[3:5], integers[5]
    for step in steps:
        sizes = step[SIZES, 2:]
        for i, j, k in np.ndindex(sizes[0], sizes[1], sizes[2]):
            for done in range(0, sizes[3], LINE):
                for row in range(OUT, THIRD + 1):
                    moved = i * step[row, 2] + j * step[row, 3] + k * step[row, 4]
                    starts[row] = step[row, 0] + moved + done * step[row, 5]
                n = min(LINE, sizes[3] - done)
                if step[HEAD, 1]:
                    in_range = _run_line(step, starts, n, whole, indices)
                else:
                    in_range = _run_line(step, starts, n, floats, indices)
                if not in_range:
                    raise IndexError("An index is out of range.")


def scratch() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((3, LINE)), np.zeros((6, LINE), np.int64)
