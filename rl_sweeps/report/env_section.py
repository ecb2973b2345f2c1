"""The section of one env and protocol."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import fmean, median

from rl_sweeps import labels
from rl_sweeps.report import findings
from rl_sweeps.report.analysis import Standing
from rl_sweeps.report.canvas import PER_FIGURE
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.curves import OUTCOMES
from rl_sweeps.report.figures import Painter
from rl_sweeps.report.load import RETURNS
from rl_sweeps.report.pairs import alike_but_for, numbers_in
from rl_sweeps.report.references import published_scores
from rl_sweeps.report.scores import Scores, has, remarks
from rl_sweeps.report.section import (
    INTERVAL,
    MAX_DRAWN,
    Section,
    add_comparisons,
    numbered,
    pages,
    suffix,
    with_best,
)
from rl_sweeps.report.study import Cell, Panel, as_number
from rl_sweeps.report.tables import Entry, Heading, Table
from rl_sweeps.runs.folder import POLICY_PICTURE, VIDEO

FEWEST_PLOTTED = 3  # values of a setting that the score is plotted against


def _mean(cell: Cell, key: str) -> float | None:
    values = [run.result[key] for run in cell.finished if run.result.get(key) is not None]
    return fmean(values) if values else None


def _final_scores(scores: Scores, config: ReportConfig) -> Table:
    by_label = {cell.label: scores.estimate(by_seed) for cell, by_seed in scores.finished.items()}
    estimates, rows = with_best(by_label, scores.sign), []
    for cell in scores.panel.cells:
        values, steps = scores.finished.get(cell, {}).values(), _mean(cell, "env_steps")
        others = [run for run in cell.runs if run.status != "finished"]
        lacking = len(cell.finished) - len(values)
        missing = [remarks(others), f"{lacking} without this score" * bool(lacking)]
        rows.append(
            [
                *(config.called(cell.label), len(values), estimates.get(cell.label)),
                float(median(values)) if values else None,
                *(steps and round(steps), _mean(cell, "own_seconds")),
                *(", ".join(filter(None, missing)), remarks(cell.finished)),
            ]
        )
    columns: list[Heading] = ["method", "seeds", ("mean", *INTERVAL), "median", "steps", "seconds"]
    title = f"The {scores.meaning}, of finished runs only"
    return Table([*columns, "not counted", "remarks"], rows, title, config.decimals)


def _other_scores(panel: Panel, metrics: Sequence[str]) -> dict[str, str]:
    """By metric. What the env reported in the final evaluation beats its last row of training."""
    keys = (key for run in panel.runs for key in run.result)
    reported = {key: key for key in keys if key.startswith(("info_", "success_rate"))}
    return {metric: f"last:{metric}" for metric in metrics if metric not in RETURNS} | reported


def _final_metrics(panel: Panel, scores: dict[str, str], config: ReportConfig) -> Table:
    each = [Scores(panel, name, config) for name in scores.values()]
    rows = [
        [
            config.called(cell.label),
            *(s.estimate(s.finished[cell]) if cell in s.finished else None for s in each),
        ]
        for cell in panel.cells
    ]
    columns: list[Heading] = [
        (name, f"{name} low", f"{name} high") for name in map(config.called, scores)
    ]
    title = "Other metrics at the end of finished runs"
    return Table(["method", *columns], rows, title, config.decimals)


def _settings(panel: Panel, config: ReportConfig) -> Table:
    """Also the fields that only some methods have, and the values that tuning chose."""
    spoken = [cell.spoken | cell.runs[0].tuned_values for cell in panel.cells]
    counts = Counter(item for each in spoken for item in each.items())
    keys = sorted({key for (key, _), count in counts.items() if count < len(spoken)})
    rows = [
        [config.called(cell.label), *map(each.get, keys)]
        for cell, each in zip(panel.cells, spoken, strict=True)
    ]
    title = "Every setting that the methods do not share"
    return Table(["method", *keys], rows, title, sideways=len(keys) > len(rows))


def _circumstances(panel: Panel, config: ReportConfig) -> list[str]:
    """What differs between the runs without being a setting."""
    methods: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    warned = Counter[str]()
    for cell in panel.cells:
        for run in cell.finished:
            hardware = run.result.get("hardware", {})
            found = run.result.get("versions", {}) | {"precision": hardware.get("precision")}
            if found["precision"]:  # Tables have none, and are always on the CPU.
                found["device"] = hardware.get("device", "").partition(":")[0]
            for name, value in found.items():
                if value:
                    methods[name][value][config.called(cell.label)] = None
            warned.update(set(run.result.get("warnings") or ()))
    notes = [
        f"These runs also differ in {name}: "
        + "; ".join(
            f"{value} for {findings.listed(list(users))}" for value, users in values.items()
        )
        + "."
        for name, values in methods.items()
        if len(values) > 1
    ]
    most = warned.most_common(findings.MOST_SENTENCES)
    return notes + [f"{labels.counted(count, 'run')} warned: {text}" for text, count in most]


def _add_plots_against_settings(section: Section, standing: Standing, painter: Painter) -> None:
    config, cells = painter.config, [cell for (cell,) in standing.methods.values()]
    for key, sets in alike_but_for(cells):
        lines = {}
        for alike in (alike for alike in sets if numbers_in(alike, key) >= FEWEST_PLOTTED):
            points = {x: cell for cell in alike if (x := as_number(cell.factors[key])) is not None}
            words = (
                alike[0]
                .label.replace(f"+{alike[0].factors[key]}-step" * (key == "buffer.n_step"), "")
                .split(" ")
            )
            name = " ".join(word for word in words if not word.startswith(f"{key}="))
            name = painter.caption(name, [run for cell in alike for run in cell.runs])
            lines[name] = [(x, standing.estimates[points[x].label]) for x in sorted(points)]
        if lines:
            name, axes = f"score by {key}{suffix(standing, config)}", (key, standing.meaning)
            drawn = dict(list(lines.items())[:PER_FIGURE])
            section.figures[name] = partial(painter.against_setting, section.title, axes, drawn)
            if len(lines) > PER_FIGURE:
                section.notes.append(
                    f"The plot against {key} has room for {PER_FIGURE} of its {len(lines)} lines."
                )


def _add_comparisons(
    section: Section, scores: Sequence[Scores], standings: Sequence[Standing], painter: Painter
) -> None:
    config = painter.config
    section.sentences = findings.answer(f"On {section.title}", standings, config)
    for standing in standings:
        add_comparisons(section, standing, painter, draw=standing is standings[0])
        _add_plots_against_settings(section, standing, painter)
    if standings:
        section.notes += findings.withheld(standings[0], config)
    for each in scores:
        if lacking := [config.called(c.label) for c in each.panel.cells if c not in each.counted]:
            who = f"of {findings.listed(lacking)} " * bool(each.counted)
            section.notes.append(
                f"No finished run {who}has the {each.meaning}, so that is not compared."
            )


def env_section(
    panel: Panel,
    scores: Sequence[Scores],
    standings: Sequence[Standing],
    metrics: Sequence[str],
    painter: Painter,
) -> Section:
    config, first = painter.config, scores[0]
    section = Section(panel.title, config.called(panel.title), f"The score is the {first.meaning}.")
    if first.asked == "auto" and first.name == "train_return":
        section.lead += " That is because some runs were not evaluated."
    paged = pages(
        [cell.label for cell in panel.cells], standings[0] if standings else None, painter
    )
    drawn = [cell for cell in panel.cells if any(cell.label in page for page in paged)]
    if len(panel.cells) > MAX_DRAWN:
        section.notes.append("Figures show the baseline and the best methods. The tables have all.")

    present = [metric for metric in metrics if any(metric in run.curves for run in panel.runs)]
    stems = {metric: metric if metric in OUTCOMES else f"metric {metric}" for metric in present}
    curves = {stem: (config.x_axis, metric) for metric, stem in stems.items()}
    if present and config.x_axis != "own_seconds" and has(panel, "own_seconds"):
        curves[f"{stems[present[0]]} by time"] = "own_seconds", present[0]
    for name, axes in curves.items():
        for index, page in enumerate(paged):
            section.figures[numbered(name, index)] = partial(painter.curves, [panel], page, *axes)
    if rows := [
        (painter.caption(c.label, c.runs), first.estimate(by_seed), c.label, [*by_seed.values()])
        for c in drawn
        if (by_seed := first.finished.get(c))
    ]:
        section.figures["final scores"] = partial(
            painter.intervals, section.title, first.meaning, rows
        )

    _add_comparisons(section, scores, standings, painter)
    section.tables["final scores"] = _final_scores(first, config)
    if others := _other_scores(panel, present):
        section.tables["metrics"] = _final_metrics(panel, others, config)
    if len(panel.cells) > 1:
        section.tables["settings"] = _settings(panel, config)
    section.notes += _circumstances(panel, config)
    if published := published_scores(panel):
        listed: list[list[Entry]] = [
            [r["agent"], int(r["steps"]), float(r["score"]), r["source"]] for r in published
        ]
        columns = ("agent", "steps", "score", "source")
        section.tables["published training scores"] = Table(
            columns, listed, "Published training scores"
        )
    for name in (POLICY_PICTURE, VIDEO):
        for cell in drawn:  # The lowest seed, so that nothing is picked for its looks.
            if run := next((run for run in cell.finished if (run.folder / name).exists()), None):
                section.media.append(
                    (f"{config.called(cell.label)}, seed {run.seed}", run.folder / name)
                )
    return section
