"""A run's score by name, and one score of all the runs in a panel."""

import math
import re
from collections import Counter
from functools import cached_property

import numpy as np

from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.labels import caveats
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.load import RETURNS, RunData, is_number
from rl_sweeps.report.references import return_range
from rl_sweeps.report.statistics import Estimate, average, mean_of, winners_variance
from rl_sweeps.report.study import Cell, Panel

MEANINGS = {
    "auto": "final return",
    "auc": "area under the learning curve",
    "exact_return": "exact return of the final policy",
    "eval_return": "final evaluation return",
    "train_return": "mean of the last 100 training returns",
    "success_rate": "final success rate",
}
# Some envs report success only when it happens. These metrics mark the rows that had episodes.
SUCCESS_RATES = {"success_rate": "train_return", "eval_success_rate": "eval_return"}
WALL_RUNS = 3  # when this many runs reach the very same extreme, nothing lies beyond it


def curve_of(name: str) -> str:
    """The metric that a score is taken from."""
    return "train_return" if name == "auc" else re.sub("^(auc|last):", "", name)


def meaning(name: str, config: ReportConfig) -> str:
    if name in RETURNS:  # The config's names for these are those of their curves.
        return MEANINGS[name]
    start = "area under the curve of" if name.startswith("auc:") else "final"
    return (
        config.names.get(name) or MEANINGS.get(name) or f"{start} {config.called(curve_of(name))}"
    )


