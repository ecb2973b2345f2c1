"""Estimates with 95% intervals that stay honest with five seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

RESAMPLES = 2000
NO_INTERVAL = np.nan


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def t_quantile(freedom: float) -> float:
    return float(special.stdtrit(freedom, 0.975))


def _around(value: float, error: float, freedom: float) -> Estimate:
    reach = float(error) * t_quantile(freedom) if error else 0.0
    return Estimate(value, value - reach, value + reach)


def _satterthwaite(variances: Sequence[float], counts: Sequence[int]) -> float:
    """The degrees of freedom of a sum of independent variance estimates."""
    spread = sum(v**2 / (n - 1) for v, n in zip(variances, counts, strict=True))
    return sum(variances) ** 2 / spread if spread else min(counts) - 1


def mean_interval(scores: np.ndarray) -> Estimate:
    """Student's t."""
    if len(scores) < 2:
        return Estimate(float(scores.mean()), NO_INTERVAL, NO_INTERVAL)
    return _around(float(scores.mean()), scores.std(ddof=1) / len(scores) ** 0.5, len(scores) - 1)


def difference(after: np.ndarray, before: np.ndarray) -> tuple[Estimate, float]:
    """The difference of means and its two-sided p-value, by Welch's test."""
    gap, counts = float(after.mean() - before.mean()), (len(after), len(before))
    if min(counts) < 2:
        return Estimate(gap, NO_INTERVAL, NO_INTERVAL), 1.0
    variances = [scores.var(ddof=1) / len(scores) for scores in (after, before)]
    error, freedom = sum(variances) ** 0.5, _satterthwaite(variances, counts)
    if abs(gap) <= 1e-9 * max(np.abs(after).max(), np.abs(before).max()):  # rounding alone
        return _around(0.0, error, freedom), 1.0
    p_value = 2 * float(special.stdtr(freedom, -abs(gap) / error)) if error else 0.0
    return _around(gap, error, freedom), p_value


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Adjusted so that any false finding among all these tests has at most the nominal chance."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted


def _pooled(per_env: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted scores, and the share of all at or below each. Every env weighs the same."""
    scores = np.concatenate(per_env, axis=-1)
    counts = np.array([env.shape[-1] for env in per_env])
    order = scores.argsort(-1)
    shares = np.repeat(1 / counts / len(counts), counts)[order].cumsum(-1)
    return np.take_along_axis(scores, order, -1), shares


def iqm(per_env: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the middle half of all runs (Agarwal et al. 2021). Seeds are the last axis."""
    scores, shares = _pooled(per_env)
    return 2 * (scores * np.diff(shares.clip(0.25, 0.75), prepend=0.25)).sum(-1)


def iqm_interval(per_env: Sequence[np.ndarray]) -> Estimate:
    """A stratified bootstrap, with two corrections for few seeds.

    Resamples are one seed smaller, which removes the bootstrap's bias toward a small variance, and
    their spread is multiplied by Student's quantile. Their own percentiles cover too rarely.
    """
    value, counts = float(iqm(per_env)), [len(env) for env in per_env]
    if min(counts) < 2:
        return Estimate(value, NO_INTERVAL, NO_INTERVAL)
    generator = np.random.default_rng(0)
    resampled = iqm([generator.choice(env, (RESAMPLES, len(env) - 1)) for env in per_env])
    # An env informs the IQM only through the spread of its scores between the quartiles.
    scores, shares = _pooled(per_env)
    quartiles = scores[np.searchsorted(shares, [0.25 - 1e-9, 0.75 + 1e-9])]
    variances = [env.clip(*quartiles).var(ddof=1) / len(env) for env in per_env]
    return _around(value, float(resampled.std()), _satterthwaite(variances, counts))


def improvement_probability(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> Estimate:
    """P(a run of ours beats one of theirs), ties counting half, averaged over envs.

    The interval is Wilson's, scaled to the Mann-Whitney variance. A bootstrap would collapse to a
    point whenever a few seeds happen not to overlap.
    """
    pairs = list(zip(ours, theirs, strict=True))
    chance = float(np.mean([(np.sign(a[:, None] - b).mean() + 1) / 2 for a, b in pairs]))
    variance = (
        sum((len(a) + len(b) + 1) / (12 * len(a) * len(b)) for a, b in pairs) / len(pairs) ** 2
    )
    spread = 4 * variance * special.ndtri(0.975) ** 2
    centre = (chance + spread / 2) / (1 + spread)
    reach = (spread * chance * (1 - chance) + spread**2 / 4) ** 0.5 / (1 + spread)
    return Estimate(chance, max(0.0, centre - reach), min(1.0, centre + reach))


def performance_profile(per_env: Sequence[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold."""
    return np.mean([(env[:, None] > thresholds).mean(0) for env in per_env], axis=0)
