"""The state of users' code, wherever it is kept: in attributes, closures, classes and modules."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import nn

from rl_sweeps.compute.guards import (
    CONTAINERS,
    PLAIN,
    Attributes,
    contents,
    is_library,
    names_in,
    slots_of,
)
from rl_sweeps.compute.separate import saves_itself
from rl_sweeps.compute.values import accessors, decoded, encoded
from rl_sweeps.state import State, Stateful

OF_EVERY_MODULE = set(vars(nn.Module())) - {"training"}


class _Owner(NamedTuple):
    path: str
    values: Mapping[str, Any]
    assign: Callable[[str, Any], None]
    is_shared: bool  # by all the runs of a process
    buffers: Collection[str] = ()


@cache
def _is_installed(package: str) -> bool:
    parts = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    return is_library(package) or bool({"site-packages", "dist-packages"} & set(parts))


def _all_names(code: CodeType) -> set[str]:
    inner = (_all_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return names_in(code).union(*inner)


class _Search:
    """Finds each place where users' code can keep a value, once."""

    def __init__(self, classes: Sequence[type], networks: list[nn.Module]) -> None:
        self._packages = {cls.__module__.partition(".")[0] for cls in classes}
        self._layers = {layer for network in networks for layer in network.modules()}
        self._seen: dict[int, Any] = {}

    def _is_users(self, module: str | None) -> bool:
        """Installed packages are libraries, but for those that the user's classes come from."""
        package = (module or "").partition(".")[0]
        return package != "rl_sweeps" and (package in self._packages or not _is_installed(package))

    def _holds_state(self, value: Any) -> bool:
        """A library's object counts too, such as a layer or a running mean."""
        module = type(value).__module__
        if isinstance(value, SimpleNamespace | Namespace) or self._is_users(module):
            return True
        is_tool = module.partition(".")[0] in ("rl_sweeps", *sys.stdlib_module_names)
        return not is_tool and (isinstance(value, nn.Module) or not callable(value))

    def owners(self, value: Any, path: str, shared: bool) -> Iterator[_Owner]:
        if isinstance(value, PLAIN) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        # Classes come first, so that whatever they lead to is known to be shared.
        for cls in value.__bases__ if isinstance(value, type) else [type(value)]:
            yield from self.owners(cls, path, True)
        for owner in self._own(value, path, shared):
            yield owner
            for name, each in owner.values.items():
                yield from self.owners(each, f"{owner.path}.{name}", owner.is_shared)
        for key, each in _members(value).items():
            yield from self.owners(each, f"{path}.{key}", shared)

    def _own(self, value: Any, path: str, shared: bool) -> list[_Owner]:
        if isinstance(value, FunctionType):
            return _of_function(value, path, shared) if self._is_users(value.__module__) else []
        assign: Any = partial(object.__setattr__, value)  # A dataclass may be frozen.
        if isinstance(value, type | ModuleType):
            module = value.__module__ if isinstance(value, type) else value.__name__
            if not self._is_users(module):
                return []
            path = f"{module}.{value.__qualname__}" if isinstance(value, type) else module
            shared, assign = True, partial(setattr, value)
        elif not self._holds_state(value):
            return []
        values = {name: getattr(value, name, None) for name in slots_of(value)} | {
            name: each
            for name, each in getattr(value, "__dict__", {}).items()
            if isinstance(each, FunctionType) or not name.startswith("__")
        }
        if isinstance(value, nn.Module):
            tensors = value._parameters | value._buffers
            unsaved = value._non_persistent_buffers_set if value in self._layers else tensors
            values = {name: each for name, each in values.items() if name not in OF_EVERY_MODULE}
            values |= {name: tensors[name] for name in sorted(unsaved)}
            assign = partial(setattr, value)
        buffers = value._buffers if isinstance(value, nn.Module) else ()
        owners = [_Owner(path, values, assign, shared, buffers)]
        if isinstance(value, torch.optim.Optimizer):
            del values["state"], values["param_groups"]
            for index, group in enumerate(value.param_groups):
                settings = {name: each for name, each in group.items() if name != "params"}
                owners.append(_Owner(f"{path}.{index}", settings, group.__setitem__, shared))
        return owners


def _of_function(function: FunctionType, path: str, shared: bool) -> list[_Owner]:
    module, names = function.__globals__, _all_names(function.__code__)
    named = {name: module[name] for name in sorted(names & module.keys())}
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    held = {name: Attributes(cell)["cell_contents"] for name, cell in cells.items()}
    held |= vars(function) | {"__defaults__": function.__defaults__}

    def assign(name: str, new: Any) -> None:
        if name in cells:
            cells[name].cell_contents = new
        else:
            setattr(function, name, new)

    return [
        _Owner(function.__module__, named, module.__setitem__, True),
        _Owner(path, held, assign, shared),
    ]


