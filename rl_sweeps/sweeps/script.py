"""Digests of classes and functions that live in the launching script or notebook.

They are read from memory. A notebook has no file, and the rest of a script trains nothing.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from rl_sweeps.state import is_array

LOGGING = ("append", "extend", "add")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """A list that the function only adds to is a log, and no setting."""
    names = [
        step.argval
        for step, following in pairwise(_instructions(function.__code__))
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and following.argval not in LOGGING
    ]
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def _is_importable(thing: Any) -> bool:
    return thing.__module__ != "__main__" and "<" not in thing.__qualname__


class Script:
    """Follows an object to all that it refers to, noting the modules and strings on the way."""

    def __init__(self, root: Any) -> None:
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        self._names: set[str] = set()
        self._seen: dict[int, Any] = {}  # Keeping them alive keeps their ids apart.
        self.digest = hashlib.sha256(repr(self._described(root)).encode()).hexdigest()[:16]
        while reached := {f"{m}.{n}" for m in self.modules for n in self._names} & (
            sys.modules.keys() - self.modules
        ):
            self.modules |= reached  # as in `my_lab.rewards.shaped(x)`

    def _described(self, thing: Any) -> Any:
        if isinstance(thing, str | PurePath):
            self.texts.add(str(thing))
        if isinstance(thing, str | PurePath | bytes | int | float | complex | range | None):
            return thing
        if isinstance(thing, tuple | frozenset):  # Python shares these between constants at will.
            return self._contents(thing)
        if id(thing) in self._seen:
            return "as before"
        self._seen[id(thing)] = thing
        return self._contents(thing)

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, list | tuple):
            return [self._described(item) for item in thing]
        if isinstance(thing, set | frozenset):
            return sorted(repr(self._described(item)) for item in thing)
        if isinstance(thing, CodeType):
            self._names.update(thing.co_names)
            steps = dis.get_instructions(thing)
            self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
            return thing.__name__
        if isinstance(thing, type | FunctionType) and _is_importable(thing):
            self.modules.add(thing.__module__)
            return thing.__module__, thing.__qualname__
        return self._described(_parts(thing))


def _parts(thing: Any) -> Any:
    """What decides how a thing behaves, which its line numbers and address do not."""
    if isinstance(thing, dict):
        return list(thing.items())
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_consts, repr(thing.co_names)
    if isinstance(thing, FunctionType):
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        defaults = thing.__defaults__, thing.__kwdefaults__
        return thing.__code__, defaults, enclosed, _globals_read(thing)
    if isinstance(thing, type):
        fields = thing.model_fields if issubclass(thing, BaseModel) else {}
        own = {n: v for n, v in vars(thing).items() if n[:2] != "__" or isinstance(v, FunctionType)}
        return thing.__bases__, own, {name: field.default for name, field in fields.items()}
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, property):
        return thing.fget
    if is_array(thing) or type(thing).__module__ == "numpy":
        values = sys.modules["numpy"].asarray(thing.tolist() if hasattr(thing, "tolist") else thing)
        return values.shape, values.tolist() if values.dtype == object else values.tobytes()
    public = {n: v for n, v in getattr(thing, "__dict__", {}).items() if n[0] != "_"}
    return type(thing), public, getattr(thing, "__wrapped__", None), getattr(thing, "__name__", "")
