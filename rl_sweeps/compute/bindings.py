"""The quickest call that repeats a recorded CPU operation, bit for bit, into the same tensors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rl_sweeps.compute.chains import Instructions
from rl_sweeps.compute.fusion import instructions

Procedure = Callable[[], object]

COMPUTE_NOTHING = {
    *("_unsafe_view", "unsafe_split", "empty", "empty_like", "empty_strided", "new_empty"),
}
# Torch's own bindings take half as long to call as the operators, with the same arguments here.
SAME_IN_PYTHON = {
    *("add", "sub", "mul", "div", "bmm", "baddbmm", "addcmul", "sigmoid", "tanh", "sum", "argmax"),
    *("gather", "index_select", "cat", "stack", "lt", "gt", "where", "cumsum", "abs"),
    *("add_", "mul_", "div_", "abs_", "relu_", "copy_", "clamp_min_", "uniform_", "normal_"),
}


def computes(op: Any) -> bool:
    """False for an operation that only makes a view, or room."""
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    return not is_view and op.overloadpacket.__name__ not in COMPUTE_NOTHING


def bind(
    op: Any, args: Any, kwargs: dict[str, Any], outputs: list[Any]
) -> Procedure | Instructions:
    name = op.overloadpacket.__name__
    if loops := instructions(name.removesuffix("_"), args, kwargs, outputs):
        return loops
    if op._schema.is_mutable:
        return _in_torch(op, args, kwargs)
    if name in ("zeros", "zeros_like", "new_zeros"):
        return outputs[0].zero_
    if name in ("_to_copy", "clone"):
        return partial(outputs[0].copy_, args[0])
    if (writer := _writing_overload(op)) and None not in outputs:
        names = [argument.name for argument in writer._schema.arguments if argument.is_out]
        if len(names) == len(outputs):  # Otherwise one of them is a list.
            return _in_torch(writer, args, kwargs | dict(zip(names, outputs, strict=True)))
    return partial(_run_and_copy, partial(op, *args, **kwargs), outputs)


def _in_torch(op: Any, args: Any, kwargs: dict[str, Any]) -> Procedure:
    name = op.overloadpacket.__name__
    if name in SAME_IN_PYTHON and (name, len(args)) != ("sum", 1):  # That takes no `out`.
        return partial(getattr(Tensor if name.endswith("_") else torch, name), *args, **kwargs)
    return partial(op._op, *args, **kwargs)


@cache
def _writing_overload(op: Any) -> Any:
    """The form of `op` that writes into given tensors, if torch has one."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        if any(a.is_out for a in overload._schema.arguments) and inputs(overload) == inputs(op):
            return overload
    return None


def _run_and_copy(kernel: Procedure, outputs: list[Any]) -> None:
    for output, fresh in zip(outputs, tree_leaves(kernel()), strict=True):
        if isinstance(output, Tensor):
            output.copy_(fresh)