def _members(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, nn.Module):
        return value._modules
    if isinstance(value, dict):
        return value
    if isinstance(value, (*CONTAINERS, tuple)):
        return dict(enumerate(value))
    if isinstance(value, partial):
        return dict(enumerate([value.func, *value.args])) | value.keywords
    if isinstance(value, MethodType | property | classmethod | staticmethod):
        return {name: getattr(value, name, None) for name in ("__self__", "__func__", "fget")}
    return {}


def _fingerprint(value: Any) -> Any:
    if isinstance(value, (*CONTAINERS, tuple)):
        return list(map(_fingerprint, value.items() if isinstance(value, dict) else value))
    if isinstance(value, FunctionType):  # Torch wraps an optimiser's `step` when it is first made.
        return id(inspect.unwrap(value))
    return contents(methods[0]() if (methods := accessors(value)) else value)


class LooseState(Stateful):
    """Whatever has changed is saved. If some of it cannot be, a resumption is not exact."""

    def __init__(self, classes: Sequence[type], device: torch.device) -> None:
        """The classes are looked at now, since building their parts may already change them."""
        self._classes, self._device = classes, device
        self._first: dict[tuple[int, str, str], tuple[Any, Any]] = {}  # each value and its contents
        self._restored = True
        self.follow([{}])

    def follow(self, parts: list[dict[str, Any]]) -> None:
        """Each run's parts and networks, by names that stay the same from launch to launch."""
        self._parts = parts
        for run in range(len(parts)):
            for owner, name, key in self._places(run):
                self._first.setdefault(key, (owner.values[name], _fingerprint(owner.values[name])))

    def _networks(self, run: int) -> list[nn.Module]:
        modules = (part for part in self._parts[run].values() if isinstance(part, nn.Module))
        return [module for module in modules if not isinstance(module, Stateful)]

    def _owners(self, run: int) -> Iterator[_Owner]:
        search = _Search(self._classes, self._networks(run))
        return search.owners({"classes": self._classes} | self._parts[run], "", False)

    def _places(self, run: int) -> Iterator[tuple[_Owner, str, tuple[int, str, str]]]:
        for owner in self._owners(run):
            for name in owner.values:
                yield owner, name, (-1 if owner.is_shared else run, owner.path, name)

    def _changes(
        self, run: int, counts: Callable[[_Owner], bool] = bool
    ) -> Iterator[tuple[_Owner, str, bool]]:
        """With whether the value was changed in place."""
        for owner, name, key in self._places(run):
            value, (first, before) = owner.values[name], self._first.get(key, (None, None))
            if counts(owner) and _fingerprint(value) != before:
                yield owner, name, value is first

    def shared_change(self) -> str | None:
        """Something that has changed in a class or a module, which a pack's runs would share."""
        changes = self._changes(0, lambda owner: owner.is_shared)
        return next((f"{owner.path}.{name}" for owner, name, _ in changes), None)

    def change_within(self, network: str) -> str | None:
        """An attribute that has changed in this network, and that a copy of its weights lacks."""
        changes = self._changes(0, lambda owner: owner.path.startswith(f".{network}."))
        plain = (
            f"{owner.path.removeprefix(f'.{network}.')}.{name}"
            for owner, name, _ in changes
            # Torch's own layers work out the last two from their parameters.
            if name not in owner.buffers and name not in ("weight", "_flat_weights")
        )
        return next(plain, None)

    def was_restored(self) -> bool:
        return self._restored

    def state_dict(self, run: int) -> State:
        trusted = {f".{name}" for name, part in self._parts[run].items() if saves_itself(part)}
        weights = {
            each.untyped_storage().data_ptr()
            for network in self._networks(run)
            for each in network.parameters()
        }
        changes = []
        for owner, name, in_place in self._changes(run):
            try:
                saved = encoded(owner.values[name], () if in_place else weights)
                changes.append([owner.path, name, in_place, saved])
            except TypeError:
                if name.startswith("_") or owner.path not in trusted:
                    changes.append([owner.path, name, False, ["lost", []]])
        return {"changes": changes}

    def load_state_dict(self, run: int, state: State) -> None:
        owners = list(self._owners(run))
        for path, name, in_place, saved in state["changes"]:
            matching = [owner for owner in owners if owner.path == path]
            try:
                owner = next((each for each in matching if name in each.values), matching[0])
                live = owner.values.get(name) if in_place else None
                owner.assign(name, decoded(saved, self._device, live))
            except LookupError:
                self._restored = False
