"""The quickest call that repeats a recorded CPU operation, bit for bit, into the same tensors."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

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
# Numpy's take less again, which counts where tensors are small.
SAME_IN_NUMPY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "abs": np.abs,
    "lt": np.less,
}
NUMPY_TYPES = {torch.float32, torch.float64, torch.int64, torch.uint8, torch.bool}
SMALL, SHORT_ROW = 4096, 64  # entries


def bind(op: Any, args: Any, kwargs: dict[str, Any], outputs: list[Any]) -> Procedure | None:
    """None for an operation that only makes a view, or room."""
    name = op.overloadpacket.__name__
    if name == "lift_fresh":  # `torch.tensor(0.0)` starts anew in each call, whatever it became.
        return partial(args[0].copy_, args[0].clone())
    if op.is_view or torch.Tag.inplace_view in op.tags or name in COMPUTE_NOTHING:
        return None
    if call := _in_numpy(name.removesuffix("_"), args, kwargs, outputs):
        return call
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


def _in_numpy(name: str, args: Any, kwargs: dict[str, Any], outputs: list[Any]) -> Procedure | None:
    tensors = [value for value in args if isinstance(value, Tensor)]
    if not tensors or len(outputs) != 1 or not isinstance(outputs[0], Tensor):
        return None
    if any(t.dtype not in NUMPY_TYPES or not t.is_cpu for t in (*tensors, outputs[0])):
        return None
    first, out = tensors[0].numpy(), outputs[0].numpy()
    if name == "index_select" and args[1] == 0 and math.prod(first.shape[1:]) <= SHORT_ROW:
        return partial(first.take, args[2].numpy(), 0, out) if first.flags.c_contiguous else None
    if out.size > SMALL:
        return None
    if name in ("copy", "clone", "_to_copy"):
        return partial(np.copyto, out, tensors[-1].numpy(), "unsafe")
    # The two libraries promote types differently, so only operands of one type qualify.
    alike = all(t.dtype == tensors[0].dtype for t in tensors) and set(kwargs) <= {"out"}
    if name in SAME_IN_NUMPY and alike and (name == "lt" or out.dtype == first.dtype):
        operands = [value.numpy() if isinstance(value, Tensor) else value for value in args]
        if len(operands) == SAME_IN_NUMPY[name].nin:
            return partial(SAME_IN_NUMPY[name], *operands, out)
    return None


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
