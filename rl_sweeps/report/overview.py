"""The sections that span envs: the aggregates, the paper's figure and table, and the runs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rl_sweeps.labels import caveats
from rl_sweeps.report import findings, statistics
from rl_sweeps.report.analysis import Analysis, Standing
from rl_sweeps.report.figures import Painter
from rl_sweeps.report.load import RETURNS, RunData
from rl_sweeps.report.scores import meaning, remarks
from rl_sweeps.report.section import (
    INTERVAL,
    Section,
    add_comparisons,
    numbered,
    pages,
    runs_of,
    suffix,
    with_best,
)
from rl_sweeps.report.study import Study
from rl_sweeps.report.suites import scale_of
from rl_sweeps.report.tables import Entry, Heading, Table


def _add_aggregate(section: Section, standing: Standing, painter: Painter, *, draw: bool) -> None:
    config, baseline = painter.config, standing.baseline
    scores = {
        m: [np.array([*env.values()]) for env in standing.by_seed(m)] for m in standing.methods
    }
    iqms = with_best(
        {m: statistics.iqm_interval(s).within(*standing.limits) for m, s in scores.items()}
    )
    chances = {
        method: statistics.improvement_probability(scores[method], scores[baseline])
        for method in standing.against_baseline
    }
    rows: list[list[Entry]] = [
        [
            config.called(m),
            min(map(len, scores[m])),
            iqms[m],
            chances.get(m),
            remarks(runs_of(standing, m)),
        ]
        for m in scores
    ]
    beats = (f"P(beats {config.called(baseline)})", "P low", "P high")
    columns: list[Heading] = ["method", "seeds", ("IQM", *INTERVAL), beats, "remarks"]
    title = f"The interquartile mean of the {standing.meaning}"
    section.tables[f"aggregate{suffix(standing, config)}"] = Table(
        columns, rows, title, config.decimals
    )
    if not draw:
        return
    paged = pages(list(scores), standing, painter)
    for name, estimates, axis, neutral in (
        ("Interquartile mean", iqms, standing.meaning, None),
        (
            "Probability of improvement",
            chances,
            f"chance that a run beats one of {config.called(baseline)}",
            0.5,
        ),
    ):
        if drawn := [
            (painter.caption(method, runs_of(standing, method)), estimate, method, ())
            for method, estimate in estimates.items()
            if any(method in page for page in paged)
        ]:
            section.figures[name.lower()] = partial(painter.intervals, name, axis, drawn, neutral)
    for index, page in enumerate(paged):
        section.figures[numbered("profiles", index)] = partial(
            painter.profiles, {m: scores[m] for m in page}
        )


def suite_section(standings: Sequence[Standing], painter: Painter) -> Section:
    first, called = standings[0], painter.config.called
    panels = [env.scores.panel for env in first.envs]
    envs = [called(panel.title) for panel in panels]
    lead = (
        f"The scores of {findings.listed(envs, len(envs))} are normalised: {scale_of(first.envs)}."
    )
    section = Section("Across envs", "Across envs", lead)
    section.sentences = findings.answer(
        f"Across {findings.listed(envs, 4)}", standings, painter.config
    )
    for standing in standings:
        _add_aggregate(section, standing, painter, draw=standing is first)
        add_comparisons(section, standing, painter, draw=True)
    if len(first.methods) > 1 and not first.effects:
        section.notes.append(
            "No component's effect is measured on two envs. Each env's section says why."
        )
    ran = dict.fromkeys(cell.label for panel in panels for cell in panel.cells)
    if left_out := [called(method) for method in ran if method not in first.methods]:
        reason = "they lack a score on one of these envs, or their budgets differ between games"
        section.notes.append(f"Left out, as {reason}: {'; '.join(left_out)}.")
    return section


def _summary(study: Study, analysis: Analysis, score: str) -> Table | None:
    config = study.config
    columns = {
        config.called(panel.title): with_best(standing.estimates, standing.sign)
        for panel, standings in analysis.within.items()
        for standing in standings
        if standing.asked == score
    }
    if not columns:
        return None
    runs: dict[str, list[RunData]] = {method: [] for method in study.methods}
    for cell in (cell for panel in study.panels for cell in panel.cells):
        runs[cell.label] += cell.runs
    rows: list[list[Entry]] = [
        [config.called(method), *(column.get(method) for column in columns.values()), remarks(own)]
        for method, own in runs.items()
    ]
    headings: list[Heading] = [
        "method",
        *((env, f"{env} low", f"{env} high") for env in columns),
        "remarks",
    ]
    title = f"The {meaning(score, config)}: mean and 95% interval"
    return Table(headings, rows, title, config.decimals, sideways=len(columns) > max(4, len(rows)))


def summary_section(
    study: Study, analysis: Analysis, metrics: Sequence[str], painter: Painter
) -> Section:
    section, config = Section("All envs", "All envs"), study.config
    for score in config.score:
        if table := _summary(study, analysis, score):
            section.tables["summary" + f" {score}" * (score != config.score[0])] = table
    panels = [p for p in study.panels if metrics and any(metrics[0] in r.curves for r in p.runs)]
    if panels:
        standing = next(iter(analysis.standings), None)
        for index, page in enumerate(pages(study.methods, standing, painter)):
            draw = partial(painter.curves, panels, page, config.x_axis, metrics[0], wide=True)
            section.figures[numbered("curves", index)] = draw
    if len(study.panels) == 1:
        section.notes.append("There is one env, so there is no average across envs.")
    elif alone := [
        config.called(panel.title) for panel in study.panels if panel not in analysis.averaged
    ]:
        section.notes.append(
            f"No average across envs includes {findings.listed(alone)}. An average needs different "
            "envs with the same protocol, and a method that has a score on all of them."
        )
    return section


def run_table(study: Study) -> Table:
    called = study.config.called
    rows: list[list[Entry]] = [
        [
            *(called(panel.title), called(cell.label), run.seed, run.status, run.steps_done),
            *(run.result.get(key) if run.status == "finished" else None for key in RETURNS),
            *(run.folder.path.name, run.result.get("error") or "", ", ".join(caveats(run.result))),
        ]
        for panel in study.panels
        for cell in panel.cells
        for run in cell.runs
    ]
    columns = (
        "env",
        "method",
        "seed",
        "status",
        "env_steps",
        *RETURNS,
        "folder",
        "error",
        "remarks",
    )
    return Table(columns, rows)
