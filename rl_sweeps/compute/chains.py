"""Simple operations that feed each other share one loop, which keeps their results in registers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl_sweeps.compute.loops import Loop, Operand, Step, compiled, in_one_call
from rl_sweeps.compute.tape import Bound, address


class Place(NamedTuple):
    """A tensor's memory, as a loop walks through it."""

    start: int
    end: int
    buffer: int
    dtype: torch.dtype
    strides: tuple[int, ...]  # in bytes
    jump: int

    @classmethod
    def of(cls, tensor: Tensor, jump: int) -> "Place":
        axes = list(zip(tensor.shape, tensor.stride(), strict=True))
        strides = tuple(step * tensor.itemsize * (size > 1) for size, step in axes)
        start, reach = tensor.data_ptr(), sum((size - 1) * step for size, step in axes)
        end = start + (reach + 1) * tensor.itemsize
        return cls(start, end, address(tensor), tensor.dtype, strides, jump)

    def clashes(self, others: Iterable["Place"]) -> bool:
        """Whether one of them meets the same memory at another turn of the loop."""
        return any(
            self != each and self.start < each.end and each.start < self.end for each in others
        )


class Statement(NamedTuple):
    formula: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    out: Place
    inputs: tuple[Place, ...]
    picker: Place | None = None
    index_limit: int | None = None


class Instructions:
    """The statements of one recorded operation."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.tensors: list[Tensor] = []  # The addresses hold for as long as these live.


class _Chain(NamedTuple):
    statements: tuple[Statement, ...] = ()
    loaded: frozenset[Place] = frozenset()
    stored: tuple[Place, ...] = ()

    def plus(self, statement: Statement) -> "_Chain":
        loaded = self.loaded | set(statement.inputs).difference(self.stored)
        stored = tuple(dict.fromkeys((*self.stored, statement.out)))
        return _Chain((*self.statements, statement), loaded, stored)

    def takes(self, statement: Statement) -> bool:
        first = self.statements[0]
        return (
            statement.shape == first.shape
            and not (first.picker or statement.picker)
            and any(each in self.stored for each in statement.inputs)
            and not any(each.clashes(self.stored) for each in statement.inputs)
            and not statement.out.clashes([*self.loaded, *self.stored])
            and self.plus(statement).loop()[0].lanes() > 1
        )

    def without_stores_to(self, buffers: Collection[int]) -> "_Chain":
        return self._replace(
            stored=tuple(each for each in self.stored if each.buffer not in buffers)
        )

    def loop(self) -> tuple[Loop, list[Place]]:
        first = self.statements[0]
        places = list(
            dict.fromkeys(p for each in self.statements for p in (each.out, *each.inputs))
        )
        steps = tuple(
            Step(
                each.formula,
                each.dtype,
                places.index(each.out),
                tuple(map(places.index, each.inputs)),
            )
            for each in self.statements
        )
        stored = tuple(map(places.index, self.stored))
        places += [first.picker] if first.picker else []
        sizes, *strides = zip(*_axes(first.shape, places), strict=True)
        operands = tuple(
            Operand(place.dtype, each, place.jump)
            for place, each in zip(places, strides, strict=True)
        )
        return Loop(sizes, operands, steps, stored, first.index_limit), places

    def call(self) -> list[int]:
        loop, places = self.loop()
        return [compiled(loop), *(place.start for place in places)]


def _axes(shape: Sequence[int], places: Sequence[Place]) -> list[tuple[int, ...]]:
    """Each one's size and strides, in the first place's order, and joined wherever all allow."""
    given = [
        axis for axis in zip(shape, *(each.strides for each in places), strict=True) if axis[0] != 1
    ]
    axes: list[tuple[int, ...]] = []
    for size, *steps in sorted(given, key=lambda axis: -(axis[1] or torch.inf)):
        if axes and list(axes[-1][1:]) == [size * step for step in steps]:
            size *= axes.pop()[0]
        axes.append((size, *steps))
    return axes or [(1, *[0] * len(places))]


def _chains(stretch: Iterable[Bound]) -> list[_Chain]:
    chains: list[_Chain] = []
    for instructions, spent in stretch:
        for statement in instructions.statements:
            joins = chains and chains[-1].takes(statement)
            chains.append((chains.pop() if joins else _Chain()).plus(statement))
        if chains and instructions.statements:
            chains[-1] = chains[-1].without_stores_to(spent)
    return chains


def fused(kernels: Sequence[Bound]) -> list[Callable[[], Any]]:
    """With one call in place of each stretch of instructions."""
    calls: list[Callable[[], Any]] = []
    for is_fused, stretch in groupby(kernels, lambda each: isinstance(each.call, Instructions)):
        if not is_fused:
            calls += [each.call for each in stretch]
        elif chains := _chains(stretch):
            calls.append(in_one_call([chain.call() for chain in chains]))
    return calls
