"""The files of one run. Every reader and writer of a run folder goes through here."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from rl_sweeps.errors import UserError
from rl_sweeps.runs.lock import Lock
from rl_sweeps.yaml_files import read_yaml, yaml_text

if TYPE_CHECKING:
    from rl_sweeps.config.run import RunConfig

FORMAT_VERSION = 2

MANIFEST = "sweep.json"  # beside the run folders
TRIALS = "tuning"  # the folder within a sweep for its tuning runs
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
RESULT = "result.json"
POLICY = "policy.safetensors"
POLICY_PICTURE = "policy.png"
VIDEO = "episode.gif"
LOG = "run.log"
TRACEBACK = "traceback.txt"
PROGRESS = "progress.json"
CHECKPOINTS = "checkpoints"
NOTES = "notes.txt"  # warnings that outlast an attempt
ALONE = ".alone"  # marks a run whose pack has failed
TRAINED = "trained.json"  # the result of a training that is now to be scored or filmed again


@contextmanager
def atomic_file(path: Path, *, durable: bool = True, shared: bool = False) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one. A `shared` one may have several writers."""
    partial = path.with_name(f".{uuid.uuid4().hex if shared else path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any, **options: bool) -> None:
    with atomic_file(path, **options) as file:
        file.write(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any] | None:
    """The object in a file, or None if there is no such file."""
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}.") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} is damaged: it holds no JSON object.")
    return value


def read_settings(path: Path) -> dict[str, Any]:
    """A run's `config.yaml` of any format, as settings that mean the same today."""
    settings = read_yaml(path)
    version = settings.pop("format_version", 1)
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{path} comes from a newer rl_sweeps: upgrade to read it.")
    return _from_format_1(settings) if version == 1 else settings


def _from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    from rl_sweeps.config import envs, networks

    with suppress(KeyError, TypeError, AttributeError):  # Its reader says what a config lacks.
        return networks.as_in_format_1(settings | {"env": envs.as_in_format_1(settings["env"])})
    return settings


@dataclass(frozen=True)
class RunFolder:
    """`config.yaml` exists from the moment a run is planned; the rest appears as it trains."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def sweep(self) -> Path:
        home = self.path.parent
        return home.parent if home.name == TRIALS and (home.parent / MANIFEST).exists() else home

    @property
    def stem(self) -> str:
        """What the names of a config's seeds have in common."""
        return self.path.name.rpartition("-seed")[0] or self.path.name

    def settings(self) -> dict[str, Any]:
        """`config.yaml` as plain data, which needs none of the user's own components."""
        return read_settings(self / CONFIG)

    def config(self) -> "RunConfig":
        from rl_sweeps.config.validation import validated

        return validated(self.settings())

    def write_config(self, settings: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        stored = {"format_version": FORMAT_VERSION} | settings
        with atomic_file(self / CONFIG, durable=False) as file:
            file.write(yaml_text(stored).encode())

    def result(self) -> dict[str, Any] | None:
        """`result.json`, or None while the run is queued or training, or was killed."""
        result = read_json(self / RESULT)
        if result is None:
            return None
        if "status" not in result or not isinstance(result.get("format_version"), int):
            raise UserError(f"{self / RESULT} is damaged: it has no status or format_version.")
        if result["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self / RESULT} comes from a newer rl_sweeps: upgrade to read it.")
        return result

    def is_finished(self) -> bool:
        return (self.result() or {}).get("status") == "finished"

    def checkpoints(self) -> dict[int, Path]:
        """By progress, the oldest first."""
        return {int(path.stem): path for path in sorted((self / CHECKPOINTS).glob("[0-9]*.zst"))}

    def lock(self) -> Lock:
        """Held by the one process that may write here."""
        return Lock(self / ".lock")

    def is_running(self) -> bool:
        return self.lock().is_held()


def find_runs(path: Path) -> list[RunFolder]:
    """The run at `path`, the runs of a sweep, or those of every sweep in an output folder."""
    for patterns in (["."], ["*", f"{TRIALS}/*"], ["*/*", f"*/{TRIALS}/*"]):
        configs = [config for each in patterns for config in sorted(path.glob(f"{each}/{CONFIG}"))]
        folders = [RunFolder(config.parent) for config in dict.fromkeys(configs)]
        # An output folder may hold a sweep that is itself called `tuning`.
        if folders and not (patterns[0] == "*" and (path / TRIALS / MANIFEST).exists()):
            return folders
    raise UserError(f"There are no runs in {path}. Give a sweep's folder, such as outputs/NAME.")
