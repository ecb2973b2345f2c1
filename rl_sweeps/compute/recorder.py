"""Watch the tensor operations of one call, for all that a recording of it has to know."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    _get_current_dispatch_mode,
)
from torch.utils._pytree import tree_leaves

from rl_sweeps.compute.bindings import Procedure, bind, computes
from rl_sweeps.compute.guards import place_of
from rl_sweeps.compute.tape import Tape, address

SMALL_BYTES = 2**16  # BatchNorm writes its running means without declaring it.


def note_foreign(
    binder: Callable[..., Procedure], arguments: Any, changes: Sequence[Tensor]
) -> None:
    """Record a kernel that works on tensors' memory behind torch's back."""
    if isinstance(recorder := _get_current_dispatch_mode(), Recorder) and recorder.binds:
        recorder.tape.add(binder, arguments)
        for tensor in changes:
            recorder.note_state(tensor)


class Recorder(TorchDispatchMode):
    """Notes each operation, and the tensors that outlast the call and that it may change."""

    def __init__(self, device: torch.device, generators: list[Any], binds: bool) -> None:
        super().__init__()
        self._generators = {generator._cdata for generator in generators}
        self._on_gpu, self._made = device.type == "cuda", set[int]()
        self.binds = binds and not self._on_gpu
        self.tape = Tape()
        self.state: dict[int, Tensor] = {}
        self.operations = 0
        self.problem: str | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The guard against torch.compile would import it, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        profiler = sys.getprofile()
        sys.setprofile(None)  # Watching what follows would double its cost.
        try:
            self.problem = self.problem or self._note(op, args, kwargs or {}, result)
        finally:
            sys.setprofile(profiler)
        return result

    def note_state(self, tensor: Tensor) -> None:
        if address(tensor) not in self.state:
            with _disable_current_modes():
                self.state[address(tensor)] = tensor.new_empty(0).set_(tensor.untyped_storage())

    def _note(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> str | None:
        given = tree_leaves((args, kwargs))
        operands = [each for each in given if isinstance(each, Tensor)]
        outputs = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        if _needs_values(op, operands):
            return f"{place_of(sys._getframe())} reads a tensor's values back into Python"
        if any(each.is_cuda != self._on_gpu or each.is_sparse for each in operands + outputs):
            return f"{place_of(sys._getframe())} uses a tensor that is sparse or on another device"
        drawn_from: list[Any] = [each for each in given if isinstance(each, torch.Generator)]
        if {each._cdata for each in drawn_from} - self._generators:
            return f"{place_of(sys._getframe())} draws from a generator of its own"
        self.operations += 1
        written = [each for each in _written(op, args, kwargs) if isinstance(each, Tensor)]
        for operand in operands:
            if op is torch.ops.aten.lift_fresh.default:
                self._made.add(address(operand))
            is_small = operand.untyped_storage().nbytes() <= SMALL_BYTES
            may_change = is_small or any(operand is each for each in written)
            if may_change and address(operand) not in self._made:
                self.note_state(operand)
        known = set(map(address, operands))
        new = [each for each in outputs if address(each) not in known]
        self._made.update(map(address, new))
        if self.binds:
            self.tape.note_made(new)
            self._add_step(op, (args, kwargs, tree_leaves(result)), new, written)
        return None

    def _add_step(self, op: Any, call: Any, new: list[Tensor], written: list[Tensor]) -> None:
        if op is torch.ops.aten.lift_fresh.default:
            # `torch.tensor(0.0)` starts anew in each call, whatever it became.
            self.tape.add_copy(_bound_copy, call[0][0], call[0][0].clone())
        elif op is torch.ops.aten._foreach_copy_.default:
            for target, source in zip(*call[0][:2], strict=True):
                self.tape.add_copy(_bound_copy, target, source)
        elif op.namespace != "aten" or "batch_norm" in op.name():
            self.tape.add(partial(bind, op), call)
        elif computes(op):
            draws = torch.Tag.nondeterministic_seeded in op.tags
            self.tape.add(partial(bind, op), call, new + written, is_pure=not (written or draws))


def _bound_copy(target: Tensor, source: Tensor) -> Any:
    return bind(torch.ops.aten.copy_.default, (target, source), {}, [target])


def _needs_values(op: Any, operands: list[Tensor]) -> bool:
    if op is torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on the values.
        return any(index.dtype in (torch.bool, torch.uint8) for index in operands[1:])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


def _written(op: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not op._schema.is_mutable:
        return []
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    changed = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    return tree_leaves([given.get(name) for name in changed])
