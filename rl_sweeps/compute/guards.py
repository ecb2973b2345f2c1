"""What a function reads of Python's own state, which a recording of its tensors would freeze.

The function is watched as it runs. Every attribute, global and container that its code names is
then guarded: a recording holds for as long as none of them changes.
"""

import gc
import pickle
import random
import sys
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import getitem, is_
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

LIBRARIES = {"torch", "numpy", "numba", "llvmlite", *sys.stdlib_module_names} - {"__main__"}
# These work on tensors' memory, and tell the recording themselves.
TRUSTED = tuple(
    f"rl_sweeps.compute.{name}" for name in ("cpu", "capture", "recorder", "tape", "guards")
)
LOADING = ("<module>", "_compile_for_args")  # an import, and numba's first call of a kernel
HOST_READS = {"tolist", "numpy"}  # A recording sees `item` and its kind by itself.
OUTSIDE_WORLD = {"print", "breakpoint", "input", "open", "write", "urandom"}
PLAIN = (int, float, complex, str, bytes, type(None), np.generic, torch.dtype, torch.device)
CONTAINERS = (list, dict, set, deque)


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


def names_in(code: CodeType) -> set[str]:
    """Text counts too, as it may be handed to `getattr`."""
    return {code.co_name, *code.co_names, *(c for c in code.co_consts if isinstance(c, str))}


def slots_of(value: Any) -> list[str]:
    """The attributes that `__slots__` keeps out of its `__dict__`."""
    classes = (cls for cls in type(value).__mro__ if "__slots__" in vars(cls))
    members = (item for cls in classes for item in vars(cls).items())
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]


def place_of(frame: FrameType | None) -> str:
    """The innermost line outside libraries that led to this frame."""
    while frame and (is_library(name := frame.f_globals.get("__name__", "")) or _trusted(name)):
        frame = frame.f_back
    return f"{frame.f_code.co_qualname} (line {frame.f_lineno})" if frame else "its code"


def _trusted(module: str) -> bool:
    return module.startswith(TRUSTED)


