"""What the comparisons say, in plain sentences."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rl_sweeps.labels import counted, differences
from rl_sweeps.report.analysis import MIN_SEEDS, Comparison, Standing
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.pairs import MOST_COMPARED, alike_but_for, numbers_in
from rl_sweeps.report.scores import remarks
from rl_sweeps.report.statistics import SEED_COUNTS
from rl_sweeps.report.tables import number

MOST_SENTENCES = 8  # of one sort in one place; the tables have everything


class Sentence(NamedTuple):
    text: str
    is_finding: bool = False


def listed(words: Sequence[str], most: int = MOST_SENTENCES) -> str:
    *first, last = [*words[:most], f"{len(words) - most} more"] if words[most:] else words
    return f"{', '.join(first)} and {last}" if first else last


def seeds_to_decide(comparison: Comparison) -> str:
    if comparison.decided:
        return ""
    if comparison.seeds < 2:
        return f"at least {MIN_SEEDS}"
    if needed := comparison.seeds_needed:
        return f"about {needed:,}"
    return "more tuning" if comparison.is_tuned else f"over {SEED_COUNTS[-1]:,}"


def _sentence(subject: str, comparison: Comparison, score: str) -> Sentence:
    value, low, high = comparison.estimate
    basis = [f"{comparison.envs} envs"] * (comparison.envs > 1)
    basis += [counted(len(comparison.pairs), "pair"), counted(comparison.seeds, "seed")]
    evidence = "; ".join(filter(None, [", ".join(basis), remarks(comparison.runs)]))
    if comparison.p_value is None:
        text = f"{subject}: too few seeds to say anything ({evidence}; {MIN_SEEDS} are needed)."
        return Sentence(text)
    evidence = f"95% interval {number(low)} to {number(high)}; {evidence}"
    if comparison.decided:
        verb = "raises" if value > 0 else "lowers"
        return Sentence(f"{subject} {verb} the {score} by {number(abs(value))} ({evidence}).", True)
    why = ", given the number of comparisons" + " and the luck of tuning" * comparison.is_tuned
    why *= low * high > 0
    text = f"{subject} is not distinguishable from no change in the {score}{why} ({evidence})."
    return Sentence(f"{text} It would take {seeds_to_decide(comparison)} seeds to decide.")


def _subjects(standing: Standing) -> dict[Comparison, str]:
    """A method that differs from the baseline in one component is spoken of as that component."""
    subjects, told = {}, set()
    for (key, before, after), effect in standing.effects.items():
        is_n_step = (key, before) == ("buffer.n_step", "1") and after.isdigit()
        subjects[effect] = f"The {after}-step return ({effect.name})" if is_n_step else effect.name
        told |= {(frozenset(pair), effect.decided) for pair in effect.pairs}
    for each in (*standing.against_baseline.values(), *standing.requested):
        untold = any((frozenset(pair), each.decided) not in told for pair in each.pairs)
        if untold or each in standing.requested:
            apart = standing.differences(each.pairs[0][1].label, each.pairs[0][0].label)
            apart = [setting for setting in apart if setting not in each.name.split()]
            subjects[each] = each.name + f" ({', '.join(apart)})" * bool(apart)
    return subjects


def _leaders(place: str, standings: Sequence[Standing], config: ReportConfig) -> str:
    scores = defaultdict(list)
    for standing in standings:
        top = max(standing.merits.values())
        first = [config.called(method) for method, merit in standing.merits.items() if merit == top]
        verb = "ranks first" if len(first) == 1 else "tie for first"
        scores[f"{listed(first, 3)} {verb}"].append(f"in the {standing.meaning}")
    clauses = [f"{who} {listed(where)}" for who, where in scores.items()]
    return f"{place}, {', and '.join(clauses)}. A rank alone may be luck."


def answer(place: str, standings: Sequence[Standing], config: ReportConfig) -> list[Sentence]:
    """Who leads, what is decided, and what it would take to decide the nearest of the rest."""
    standings = [standing for standing in standings if len(standing.methods) > 1]
    if not standings:
        return [Sentence(f"{place}, fewer than two methods have a score, so nothing is compared.")]
    decided, asked, rest = list[Sentence](), list[Sentence](), []
    found = [(c, name, s) for s in standings for c, name in _subjects(s).items()]
    for each, subject, standing in sorted(found, key=lambda f: (f[0].p_value is None, f[0].raw_p)):
        if each in standing.requested or each.decided:
            into = asked if each in standing.requested else decided
            into.append(_sentence(subject, each, standing.meaning))
        else:
            rest.append((subject, each, standing.meaning))
    if more := decided[MOST_SENTENCES:]:
        decided[MOST_SENTENCES:] = [Sentence(f"The tables have {counted(len(more), 'other')}.")]
    said = [Sentence(_leaders(place, standings, config)), *decided, *asked]
    if rest:
        nearest = " It is the closest of those that are undecided." * (len(rest) > 1)
        said.append(Sentence(_sentence(*rest[0]).text + nearest * (rest[0][1].p_value is not None)))
    return said


def withheld(standing: Standing, config: ReportConfig) -> list[str]:
    """Why a method's difference from the baseline is put down to no component. For one env."""
    (baseline,), notes = standing.methods[standing.baseline], []
    cells = [cell for (cell,) in standing.methods.values()]
    measured = {(c.key, value) for c in standing.effects for value in (c.before, c.after)}
    swept = {
        key
        for key, sets in alike_but_for(cells)
        if any(numbers_in(alike, key) > MOST_COMPARED for alike in sets)
    }
    for cell in cells:
        apart = differences(cell.factors, baseline.factors)
        if lacking := [k for k in apart if k not in swept and (k, cell.factors[k]) not in measured]:
            both = [f"{key} ({cell.spoken[key]} against {baseline.spoken[key]})" for key in apart]
            notes.append(
                f"No effect is given for {listed(lacking, len(lacking))}, because "
                f"{config.called(cell.label)} differs from {config.called(baseline.label)} in "
                f"{listed(both, len(both))} at once. The ranking compares the two as wholes."
            )
    if more := notes[MOST_SENTENCES:]:
        notes[MOST_SENTENCES:] = [f"The same holds for {counted(len(more), 'more method')}."]
    return notes + [
        f"{key} has more than {MOST_COMPARED} values, so it is plotted in place of effects."
        for key in sorted(swept - {change.key for change in standing.effects})
    ]
