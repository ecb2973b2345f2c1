"""A sweep's frozen inputs: the user's modules and data files, as they were when first needed.

Each input has a small JSON entry in the sweep's `inputs/` folder, and most have a copy there. Any
process may add one, since a data file may come to light only when training opens it.
"""

import hashlib
import os
import shutil
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path

from rl_sweeps.runs.folder import atomic_file, read_json, write_json

INPUTS = "inputs"
MOST_COPIED_BYTES = 2**28  # by one process. Larger files are known by their size and date.


def digest_of(path: Path) -> str | None:
    """Of a file's contents, or of the names in a folder but for code. None if it is missing."""
    try:
        about = path.stat()
        return _digest(path, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
    except OSError:
        return None


@lru_cache(100_000)
def _digest(path: Path, size: int, modified: int, _changed: int) -> str:
    if path.is_dir():
        names = (file.name for file in path.iterdir() if file.suffix != ".py")
        content = os.fsencode("/".join(sorted(n for n in names if not n.startswith((".", "__")))))
    elif size > MOST_COPIED_BYTES:
        content = f"{size} {modified}".encode()
    else:
        content = path.read_bytes()
    if path.suffix == ".py":
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()[:16]


def name_of(path: Path) -> str:
    """Relative to the launch's folder where possible, so that a project may be moved or copied."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


@dataclass(frozen=True)
class Input:
    name: str
    path: str
    digest: str | None  # None for a file that training writes, which is no input after all
    module: str | None = None

    @property
    def live(self) -> Path:
        """Where the user's own file is now."""
        nearby = Path(self.name).absolute()
        return nearby if nearby.exists() else Path(self.path)

    def is_edited(self) -> bool:
        """A file whose whole folder is gone was moved with its project, and not deleted."""
        return (
            bool(self.digest) and digest_of(self.live) != self.digest and self.live.parent.exists()
        )


class Inputs:
    def __init__(self, sweep: Path) -> None:
        self._home = sweep.absolute() / INPUTS
        self._room = MOST_COPIED_BYTES

    def all(self) -> list[Input]:
        return [Input(**read_json(path) or {}) for path in sorted(self._home.glob("*.json"))]

    def data(self) -> dict[str, str]:
        """The digest of each data file, by name."""
        return {each.name: each.digest for each in self.all() if each.digest and not each.module}

    def edited(self) -> list[Input]:
        return [each for each in self.all() if each.is_edited()]

    def find(self, path: Path) -> Input | None:
        entry = read_json(self._entry(name_of(path)))
        return Input(**entry) if entry else None

    def copy_of(self, frozen: Input) -> Path:
        return self._home / "copies" / f"{frozen.digest}-{Path(frozen.name).name[-100:]}"

    def freeze(self, path: Path, module: str | None = None, *, copy: bool = True) -> Input:
        """Hidden files are never copied, since they often hold keys."""
        frozen = Input(name_of(path), str(path), digest_of(path), module)
        hidden = not module and any(part[0] == "." for part in Path(frozen.name).parts)
        if copy and not hidden and path.is_file() and path.stat().st_size <= self._room:
            self._room -= path.stat().st_size
            self.copy_of(frozen).parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(self.copy_of(frozen), durable=False, shared=True) as file:
                shutil.copymode(path, file.name)
                file.write(path.read_bytes())
        return self._keep(frozen)

    def disown(self, written: Input) -> Input:
        return self._keep(replace(written, digest=None))

    def refresh(self) -> None:
        """Accept the user's edits."""
        for each in self.edited():
            self._entry(each.name).unlink()
            if each.live.exists():
                self.freeze(each.live, each.module, copy=self.copy_of(each).exists())

    def _keep(self, frozen: Input) -> Input:
        self._home.mkdir(exist_ok=True)
        write_json(self._entry(frozen.name), asdict(frozen), shared=True)
        return frozen

    def _entry(self, name: str) -> Path:
        return self._home / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.json"
