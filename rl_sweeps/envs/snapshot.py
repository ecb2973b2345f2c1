"""The variables of an env as plain data, to find what play changes, and to put that back.

Only numbers, text, arrays, containers of those and the states of generators are ever rebuilt, and
only inside objects that exist already. So, unlike a pickle, a snapshot cannot run anything.
"""

import inspect
import json
import random
import re
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, partial
from io import IOBase
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GenericAlias,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any, NamedTuple

import numpy as np

from rl_sweeps.envs.generators import is_global

LARGEST_BYTES = 2**20  # a larger value is compared by its checksum, and cannot be put back
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}
FACTORIES = {kind.__name__: kind for kind in (int, float, list, set, dict)}  # of a defaultdict
CACHED = type(cache(int))
NAMED = (type, FunctionType, Enum, range, bytes, slice)  # compared by their description
CONSTANTS = (type, ModuleType, Enum, range, bytes, slice, np.dtype, GenericAlias, UnionType)
# These modules' objects hold nothing that decides what an env does.
INERT_MODULES = {
    *("_abc", "_contextvars", "_thread", "__future__"),
    *("logging", "pathlib", "re", "typing"),
}
CHECKSUM, OPAQUE, ITERATOR = "#", "?", "~"  # how the texts start that are not JSON


def _is_numeric(value: Any) -> bool:
    is_array = type(value) is np.ndarray or isinstance(value, np.generic)
    return is_array and value.dtype.kind in "biufU"


def _encode(value: Any) -> Any:
    """Raises `TypeError` for anything but plain data."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if _is_numeric(value) and value.nbytes <= LARGEST_BYTES:
        shape = value.shape if kind is np.ndarray else None
        return ["array", value.dtype.str, shape, value.tobytes().hex()]
    if kind is deque or kind in SEQUENCES.values():
        entries = [_encode(entry) for entry in value]
        entries = sorted(entries, key=repr) if kind in (set, frozenset) else entries
        return [kind.__name__, value.maxlen if kind is deque else None, entries]
    factory = value.default_factory if kind is defaultdict else None
    if kind in MAPPINGS.values() or factory in FACTORIES.values():
        pairs = [[_encode(key), _encode(entry)] for key, entry in value.items()]
        return [kind.__name__, factory and factory.__name__, pairs]
    raise TypeError


def _decode(data: Any) -> Any:
    match data:
        case ["array", dtype, shape, text]:
            values = np.frombuffer(bytearray.fromhex(text), dtype)
            return values[0] if shape is None else values.reshape(shape)
        case ["deque", longest, entries]:
            return deque(map(_decode, entries), longest)
        case [kind, _, entries] if kind in SEQUENCES:
            return SEQUENCES[kind](map(_decode, entries))
        case [kind, factory, pairs]:
            found = {_decode(key): _decode(entry) for key, entry in pairs}
            return defaultdict(FACTORIES[factory], found) if factory else MAPPINGS[kind](found)
    return data


def _merged(old: Any, new: Any) -> Any:
    """`new`, but in the objects of `old` where it can be, since other variables may hold those."""
    if type(old) is not type(new):
        return new
    if isinstance(old, np.ndarray):
        if (old.shape, old.dtype) != (new.shape, new.dtype) or not old.flags.writeable:
            return new
        old[...] = new
        return old
    if isinstance(old, dict):
        new = {key: _merged(old.get(key), entry) for key, entry in new.items()}
    elif isinstance(old, list | tuple) and len(old) == len(new):
        new = type(old)(map(_merged, old, new))
    if not isinstance(old, list | deque | set | dict):
        return new
    old.clear()
    (old.update if isinstance(old, set | dict) else old.extend)(new)
    return old


Member = tuple[str, Any, Callable[[Any], None] | None]  # a name, its value, and how to assign it


def _members(value: Any) -> list[Member] | None:
    """What an object holds, or None if some of it is hidden from Python."""
    if isinstance(value, dict | list | deque):
        keys = list(value if isinstance(value, dict) else range(len(value)))
        return [(_steady(key), value[key], partial(value.__setitem__, key)) for key in keys]
    if isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [(str(index), entry, None) for index, entry in enumerate(value)]
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return [("state", value.getstate(), value.setstate)]
    if isinstance(value, np.random.RandomState):
        state = "state", value.get_state(legacy=False), value.set_state
        return [state, *_attributes(value, ["_bit_generator"])]
    if isinstance(value, CellType) and value == CellType():  # It is empty.
        return []
    for kinds, names in (
        (np.random.Generator, ["bit_generator"]),
        (np.random.BitGenerator, ["state"]),
        (FunctionType, ["__closure__", "__defaults__", "__kwdefaults__", "__dict__"]),
        (MethodType | BuiltinMethodType | MethodWrapperType, ["__self__"]),
        (staticmethod | classmethod, ["__func__"]),
        (partial, ["func", "args", "keywords"]),
        (CellType, ["cell_contents"]),
    ):
        if isinstance(value, kinds):
            return _attributes(value, names)
    kind = type(value)
    if kind is CACHED and not inspect.signature(value).parameters and value.cache_info().currsize:
        return [("result", value(), None)]  # the usual way to keep one object for everybody
    if kind.__new__ is object.__new__ or kind is SimpleNamespace:
        held: Any = getattr(value, "__dict__", None)
        slots = [name for base in kind.__mro__ for name in getattr(base, "__slots__", ())]
        if held is not None or slots:
            filled = [name for name in slots if hasattr(value, name) and name[:2] != "__"]
            members: list[Member] = [(n, held[n], partial(held.__setitem__, n)) for n in held or ()]
            return members + _attributes(value, filled)
    return [] if callable(value) or hasattr(kind, "__get__") else None


def _attributes(holder: Any, names: list[str]) -> list[Member]:
    """Past any `__setattr__`, such as a frozen dataclass's."""
    return [(n, getattr(holder, n), partial(object.__setattr__, holder, n)) for n in names]


