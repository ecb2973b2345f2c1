"""Figures. A method keeps its colour, dashes and marker throughout, so colour is never alone."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from rl_sweeps.report.curves import band, trace
from rl_sweeps.report.statistics import Estimate, performance_profile
from rl_sweeps.report.study import Cell

# Okabe and Ito's colours, less the yellow that vanishes on white, with three of Paul Tol's.
COLOURS = (
    "000000",
    "E69F00",
    "56B4E9",
    "009E73",
    "0072B2",
    "D55E00",
    "CC79A7",
    "332288",
    "999933",
    "882255",
)
DASHES = ("-", (0, (5, 1.5)), "-", (0, (4, 1, 1, 1)), (0, (2, 1)))
MARKERS = "os^Dv<>PXh"
PER_FIGURE = len(COLOURS)
WIDTH = 10.0
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is no formula
    "font.size": 9.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}
AXES = {"env_steps": "agent steps", "train_seconds": "training time (s)"}
Ranks = Mapping[str, int]


def _style(rank: int) -> dict[str, Any]:
    """Rank 0 is the baseline, which has black to itself."""
    slot = (rank - 1) % (PER_FIGURE - 1) + 1 if rank else 0
    look = {
        "color": f"#{COLOURS[slot]}",
        "linestyle": DASHES[slot % len(DASHES)],
        "marker": MARKERS[slot],
    }
    return look | {
        "markersize": 5,
        "markeredgecolor": "white",
        "markeredgewidth": 0.5,
        "linewidth": 1.6,
    }


def _short(label: str, width: int = 60) -> str:
    return textwrap.fill(
        label if len(label) <= 2 * width else f"{label[: 2 * width - 3]}...", width
    )


def _with_legend(labels: Sequence[str], ranks: Ranks, plots: int) -> tuple[Figure, list[Axes]]:
    """Margins are set by hand, as automatic layout would double the time that a report takes."""
    names = [_short(label, 110) for label in labels]
    columns = int(np.clip(130 // (max(map(len, names)) + 9), 1, 5))
    below = 0.65 + 0.21 * -(-len(names) // columns) * max(name.count("\n") + 1 for name in names)
    height = below + 3.3
    figure = Figure((WIDTH, height))
    margins = {"left": 0.075, "right": 0.985, "bottom": below / height, "top": 1 - 0.35 / height}
    axes = figure.subplots(
        1, plots, sharey=True, squeeze=False, gridspec_kw=margins | {"wspace": 0.06}
    )
    handles = [Line2D([], [], **_style(ranks[label])) for label in labels]
    figure.legend(
        handles, names, loc="lower center", ncols=columns, frameon=False, handlelength=3.5
    )
    return figure, list(axes[0])


def learning_curves(title: str, cells: Sequence[Cell], metric: str, ranks: Ranks) -> Figure:
    figure, plots = _with_legend([cell.label for cell in cells], ranks, len(AXES))
    haze = min(0.15, 0.5 / len(cells))  # Many bands together must not bury the lines.
    for plot, (axis, name) in zip(plots, AXES.items(), strict=True):
        ends, extremes = [], []
        for place, cell in enumerate(cells):
            style = _style(ranks[cell.label])
            for run in (run for run in cell.runs if run.status != "finished"):
                x, y = trace(run, axis, metric)
                plot.plot(x, y, ":", color=style["color"], linewidth=0.9)
                extremes += [*y]
            if (curve := band(cell.finished, axis, metric)) is None:
                continue
            if len(curve.x) == 1:
                plot.axhline(curve.mean[0], markevery=[1], **style)
            else:
                plot.plot(curve.x, curve.mean, markevery=(2 * place + 1, 20), **style)
                ends.append(curve.x[-1])
            if curve.reach is not None and len(curve.x) > 1:
                limits = curve.mean - curve.reach, curve.mean + curve.reach
                plot.fill_between(curve.x, *limits, color=style["color"], alpha=haze, linewidth=0)
            extremes += [curve.mean.min(), curve.mean.max()]
        if ends and max(ends) > 20 * min(ends):
            plot.set_xscale("log")
            plot.minorticks_off()
            plot.xaxis.set_major_formatter("{x:g}")  # The default needs mathtext, which is off.
        else:
            plot.xaxis.set_major_locator(MaxNLocator(6))
        if axis == "env_steps":
            plot.xaxis.set_major_formatter(EngFormatter(sep=""))
            # Wide bands must not flatten the means.
            if extremes and (margin := 0.12 * np.ptp(extremes)):
                plot.set_ylim(min(extremes) - margin, max(extremes) + margin)
        plot.set_xlabel(name)
    plots[0].set_ylabel(metric.replace("train", "training").replace("_", " "))
    plots[0].set_title(title[:120], loc="left", fontweight="bold")
    return figure


def intervals(
    title: str,
    estimates: Mapping[str, Estimate],
    axis: str,
    *,
    ranks: Ranks | None = None,
    seeds: Mapping[str, np.ndarray] | None = None,
    neutral: float | None = None,
) -> Figure:
    """A row for each estimate, over its single seeds if they are given."""
    names = [_short(name) for name in estimates]
    height = 1.0 + 0.3 * len(names)
    left = (0.3 + 0.078 * max(len(line) for name in names for line in name.split("\n"))) / WIDTH
    figure = Figure((WIDTH, height))
    figure.subplots_adjust(left, 0.55 / height, 0.985, 1 - 0.35 / height)
    plot = figure.subplots()
    for row, (name, (value, low, high)) in enumerate(estimates.items()):
        style = _style(ranks[name] if ranks else 0)
        style.update(linestyle="-", markersize=8)
        plot.plot([low, value, high], [row] * 3, markevery=[1], **style)
        if seeds:
            below = np.full(len(seeds[name]), row + 0.27)
            plot.plot(seeds[name], below, "|", color=style["color"], markersize=4, alpha=0.7)
    if neutral is not None:
        plot.axvline(neutral, color="grey", linewidth=1)
    plot.set_yticks(range(len(names)), names)
    plot.set(ylim=(len(names) - 0.4, -0.6), xlabel=axis)
    plot.set_title(title[:90], loc="left", fontweight="bold")
    return figure


def profiles(scores: Mapping[str, list[np.ndarray]], ranks: Ranks) -> Figure:
    figure, (plot,) = _with_legend(list(scores), ranks, 1)
    everything = np.concatenate([env for per_env in scores.values() for env in per_env])
    thresholds = np.linspace(min(0, everything.min()) - 0.01, everything.max() + 0.01, 200)
    for place, (method, per_env) in enumerate(scores.items()):
        shares = performance_profile(per_env, thresholds)
        plot.plot(thresholds, shares, markevery=(4 * place + 2, 40), **_style(ranks[method]))
    plot.set(xlabel="normalised score", ylabel="share of runs above it")
    plot.set_title("Performance profiles", loc="left", fontweight="bold")
    return figure
