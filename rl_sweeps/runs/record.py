"""What a live run writes to its folder: log, curve, progress, policy and result."""

import contextlib
import errno
import hashlib
import json
import math
import os
import platform
import time
import traceback
from functools import cache
from importlib import metadata
from typing import Any, TextIO

import numpy as np
import safetensors.numpy

from rl_sweeps.errors import UserError
from rl_sweeps.runs import folder as files
from rl_sweeps.runs.folder import RunFolder, atomic_file, write_json
from rl_sweeps.runs.lock import Lock
from rl_sweeps.trainer import Row
from rl_sweeps.version import __version__

LIBRARIES = ("torch", "numpy", "numba", "gymnasium", "ale-py")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Diverged(UserError):
    """The numbers are no longer finite."""


class Mishap(UserError):
    """A failure that says nothing about the run's settings, such as a kill."""


@cache
def _versions() -> dict[str, str]:
    ours = {"rl_sweeps": __version__, "python": platform.python_version()}
    return ours | {n: metadata.version(n) for n in LIBRARIES}


def weights_digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _finite(row: Row) -> Row:
    """JSON has no NaN."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def explanation(error: BaseException) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return (
            f"The disk is full ({error.strerror}). Free some space and run the same command "
            "again: it continues from the last checkpoint."
        )
    return f"{type(error).__name__}: {error}"


def _cause(error: BaseException) -> str:
    """Whether the same settings would fail again, which tuning has to know."""
    no_room = getattr(error, "errno", None) in DISK_FULL or "MemoryError" in type(error).__name__
    if no_room or isinstance(error, Mishap):
        return "machine"
    return "diverged" if isinstance(error, Diverged) else "error"


class RunRecord:
    """The caller holds the folder's lock, or knows that its holder is dead."""

    def __init__(self, folder: RunFolder, lock: Lock | None = None) -> None:
        self.folder, self.settings = folder, folder.settings()
        self.seed = self.settings["seed"]
        self.verify_lock = lock.verify if lock else lambda: None
        self.status: str | None = None
        notes = folder / files.NOTES
        self.warnings = notes.read_text().splitlines() if notes.exists() else []
        self._shown: Row = {}
        self._metrics: TextIO | None = None

    def log(self, message: str) -> None:
        with contextlib.suppress(OSError), (self.folder / files.LOG).open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.log(message)

    def note(self, message: str) -> None:
        """Warn of something that stays true, however often the run is resumed."""
        if (line := " ".join(message.split())) not in self.warnings:
            self.warn(line)
            with (self.folder / files.NOTES).open("a") as notes:
                notes.write(f"{line}\n")

    def leave_pack(self, reason: str) -> None:
        self.verify_lock()
        with contextlib.suppress(OSError):
            (self.folder / files.ALONE).touch()
            self.note(f"The seeds of a pack went on alone, each in its own process. {reason}")

    def begin(self) -> None:
        """Clear the outcome of an earlier attempt. The log still has it."""
        for name in (files.RESULT, files.TRACEBACK):
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / files.METRICS).touch()
        self.show({})

    def metrics_bytes(self) -> int:
        return (self.folder / files.METRICS).stat().st_size

    def rewind_metrics(self, size: int) -> None:
        """Drop the rows after the checkpoint: training is about to produce them again."""
        os.truncate(self.folder / files.METRICS, size)

    def append(self, row: Row) -> None:
        """The file stays open, since opening it takes longer than all else that a row needs."""
        self.verify_lock()
        self._metrics = self._metrics or (self.folder / files.METRICS).open("a", buffering=1)
        self._metrics.write(json.dumps(_finite(row)) + "\n")
        self._shown |= {key: row[key] for key in ("train_return", "steps_per_second") if key in row}

    def flush_metrics(self) -> None:
        self.verify_lock()
        with (self.folder / files.METRICS).open("a") as metrics:
            os.fsync(metrics.fileno())

    def show(self, progress: Row) -> None:
        self.verify_lock()
        self._shown |= progress | {"warnings": self.warnings}
        write_json(self.folder / files.PROGRESS, _finite(self._shown), durable=False)

    def save_policy(self, arrays: dict[str, np.ndarray]) -> str:
        self.verify_lock()
        about = {"format_version": str(files.FORMAT_VERSION)}
        with atomic_file(self.folder / files.POLICY) as file:
            file.write(safetensors.numpy.save(arrays, about))
        return weights_digest(arrays)

    def conclude(self, status: str, fields: Row) -> None:
        head = {"format_version": files.FORMAT_VERSION, "status": status, "seed": self.seed}
        result: dict[str, Any] = head | {"stage": self.settings.get("stage", "final")}
        result |= dict.fromkeys(("env_steps", "updates", "train_seconds", "train_return"))
        result |= dict.fromkeys(("eval_return", "weights_sha256", "error"))
        result |= _finite(fields) | head | {"warnings": self.warnings}
        result.setdefault("versions", _versions())
        machine = {"system": platform.system(), "cpu": platform.machine(), "device": "cpu"}
        result["hardware"] = machine | fields.get("hardware", {})
        self.flush_metrics()
        self.close()
        write_json(self.folder / files.RESULT, result)
        self.status = status
        self.log(status)

    def close(self) -> None:
        if self._metrics:
            with contextlib.suppress(OSError):  # A row that found no room has been reported.
                self._metrics.close()

    def fail(self, error: BaseException, fields: Row) -> None:
        self.verify_lock()
        trace = "".join(traceback.format_exception(error))
        self.log(trace)
        self.status = "failed"
        (self.folder / files.TRACEBACK).write_text(trace)
        self.conclude("failed", fields | {"error": explanation(error), "cause": _cause(error)})
