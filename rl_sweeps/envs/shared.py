"""The variables in classes and modules, which all instances of an env share within a process."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rl_sweeps.envs.snapshot import Namespace, Snapshot, Watch
from rl_sweeps.sources import is_library

NOT_THE_ENVS = {"gymnasium", "rl_sweeps"}
DRAW_FROM_TORCH = {"kornia", "torchaudio", "torchrl", "torchvision"}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def shared_places(modules: list[str], makers: list[Any]) -> dict[str, Namespace]:
    """Those of the env's own packages, and of whatever they use that is no installed library.

    Of a script or a notebook, only the variables that the env's code names count.
    """
    packages, script = {name.partition(".")[0] for name in modules}, sys.modules["__main__"]
    found: dict[str, Namespace] = {}
    seen: set[int] = set()
    named: set[str] = set()
    waiting: list[Any] = list(makers)
    while waiting:
        place = waiting.pop()
        if isinstance(place, classmethod | staticmethod):
            place = place.__func__
        elif not isinstance(place, ModuleType | type | FunctionType):
            place = place.func if isinstance(place, partial) else type(place)
        if id(place) in seen or not isinstance(place, ModuleType | type | FunctionType):
            continue
        seen.add(id(place))
        name = (
            place.__name__
            if isinstance(place, ModuleType)
            else str(getattr(place, "__module__", ""))
        )
        module, package = sys.modules.get(name), name.partition(".")[0]
        file = Path(getattr(module, "__file__", None) or "")  # torch.ops makes up a relative one.
        own = (
            module is script
            or package in packages
            or (file.is_absolute() and not is_library(str(file)))
        )
        if not own or package in NOT_THE_ENVS or place is script:
            continue
        waiting.append(module)
        if not isinstance(place, FunctionType):
            title = name if place is module else f"{name}:{place.__qualname__}"
            found[title] = Namespace(place, None)
            waiting += [*vars(place).values(), *getattr(place, "__mro__", ())]
        elif module is script:
            named.update(names := set(_names_in(place.__code__)))
            waiting += [vars(script)[name] for name in names & vars(script).keys()]
    if named:
        found["__main__"] = Namespace(script, named)
    return dict(sorted(found.items()))


def words_in(places: dict[str, Namespace]) -> set[str]:
    """Those of the modules' source, and the names in a script's code."""
    words: set[str] = set()
    for holder, names in places.values():
        if names is not None:
            words |= names
        elif (file := Path(getattr(holder, "__file__", ""))).suffix == ".py" and file.exists():
            words.update(re.findall(r"\w+", re.sub(r"#.*", "", file.read_text("latin-1"))))
    return words | {"torch"} if words & DRAW_FROM_TORCH else words


class Loan:
    """One run's use of this process's shared variables. The next run finds its changes undone."""

    _latest: "Loan | None" = None

    def __init__(self, places: dict[str, Namespace]) -> None:
        self._places, self._watch, self._process = places, Watch(places), os.getpid()
        self._left: dict[str, str | None] | None = None
        Loan._latest = self

    def end(self) -> None:
        """The changes stay for now, where a script or a notebook can look at them."""
        self._left = self._watch.changes()

    @classmethod
    def end_any(cls) -> None:
        """For envs that nobody closed."""
        if cls._latest and cls.is_out():
            cls._latest.end()

    @classmethod
    def is_out(cls) -> bool:
        loan = cls._latest
        return loan is not None and loan._left is None and loan._process == os.getpid()

    @classmethod
    def undo(cls) -> None:
        """Whatever somebody else has set since the loan ended is left as it is."""
        if cls._latest and not cls.is_out():
            loan, cls._latest = cls._latest, None
            first, now = loan._watch.first.texts, loan._watch.changes()
            left = now if loan._left is None else loan._left
            paths = [path for path, text in left.items() if now.get(path) == text]
            Snapshot(loan._places).put_back({path: first.get(path) for path in paths})
