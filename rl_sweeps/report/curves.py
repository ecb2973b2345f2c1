"""Learning curves on a common axis, with a band over seeds."""

from typing import NamedTuple

import numpy as np

from rl_sweeps.labels import options
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.load import RunData
from rl_sweeps.report.scores import logged
from rl_sweeps.report.statistics import t_quantile

POINTS = 100
MIN_BAND_SEEDS = 3  # with two, a 95% band is 18 standard deviations wide and hides every curve
OUTCOMES = ("train_return", "eval_return", "exact_return", "success_rate", "eval_success_rate")
# The learners' own records are drawn on request. Any other metric is the user's or the env's.
DIAGNOSTICS = {
    *("env_steps", "updates", "episodes", "episode_length"),
    *("train_seconds", "own_seconds", "steps_per_second"),
    *("loss", "td_error", "q_value", "grad_norm", "penalty"),
    *("epsilon", "temperature", "noise_scale", "per_beta"),
}
# The learners that log these take no user's metric or hook, which may thus reuse the names.
OTHER_DIAGNOSTICS = {"value_loss", "entropy", "alpha"}


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    edges: np.ndarray | None  # [low or high, point]


def default_metrics(runs: list[RunData]) -> list[str]:
    names = set[str]()
    for run in runs:
        chosen = options(run.settings)
        is_plain = chosen["metric"] == chosen["hook"] == "none"
        names |= run.curves.keys() - DIAGNOSTICS - (OTHER_DIAGNOSTICS if is_plain else set())
    return [name for name in OUTCOMES if name in names] + sorted(names - {*OUTCOMES})


def trace(run: RunData, axis: str, metric: str, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    x, y = logged(run, axis, metric)
    if (window := int(len(y) * smoothing)) > 1:
        sums = np.cumsum(y)
        sums[window:] -= sums[:-window].copy()
        y = sums / np.minimum(np.arange(1, len(y) + 1), window)
    return x, y


def _edges(values: np.ndarray, kind: str) -> np.ndarray | None:
    count = len(values)
    if kind == "none" or count < (MIN_BAND_SEEDS if kind == "interval" else 2):
        return None
    if kind == "range":
        return np.array([values.min(0), values.max(0)])
    errors = {"deviation": count**0.5, "standard_error": 1, "interval": t_quantile(count - 1)}
    return values.mean(0) + np.outer([-1, 1], errors[kind] * values.std(0, ddof=1) / count**0.5)


def band(runs: list[RunData], axis: str, metric: str, config: ReportConfig) -> Band | None:
    """Over the stretch that all these runs cover, so that no run drops out of the mean."""
    traces = [xy for run in runs if len((xy := trace(run, axis, metric, config.smoothing))[0])]
    if not traces:
        return None
    start, end = max(x[0] for x, _ in traces), min(x[-1] for x, _ in traces)
    if start >= end:  # single points, as a planner has
        grid = np.array([np.mean([x[-1] for x, _ in traces])])
        values = np.array([y[-1:] for _, y in traces])
    else:
        grid = np.linspace(start, end, POINTS)
        values = np.array([np.interp(grid, x, y) for x, y in traces])
    return Band(grid, values.mean(0), _edges(values, config.band))
