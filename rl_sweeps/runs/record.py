"""What a live run writes to its folder: log, curve, progress, policy and result."""

import contextlib
import errno
import hashlib
import json
import math
import os
import platform
import shutil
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
from rl_sweeps.trainer import Row
from rl_sweeps.version import __version__

LIBRARIES = ("torch", "numpy", "numba", "gymnasium", "ale-py")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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


class RunRecord:
    """The caller holds the folder's lock."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.seed = folder.settings()["seed"]
        self.status: str | None = None
        self.warnings: list[str] = []
        self._shown: Row = {}
        self._metrics: TextIO | None = None

    def log(self, message: str) -> None:
        with contextlib.suppress(OSError), (self.folder / files.LOG).open("a") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self.log(message)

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
        self._metrics = self._metrics or (self.folder / files.METRICS).open("a", buffering=1)
        self._metrics.write(json.dumps(_finite(row)) + "\n")
        self._shown |= {key: row[key] for key in ("train_return", "steps_per_second") if key in row}

    def flush_metrics(self) -> None:
        with (self.folder / files.METRICS).open("a") as metrics:
            os.fsync(metrics.fileno())

    def show(self, progress: Row) -> None:
        self._shown |= progress
        write_json(self.folder / files.PROGRESS, _finite(self._shown), durable=False)

    def save_policy(self, arrays: dict[str, np.ndarray]) -> str:
        about = {"format_version": str(files.FORMAT_VERSION)}
        with atomic_file(self.folder / files.POLICY) as file:
            file.write(safetensors.numpy.save(arrays, about))
        return weights_digest(arrays)

    def conclude(self, status: str, fields: Row) -> None:
        result: dict[str, Any] = {"format_version": files.FORMAT_VERSION, "status": status}
        result["seed"] = self.seed
        result |= dict.fromkeys(("env_steps", "updates", "train_seconds", "train_return"))
        result |= dict.fromkeys(("eval_return", "weights_sha256", "error"))
        result |= _finite(fields) | {"warnings": self.warnings, "versions": _versions()}
        machine = {"system": platform.system(), "cpu": platform.machine(), "device": "cpu"}
        result["hardware"] = machine | fields.get("hardware", {})
        self.flush_metrics()
        if self._metrics:
            with contextlib.suppress(OSError):  # A row that found no room has been reported.
                self._metrics.close()
        write_json(self.folder / files.RESULT, result)
        self.status = status
        self.log(status)
        if status == "finished":
            shutil.rmtree(self.folder / files.CHECKPOINTS, ignore_errors=True)

    def fail(self, error: BaseException, fields: Row) -> None:
        trace = "".join(traceback.format_exception(error))
        self.log(trace)
        self.status = "failed"
        (self.folder / files.TRACEBACK).write_text(trace)
        self.conclude("failed", fields | {"error": explanation(error)})
