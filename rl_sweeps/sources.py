"""This package's own source files, and digests of them."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parent
NOT_TRAINING = {
    "__init__.py",
    "__main__.py",
    "api.py",
    "cli.py",
    "composition",
    "labels.py",
    "report",
    "runs/export.py",
    "runs/lock.py",
    "runs/names.py",
    "signals.py",
    "sweeps",
    "tracking",
}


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
