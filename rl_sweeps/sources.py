"""This package's own source files, and digests of them."""

import hashlib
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
    paths = PACKAGE.rglob("*.py")
    return [path for path in paths if path.relative_to(PACKAGE).parts[0] not in NOT_TRAINING]


def kernel_sources() -> list[Path]:
    marks = (b"rl_sweeps.kernels", b"numba")
    return [path for path in training_sources() if any(mark in path.read_bytes() for mark in marks)]
