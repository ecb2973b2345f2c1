"""Train on a sweep's frozen inputs, whatever has since happened to the user's own files.

Modules are loaded from their copies but keep their own `__file__`, so the paths that they work out
from it still lead to the right places. Python's audit events show which data they then read.
"""

import builtins
import io
import mmap
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from rl_sweeps.runs.inputs import Input, Inputs, digest_of
from rl_sweeps.runs.record import Mishap
from rl_sweeps.sources import PACKAGE, is_library

SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
IMPORTER = "<frozen importlib"
INSPECTORS = ("/linecache.py", "/bdb.py", "/pdb.py")  # They read source, on nobody's behalf.
WRITING = os.O_WRONLY | os.O_RDWR
EVENTS = frozenset({"open", "os.listdir", "os.scandir", "os.rename", "exec"})
FLAGS = 2**20

_real_open = io.open
_active: list["Reader"] = []


def _user_is_calling(*, importing: bool) -> bool:
    """Whether the user's code asks, by itself or through libraries, and not rl_sweeps."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        file = frame.f_code.co_filename
        if not is_library(file):
            return True
        ours = file.startswith(str(PACKAGE)) and file != __file__
        if ours or file.endswith(INSPECTORS) or (file.startswith(IMPORTER) and not importing):
            break
    return False


def _edited(frozen: Input) -> Mishap:
    return Mishap(
        f"{frozen.name} was edited after this sweep was launched, and a frozen copy cannot stand "
        "in for it. Restore it and run the same command, or launch anew."
    )


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, copy: Path) -> None:
        super().__init__(name, path)
        self._copy = copy

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._copy.read_bytes(), self.path, "exec", dont_inherit=True)

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()


class Reader:
    def __init__(self, sweep: Path) -> None:
        self._inputs, self._sweep = Inputs(sweep), sweep.absolute()
        known = self._inputs.all()
        self.modules = {each.module: each for each in known if each.module}
        self._files = {Path(p).absolute(): each for each in known for p in (each.name, each.path)}
        self._served = mmap.mmap(-1, FLAGS)  # by a name's hash, and shared with forked envs
        self.written: set[Path] = set()
        self._busy = threading.local()
        self._bystanders = {thread.ident for thread in threading.enumerate()}
        self._bystanders.remove(threading.get_ident())

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        before, self._busy.now = getattr(self._busy, "now", False), True
        try:
            yield
        finally:
            self._busy.now = before

    def is_watching(self) -> bool:
        busy = getattr(self._busy, "now", False)
        return not busy and threading.get_ident() not in self._bystanders

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        """As a finder on `sys.meta_path`."""
        if name not in self.modules and not (path and is_library(f"{next(iter(path))}/")):
            self._freeze_module(name, path)
        if not (frozen := self.modules.get(name)) or not self._inputs.copy_of(frozen).exists():
            return None
        loader = _Loader(name, str(frozen.live), self._inputs.copy_of(frozen))
        return spec_from_file_location(name, frozen.live, loader=loader)

    def _freeze_module(self, name: str, path: Sequence[str] | None) -> None:
        """One that reading the source did not reveal."""
        if self.is_watching() and _user_is_calling(importing=True):
            spec: ModuleSpec | None = PathFinder.find_spec(name, path)
            if spec and (origin := spec.origin or "").endswith(".py") and not is_library(origin):
                with self.unwatched():
                    found = self._inputs.find(Path(origin))
                    self.modules[name] = found or self._inputs.freeze(Path(origin), name)

    def _input(self, path: Path, *, importing: bool = False) -> Input | None:
        """What is known of a file that is about to be read, which is frozen now if it is new."""
        if path in self._files or path in self.written:
            return self._files.get(path)
        foreign = is_library(str(path)) or str(path).startswith(SYSTEM)
        if foreign or path.is_relative_to(self._sweep) or not _user_is_calling(importing=importing):
            return None
        if path.is_file() or path.is_dir():
            nearby = path.is_relative_to(Path.cwd())  # What lies elsewhere may be private.
            self._files[path] = self._inputs.find(path) or self._inputs.freeze(path, copy=nearby)
        return self._files.get(path)

    def _stale(self, path: Path) -> Input | None:
        """The frozen input, if the user's file no longer matches it."""
        with self.unwatched():
            frozen = self._input(path)
            if frozen and frozen.digest and digest_of(path) != frozen.digest:
                self._files[path] = frozen = self._inputs.find(path) or frozen
            return frozen if frozen and frozen.digest not in (None, digest_of(path)) else None

    def readable(self, path: Path) -> Path | None:
        """The copy to read in place of an edited file."""
        if (frozen := self._stale(path)) and self._inputs.copy_of(frozen).exists():
            self._served[hash(frozen.name) % FLAGS] = True
            return self._inputs.copy_of(frozen)
        return None

    def notice(self, path: Path, *, writing: bool) -> None:
        if not writing:
            if (frozen := self._stale(path)) and not frozen.module:
                raise _edited(frozen)
        elif path not in self.written and not path.is_relative_to(self._sweep):
            self.written.add(path)
            with self.unwatched():
                for place in (path, path.parent):
                    if (frozen := self._inputs.find(place)) and frozen.digest:
                        self._files[place] = self._inputs.disown(frozen)

    def notice_code(self, path: Path) -> None:
        """A file that is run by its path, whose source Python skips if it has the bytecode."""
        with self.unwatched():
            self._input(path, importing=True)

    def verify_read(self, paths: set[Path]) -> None:
        """Compiled libraries open files behind Python's back, where no copy can be put in."""
        for path in paths & self._files.keys():
            if (frozen := self._stale(path)) and not self._served[hash(frozen.name) % FLAGS]:
                raise _edited(frozen)


def _path(given: Any) -> Path | None:
    named = isinstance(given, str | bytes | os.PathLike)
    return Path(os.path.abspath(os.fsdecode(given))) if named else None  # noqa: PTH100


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in EVENTS and _active and _active[-1].is_watching():
        renaming = event == "os.rename"
        if event == "exec":
            if (file := getattr(arguments[0], "co_filename", "")).endswith(".py"):
                _active[-1].notice_code(Path(file).absolute())
        elif path := _path(arguments[renaming]):
            writing = renaming or (event == "open" and bool(arguments[2] & WRITING))
            if event.startswith("os.") and sys._getframe(1).f_code.co_filename.startswith(IMPORTER):
                return
            _active[-1].notice(path, writing=writing)


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so there is one, which is idle between runs."""
    sys.addaudithook(_audit)


class _Open:
    """No function, because one that a class keeps as an attribute would become a method."""

    def __call__(self, file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        reads = _active and not set(mode) & set("wax+") and _active[-1].is_watching()
        if reads and (path := _path(file)):
            file = _active[-1].readable(path) or file
        return _real_open(file, mode, *more, **options)


@contextmanager
def frozen_inputs(sweep: Path) -> Iterator[Reader]:
    reader, theirs = Reader(sweep), (builtins.open, io.open)
    _listen()
    _active.append(reader)
    sys.meta_path.insert(0, reader)
    builtins.open = io.open = _Open()
    try:
        yield reader
    finally:
        builtins.open, io.open = theirs
        sys.meta_path.remove(reader)
        _active.remove(reader)
        for name, frozen in reader.modules.items():  # The caller's next import is to get the edit.
            loader = getattr(sys.modules.get(name), "__loader__", None)
            if isinstance(loader, _Loader) and frozen.is_edited():
                del sys.modules[name]
