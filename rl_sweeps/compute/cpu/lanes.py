"""Many floats as one value in a numba kernel.

Numba vectorises loops over memory, but cannot keep a sum in vector registers across a loop.
Arrays here are contiguous float32, indices are flat, and bounds are not checked.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from rl_sweeps.kernels import kernel

# Untyped, because callers leave out the first argument, the typing context.
intrinsic: Any = numba.extending.intrinsic(prefer_literal=True)

EIGHT = 8  # floats in the narrowest vector, and the side of a square that is transposed at once
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    """Held in equal pieces, as LLVM scalarises a vector whose width is no power of two."""

    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.piece = ir.VectorType(ir.FloatType(), math.gcd(width, 64))
        self.pieces = ir.ArrayType(self.piece, width // self.piece.count)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.pieces))


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _integers(values: Sequence[int]) -> Any:
    return ir.VectorType(_INT32, len(values))(list(values))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, _integers([0] * count))


def _load_first(builder: Any, address: Any, count: Any, vector: Any) -> Any:
    """Zero in the lanes from `count` on, whose memory is not touched."""
    limit = _repeated(builder, builder.trunc(count, _INT32), vector.count)
    arguments = [
        address,
        _INT32(4),
        builder.icmp_signed("<", _integers(range(vector.count)), limit),
    ]
    kind = ir.FunctionType(vector, [*(argument.type for argument in arguments), vector])
    name = f"llvm.masked.load.v{vector.count}f32.p0"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [*arguments, vector(None)])


def _each_piece(builder: Any, operation: Callable[..., Any], *values: Any) -> Any:
    pieces = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
    return cgutils.pack_array(builder, [operation(*operands) for operands in pieces])


@intrinsic
def zeros(_: Any, width: Any) -> Any:
    lanes = _Lanes(width.literal_value)
    return lanes(width), lambda *_: lanes.pieces(None)


@intrinsic
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    lanes = _Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, array, args[0], args[1], lanes.piece)
        places = [builder.gep(first, [_INT64(piece)]) for piece in range(lanes.pieces.count)]
        return cgutils.pack_array(builder, [builder.load(place, align=4) for place in places])

    return lanes(array, types.int64, width), generate


@intrinsic
def load_first(_: Any, array: Any, start: Any, count: Any, width: Any) -> Any:
    """Up to `count` floats, and zeros after them. The width is a power of two, up to 64."""
    lanes = _Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], lanes.piece)
        return cgutils.pack_array(builder, [_load_first(builder, address, args[2], lanes.piece)])

    return lanes(array, types.int64, types.int64, width), generate


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _address(context, builder, array, args[0], args[1], values.piece)
        for index, piece in enumerate(cgutils.unpack_tuple(builder, args[2])):
            builder.store(piece, builder.gep(first, [_INT64(index)]), align=4)

    return types.void(array, types.int64, values), generate


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Ask for this place to be brought into the second-level cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _address(context, builder, array, args[0], args[1], ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [place, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, types.int64), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, values: Any) -> Any:
    """total + scale * values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales, fused = _repeated(builder, args[1], total.piece.count), ("contract",)

        def add(old: Any, new: Any) -> Any:
            return builder.fadd(old, builder.fmul(scales, new, flags=fused), flags=fused)

        return _each_piece(builder, add, args[0], args[2])

    return total(total, types.float32, values), generate


@intrinsic
def at_least(_: Any, values: Any, floor: Any) -> Any:
    """A NaN stays one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floors = _repeated(builder, args[1], values.piece.count)

        def lift(piece: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", piece, floors), floors, piece)

        return _each_piece(builder, lift, args[0])

    return values(values, types.float32), generate


@intrinsic
def nonzero_bits(_: Any, values: Any) -> Any:
    """An int64 with a bit set for each of 64 lanes that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        piece = builder.extract_value(args[0], 0)
        return builder.bitcast(builder.fcmp_unordered("!=", piece, values.piece(None)), _INT64)

    return types.int64(values), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def store_transposed(_: Any, array: Any, start: Any, stride: Any, lines: Any) -> Any:
    """Store a tuple of eight lines of eight floats as columns, in rows `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = [builder.extract_value(args[3], (line, 0)) for line in range(EIGHT)]
        for side in (1, 2, 4):  # Each round swaps the off-diagonal squares of this side.
            upper = [lane + (EIGHT - side if lane & side else 0) for lane in range(EIGHT)]
            masks = _integers(upper), _integers([lane + side for lane in upper])
            rows = [
                builder.shuffle_vector(rows[row & ~side], rows[row | side], masks[row & side > 0])
                for row in range(EIGHT)
            ]
        for index, row in enumerate(rows):
            place = builder.add(args[1], builder.mul(args[2], _INT64(index)))
            builder.store(row, _address(context, builder, array, args[0], place, row.type), align=4)

    return types.void(array, types.int64, types.int64, lines), generate


@kernel
def scratch(size: int) -> np.ndarray:
    """Uninitialised space in which no vector straddles two cache lines."""
    spare = np.empty(size + 16, np.float32)
    return spare[np.int64(-spare.ctypes.data % 64) // 4 :][:size]
