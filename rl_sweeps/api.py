"""The Python API. Each name is also importable from `rl_sweeps` itself."""

import shlex
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_sweeps.errors import UserError

if TYPE_CHECKING:
    import pandas

    from rl_sweeps.trainer import Policy

Place = str | PathLike[str]


@dataclass(frozen=True)
class Run:
    path: Path
    result: dict[str, Any]  # the contents of result.json


def run(*overrides: str, config_dir: Place | None = None) -> Run:
    """Train one configuration, or find it finished. Raises `UserError` unless it finishes."""
    (finished,) = _launch(overrides, config_dir, multirun=False)
    return finished


def sweep(*overrides: str, config_dir: Place | None = None) -> list[Run]:
    """Like `run`, for every combination, as with `-m`."""
    return _launch(overrides, config_dir, multirun=True)


def _launch(overrides: tuple[str, ...], config_dir: Place | None, *, multirun: bool) -> list[Run]:
    from rl_sweeps.composition.grid import expand
    from rl_sweeps.sweeps.launch import launch
    from rl_sweeps.sweeps.plan import make_plan

    plan = make_plan(
        expand(overrides, multirun=multirun, config_dir=Path(config_dir) if config_dir else None)
    )
    if len(plan.runs) > 1 and not multirun:
        raise UserError(f"These overrides give {len(plan.runs)} runs. Call sweep() for that.")
    outcomes = launch(plan, shlex.join(["-m"] * multirun + list(overrides))) or []
    if bad := [f"{o.folder.path}: {o.state} {o.detail}" for o in outcomes if o.state != "finished"]:
        raise UserError("\n".join(bad))
    return [Run(each.folder.path, each.folder.result() or {}) for each in plan.runs]


def load_sweep(*paths: Place, curves: bool = False) -> "pandas.DataFrame":
    """A row for each run, with its settings and result; or one for each row of its curves."""
    import warnings

    import pandas

    from rl_sweeps.report.load import load_runs
    from rl_sweeps.report.study import organise

    study = organise(*load_runs([Path(path) for path in paths]))
    for problem in study.problems:
        warnings.warn(problem, stacklevel=2)
    runs = [
        ({"env": panel.title, "method": cell.label, "seed": run.seed, "status": run.status}, run)
        for panel in study.panels
        for cell in panel.cells
        for run in cell.runs
    ]
    if curves:
        frames = [pandas.DataFrame(run.curves).assign(**names) for names, run in runs]
        return pandas.concat(frames, ignore_index=True)
    settings = pandas.json_normalize([run.settings for _, run in runs], max_level=1)
    results = pandas.DataFrame(
        [names | run.result | {"path": run.folder.path} for names, run in runs]
    )
    return results.join(settings[settings.columns.difference(results.columns, sort=False)])


def load_policy(path: Place) -> "Policy":
    """A run's final policy: call it with each observation, and `reset` it with each episode."""
    from rl_sweeps.runs import playback
    from rl_sweeps.runs.folder import RunFolder

    return playback.load_policy(RunFolder(Path(path)))
