"""Read run folders. Whatever is damaged is named, and the rest is kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rl_sweeps.errors import UserError
from rl_sweeps.labels import Factors, Settings, flat
from rl_sweeps.report.origin import Origin
from rl_sweeps.runs.folder import METRICS, RESULT, RunFolder, find_runs
from rl_sweeps.runs.names import checked_settings

RETURNS = ("exact_return", "eval_return", "train_return")  # the best measure comes first


@dataclass(frozen=True)
class RunData:
    folder: RunFolder
    settings: Settings  # as stored
    status: str  # finished, failed, interrupted, unfinished, not started or damaged
    result: dict[str, Any]
    curves: dict[str, np.ndarray]  # one entry for each row, NaN where the row lacks that metric
    # These come from its sweep.
    method: str = ""
    compared: Settings = field(default_factory=dict)  # as `Origin.compared` gives them
    search: Settings | None = None  # the tuning that it won

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @property
    def fate(self) -> str:
        """Its status, except that a full disk or a lost machine says nothing about a method."""
        return "lost to the machine" if self.result.get("cause") == "machine" else self.status

    @property
    def tuned_values(self) -> Factors:
        keys = self.search["ranges"] if self.search else ()
        return {key: flat(self.settings)[key] for key in keys}

    @property
    def steps_done(self) -> int:
        logged = self.curves["env_steps"][-1] if self.curves else 0
        return int(self.result.get("env_steps") or logged)


def is_number(value: Any) -> bool:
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
            curves[name] = np.array([row.get(name) for row in rows], float).reshape(len(rows))
        except (ValueError, TypeError):
            problems.append(f"{path}: {name} holds something other than numbers, and is left out.")
    return curves


def read_run(folder: RunFolder, problems: list[str] | None = None) -> RunData:
    """Of any stage. Raises `UserError` only if its config cannot be read."""
    problems = [] if problems is None else problems
    settings, curves = checked_settings(folder), read_curves(folder / METRICS, problems)
    try:
        result = folder.result() or {}
        if not all(result.get(key) is None or is_number(result[key]) for key in RETURNS):
            raise UserError(f"{folder / RESULT} is damaged: a score is no number.")
    except UserError as error:
        problems.append(str(error))
        return RunData(folder, settings, "damaged", {}, curves)
    if seconds := result.get("train_seconds"):  # They are those of the whole pack.
        pack = result.get("hardware", {}).get("runs_in_pack", 1)
        share = result.setdefault("own_seconds", seconds / pack) / seconds
        if "train_seconds" in curves:
            curves["own_seconds"] = curves["train_seconds"] * share
    status = result.get("status") or ("unfinished" if curves else "not started")
    return RunData(folder, settings, status, result, curves)


def load_runs(paths: Sequence[Path]) -> tuple[list[RunData], list[str]]:
    """The runs, and a message for each problem that was met. Tuning trials are never among them."""
    runs: list[RunData] = []
    problems: list[str] = []
    folders: dict[Path, RunFolder] = {}
    origins: dict[Path, Origin] = {}
    for path in paths:
        try:
            folders |= {folder.path.resolve(): folder for folder in find_runs(path)}
        except UserError as error:
            problems.append(str(error))
    for place, folder in folders.items():
        if (sweep := RunFolder(place).sweep) != place.parent:  # a trial, of perhaps thousands
            continue
        try:
            run = read_run(folder, problems)
        except UserError as error:
            problems.append(f"{error} The run is left out.")
            continue
        if "tuning" in (run.settings.get("stage"), run.result.get("stage")):
            continue
        if sweep not in origins:
            origins[sweep] = Origin(sweep, problems)
        origin, stem, settings = origins[sweep], RunFolder(place).stem, run.settings
        compared, search = origin.compared(stem, settings), origin.search(settings)
        method = origin.method(stem, settings)
        settings["code"] = "-".join(compared["code"].values())
        runs.append(replace(run, method=method, compared=compared, search=search))
    if not runs:
        only_trials = "These are tuning trials, which no report counts. Let the sweep finish first."
        raise UserError("\n".join(problems) or only_trials)
    return runs, problems
