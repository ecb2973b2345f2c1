"""Estimates with 95% intervals that stay honest with five seeds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

RESAMPLES = 2000
SELECTIONS = 200
NO_INTERVAL = np.nan
ROUNDING = 1e-9  # a relative difference below this is no difference
POWER = 0.8  # of the study that `seeds_needed` describes
SEED_COUNTS = np.array([4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 500, 1000])


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def within(self, lowest: float, highest: float) -> "Estimate":
        """The truth lies in the range, so cutting the interval to it loses no coverage."""
        return Estimate(self.value, *map(float, np.clip(self[1:], lowest, highest)))


class Mean(NamedTuple):
    value: float
    variance: float  # of the mean, not of a single seed
    seeds: int
    luck: float = 0  # the variance that tuning adds, which more final seeds do not lessen


def merits(estimates: Mapping[str, Estimate], sign: int) -> dict[str, float]:
    """More is better, and values that differ by rounding alone are equal."""
    return {name: sign * float(f"{each.value:.9g}") for name, each in estimates.items()}


def t_quantile(freedom: float) -> float:
    return float(special.stdtrit(freedom, 0.975))


def _around(value: float, error: float, freedom: float) -> Estimate:
    reach = float(error) * t_quantile(freedom) if error else 0.0
    return Estimate(value, value - reach, value + reach)


def _satterthwaite(variances: Sequence[float], counts: Sequence[int]) -> float:
    """The degrees of freedom of a sum of independent variance estimates."""
    spread = sum(v**2 / (n - 1) for v, n in zip(variances, counts, strict=True))
    return sum(variances) ** 2 / spread if spread else min(counts) - 1


def mean_of(cells: Sequence[Mapping[int, float]], lucks: Sequence[float] = ()) -> Mean:
    """The mean of the cells' means. Runs that share a seed are not independent evidence."""
    means, errors = [], dict[int, float]()
    for cell in cells:
        means.append(mean := sum(cell.values()) / len(cell))
        scale = max(1, len(cell) * (len(cell) - 1)) ** 0.5 * len(cells)
        for seed, score in cell.items():
            errors[seed] = errors.get(seed, 0) + (score - mean) / scale
    value, variance = sum(means) / len(means), sum(error**2 for error in errors.values())
    variance *= variance**0.5 > ROUNDING * abs(value)
    return Mean(value, variance, min(map(len, cells)), sum(lucks) / len(cells) ** 2)


def winners_variance(trials: Sequence[float], noise: float) -> float:
    """Of the best trial's score, had each trial been measured again with this much noise."""
    again = np.random.default_rng(0).normal(trials, noise, (SELECTIONS, len(trials)))
    return float(np.take(trials, again.argmax(1)).var())


def average(per_env: Sequence[Mean]) -> Estimate:
    """Student's t, with every env weighing the same."""
    value = sum(mean.value for mean in per_env) / len(per_env)
    if min(mean.seeds for mean in per_env) < 2:
        return Estimate(value, NO_INTERVAL, NO_INTERVAL)
    _, variances, counts, _ = zip(*per_env, strict=True)
    return _around(value, sum(variances) ** 0.5 / len(per_env), _satterthwaite(variances, counts))


def _gap(after: Sequence[Mean], before: Sequence[Mean]) -> float:
    gap = sum(ours.value - theirs.value for ours, theirs in zip(after, before, strict=True))
    return gap if abs(gap) > ROUNDING * max(abs(mean.value) for mean in (*after, *before)) else 0.0


def difference(after: Sequence[Mean], before: Sequence[Mean]) -> tuple[Estimate, float]:
    """The difference of means, averaged over envs, and its two-sided p-value by Welch's test.

    The interval is about the configs that ran. The p-value is about the methods that were tuned.
    """
    gap, envs = _gap(after, before), len(after)
    _, variances, counts, lucks = zip(*after, *before, strict=True)
    if min(counts) < 2:
        return Estimate(gap / envs, NO_INTERVAL, NO_INTERVAL), 1.0
    error, freedom = sum(variances) ** 0.5, _satterthwaite(variances, counts)
    if not gap:
        p_value = 1.0
    elif error:
        p_value = 2 * float(special.stdtr(freedom, -abs(gap) / (error**2 + sum(lucks)) ** 0.5))
    else:  # Two methods that each succeed half of the time can split like this by luck.
        p_value = 2 * 0.25 ** min(counts)
    return _around(gap / envs, error / envs, freedom), p_value


def seeds_needed(after: Sequence[Mean], before: Sequence[Mean], level: float) -> int | None:
    """For a test at this level to find a difference as large as this one looks, four times in five.

    None if the most that `SEED_COUNTS` lists would not do.
    """
    _, variances, seeds, lucks = zip(*after, *before, strict=True)
    gap, spreads = abs(_gap(after, before)), np.multiply(variances, seeds).tolist()
    counts = SEED_COUNTS[min(seeds) < SEED_COUNTS]
    if any(spreads):
        freedom = _satterthwaite(spreads, [2] * len(spreads)) * (counts - 1)
        quantiles = special.stdtrit(freedom, 1 - level / 2) + special.stdtrit(freedom, POWER)
        enough = gap >= quantiles * (sum(spreads) / counts + sum(lucks)) ** 0.5
    else:
        enough = (2 * 0.25**counts < level) & (gap > 0)
    return int(counts[enough][0]) if enough.any() else None


def holm(p_values: Sequence[float], weights: Sequence[float]) -> np.ndarray:
    """Adjusted so that any false finding among all these tests has at most the nominal chance.

    A test's weight is its share of that chance.
    """
    ratios = np.divide(p_values, weights)
    order = np.argsort(ratios)
    remaining = np.cumsum(np.asarray(weights)[order][::-1])[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(ratios[order] * remaining).clip(max=1)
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