def logged(run: RunData, axis: str, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have this metric."""
    y = run.curves.get(metric)
    if (episodes := run.curves.get(SUCCESS_RATES.get(metric, ""))) is not None:
        y = np.where(np.isnan(episodes), np.nan, 0 if y is None else np.nan_to_num(y))
    if y is None or axis not in run.curves:
        return np.empty(0), np.empty(0)
    present = np.isfinite(y) & np.isfinite(run.curves[axis])
    return run.curves[axis][present], y[present]


def _area(run: RunData, metric: str) -> float | None:
    """Divided by the run's budget, so that it has the metric's unit."""
    axis = "episodes" if run.settings.get("episodes") else "env_steps"
    x, y = logged(run, axis, metric)
    if not len(x) or not (end := np.nanmax(run.curves[axis])):
        return None
    # A row describes the stretch before it, and the last one stands for what is left as well.
    return float(np.diff([0, *x[:-1], end]) @ y / end)


def score(run: RunData, name: str) -> float | None:
    """`auc`, `auc:METRIC`, `last:METRIC`, a number in result.json, or a metric's last value."""
    if name == "auc" or name.startswith("auc:"):
        return _area(run, curve_of(name))
    if is_number(run.result.get(name)):
        return run.result[name]
    if name == "success_rate" and run.result.get("eval_return") is not None:
        return 0.0
    values = logged(run, "env_steps", curve_of(name))[1]
    return float(values[-1]) if len(values) and name not in RETURNS else None


def check_names(config: ReportConfig, runs: list[RunData]) -> None:
    curves = {"env_steps", *(name for run in runs for name in run.curves)}
    results = {name for run in runs for name, value in run.result.items() if is_number(value)}
    scores = [curve_of(name) for name in config.score if name not in ("auto", "auc")]
    for setting, asked, known in (
        ("score", scores, curves | results),
        ("lower_is_better", config.lower_is_better, {*config.score}),
        ("metrics", config.metrics or [], curves),
        ("x_axis", [config.x_axis], curves),
    ):
        for name in asked:
            if name not in known:
                raise UserError(f"{setting}: there is no '{name}' here. {suggestion(name, known)}")


def has(panel: Panel, metric: str) -> bool:
    return any(metric in run.curves or is_number(run.result.get(metric)) for run in panel.runs)


def _seen(run: RunData, metric: str) -> np.ndarray:
    """Every value of the metric's sort that a run recorded."""
    names = RETURNS if metric in RETURNS else (metric,)
    final = [run.result[name] for name in names if is_number(run.result.get(name))]
    episodes = run.result.get("eval_returns") or [] if metric in RETURNS else []
    values = np.concatenate([final, episodes, *(run.curves.get(name, []) for name in names)])
    return values[np.isfinite(values.astype(float))]


def possible_range(panel: Panel, metric: str, config: ReportConfig) -> tuple[float, float]:
    """As the config says, or as the env is known to allow, or as its runs show."""
    if metric in SUCCESS_RATES:
        return 0, 1
    known = return_range(panel) if metric in RETURNS else (-math.inf, math.inf)
    seen = [values for run in panel.runs if len(values := _seen(run, metric))]
    given = config.score_range.get(panel.title) or config.score_range.get(panel.env)
    if given and metric in RETURNS:
        values = np.concatenate([given, *seen])
        if len(outside := values[~np.isclose(values, values.clip(*given))]):
            raise UserError(
                f"score_range: {list(given)} leaves out {outside[0]:g} on {panel.title}."
            )
        return given

    def ceiling(tops: list[float], limit: float) -> float:
        top = max(tops, default=math.inf)
        if math.isfinite(limit) and top <= limit + 1e-9:
            return limit
        if tops.count(top) >= WALL_RUNS:
            return top
        return 0 if top <= 0 else math.inf

    floor = -ceiling([-values.min() for values in seen], -known[0])
    return floor + 0.0, ceiling([values.max() for values in seen], known[1])


def remarks(runs: list[RunData]) -> str:
    """Such as `2 failed, 1 resumed inexactly`."""
    counts = Counter[str]()
    for run in runs:
        counts.update(caveats(run.result) if run.status == "finished" else [run.fate])
    return ", ".join(f"{count} {remark}" for remark, count in sorted(counts.items()))


class Scores:
    """By cell and seed. A cell with no scores is in neither `finished` nor `counted`."""

    def __init__(self, panel: Panel, asked: str, config: ReportConfig) -> None:
        self.panel, self.asked, self._config = panel, asked, config
        self.name = _best_return(panel) if asked == "auto" else asked
        self.sign = -1 if {asked, self.name}.intersection(config.lower_is_better) else 1
        self.finished: dict[Cell, dict[int, float]] = {}
        for cell in panel.cells if has(panel, curve_of(self.name)) else ():
            found = {run.seed: score(run, self.name) for run in cell.finished}
            if by_seed := {seed: value for seed, value in found.items() if value is not None}:
                self.finished[cell] = by_seed
        everything = [value for by_seed in self.finished.values() for value in by_seed.values()]
        ranked = sorted(everything, reverse=self.sign < 0) or [math.nan]
        self.worst, self.best = ranked[0], ranked[-1]
        # Leaving failed runs out would flatter the method that diverges.
        self.counted: dict[Cell, dict[int, float]] = {}
        for cell in panel.cells if everything else ():
            failed = {run.seed: self.worst for run in cell.runs if run.fate == "failed"}
            if by_seed := self.finished.get(cell, {}) | failed:
                self.counted[cell] = by_seed

    @property
    def meaning(self) -> str:
        return meaning(self.name, self._config)

    @cached_property
    def limits(self) -> tuple[float, float]:
        return possible_range(self.panel, curve_of(self.name), self._config)

    def luck(self, cell: Cell) -> float:
        """How much a tuned method's score would vary if it were tuned again on other seeds."""
        search, values = cell.runs[0].search, [*self.finished.get(cell, {}).values()]
        if not search or len(values) < 2:
            return 0
        column = "scores" if search["score"] in (self.asked, self.name) else "areas"
        if column == "areas" and self.name != "auc":  # The trials have no record of this score.
            return 0
        trials = [t[column][search["place"]] for t in search["trials"] if not t["failed"]]
        trials = [self.sign * value for value in trials if value is not None] or [0]
        return winners_variance(trials, float(np.std(values, ddof=1)) / len(search["seeds"]) ** 0.5)

    def estimate(self, by_seed: dict[int, float]) -> Estimate:
        return average([mean_of([by_seed])]).within(*self.limits)


def _best_return(panel: Panel) -> str:
    """The best measure that every finished run has."""
    results = [run.result for cell in panel.cells for run in cell.finished]
    complete = (key for key in RETURNS if all(result.get(key) is not None for result in results))
    return next(complete, "eval_return") if results else "eval_return"
