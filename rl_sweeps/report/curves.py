"""Learning curves on a common axis, with a band over seeds."""

from typing import NamedTuple

import numpy as np

from rl_sweeps.report.load import RunData
from rl_sweeps.report.statistics import t_quantile

POINTS = 100
SMOOTHING_SHARE = 40  # a training curve is a trailing mean over 1/40 of its rows
MIN_BAND_SEEDS = 3  # with two, a 95% band is 18 standard deviations wide and hides every curve


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    reach: np.ndarray | None


def trace(run: RunData, axis: str, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have this metric."""
    if metric not in run.curves or axis not in run.curves:
        return np.empty(0), np.empty(0)
    present = np.isfinite(run.curves[metric]) & np.isfinite(run.curves[axis])
    x, y = run.curves[axis][present], run.curves[metric][present]
    if metric == "train_return" and (window := len(y) // SMOOTHING_SHARE) > 1:
        y = np.convolve(y, np.ones(window))[: len(y)] / np.minimum(np.arange(1, len(y) + 1), window)
    return x, y


def band(runs: list[RunData], axis: str, metric: str) -> Band | None:
    """Over the stretch that all these runs cover, so that no run drops out of the mean."""
    traces = [(x, y) for x, y in (trace(run, axis, metric) for run in runs) if len(x)]
    if not traces:
        return None
    start, end = max(x[0] for x, _ in traces), min(x[-1] for x, _ in traces)
    if start >= end:  # single points, as a planner has
        grid = np.array([np.mean([x[-1] for x, _ in traces])])
        values = np.array([y[-1:] for _, y in traces])
    else:
        grid = np.linspace(start, end, POINTS)
        values = np.array([np.interp(grid, x, y) for x, y in traces])
    if (count := len(traces)) < MIN_BAND_SEEDS:
        return Band(grid, values.mean(0), None)
    return Band(grid, values.mean(0), t_quantile(count - 1) * values.std(0, ddof=1) / count**0.5)
