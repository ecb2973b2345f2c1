"""The Python API. Each name is also importable from `rl_sweeps` itself."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_sweeps.errors import UserError
from rl_sweeps.interpreter import importing

if TYPE_CHECKING:
    import pandas

    from rl_sweeps.runs.policy import SavedPolicy

Place = str | PathLike[str]
Override = str | Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    path: Path
    result: dict[str, Any]  # the contents of result.json


def run(*overrides: Override, **sources: Any) -> Run:
    """Train one configuration, or find it finished. Raises `UserError` unless it finishes.

    An override is text, such as "algo.lr=1e-3", or a mapping, such as {"algo.lr": 1e-3}. The
    keywords `config_dir`, `config_path`, `config_name` and `repeat` are the flags of those names.
    """
    (finished,) = _launch(overrides, sources, multirun=False)
    return finished


def sweep(*overrides: Override, **sources: Any) -> list[Run]:
    """Like `run`, for every combination, as with `-m`. In a mapping, a list or range is an axis."""
    return _launch(overrides, sources, multirun=True)


def _launch(
    overrides: tuple[Override, ...], sources: dict[str, Any], *, multirun: bool
) -> list[Run]:
    with importing():
        from rl_sweeps.composition.grid import expand
        from rl_sweeps.composition.overrides import parse
        from rl_sweeps.sweeps.command import carry_out
        from rl_sweeps.sweeps.process import borrowed

    with borrowed():
        grid = expand(overrides, multirun=multirun, **sources)
        if (count := sum(map(len, grid.seeds.values()))) > 1 and not multirun:
            raise UserError(f"These overrides give {count} runs. Call sweep() for that.")
        words = [axis.text for axis in parse(overrides, lists_sweep=multirun).values()]
        plan, outcomes = carry_out(grid, shlex.join(["-m"] * multirun + words))
    if bad := [
        f"{o.folder.path}: {o.state} {o.detail}" for o in outcomes or [] if o.state != "finished"
    ]:
        raise UserError("\n".join(bad))
    return [Run(each.folder.path, each.folder.result() or {}) for each in plan.runs]


def load_sweep(*paths: Place, curves: bool = False) -> "pandas.DataFrame":
    """A row for each run, with its settings and result; or one for each row of its curves."""
    from rl_sweeps.report.frames import frame

    return frame([Path(path) for path in paths], curves)


def load_policy(path: Place, *, greedy: bool = False) -> "SavedPolicy":
    """A run's final policy: call it with each observation, and `reset` it with each episode.

    `greedy` leaves out every random choice.
    """
    from rl_sweeps.runs import playback
    from rl_sweeps.runs.folder import RunFolder

    return playback.load_policy(RunFolder(Path(path)), greedy)
