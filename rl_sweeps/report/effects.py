"""The effect of each component, from the pairs of configurations that differ only in it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rl_sweeps.labels import counted
from rl_sweeps.report.statistics import Estimate, difference, holm
from rl_sweeps.report.study import Cell, Panel
from rl_sweeps.report.tables import number

# With fewer, not even a perfect separation of the seeds would be rare enough by chance.
MIN_SEEDS = 4
ALPHA = 0.05
NAMES = {
    ("algo.double", "false", "true"): "Double Q-learning",
    ("network.dueling", "false", "true"): "The dueling head",
    ("network", "feed_forward", "recurrent"): "Recurrence",
    ("buffer", "uniform", "per"): "Prioritised replay",
    ("exploration", "epsilon_greedy", "noisy"): "NoisyNet",
}
Change = tuple[str, str, str]  # a factor, from one value, to another


@dataclass(frozen=True)
class Effect:
    name: str
    pairs: int
    seeds: int
    estimate: Estimate
    p_value: float  # adjusted for the panel's other comparisons
    incomplete: bool  # whether some of the pairs' runs have no score

    @property
    def verdict(self) -> str:
        if self.seeds < MIN_SEEDS:
            return "too few seeds"
        if self.p_value >= ALPHA:
            return "not distinguishable"
        return "higher" if self.estimate.value > 0 else "lower"

    def sentence(self) -> str:
        value, low, high = self.estimate
        basis = f"{counted(self.pairs, 'pair')}, {counted(self.seeds, 'seed')}"
        interval = f"95% interval {number(low)} to {number(high)}; {basis}"
        if self.verdict == "too few seeds":
            text = f"{self.name}: too few seeds to say anything ({basis}; {MIN_SEEDS} are needed)."
        elif self.verdict == "not distinguishable":
            why = ", given the number of comparisons" * (low * high > 0)
            text = f"{self.name} is not distinguishable from no change{why} ({interval})."
        else:
            verb = "raises" if value > 0 else "lowers"
            text = f"{self.name} {verb} the score by {number(abs(value))} ({interval})."
        return text + " Runs that failed or are unfinished are not counted." * self.incomplete


def _pairs(cells: list[Cell]) -> dict[Change, list[tuple[Cell, Cell]]]:
    """A setting that only one of two cells has, such as PER's alpha, does not separate them."""
    found: dict[Change, list[tuple[Cell, Cell]]] = defaultdict(list)
    for first, second in combinations(cells, 2):
        differing = [
            k for k, value in first.factors.items() if second.factors.get(k, value) != value
        ]
        if len(differing) == 1:
            key = differing[0]
            change = key, first.factors[key], second.factors[key]
            backwards = key, change[2], change[1]
            if backwards in found or backwards in NAMES:
                found[backwards].append((second, first))
            else:
                found[change].append((first, second))
    return found


def _by_seed(cells: tuple[Cell, ...], key: str) -> np.ndarray:
    """Each seed's mean over the cells. Runs that share a seed are not independent evidence."""
    scores = [cell.scores(key) for cell in cells]
    seeds = sorted(set.intersection(*map(set, scores)))
    return np.array([np.mean([cell[seed] for cell in scores]) for seed in seeds])


def effects(panel: Panel) -> list[Effect]:
    key, measured = panel.score_key, []
    for change, pairs in _pairs([cell for cell in panel.cells if cell.scores(key)]).items():
        before, after = (_by_seed(side, key) for side in zip(*pairs, strict=True))
        if seeds := min(len(before), len(after)):
            name = NAMES.get(change, f"{change[0]}={change[2]} in place of {change[1]}")
            incomplete = any(len(c.scores(key)) < len(c.runs) for pair in pairs for c in pair)
            measured.append((name, len(pairs), seeds, *difference(after, before), incomplete))
    adjusted = holm([p_value for *_, p_value, _ in measured])
    return [
        Effect(name, pairs, seeds, estimate, float(p_value), incomplete)
        for (name, pairs, seeds, estimate, _, incomplete), p_value in zip(
            measured, adjusted, strict=True
        )
    ]
