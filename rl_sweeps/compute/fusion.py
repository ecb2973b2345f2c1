"""Simple recorded operations as statements of loops, whose results are torch's to the bit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl_sweeps.compute.chains import Instructions, Place, Statement
from rl_sweeps.compute.formulas import SIGNS, TYPES

ARITY = dict.fromkeys(("abs", "neg"), 1) | {"clamp": 3}
ARITY |= dict.fromkeys(("add", "sub", "mul", "div", "copysign", "remainder", *SIGNS), 2)
ARITY |= dict.fromkeys(("clamp_min", "clamp_max"), 2)
# The arguments after the tensors that ask for no reduction, and for Huber's usual width.
LOSSES = {"mse_loss": (0,), "huber_loss": (0, 1.0)}
MOST_BYTES = 2**22  # times the threads: torch shares larger work out among them
MOST_TERMS = 4  # Torch adds up more of them in an order of its own.
MOST_CHOICES = 32


class Unfit(Exception):
    """The operation is left to torch."""


class Picked(NamedTuple):
    """`tensor.gather(axis, index)`, for the index of a loop."""

    tensor: Tensor
    axis: int


class _Builder(Instructions):
    def add(
        self,
        formula: str,
        out: Tensor | Picked,
        *inputs: Tensor | Picked | float,
        dtype: torch.dtype | None = None,
        index: Tensor | None = None,
    ) -> None:
        """Work in `dtype`, or else in the type of `out`."""
        target = out.tensor if isinstance(out, Picked) else out
        dtype, shape = dtype or target.dtype, (target if index is None else index).shape
        operands = [out, *inputs, *[index] * (index is not None)]
        tensors, jumps = zip(*(_seen_in(shape, each, dtype) for each in operands), strict=True)
        if not all(each.dtype in TYPES and each.is_cpu for each in tensors) or dtype not in TYPES:
            raise Unfit
        if tensors[0].nbytes * torch.get_num_threads() > MOST_BYTES:
            raise Unfit
        first, *rest = map(Place.of, tensors, jumps)
        statement = Statement(formula, dtype, shape, first, tuple(rest[: len(inputs)]))
        for picked in (each for each in operands if isinstance(each, Picked)):
            limit = picked.tensor.shape[picked.axis]
            statement = statement._replace(picker=rest[-1], index_limit=limit)
        self.statements += [statement] * bool(shape.numel())
        self.tensors += tensors


def _seen_in(shape: Sequence[int], operand: Any, dtype: torch.dtype) -> tuple[Tensor, int]:
    """The operand in this shape, and how many bytes it moves for each unit of an index."""
    if isinstance(operand, Picked):
        tensor, strides = operand.tensor, list(operand.tensor.stride())
        jump, strides[operand.axis] = strides[operand.axis] * tensor.itemsize, 0
        return tensor.as_strided(shape, strides), jump
    tensor = operand if isinstance(operand, Tensor) else torch.tensor(operand, dtype=dtype)
    return tensor.expand(shape), 0


def _elementwise(into: _Builder, name: str, args: Any, scale: Any, out: Tensor) -> None:
    dtype = torch.result_type(*args) if name in SIGNS else out.dtype
    is_float = dtype.is_floating_point
    is_masking = name == "mul" and all(isinstance(each, Tensor) for each in args)
    if any(each is None for each in args) or not (dtype.is_signed or is_masking):
        raise Unfit
    if name not in SIGNS and any(torch.result_type(out, each) != dtype for each in args):
        raise Unfit  # In place, it works in a wider type.
    if name == "remainder" and (is_float or isinstance(args[1], Tensor) or args[1] <= 0):
        raise Unfit
    if scale == 1:
        into.add(name, out, *args, dtype=dtype)
    elif name == "add" and not is_float:  # With floats, torch may round once or twice.
        into.add("add_scaled", out, *args, scale)
    else:
        raise Unfit


def _indexed(into: _Builder, name: str, args: Any, out: Tensor) -> None:
    source, axis, index = args[:3]
    if index.dtype != torch.int64 or not (out.ndim and index.ndim):
        raise Unfit
    if name == "scatter_add":
        terms = args[3][tuple(map(slice, index.shape))]
        if out.data_ptr() != source.data_ptr():
            into.add("copy", out, source)
        into.add("add", Picked(out, axis), Picked(out, axis), terms, index=index)
        return
    if name == "index_select":
        index = index.view(-1, *[1] * (out.ndim - 1 - axis % out.ndim)).expand(out.shape)
    into.add("copy", out, Picked(source, axis), index=index)


def _translate(into: _Builder, name: str, args: Any, options: dict[str, Any], out: Tensor) -> None:
    if name in ("copy", "clone", "_to_copy"):
        source = args[name == "copy"]
        if source.is_floating_point() and out.dtype == torch.uint8:
            raise Unfit
        into.add("copy", out, source)
    elif name in ("zero", "zeros", "zeros_like", "new_zeros"):
        into.add("copy", out, 0)
    elif name in ("cat", "stack"):
        axis = args[1] if len(args) > 1 else 0
        pieces = [each.unsqueeze(axis) for each in args[0]] if name == "stack" else args[0]
        places = out.split([each.shape[axis] for each in pieces], axis)
        for place, piece in zip(places, pieces, strict=True):
            into.add("copy", place, piece)
    elif len(args) == ARITY.get(name) and options.keys() <= {"alpha"}:
        _elementwise(into, name, args, options.get("alpha", 1), out)
    elif usual := LOSSES.get(name.removesuffix("_backward")):
        tensors = [each for each in args if isinstance(each, Tensor)]
        rest = tuple(args[len(tensors) :])
        if not rest or rest != usual[: len(rest)]:
            raise Unfit
        _elementwise(into, name, tensors, 1, out)
    elif name in ("where", "masked_fill") and len(args) == 3:
        into.add("where", out, *(args if name == "where" else (args[1], args[2], args[0])))
    elif name in ("gather", "index_select", "scatter_add") and out.dtype != torch.bool:
        _indexed(into, name, args, out)
    elif name == "argmax" and len(args) > 1 and args[0].shape[args[1]] <= MOST_CHOICES:
        choices = args[0].unbind(args[1])
        into.add(name, out.view(choices[0].shape), *choices, dtype=args[0].dtype)
    elif name == "sum" and len(args[1]) == 1 and args[0].shape[args[1][0]] <= MOST_TERMS:
        if not out.dtype.is_signed:
            raise Unfit
        terms = args[0].unbind(args[1][0])
        into.add(name, out.view(terms[0].shape), *terms)
    else:
        raise Unfit


def instructions(
    name: str, args: Any, options: dict[str, Any], outputs: list[Any]
) -> Instructions | None:
    """For the operation that torch calls `name`, if it is simple enough."""
    if len(outputs) != 1 or not isinstance(outputs[0], Tensor):
        return None
    found = _Builder()
    try:
        _translate(found, name, args, {k: v for k, v in options.items() if k != "out"}, outputs[0])
    except (Unfit, IndexError, RuntimeError, TypeError):  # or it has a form not foreseen here
        return None
    return found
