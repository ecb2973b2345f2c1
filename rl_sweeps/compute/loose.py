"""State that users' code keeps where no checkpoint looks: private attributes, classes, modules."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.compute.guards import CONTAINERS, contents, is_library, names_in
from rl_sweeps.state import State, Stateful, is_array

MOST_ENTRIES = 1_000_000  # of an array that is saved as text
OF_EVERY_MODULE = set(vars(nn.Module()))


class _Owner(NamedTuple):
    path: str
    values: Mapping[str, Any]
    assign: Callable[[str, Any], None]
    is_shared: bool  # by all the runs of a process


@cache
def _is_installed(package: str) -> bool:
    parts = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    return is_library(package) or bool({"site-packages", "dist-packages"} & set(parts))


def _is_users(module: str | None, packages: set[str]) -> bool:
    """Installed packages are libraries, but for those that the user's classes come from."""
    package = (module or "").partition(".")[0]
    return package != "rl_sweeps" and (package in packages or not _is_installed(package))


def _all_names(code: CodeType) -> set[str]:
    inner = (_all_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return names_in(code).union(*inner)


def _own(value: Any, path: str, shared: bool, packages: set[str]) -> list[_Owner]:
    """The places where this object, class, module or function keeps values."""
    if isinstance(value, FunctionType) and _is_users(value.__module__, packages):
        module, names = value.__globals__, _all_names(value.__code__)
        named = {name: module[name] for name in sorted(names & module.keys())}
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        held = {name: getattr(cell, "cell_contents", None) for name, cell in cells.items()}
        held |= vars(value) | {"defaults": value.__defaults__}

        def assign(name: str, new: Any) -> None:
            setattr(cells[name], "cell_contents", new) if name in cells else setattr(
                value, name, new
            )

        return [
            _Owner(value.__module__, named, module.__setitem__, True),
            _Owner(f"{value.__module__}.{value.__qualname__}", held, assign, True),
        ]
    if isinstance(value, type) and _is_users(value.__module__, packages):
        path, shared = f"{value.__module__}.{value.__qualname__}", True
    elif isinstance(value, ModuleType) and _is_users(value.__name__, packages):
        path, shared = value.__name__, True
    elif not (_is_users(type(value).__module__, packages) and hasattr(value, "__dict__")):
        return []
    skipped = OF_EVERY_MODULE if isinstance(value, nn.Module) else ()
    values = {
        name: each
        for name, each in vars(value).items()
        if name not in skipped and (isinstance(each, FunctionType) or not name.startswith("__"))
    }
    return [_Owner(path, values, partial(setattr, value), shared)]


def _owners(
    value: Any, path: str, shared: bool, packages: set[str], seen: set[int]
) -> Iterator[_Owner]:
    if id(value) in seen:
        return
    seen.add(id(value))
    related: dict[Any, Any] = {}
    for owner in _own(value, path, shared, packages):
        yield owner
        for name, each in owner.values.items():
            each = getattr(each, "fget", None) or getattr(each, "__func__", each)
            yield from _owners(each, f"{owner.path}.{name}", owner.is_shared, packages, seen)
        related = dict(enumerate(value.__bases__ if isinstance(value, type) else [type(value)]))
    if isinstance(value, nn.Module):
        related |= dict(value.named_children())
    elif isinstance(value, (*CONTAINERS, tuple)):
        related = value if isinstance(value, dict) else dict(enumerate(value))
    for key, each in related.items():
        yield from _owners(each, f"{path}.{key}", shared, packages, seen)


def _encoded(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Tensor | np.ndarray | np.generic):
        if len(value.reshape(-1)) > MOST_ENTRIES or str(value.dtype) == "object":
            return None
        return {"array": value.tolist(), "dtype": str(value.dtype)}
    if isinstance(value, np.random.Generator):
        return _encoded(value.bit_generator.state)
    try:
        return {"value": value} if repr(json.loads(json.dumps(value))) == repr(value) else None
    except (TypeError, ValueError):
        return None


class LooseState(Stateful):
    """It is saved where it has changed and is plain data. Otherwise a resumption is not exact."""

    def __init__(self, classes: Sequence[type], device: torch.device) -> None:
        """The classes are looked at now, since building their parts may already change them."""
        self._classes, self._device = classes, device
        self._parts: list[dict[str, Any]] = [{}]
        self._first: dict[tuple[int, str, str], Any] = {}
        self._note_first_values(0)
        self._restored = True

    def follow(self, parts: list[dict[str, Any]]) -> None:
        """Each run's parts and networks, by names that stay the same from launch to launch."""
        self._parts = parts
        for run in range(len(parts)):
            self._note_first_values(run)

    def _owners(self, run: int) -> Iterator[_Owner]:
        packages = {cls.__module__.partition(".")[0] for cls in self._classes}
        return _owners({"classes": self._classes} | self._parts[run], "", False, packages, set())

    def _places(self, run: int) -> Iterator[tuple[_Owner, str, tuple[int, str, str]]]:
        for owner in self._owners(run):
            for name in owner.values:
                yield owner, name, (-1 if owner.is_shared else run, owner.path, name)

    def _note_first_values(self, run: int) -> None:
        for owner, name, key in self._places(run):
            self._first.setdefault(key, contents(owner.values[name]))

    def _changes(self, run: int, *, shared_only: bool = False) -> Iterator[tuple[_Owner, str]]:
        for owner, name, key in self._places(run):
            counts = owner.is_shared or not shared_only
            if counts and contents(owner.values[name]) != self._first.get(key):
                yield owner, name

    def shared_change(self) -> str | None:
        """Something that has changed in a class or a module, which a pack's runs would share."""
        return next((f"{o.path}.{name}" for o, name in self._changes(0, shared_only=True)), None)

    def was_restored(self) -> bool:
        return self._restored

    def state_dict(self, run: int) -> State:
        saved = {f".{name}": part for name, part in self._parts[run].items()}
        changes = [
            [owner.path, name, _encoded(owner.values[name])]
            for owner, name in self._changes(run)
            if not self._is_saved(saved.get(owner.path), name, (run, owner.path, name))
        ]
        return {"changes": changes}

    def _is_saved(self, part: Any, name: str, key: tuple[int, str, str]) -> bool:
        """Whether the part's own state covers it, which takes an attribute there from the start."""
        if not isinstance(part, Stateful) or self._first.get(key, "None") == "None":
            return False
        value, saves_itself = getattr(part, name), type(part).state_dict is not Stateful.state_dict
        is_state = is_array(value) or isinstance(value, int | float)
        return (is_state or saves_itself) and not name.startswith("_")

    def load_state_dict(self, run: int, state: State) -> None:
        owners = list(self._owners(run))
        for path, name, saved in state["changes"]:
            matching = [owner for owner in owners if owner.path == path]
            if saved is None or not matching:
                self._restored = False
                continue
            owner = next((each for each in matching if name in each.values), matching[0])
            self._restore(owner, name, saved)

    def _restore(self, owner: _Owner, name: str, saved: dict[str, Any]) -> None:
        live, dtype = owner.values.get(name), saved.get("dtype", "")
        value: Any = saved.get("value")
        if dtype.startswith("torch."):
            device = live.device if isinstance(live, Tensor) else self._device
            value = torch.tensor(saved["array"], dtype=getattr(torch, dtype[6:]), device=device)
        elif dtype:
            value = np.array(saved["array"], dtype)[()]
        if isinstance(live, np.random.Generator):
            live.bit_generator.state = saved["value"]
        elif isinstance(live, Tensor | np.ndarray) and live.shape == getattr(value, "shape", None):
            (live.detach() if isinstance(live, Tensor) else live)[...] = value
        else:
            owner.assign(name, value)
