"""Read run folders. Whatever is damaged is named, and the rest is kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rl_sweeps.errors import UserError
from rl_sweeps.labels import METHOD_GROUPS, Settings, components, env_label, protocol
from rl_sweeps.runs.folder import CONFIG, MANIFEST, METRICS, RESULT, RunFolder, find_runs, read_json

SCORES = ("exact_return", "eval_return", "train_return")


@dataclass(frozen=True)
class RunData:
    folder: RunFolder
    settings: Settings
    status: str  # finished, failed, interrupted, unfinished, not started or damaged
    result: dict[str, Any]
    curves: dict[str, np.ndarray]  # one entry for each row, NaN where the row lacks that metric

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def steps_done(self) -> int:
        logged = self.curves["env_steps"][-1] if self.curves else 0
        return int(self.result.get("env_steps") or logged)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def read_curves(path: Path, problems: list[str]) -> dict[str, np.ndarray]:
    rows, bad = [], []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            row = json.loads(line)
            rows.append(row | {"env_steps": int(row["env_steps"])})
        except (ValueError, KeyError, TypeError):
            bad += [number] * bool(line.strip())
    if bad:
        more = f", and so are {len(bad) - 1} more" if bad[1:] else ""
        problems.append(f"{path}: line {bad[0]} is torn or damaged{more}. The other rows are used.")
    curves = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        try:
            curves[name] = np.array([row.get(name) for row in rows], float)
        except (ValueError, TypeError):
            problems.append(f"{path}: {name} holds something other than numbers, and is left out.")
    return curves


def _settings(folder: RunFolder) -> Settings:
    settings = folder.settings()
    try:
        env_label(settings), protocol(settings), components(settings), int(settings["seed"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{folder / CONFIG} is no run's config: it lacks {error}.") from error
    return settings


def _code(settings: Settings, manifest: dict[str, Any]) -> str:
    """Runs of different code are never pooled, so its fingerprint counts as a setting."""
    named = [settings[group]["kind"] for group in ("env", *METHOD_GROUPS)]
    named.append(settings["env"].get("id", ""))
    used = {"rl_sweeps", *(name.partition(":")[0].partition(".")[0] for name in named)}
    return "-".join(code[:6] for name, code in manifest.get("code", {}).items() if name in used)


def load_runs(paths: Sequence[Path]) -> tuple[list[RunData], list[str]]:
    """The runs, and a message for each problem that was met."""
    runs: list[RunData] = []
    problems: list[str] = []

    @cache
    def manifest_of(sweep: Path) -> dict[str, Any]:
        try:
            manifest = read_json(sweep / MANIFEST) or {}
        except UserError as error:
            problems.append(str(error))
            return {}
        if manifest.get("earlier_code"):
            problems.append(f"{sweep} was continued with edited code (allow_code_change=true).")
        return manifest

    folders: dict[Path, RunFolder] = {}
    for path in paths:
        try:
            folders |= {folder.path.resolve(): folder for folder in find_runs(path)}
        except UserError as error:
            problems.append(str(error))
    for place, folder in folders.items():
        try:
            settings = _settings(folder)
        except UserError as error:
            problems.append(f"{error} The run is left out.")
            continue
        settings["code"] = _code(settings, manifest_of(place.parent))
        curves = read_curves(folder / METRICS, problems)
        try:
            result = folder.result() or {}
            if not all(result.get(key) is None or _is_number(result[key]) for key in SCORES):
                raise UserError(f"{folder / RESULT} is damaged: a score is no number.")
            status = result.get("status") or ("unfinished" if curves else "not started")
        except UserError as error:
            problems.append(str(error))
            result, status = {}, "damaged"
        runs.append(RunData(folder, settings, status, result, curves))
    if not runs:
        raise UserError("\n".join(problems))
    return runs, problems
