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
from rl_sweeps.errors import UserError
from rl_sweeps.state import Open, State, Stateful, is_array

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


def saves_itself(part: Any) -> bool:
    inherited = Stateful.state_dict, nn.Module.state_dict
    return isinstance(part, Stateful) and type(part).state_dict not in inherited


def _prepare(part: Any, device: torch.device) -> None:
    held = {**vars(part), **getattr(part, "_modules", {}), **getattr(part, "_parameters", {})}
    optimises = any(isinstance(value, torch.optim.Optimizer) for value in held.values())
    for name, value in held.items():
        if isinstance(value, Tensor | nn.Module):
            tensors = value.parameters() if isinstance(value, nn.Module) else [value]
            if any(each.requires_grad for each in tensors) and not optimises and name[0] != "_":
                raise UserError(
                    f"Nothing would train {type(part).__name__}.{name}. Give the part an optimiser "
                    "of its own, move it into the network, or call requires_grad_(False) on it."
                )
            if (moved := value.to(device)) is not value:
                object.__setattr__(part, name, moved)


class EachRun(Stateful):
    """Stands in for a pack's part: a call goes to each run's copy, and the results are joined."""

    def __init__(self, parts: list[Any], device: torch.device) -> None:
        self._parts, self._device = parts, device
        for part in parts:
            _prepare(part, device)

    def only(self, run: int) -> Any:
        return self._parts[run]

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self)["_parts"][0], name)
        return partial(self._call, name) if callable(value) else value

    def __call__(self, *arguments: Any) -> Any:
        return self._call("__call__", *arguments)

    def _call(self, method: str, *arguments: Any) -> Any:
        results = []
        for run, part in enumerate(self._parts):
            shares = [only(argument, run) for argument in arguments]
            results.append(getattr(part, method)(*shares))
            for share in shares:
                if hasattr(share, "write_back"):
                    share.write_back()
        return _joined(results, self._device)

    def state_dict(self, run: int) -> State:
        """`LooseState` has a part's own attributes, which may change their shapes and types."""
        if saves_itself(part := self._parts[run]):
            return Open(part.state_dict(0))
        return Open({n: v for n, v in Stateful.state_dict(part, 0).items() if isinstance(v, dict)})

    def load_state_dict(self, run: int, state: State) -> None:
        if saves_itself(part := self._parts[run]):
            part.load_state_dict(0, state)
            return
        for name, live in Stateful.state_dict(part, 0).items():
            if name in state and is_array(live):  # from format 1
                live[...] = torch.tensor(state[name]) if isinstance(live, Tensor) else state[name]
        Stateful.load_state_dict(part, 0, state)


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
