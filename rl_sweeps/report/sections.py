"""What the report says: a section for each panel, one for each suite, and the list of runs."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rl_sweeps.report import figures, statistics
from rl_sweeps.report.effects import MIN_SEEDS, effects
from rl_sweeps.report.load import SCORES
from rl_sweeps.report.references import published_scores
from rl_sweeps.report.study import Cell, Panel, Study
from rl_sweeps.report.suites import Suite
from rl_sweeps.report.tables import Entry, Table
from rl_sweeps.runs.folder import POLICY_PICTURE, VIDEO

MAX_DRAWN = 73  # configurations in a section's figures; tables have no limit
SCORE_NAMES = {
    "exact_return": "exact expected return of the final policy",
    "eval_return": "evaluation return of the final weights",
    "train_return": "mean return of the last 100 training episodes",
}
INTERVAL = ("95% low", "95% high")


@dataclass
class Section:
    title: str
    lead: str
    sentences: list[tuple[str, str]] = field(default_factory=list)  # each with its verdict
    tables: dict[str, Table] = field(default_factory=dict)
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    media: list[tuple[str, Path]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def slug(self) -> str:
        return re.sub(r"\W+", "_", self.title, flags=re.ASCII).strip("_")[:80]


def _pages(methods: Sequence[str], ranks: figures.Ranks) -> list[list[str]]:
    """As many as one figure can tell apart, each time with the baseline."""
    pages: dict[int, list[str]] = {}
    for method in methods[:MAX_DRAWN]:
        if ranks[method]:
            pages.setdefault((ranks[method] - 1) // (figures.PER_FIGURE - 1), []).append(method)
    baseline = [method for method in methods if not ranks[method]]
    return [baseline + page for page in pages.values()] or [baseline]


def _numbered(name: str, index: int) -> str:
    return f"{name} {index + 1}" if index else name


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _score_row(cell: Cell, key: str) -> list[Entry]:
    scores = cell.values(key)
    summary = (
        [*statistics.mean_interval(scores), float(np.median(scores))] if len(scores) else [None] * 4
    )
    others = Counter(run.status for run in cell.runs if run.status != "finished")
    steps = _mean(cell.values("env_steps"))
    effort = [None if steps is None else round(steps), _mean(cell.values("train_seconds"))]
    missing = ", ".join(f"{count} {status}" for status, count in others.items())
    return [cell.label, len(scores), *summary, *effort, missing]


def panel_section(panel: Panel, ranks: figures.Ranks) -> Section:
    key, cells = panel.score_key, {cell.label: cell for cell in panel.cells}
    section = Section(panel.title, f"The score is the {SCORE_NAMES[key]}.")
    columns = ["method", "seeds", "mean", *INTERVAL, "median", "steps", "seconds", "not counted"]
    section.tables["final scores"] = Table(columns, [_score_row(cell, key) for cell in panel.cells])

    runs = [run for cell in panel.cells for run in cell.runs]
    for metric in ("train_return", "eval_return", "exact_return"):
        if any(metric in run.curves for run in runs):
            for index, page in enumerate(_pages(list(cells), ranks)):
                draw = partial(
                    figures.learning_curves, panel.title, [cells[m] for m in page], metric, ranks
                )
                section.figures[_numbered(metric.replace("_", " "), index)] = draw
    seeds = {
        label: v for label, cell in list(cells.items())[:MAX_DRAWN] if len(v := cell.values(key))
    }
    if seeds:
        means = {label: statistics.mean_interval(values) for label, values in seeds.items()}
        draw = partial(
            figures.intervals, panel.title, means, SCORE_NAMES[key], ranks=ranks, seeds=seeds
        )
        section.figures["final scores"] = draw
    if len(cells) > MAX_DRAWN:
        section.notes.append(
            f"Figures show the first {MAX_DRAWN} methods. The tables have them all."
        )

    if found := effects(panel):
        section.sentences = [(effect.sentence(), effect.verdict) for effect in found]
        rows = [(e.name, e.pairs, e.seeds, *e.estimate, e.p_value, e.verdict) for e in found]
        columns = ["change", "pairs", "seeds", "effect", *INTERVAL, "adjusted p", "verdict"]
        section.tables["effects"] = Table(columns, rows)
        if drawn := {e.name: e.estimate for e in found[:MAX_DRAWN] if e.seeds >= MIN_SEEDS}:
            draw = partial(figures.intervals, panel.title, drawn, "effect on the score", neutral=0)
            section.figures["effects"] = draw
    if published := published_scores(panel):
        listed = [(r["agent"], int(r["steps"]), float(r["score"]), r["source"]) for r in published]
        section.tables["published training scores"] = Table(
            ("agent", "steps", "score", "source"), listed
        )
    for name in (POLICY_PICTURE, VIDEO):
        for cell in panel.cells:  # The lowest seed, so that nothing is picked for its looks.
            if run := next((run for run in cell.finished if (run.folder / name).exists()), None):
                section.media.append((f"{cell.label}, seed {run.seed}", run.folder / name))
    return section


def suite_section(suite: Suite, ranks: figures.Ranks) -> Section:
    section = Section("Across envs", f"{', '.join(suite.envs)}, normalised: {suite.scale}.")
    baseline, *others = suite.scores
    iqms = {method: statistics.iqm_interval(per_env) for method, per_env in suite.scores.items()}
    chances = {
        m: statistics.improvement_probability(suite.scores[m], suite.scores[baseline])
        for m in others
    }
    rows: list[tuple[Any, ...]] = [
        (method, min(map(len, per_env)), *iqms[method], *chances.get(method, [None] * 3))
        for method, per_env in suite.scores.items()
    ]
    columns = ("method", "seeds", "IQM", *INTERVAL, f"P(beats {baseline})", "P low", "P high")
    section.tables["aggregate"] = Table(columns, rows)
    for name, estimates, axis, neutral in (
        ("Interquartile mean", iqms, "normalised score", None),
        ("Probability of improvement", chances, f"chance that a run beats one of {baseline}", 0.5),
    ):
        if shown := dict(list(estimates.items())[:MAX_DRAWN]):
            draw = partial(figures.intervals, name, shown, axis, ranks=ranks, neutral=neutral)
            section.figures[name.lower()] = draw
    for index, page in enumerate(_pages(list(suite.scores), ranks)):
        draw = partial(figures.profiles, {method: suite.scores[method] for method in page}, ranks)
        section.figures[_numbered("profiles", index)] = draw
    if suite.left_out:
        reason = "they lack a score on one of these envs, or their budgets differ between games"
        section.notes.append(f"Left out, as {reason}: {'; '.join(suite.left_out)}.")
    return section


def run_table(study: Study) -> Table:
    rows: list[list[Any]] = [
        [panel.title, cell.label, run.seed, run.status, run.steps_done]
        + [run.result.get(key) if run.status == "finished" else None for key in SCORES]
        + [run.folder.path.name, run.result.get("error") or ""]
        for panel in study.panels
        for cell in panel.cells
        for run in cell.runs
    ]
    return Table(("env", "method", "seed", "status", "env_steps", *SCORES, "folder", "error"), rows)
