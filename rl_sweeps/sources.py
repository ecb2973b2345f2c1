"""This package's own source files, digests of them, and which other files are the user's."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parent
STANDARD_LIBRARY = os.path.dirname(os.__file__)  # noqa: PTH120
NOT_TRAINING = {
    "__init__.py",
    "__main__.py",
    "api.py",
    "cli.py",
    "composition",
    "interpreter.py",
    "labels.py",
    "report",
    "runs/export.py",
    "runs/lock.py",
    "runs/names.py",
    "signals.py",
    "sweeps",
    "tracking",
}


def is_library(path: str) -> bool:
    installed = "/site-packages/" in path or "/dist-packages/" in path
    return installed or path.startswith(
        (STANDARD_LIBRARY + os.sep, f"{PACKAGE}{os.sep}", "<frozen")
    )


def source_of(module: object) -> str | None:
    """Its Python file, found without waking a module that loads lazily."""
    file = str(getattr(module, "__dict__", {}).get("__file__"))
    return file if file.endswith(".py") else None


def digest(paths: Iterable[Path]) -> str:
    """Of contents alone, so that a copy elsewhere or a CRLF checkout has the same digest."""
    contents = sorted(path.read_bytes().replace(b"\r\n", b"\n") for path in paths)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


def training_sources() -> list[Path]:
    """Those that can affect a result."""
    left_out = [PACKAGE / name for name in NOT_TRAINING]
    return [path for path in PACKAGE.rglob("*.py") if {path, *path.parents}.isdisjoint(left_out)]


def kernel_sources() -> list[Path]:
    imports = re.compile(rb"^ *(from|import) (numba|rl_sweeps\.kernels)\b", re.MULTILINE)
    return [path for path in training_sources() if imports.search(path.read_bytes())]
