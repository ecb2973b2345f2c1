"""Loops that are compiled for given formulas and one layout, and a kernel that runs a list of them.

With sizes and strides built in, a loop has no overhead to speak of. It takes milliseconds to
compile, since it is written in vectors from the start and needs no optimiser.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock

from rl_sweeps.compute.formulas import FORMULAS, TYPES, Entries
from rl_sweeps.kernels import kernel

intrinsic: Any = numba.extending.intrinsic  # Callers leave out its first argument.

VECTOR_BYTES = 64
_BYTE, _LANE, _INTEGER = ir.IntType(8), ir.IntType(32), ir.IntType(64)
# From the operands' addresses to whether an index was out of range.
_SIGNATURE = ir.FunctionType(_INTEGER, [_INTEGER.as_pointer()])
_NUMBERS = count()


class Operand(NamedTuple):
    dtype: torch.dtype
    strides: tuple[int, ...]  # in bytes
    jump: int = 0  # how far it moves for each unit of an index


class Step(NamedTuple):
    formula: str
    dtype: torch.dtype  # what the inputs are converted to
    out: int  # an operand's number, like each of the inputs
    inputs: tuple[int, ...]


class Loop(NamedTuple):
    sizes: tuple[int, ...]
    operands: tuple[Operand, ...]
    steps: tuple[Step, ...]
    stored: tuple[int, ...]  # the operands whose new values are needed after the loop
    index_limit: int | None = None  # With one, the last operand holds indices.

    def lanes(self) -> int:
        """How many entries of the last axis can be worked on at once."""
        data = list(self.operands)
        if self.index_limit is not None and data.pop().strides[-1]:
            return 1
        is_strided = any(each.strides[-1] not in (0, each.dtype.itemsize) for each in data)
        if is_strided or not all(data[step.out].strides[-1] for step in self.steps):
            return 1
        types = [each.dtype for each in data] + [step.dtype for step in self.steps]
        return VECTOR_BYTES // max(dtype.itemsize for dtype in types)


def _in_memory(dtype: torch.dtype, lanes: int) -> Any:
    return ir.VectorType(TYPES[torch.uint8 if dtype == torch.bool else dtype], lanes)


def _load(builder: Any, place: Any, operand: Operand, lanes: int) -> Entries:
    kind = _in_memory(operand.dtype, lanes if operand.strides[-1] else 1)
    vector = builder.load(builder.bitcast(place, kind.as_pointer()), align=1)
    if kind.count < lanes:
        vector = builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, lanes)(None))
    if operand.dtype == torch.bool:
        return Entries(builder, vector, torch.uint8).to(torch.bool)
    return Entries(builder, vector, operand.dtype)


def _moved(builder: Any, places: Sequence[Any], steps: Any, strides: Sequence[int]) -> list[Any]:
    return [
        builder.gep(place, [builder.mul(steps, _INTEGER(stride))]) if stride else place
        for place, stride in zip(places, strides, strict=True)
    ]


def _write_body(builder: Any, loop: Loop, places: list[Any], lanes: int) -> None:
    if loop.index_limit is not None:
        index = builder.load(builder.bitcast(places[-1], _INTEGER.as_pointer()))
        is_outside = builder.icmp_unsigned(">=", index, _INTEGER(loop.index_limit))
        with cgutils.if_unlikely(builder, is_outside):
            builder.ret(_INTEGER(1))
        places = _moved(builder, places, index, [each.jump for each in loop.operands])
    values: dict[int, Entries] = {}
    for step in loop.steps:
        for at in step.inputs:
            values[at] = values.get(at) or _load(builder, places[at], loop.operands[at], lanes)
        result = FORMULAS[step.formula](*(values[at].to(step.dtype) for at in step.inputs))
        values[step.out] = result.to(loop.operands[step.out].dtype)
    for at in loop.stored:
        vector = (
            values[at].to(torch.uint8) if values[at].dtype == torch.bool else values[at]
        ).vector
        builder.store(vector, builder.bitcast(places[at], vector.type.as_pointer()), align=1)


def _write(function: Any, loop: Loop) -> None:
    builder, operands = ir.IRBuilder(function.append_basic_block()), loop.operands
    places = [
        builder.inttoptr(
            builder.load(builder.gep(function.args[0], [_INTEGER(at)])), _BYTE.as_pointer()
        )
        for at in range(len(operands))
    ]
    *outer, inner = zip(*(each.strides for each in operands), strict=True)
    lanes = loop.lanes()
    vectors, rest = divmod(loop.sizes[-1], lanes)
    with ExitStack() as nest:
        for size, strides in zip(loop.sizes, outer, strict=False):
            turn = nest.enter_context(cgutils.for_range(builder, _INTEGER(size)))
            places = _moved(builder, places, turn.index, strides)
        strides = tuple(lanes * stride for stride in inner)
        if vectors:
            with cgutils.for_range(builder, _INTEGER(vectors)) as turn:
                _write_body(builder, loop, _moved(builder, places, turn.index, strides), lanes)
        if rest:
            _write_body(builder, loop, _moved(builder, places, _INTEGER(vectors), strides), rest)
    builder.ret(_INTEGER(0))


@cache
def _engine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), opt=1
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)


@cache
def compiled(loop: Loop) -> int:
    """The address of its code, which takes those of its operands."""
    module, name = ir.Module(), f"loop_{next(_NUMBERS)}"
    _write(ir.Function(module, _SIGNATURE, name), loop)
    with global_compiler_lock:
        _engine().add_module(binding.parse_assembly(str(module)))
        return _engine().get_function_address(name)


@intrinsic
def _call(_: Any, code: Any, addresses: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], _SIGNATURE.as_pointer())
        return builder.call(function, [builder.inttoptr(args[1], _SIGNATURE.args[0])])

    return types.int64(types.int64, types.int64), generate


@kernel
def _run(calls: np.ndarray) -> None:
    for call in calls:
        if _call(call[0], np.int64(call[1:].ctypes.data)):
            raise IndexError("An index is out of range.")


def in_one_call(calls: Sequence[Sequence[int]]) -> Callable[[], None]:
    """Each has the address of a loop's code, and then those of its operands."""
    table = np.zeros((len(calls), max(map(len, calls), default=0)), np.int64)
    for row, call in zip(table, calls, strict=True):
        row[: len(call)] = call
    run: Any = _run
    return partial(run.compile((numba.typeof(table),)), table)
