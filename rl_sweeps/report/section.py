"""A part of the report, and the tables and figures that every comparison of methods has."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from rl_sweeps.report import findings, statistics
from rl_sweeps.report.analysis import MIN_SEEDS, Comparison, Standing
from rl_sweeps.report.canvas import PER_FIGURE
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.figures import Painter
from rl_sweeps.report.findings import Sentence
from rl_sweeps.report.load import RunData
from rl_sweeps.report.scores import remarks
from rl_sweeps.report.statistics import Estimate
from rl_sweeps.report.tables import Best, Entry, Heading, Table

MAX_DRAWN = 73  # methods in a section's figures; tables have no limit
INTERVAL = ("95% low", "95% high")
VERDICT = ("adjusted p", "verdict", "seeds to decide")


def slug(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")[:80]


@dataclass(eq=False)
class Section:
    stem: str  # its files' names begin with this
    title: str
    lead: str = ""
    sentences: list[Sentence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    media: list[tuple[str, Path]] = field(default_factory=list)


def suffix(standing: Standing, config: ReportConfig) -> str:
    """Of the names of tables and figures. Those of the first score have none."""
    return "" if standing.asked == config.score[0] else f" {standing.asked}"


def runs_of(standing: Standing, method: str) -> list[RunData]:
    return [run for cell in standing.methods[method] for run in cell.runs]


def with_best(estimates: dict[str, Estimate], sign: int = 1) -> dict[str, Estimate]:
    merits = statistics.merits(estimates, sign)
    top = max(merits.values()) if len(merits) > 1 else None
    return {name: Best(*each) if merits[name] == top else each for name, each in estimates.items()}


def pages(methods: Sequence[str], standing: Standing | None, painter: Painter) -> list[list[str]]:
    """As many as one figure can tell apart, each time with the baseline. Of very many, the best."""
    baseline = [method for method in methods if not painter.ranks[method]]
    if len(methods) > MAX_DRAWN:
        best = dict.fromkeys([*baseline, *(standing.ranking if standing else methods)])
        return [list(best)[:PER_FIGURE]]
    if len(methods) <= PER_FIGURE:
        return [list(methods)]
    paged: dict[int, list[str]] = {}
    for method in (method for method in methods if painter.ranks[method]):
        paged.setdefault((painter.ranks[method] - 1) // (PER_FIGURE - 1), []).append(method)
    return [baseline + page for page in paged.values()]


def numbered(name: str, index: int) -> str:
    return f"{name} {index + 1}" if index else name


def _verdict(comparison: Comparison) -> list[Entry]:
    return [comparison.p_value, comparison.verdict, findings.seeds_to_decide(comparison)]


def _ranking(place: str, standing: Standing, config: ReportConfig) -> Table:
    estimates, rows = with_best(standing.estimates, standing.sign), list[list[Entry]]()
    places, ahead = {}, 0
    for merit, count in sorted(Counter(standing.merits.values()).items(), reverse=True):
        places[merit], ahead = ahead + 1, ahead + count
    for method in standing.ranking:
        comparison = standing.against_baseline.get(method)
        against: list[Entry] = (
            [comparison.estimate, *_verdict(comparison)]
            if comparison
            else [None, None, "baseline", ""]
        )
        rows.append(
            [
                *(places[standing.merits[method]], config.called(method)),
                *(min(map(len, standing.by_seed(method))), estimates[method], *against),
                ", ".join(standing.differences(method, standing.baseline)),
                remarks(runs_of(standing, method)),
            ]
        )
    gap = ("difference", "difference low", "difference high")
    columns: list[Heading] = ["rank", "method", "seeds", ("mean", *INTERVAL), gap, *VERDICT]
    title = f"{place}: ranked by the {standing.meaning}, against {config.called(standing.baseline)}"
    return Table([*columns, "differs in", "remarks"], rows, title, config.decimals)


def _changes(comparisons: Sequence[Comparison], title: str, config: ReportConfig) -> Table:
    rows = [
        [each.name, len(each.pairs), each.seeds, each.estimate, *_verdict(each), remarks(each.runs)]
        for each in comparisons
    ]
    columns: list[Heading] = [
        "change",
        "pairs",
        "seeds",
        ("effect", *INTERVAL),
        *VERDICT,
        "remarks",
    ]
    return Table(columns, rows, title, config.decimals)


def add_comparisons(section: Section, standing: Standing, painter: Painter, *, draw: bool) -> None:
    config = painter.config
    ending, effects = suffix(standing, config), list(standing.effects.values())
    if len(standing.methods) > 1:
        section.tables[f"ranking{ending}"] = _ranking(section.title, standing, config)
    for name, title, comparisons in (
        ("effects", "Each component's effect on", effects),
        ("comparisons", "The pairs that were asked for, in", standing.requested),
    ):
        if comparisons:
            table = _changes(comparisons, f"{title} the {standing.meaning}", config)
            section.tables[name + ending] = table
    tested = [effect for effect in effects if effect.seeds >= MIN_SEEDS][:MAX_DRAWN]
    if tested and draw:
        rows = [(painter.caption(each.name, each.runs), each.estimate, None, ()) for each in tested]
        axis = f"effect on the {standing.meaning}"
        section.figures[f"effects{ending}"] = partial(
            painter.intervals, section.title, axis, rows, 0
        )