def _steady(value: Any) -> str:
    """A description that is the same in every process."""
    return re.sub(r"0x[0-9a-f]+", "", repr(value))


def _checksum(value: Any) -> int:
    return zlib.crc32(_steady(value).encode())


class Namespace(NamedTuple):
    """A class or a module, which a snapshot looks into only when it is given like this."""

    holder: Any
    names: set[str] | None  # None is all of them

    def members(self, path: str) -> list[Member]:
        return [
            (f"{path}.{name}", value, partial(setattr, self.holder, name))
            for name, value in vars(self.holder).items()
            if not name.startswith("__") and (self.names is None or name in self.names)
        ]


class Snapshot:
    """Every variable that can be reached from some objects, classes or modules, by its path."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.texts: dict[str, str] = {}
        self.generators: list[Any] = []
        self._places: dict[str, tuple[Callable[[Any], None] | None, Any]] = {}
        seen: dict[int, Any] = {}  # It holds them too, so that no id is used again.
        waiting: deque[Member] = deque()
        for path, root in roots.items():
            waiting += root.members(path) if isinstance(root, Namespace) else [(path, root, None)]
        while waiting:
            path, value, assign = waiting.popleft()
            if self._note(path, value, assign) or id(value) in seen:
                continue
            seen[id(value)] = value
            try:
                members = self._open(path, value)
            except Exception:  # Looking at a proxy may run any code.
                members, self.texts[path] = [], OPAQUE
            waiting += [(f"{path}.{name}", inner, put) for name, inner, put in members]

    def _note(self, path: str, value: Any, assign: Callable[[Any], None] | None) -> bool:
        """Whether the value is plain data."""
        try:
            text = json.dumps(_encode(value))
        except (TypeError, RecursionError):
            return False
        too_long = len(text) > 4 * LARGEST_BYTES
        self.texts[path] = f"{CHECKSUM}{zlib.crc32(text.encode())}" if too_long else text
        self._places[path] = assign, value
        return True

    def _open(self, path: str, value: Any) -> list[Member]:
        if _is_numeric(value):
            self.texts[path] = f"{CHECKSUM}{zlib.crc32(np.ascontiguousarray(value).data)}"
            return []
        if isinstance(value, NAMED):
            self.texts[path] = f"{CHECKSUM}{_checksum(value)}"
        home = str(getattr(type(value), "__module__", "")).partition(".")[0]
        if isinstance(value, CONSTANTS) or home in INERT_MODULES or is_global(value):
            return []
        if isinstance(value, np.random.BitGenerator) or type(value) is random.Random:
            self.generators.append(value)
        if (members := _members(value)) is None:
            runs_out = isinstance(value, Iterator) and not isinstance(value, IOBase)
            self.texts[path] = f"{ITERATOR if runs_out else OPAQUE}{_checksum(value)}"
        return members or []

    def has(self, *marks: str) -> bool:
        return any(text.startswith(marks) for text in self.texts.values())

    def changes_since(self, earlier: dict[str, str]) -> dict[str, str | None]:
        """None marks a variable that has gone."""
        paths = sorted(self.texts.keys() | earlier.keys())
        return {
            path: self.texts.get(path)
            for path in paths
            if self.texts.get(path) != earlier.get(path)
        }

    def put_back(self, texts: dict[str, Any]) -> None:
        """As far as that is possible: take another snapshot to see."""
        for path, text in texts.items():
            is_data = text and text[0] not in (CHECKSUM, OPAQUE, ITERATOR)
            if is_data and path in self._places and text != self.texts[path]:
                assign, old = self._places[path]
                value = _merged(old, _decode(json.loads(text)))
                if assign:
                    assign(value)


class Watch:
    """What has changed among some variables since this began to watch them.

    What was set before then stays out of it, since that may rightly differ in another process: the
    name of a temporary folder, say.
    """

    def __init__(self, roots: dict[str, Any]) -> None:
        self._roots = roots
        self.first = Snapshot(roots)

    def changes(self) -> dict[str, str | None]:
        return Snapshot(self._roots).changes_since(self.first.texts)

    def restore(self, changes: dict[str, str | None]) -> bool:
        """Whether the variables are now as they were when `changes` was taken."""
        Snapshot(self._roots).put_back(self.first.texts | changes)
        return self.changes() == changes

    def sees_all(self) -> bool:
        return not Snapshot(self._roots).has(OPAQUE, ITERATOR)
