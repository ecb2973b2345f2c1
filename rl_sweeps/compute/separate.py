"""A user's part is written for one run, so a pack holds a copy for each and calls them in turn.

No copy sees another run's numbers. Whatever it sums or normalises over, it gives the same bits as
it would alone.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeVar, cast

import torch
from torch import Tensor, nn

from rl_sweeps.compute.streams import GlobalGenerators, Streams
from rl_sweeps.state import Open, State, Stateful, check_saveable

CACHE_LINE_BYTES = 64
Part = TypeVar("Part")
Module = TypeVar("Module", bound=nn.Module)


class Context(Protocol):
    @property
    def streams(self) -> Streams: ...

    def only(self, run: int) -> Self: ...


AnyContext = TypeVar("AnyContext", bound=Context)


def only(value: Any, run: int) -> Any:
    """One run's share of an argument, with a run axis of length 1."""
    if isinstance(value, Tensor):
        return value[run : run + 1] if value.ndim else value
    if isinstance(value, dict):
        return {name: only(each, run) for name, each in value.items()}
    if isinstance(value, nn.Module):
        return one_run(value, run)
    return value.only(run) if hasattr(value, "only") else value


def _joined(results: Sequence[Any], device: torch.device) -> Any:
    first = results[0]
    if isinstance(first, tuple):
        return tuple(_joined(column, device) for column in zip(*results, strict=True))
    if isinstance(first, dict):
        return {name: _joined([each[name] for each in results], device) for name in first}
    if first is None:
        return None
    tensors = [torch.atleast_1d(torch.as_tensor(each, device=device)) for each in results]
    return torch.cat(tensors) if len(tensors) > 1 else tensors[0].contiguous()


class EachRun(Stateful):
    """Stands in for a pack's part: a call goes to each run's copy, and the results are joined."""

    def __init__(self, parts: list[Any], device: torch.device) -> None:
        self._parts, self._device = parts, device
        for part in parts:
            tensors = {name: v for name, v in vars(part).items() if isinstance(v, Tensor)}
            vars(part).update({name: tensor.to(device) for name, tensor in tensors.items()})
            check_saveable(part, 1)

    def only(self, run: int) -> Any:
        return self._parts[run]

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self)["_parts"][0], name)
        return partial(self._call, name) if callable(value) else value

    def __call__(self, *arguments: Any) -> Any:
        return self._call("__call__", *arguments)

    def _call(self, method: str, *arguments: Any) -> Any:
        results = [
            getattr(part, method)(*(only(argument, run) for argument in arguments))
            for run, part in enumerate(self._parts)
        ]
        return _joined(results, self._device)

    def state_dict(self, run: int) -> State:
        return Open(self._parts[run].state_dict(0))

    def load_state_dict(self, run: int, state: State) -> None:
        self._parts[run].load_state_dict(0, state)


def for_pack(build: Callable[[AnyContext], Part], context: AnyContext) -> Part:
    """One built-in part for the whole pack, or a copy of the user's for each run."""
    streams, parts = context.streams, []
    generators = GlobalGenerators(streams.seeds, "parts", streams.device)
    for run in range(len(streams.seeds)):
        with generators.in_use(run):
            parts.append(build(context.only(run)))
        if parts[0] is None or type(parts[0]).__module__.startswith("rl_sweeps."):
            return parts[0] if len(streams.seeds) == 1 else build(context)
    return cast(Part, EachRun(parts, streams.device))


def _aligned(value: Any) -> Any:
    """Matrix libraries may round by where their operands start, and a lone run's are aligned."""
    if isinstance(value, dict):
        return {name: _aligned(each) for name, each in value.items()}
    if isinstance(value, Tensor) and value.storage_offset() * value.itemsize % CACHE_LINE_BYTES:
        return value.clone()
    return value


class Separate(nn.Module):
    """A module for each run, called as one."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        super().__init__()
        self.runs = nn.ModuleList(modules)

    def forward(self, inputs: Any) -> Tensor:
        if len(self.runs) == 1:
            return self.runs[0](inputs).contiguous()
        outputs = [module(_aligned(only(inputs, run))) for run, module in enumerate(self.runs)]
        for output in outputs:
            if output.requires_grad:
                output.register_hook(_aligned)
        return torch.cat([output.contiguous() for output in outputs])


def one_run(module: Module, run: int) -> Module:
    """The module as one run of the pack has it. It shares the pack's live weights."""
    if isinstance(module, Separate):
        return cast(Module, module.runs[run])
    view = copy.copy(module)
    for name, value in vars(module).items():
        if isinstance(value, Streams):
            vars(view)[name] = value.only(run)
        elif isinstance(value, dict):  # so that a hook on the view stays off the pack
            vars(view)[name] = value.copy()
    constants = module._non_persistent_buffers_set
    view._parameters.update(only(module._parameters, run))
    view._buffers.update(
        {n: only(b, run) for n, b in module._buffers.items() if n not in constants}
    )
    view._modules.update(only(module._modules, run))
    return view