def contents(value: Any) -> Any:
    """Something that differs whenever the value does. An ordinary object counts as itself."""
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, Tensor):
        return contents(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, (*CONTAINERS, tuple)):
        return [contents(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, Iterator):
        return object()  # There is no telling how far it has gone.
    if _is_opaque(value):
        with suppress(Exception):
            return pickle.dumps(value)
    return id(value)


def _is_opaque(value: Any) -> bool:
    """Whether it may change with no attribute to show for it, as a random generator does."""
    if isinstance(value, np.ndarray | random.Random | Iterator):
        return True
    known = (*PLAIN, *CONTAINERS, tuple, Tensor, torch.Generator)
    return not (hasattr(value, "__dict__") or callable(value) or isinstance(value, known))


class _Call(NamedTuple):
    frame: FrameType
    arguments: dict[str, Any]

    def functions(self) -> list[FunctionType]:
        """The one that ran, for its closure. A frame shows it only to the garbage collector."""
        held = (each for each in gc.get_referents(self.frame) if isinstance(each, FunctionType))
        return [each for each in held if each.__code__ is self.frame.f_code]


class Watch:
    """Notes the Python calls made within it, and anything that no replay could repeat."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.problem: str | None = None
        self._loading: FrameType | None = None

    def __enter__(self) -> "Watch":
        self._profiler: Any = sys.getprofile()
        self._collecting = gc.isenabled()
        gc.disable()  # Finalisers are other code than the function's.
        sys.setprofile(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self._profiler, "enable"):  # cProfile
            self._profiler.enable()
        else:
            sys.setprofile(self._profiler)
        if self._collecting:
            gc.enable()

    def _note(self, frame: FrameType, event: str, function: Any) -> None:
        if self._loading or frame.f_code.co_name in LOADING:  # That happens only once.
            self._loading = self._loading or frame
            if event == "return" and frame is self._loading:
                self._loading = None
            return
        if event not in ("call", "c_call") or _trusted(name := frame.f_globals.get("__name__", "")):
            return
        code = frame.f_code
        if event == "c_call":
            called = getattr(function, "__name__", "")
            reads = called in HOST_READS and isinstance(function.__self__, Tensor)
            leaves = called in OUTSIDE_WORLD or getattr(function, "__module__", "") == "time"
            if reads or (leaves and not is_library(name)):
                self.problem = self.problem or f"{place_of(frame)} calls {called}()"
        elif name == "pdb":
            self.problem = self.problem or "it stops in a debugger"
        elif not is_library(name) or (name.startswith("torch.nn.") and code.co_name == "forward"):
            self.calls.append(_Call(frame, dict(frame.f_locals)))

    def code(self) -> set[CodeType]:
        return {each.frame.f_code for each in self.calls}


class _Slot(NamedTuple):
    label: str
    holder: Any
    name: str


class Guards:
    """The state that the watched calls can read, as it stands now.

    With `earlier`, only what that watch reached too: the rest is made anew by each call. They are
    checked before every replay, so this package's own code and layers are left out.
    """

    def __init__(self, watch: Watch, earlier: "Guards | None" = None) -> None:
        self._reached: dict[int, Any] = {}  # It keeps them alive, so that no id is used again.
        self._lasting = earlier._reached if earlier else None
        self._slots: dict[tuple[int, str], _Slot] = {}
        self._containers: dict[int, tuple[str, Collection[Any]]] = {}
        self._opaque: dict[int, tuple[str, Any, Any]] = {}
        self._tensors: dict[int, tuple[str, Tensor, Tensor]] = {}
        self._absent: dict[int, tuple[str, dict[str, Any], set[str]]] = {}
        for each in watch.calls:
            names, seen, module = names_in(each.frame.f_code), set[int](), each.frame.f_globals
            self._look_in(module, module, module.get("__name__", ""), names, seen)
            for function in each.functions():
                self._guard_closure(function)
            for name, value in each.arguments.items():
                if name.isidentifier():  # A comprehension is handed its iterator as `.0`.
                    self._visit(value, name, names, seen)
        self._lasting = None
        self._holders = [slot.holder for slot in self._slots.values()]
        self._names = [slot.name for slot in self._slots.values()]
        self._views = [view for _, view in self._containers.values()]
        self._sized = [*self._views, *(holder for _, holder, _ in self._absent.values())]
        self._values, self._sizes = self._read(), list(map(len, self._sized))

    def _lasts(self, owner: Any) -> bool:
        if self._lasting is not None and id(owner) not in self._lasting:
            return False
        self._reached[id(owner)] = owner
        return True

    def _look_in(
        self, owner: Any, holder: Any, label: str, names: set[str], seen: set[int]
    ) -> None:
        for name in names & holder.keys():
            if not _is_fixed(owner, holder[name]) and self._lasts(owner):
                self._slots[id(owner), name] = _Slot(f"{label}.{name}", holder, name)
                if type(tensor := holder[name]) is Tensor and not _is_ours(owner):
                    self._tensors[id(tensor)] = f"{label}.{name}.data", tensor, tensor.detach()
            self._visit(holder[name], f"{label}.{name}", names, seen)

    def _visit(self, value: Any, label: str, names: set[str], seen: set[int]) -> None:
        if isinstance(value, (*PLAIN, Tensor)) or id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, (*CONTAINERS, tuple)):
            items = value.values() if isinstance(value, dict) else value
            if not isinstance(value, tuple) and self._lasts(value):
                self._containers[id(value)] = label, items
            for item in items:
                self._visit(item, label, names, seen)
        elif _is_opaque(value):
            if (now := contents(value)) != id(value) and self._lasts(value):
                self._opaque[id(value)] = label, value, now
        elif isinstance(value, type | ModuleType):
            for owner in getattr(value, "__mro__", [value]):
                if not is_library(_module_of(owner)):
                    self._look_in(owner, vars(owner), owner.__name__, names, seen)
        elif isinstance(value, MethodType) or not hasattr(value, "__dict__"):
            self._visit(getattr(value, "__self__", None), label, names, seen)
        else:
            self._visit_object(value, names, seen)

    def _visit_object(self, value: Any, names: set[str], seen: set[int]) -> None:
        label, holders = type(value).__name__, [vars(value)]
        if isinstance(value, nn.Module):
            holders += [value._parameters, value._buffers, value._modules]
        for holder in holders:
            self._look_in(value, holder, label, names, seen)
        for name in names.intersection(slots_of(value)):
            if self._lasts(value):
                self._slots[id(value), name] = _Slot(f"{label}.{name}", Attributes(value), name)
            self._visit(getattr(value, name, None), f"{label}.{name}", names, seen)
        if self._lasts(value):  # An attribute may yet appear, in place of a default.
            absent = self._absent.setdefault(id(value), (label, vars(value), set()))[2]
            absent |= names - vars(value).keys()
        self._visit(type(value), label, names, seen)

    def _guard_closure(self, function: FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            if name != "__class__" and self._lasts(cell):
                self._slots[id(cell), name] = _Slot(name, Attributes(cell), "cell_contents")

    def _read(self) -> list[Any]:
        return [*map(getitem, self._holders, self._names), *chain.from_iterable(self._views)]

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        for label, value, before in self._opaque.values():
            if contents(value) != before:
                return label
        for label, tensor, alias in self._tensors.values():
            if tensor.data_ptr() != alias.data_ptr():
                return label
        try:
            values = self._read()
        except KeyError as deleted:
            return str(deleted)
        if list(map(len, self._sized)) != self._sizes:
            return self._resized()
        if all(map(is_, values, self._values)):
            return None
        labels = [slot.label for slot in self._slots.values()]
        labels += [label for label, view in self._containers.values() for _ in view]
        for label, now, before in zip(labels, values, self._values, strict=True):
            if now is not before and not (isinstance(now, PLAIN) and repr(now) == repr(before)):
                return label
        return None

    def _resized(self) -> str | None:
        for (label, view), size in zip(self._containers.values(), self._sizes, strict=False):
            if len(view) != size:
                return label
        for label, holder, absent in self._absent.values():
            if appeared := absent & holder.keys():
                return f"{label}.{appeared.pop()}"
        self._sizes = list(map(len, self._sized))
        return self.changed()


class Attributes:
    """Those of a closure's cell or of `__slots__`, read like a dict."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        with suppress(AttributeError, ValueError):  # It is empty.
            return getattr(self._owner, name)


def _module_of(owner: Any) -> str:
    if isinstance(owner, dict | ModuleType):
        return (owner if isinstance(owner, dict) else vars(owner)).get("__name__", "")
    return (owner if isinstance(owner, type) else type(owner)).__module__


def _is_ours(owner: Any) -> bool:
    return _module_of(owner).startswith(("rl_sweeps.", "namedtuple_"))


def _is_fixed(owner: Any, value: Any) -> bool:
    if not _is_ours(owner):
        return False
    if isinstance(owner, dict | ModuleType | type):
        return callable(value) or isinstance(value, ModuleType | property | cached_property)
    if isinstance(owner, nn.Module):
        return isinstance(value, nn.Parameter | nn.Module)
    return getattr(getattr(owner, "__dataclass_params__", None), "frozen", False)
