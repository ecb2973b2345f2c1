"""What tuning tried. Its scores chose the winners, so they are plotted and never compared."""

from collections import defaultdict
from functools import partial
from typing import Any

from rl_sweeps.labels import Settings, shown
from rl_sweeps.report import findings
from rl_sweeps.report.canvas import PER_FIGURE
from rl_sweeps.report.figures import Painter
from rl_sweeps.report.scores import meaning
from rl_sweeps.report.section import Section, numbered
from rl_sweeps.report.study import Cell, Panel, Study
from rl_sweeps.report.tables import Entry, Table


def _searches(panel: Panel) -> dict[Cell, Settings]:
    return {cell: search for cell in panel.cells if (search := cell.runs[0].search)}


def _joined(spans: list[Settings]) -> Settings:
    """One axis for all of these ranges, which are either all choices or all intervals."""
    if "choices" in spans[0]:
        return {"choices": list(dict.fromkeys(shown(c) for s in spans for c in s["choices"]))}
    lows, highs, logs = zip(*((s["low"], s["high"], s["log"]) for s in spans), strict=True)
    return {"low": min(lows), "high": max(highs), "log": all(logs)}


def _points(search: Settings, key: str, span: Settings) -> list[tuple[Any, float | None, bool]]:
    points = []
    for index, trial in enumerate(search["trials"]):
        value = trial["values"][key]
        x = span["choices"].index(shown(value)) if "choices" in span else value
        score = None if trial["failed"] else trial["scores"][search["place"]]
        points.append((x, score, index == search["winner"]))
    return points


def add_trials(section: Section, panel: Panel, painter: Painter) -> None:
    config, searches = painter.config, _searches(panel)
    alike: dict[tuple[str, str, bool], list[Cell]] = defaultdict(list)
    rows: list[list[Entry]] = []
    for cell, search in searches.items():
        trials = search["trials"]
        failed = sum(bool(trial["failed"]) for trial in trials)
        for key, span in search["ranges"].items():
            alike[key, search["score"], "choices" in span].append(cell)
            edge = "at the edge of its range" * (key in search["at_edge"])
            won = cell.runs[0].tuned_values[key]
            rows.append(
                [config.called(cell.label), key, cell.factors[key], won, len(trials), failed, edge]
            )
    if not rows:
        return
    columns = ("method", "setting", "range", "winner", "trials", "failed trials", "remarks")
    section.tables["winners"] = Table(columns, rows, "What tuning chose")
    section.lead += (
        " Tuning seeds are in no score. In the plots of trials, a ring marks each winner, and a "
        "cross on the axis marks a trial that failed."
    )
    pages_of: dict[str, int] = defaultdict(int)
    for (key, score, _), cells in alike.items():
        span = _joined([searches[cell]["ranges"][key] for cell in cells])
        axes = key, f"{meaning(score, config)} on the tuning seeds"
        for start in range(0, len(cells), PER_FIGURE):
            page = {c.label: _points(searches[c], key, span) for c in cells[start:][:PER_FIGURE]}
            draw = partial(painter.trials, section.title, axes, span, page)
            section.figures[numbered(f"tuning {key}", pages_of[key])] = draw
            pages_of[key] += 1


def edge_warning(study: Study) -> str:
    called = study.config.called
    winners = [
        f"{key}={cell.runs[0].tuned_values[key]} for {called(cell.label)} on {called(panel.title)}"
        for panel in study.panels
        for cell, search in _searches(panel).items()
        for key in search["at_edge"]
    ]
    if not winners:
        return ""
    return (
        f"A winner lies at the edge of its range: {findings.listed(winners)}. "
        "A better value may lie outside, so widen the range and tune again."
    )
