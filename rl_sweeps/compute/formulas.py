"""Arithmetic that writes machine code as it is evaluated, and rounds just as torch does.

Only operations with one right answer belong here. An exponential, say, has many good ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partialmethod
from typing import Any

import torch
from llvmlite import ir
from numba.core import cgutils

TYPES = {
    torch.float32: ir.FloatType(),
    torch.float64: ir.DoubleType(),
    torch.int64: ir.IntType(64),
    torch.uint8: ir.IntType(8),
    torch.bool: ir.IntType(1),
}


@dataclass(frozen=True, eq=False)
class Entries:
    """Neighbouring entries of a tensor, in one vector."""

    builder: Any
    vector: Any
    dtype: torch.dtype

    def _type(self, dtype: torch.dtype) -> Any:
        return ir.VectorType(TYPES[dtype], self.vector.type.count)

    def full(self, number: float, dtype: torch.dtype | None = None) -> "Entries":
        kind = self._type(dtype := dtype or self.dtype)
        return Entries(self.builder, kind([number] * kind.count), dtype)

    def to(self, dtype: torch.dtype) -> "Entries":
        if dtype == self.dtype:
            return self
        if dtype == torch.bool:
            return self.compare("!=", 0)
        build, is_wider = self.builder, dtype.itemsize >= self.dtype.itemsize
        if self.dtype.is_floating_point and dtype.is_floating_point:
            convert = build.fpext if is_wider else build.fptrunc
        elif dtype.is_floating_point:
            convert = build.sitofp if self.dtype.is_signed else build.uitofp
        elif self.dtype.is_floating_point:
            return replace(self, vector=self._truncated(self._type(dtype)), dtype=dtype)
        else:
            convert = build.zext if is_wider else build.trunc
        return Entries(build, convert(self.vector, self._type(dtype)), dtype)

    def _truncated(self, kind: Any) -> Any:
        """A NaN gives some number. Unfrozen, it would let the compiler drop an index's check."""
        block, converted = self.builder.block, self.builder.fptosi(self.vector, kind)
        self.builder._insert(frozen := ir.Instruction(block, kind, "freeze", [converted]))
        return frozen

    def _beside(self, other: "Entries | float") -> tuple[Any, Any]:
        return self.vector, (other if isinstance(other, Entries) else self.full(other)).vector

    def _combine(self, name: str, other: "Entries | float") -> "Entries":
        operation = getattr(self.builder, "f" * self.dtype.is_floating_point + name)
        return replace(self, vector=operation(*self._beside(other)))

    def compare(self, sign: str, other: "Entries | float") -> "Entries":
        build = self.builder
        if self.dtype.is_floating_point:
            test = build.fcmp_unordered if sign == "!=" else build.fcmp_ordered
        else:
            test = build.icmp_signed if self.dtype.is_signed else build.icmp_unsigned
        return Entries(build, test(sign, *self._beside(other)), torch.bool)

    __add__, __sub__ = partialmethod(_combine, "add"), partialmethod(_combine, "sub")
    __mul__, __truediv__ = partialmethod(_combine, "mul"), partialmethod(_combine, "div")
    __and__, __or__ = partialmethod(_combine, "and_"), partialmethod(_combine, "or_")
    __lt__, __gt__ = partialmethod(compare, "<"), partialmethod(compare, ">")

    def __invert__(self) -> "Entries":
        return self.compare("==", 0)

    def __neg__(self) -> "Entries":
        negate = self.builder.fneg if self.dtype.is_floating_point else self.builder.neg
        return replace(self, vector=negate(self.vector))

    def __abs__(self) -> "Entries":
        if self.dtype.is_floating_point:
            return self.copysign(self.full(1))
        return (self < 0).choose(-self, self)

    def __mod__(self, positive: "Entries") -> "Entries":
        rest = self._combine("srem", positive)
        return (rest < 0).choose(rest + positive, rest)

    def copysign(self, other: "Entries") -> "Entries":
        kind = self.vector.type
        name = f"llvm.copysign.v{kind.count}f{8 * self.dtype.itemsize}"
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(kind, [kind, kind]), name
        )
        return replace(self, vector=self.builder.call(function, self._beside(other)))

    def isnan(self) -> "Entries":
        return self.compare("!=", self)

    def choose(self, chosen: "Entries", other: "Entries") -> "Entries":
        return replace(chosen, vector=self.builder.select(self.vector, *chosen._beside(other)))


def _argmax(best: Entries, *others: Entries) -> Entries:
    """The first, where a NaN beats any number."""
    place = best.full(0, torch.int64)
    for index, other in enumerate(others, 1):
        is_better = (other > best) | (other.isnan() & ~best.isnan())
        best, place = is_better.choose(other, best), is_better.choose(place.full(index), place)
    return place


def _larger(values: Entries, floor: Entries) -> Entries:
    return ((values < floor) | floor.isnan()).choose(floor, values)


def _smaller(values: Entries, ceiling: Entries) -> Entries:
    return ((values > ceiling) | ceiling.isnan()).choose(ceiling, values)


def _huber(error: Entries) -> Entries:
    size = abs(error)
    return (size < 1).choose(size * 0.5 * size, size - 0.5)


def _huber_slope(error: Entries) -> Entries:
    return _smaller(_larger(error, error.full(-1)), error.full(1))


def _comparison(sign: str) -> Callable[..., Entries]:
    return lambda a, b: a.compare(sign, b)


SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
FORMULAS: dict[str, Callable[..., Entries]] = {
    "copy": lambda a: a,
    "abs": abs,
    "neg": lambda a: -a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "add_scaled": lambda a, b, scale: a + b * scale,
    "remainder": lambda a, b: a % b,
    "copysign": Entries.copysign,
    "clamp_min": _larger,
    "clamp_max": _smaller,
    "clamp": lambda a, floor, ceiling: _smaller(_larger(a, floor), ceiling),
    "where": lambda mask, chosen, other: mask.to(torch.bool).choose(chosen, other),
    "huber_loss": lambda a, b: _huber(a - b),
    "huber_loss_backward": lambda weight, a, b: _huber_slope(a - b) * weight,
    "mse_loss": lambda a, b: (a - b) * (a - b),
    "mse_loss_backward": lambda weight, a, b: (a - b) * 2 * weight,
    "sum": lambda *terms: sum(terms, terms[0].full(0)),
    "argmax": _argmax,
    **{name: _comparison(sign) for name, sign in SIGNS.items()},
}
