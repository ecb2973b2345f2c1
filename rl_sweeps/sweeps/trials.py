"""The trials of one search: which come next, how they rank, and which wins.

Proposals follow from the ranges and the scores of earlier rounds alone, so neither timing nor the
number of cores can change them.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from rl_sweeps.composition.ranges import Range, TuneSettings

# `values`, and once it has run: `scores` and `areas` for each env, `failed` seeds and `score`.
Trial = dict[str, Any]
# TPE's cost grows with the trials that it is shown. These keep that of a search linear.
BEST_SHOWN, OTHERS_SHOWN, BATCH = 25, 100, 25


def round_ends(settings: TuneSettings) -> list[int]:
    """How many trials each method has had by the end of each round."""
    trials, later = settings.trials, settings.rounds - 1
    first = math.ceil(trials / 2) if later else trials
    return sorted(
        {first, *(first + math.ceil((trials - first) * (r + 1) / later) for r in range(later))}
    )


def pooled(trials: list[Trial], key: str) -> list[float | None]:
    """One number for each trial. Envs that share a search count alike, whatever their scales."""
    columns = list(zip(*(trial[key] for trial in trials), strict=True))
    if len(columns) == 1:
        return list(columns[0])
    scaled = []
    for column in columns:
        known = [value for value in column if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        scaled.append([None if v is None else (v - low) / (high - low or 1) for v in column])
    return [None if None in row else fmean(row) for row in zip(*scaled, strict=True)]


def standings(trials: list[Trial], minimize: bool) -> list[tuple[float, ...]]:
    """Lower is better. A failed seed outweighs any score, and the faster learner wins a tie."""
    sign = 1 if minimize else -1
    return [
        (trial["failed"], math.inf if score is None else sign * score, -(area or 0))
        for trial, score, area in zip(
            trials, pooled(trials, "scores"), pooled(trials, "areas"), strict=True
        )
    ]


def winner(trials: list[Trial], minimize: bool) -> int | None:
    ranked = [
        (standing, i)
        for i, standing in enumerate(standings(trials, minimize))
        if standing[1] < math.inf
    ]
    return min(ranked)[1] if ranked else None


def propose(
    ranges: Mapping[str, Range], done: list[Trial], count: int, minimize: bool
) -> list[Trial]:
    import optuna

    space = {key: _distribution(span) for key, span in ranges.items()}
    ranks = standings(done, minimize) if done else []
    with _quiet():
        if len(set(ranks)) < 2 or winner(done, minimize) is None:
            # With nothing to go on, spread out. Every method gets the same points.
            study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True, seed=0))
            study.tell(study.ask(space), 0)  # The sampler learns the space from a first trial.
            asked = [study.ask(space) for _ in range(len(done) + count)][len(done) :]
        else:
            order, asked = sorted(range(len(done)), key=ranks.__getitem__), []
            others = order[BEST_SHOWN:]
            shown = order[:BEST_SHOWN] + others[:: math.ceil(len(others) / OTHERS_SHOWN) or 1]
            for start in range(0, count, BATCH):
                sampler = optuna.samplers.TPESampler(
                    n_startup_trials=0, constant_liar=True, seed=len(done) + start
                )
                study = optuna.create_study(sampler=sampler)
                for rank, index in sorted(enumerate(shown), key=lambda pair: pair[1]):
                    values = done[index]["values"]
                    study.enqueue_trial({k: _parameter(ranges[k], values[k]) for k in space})
                    study.tell(study.ask(space), rank)
                asked += [study.ask(space) for _ in range(min(BATCH, count - start))]
    return [{"values": {k: _value(ranges[k], each.params[k]) for k in space}} for each in asked]


@contextmanager
def _quiet() -> Iterator[None]:
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(span: Range) -> Any:
    from optuna import distributions

    if span.choices:  # by position, since a choice may be a list
        return distributions.CategoricalDistribution(range(len(span.choices)))
    if span.integer:
        return distributions.IntDistribution(int(span.low), int(span.high), log=span.log)
    return distributions.FloatDistribution(span.low, span.high, log=span.log)


def _parameter(span: Range, value: Any) -> Any:
    return span.choices.index(value) if span.choices else value


def _value(span: Range, parameter: Any) -> Any:
    """Rounded to a thousandth of the range or finer, which is easier to read and to retype."""
    if span.choices:
        return span.choices[parameter]
    if span.integer:
        return int(parameter)
    width = parameter * math.log(span.high / span.low) if span.log else span.high - span.low
    return min(max(round(float(parameter), 3 - math.floor(math.log10(width))), span.low), span.high)
