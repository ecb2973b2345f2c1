"""64 floats as one value in a numba kernel.

Numba vectorises loops over memory, but cannot keep a sum in vector registers across a loop.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model
from torch import Tensor

from rl_sweeps.compute.capture import run_foreign
from rl_sweeps.kernels import kernel, numba_settings

# Untyped, because callers leave out the first argument, the typing context.
intrinsic: Any = numba.extending.intrinsic

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("contract", "reassoc", "nsz")


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The lanes at a flat index of a contiguous float32 array. Bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.int64, _lanes), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, values: Any) -> Any:
    """total + scale * values."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales = builder.insert_element(_VECTOR(None), args[1], ir.IntType(32)(0))
        scales = builder.shuffle_vector(scales, scales, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fadd(args[0], builder.fmul(scales, args[2], flags=_FAST), flags=_FAST)

    return _lanes(_lanes, types.float32, _lanes), generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add_up = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.vector.reduce.fadd.v64f32"
        )
        products = builder.fmul(*args, flags=_FAST)
        return builder.call(add_up, [ir.FloatType()(0), products], fastmath=_FAST)

    return types.float32(_lanes, _lanes), generate


@intrinsic
def nonzero_bits(_: Any, values: Any) -> Any:
    """An int64 with a bit set for each lane that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", args[0], _VECTOR(None)), ir.IntType(64))

    return types.int64(_lanes), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@kernel
def aligned_zeros(size: int) -> np.ndarray:
    """Scratch space in which no vector straddles two cache lines."""
    spare = np.zeros(size + 16, np.float32)
    return spare[np.int64(-spare.ctypes.data % 64) // 4 :][:size]


def parallel_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A kernel that takes tensors, and runs its `prange` on as many threads as torch uses."""
    compiled = kernel(function, parallel=True)

    def call(*arguments: Any) -> None:
        torch_threads = torch.get_num_threads()
        numba.set_num_threads(threads())
        torch.set_num_threads(torch_threads)  # Starting numba's pool resets the OpenMP they share.
        arrays = [a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments]
        run_foreign(partial(compiled, *arrays))

    return call


def threads() -> int:
    return min(torch.get_num_threads(), numba_settings.NUMBA_NUM_THREADS)
