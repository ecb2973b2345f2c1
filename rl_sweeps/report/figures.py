"""Figures. A method keeps its colour, dashes and marker throughout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl_sweeps.report.canvas import LINE, Canvas, Look, look, tick
from rl_sweeps.report.curves import band, trace
from rl_sweeps.report.load import RunData
from rl_sweeps.report.scores import possible_range, remarks
from rl_sweeps.report.statistics import Estimate, performance_profile
from rl_sweeps.report.study import Cell, Panel, Study

AXES = {
    "env_steps": "agent steps",
    "own_seconds": "a run's share of training time (s)",
    "train_return": "training return",
    "eval_return": "evaluation return",
    "exact_return": "exact return",
    "success_rate": "success rate in training",
    "eval_success_rate": "success rate in evaluation",
}
WIDE_SPAN = 20  # an axis whose values span a greater ratio is logarithmic


def _logarithmic(plot: Axes) -> None:
    plot.set_xscale("log")
    plot.minorticks_off()
    plot.xaxis.set_major_formatter(tick)  # The default needs mathtext, which is off.


class Painter(Canvas):
    def __init__(self, study: Study) -> None:
        super().__init__(study.config)
        ordered = sorted(study.methods, key=lambda method: method != study.baseline)
        self.ranks = {method: rank for rank, method in enumerate(ordered)}

    def looks(self, methods: Sequence[str]) -> dict[str, Look]:
        """Methods that were picked from many may not have a look each, and then get new ones."""
        ranks = [self.ranks[method] for method in methods]
        if len({look(rank)["marker"] for rank in ranks}) < len(ranks):
            ranks = [sorted(ranks).index(rank) for rank in ranks]
        colours = self.config.colours
        return {m: look(rank, colours.get(m)) for m, rank in zip(methods, ranks, strict=True)}

    def caption(self, method: str, runs: list[RunData]) -> str:
        remark = remarks(runs)
        return self.config.called(method) + f" ({remark})" * bool(remark)

    def _axis(self, metric: str) -> str:
        return self.config.names.get(metric, AXES.get(metric, metric))

    def curves(
        self,
        panels: Sequence[Panel],
        methods: Sequence[str],
        axis: str,
        metric: str,
        *,
        wide: bool = False,
    ) -> Figure:
        looks = self.looks(methods)
        cells = [[cell for cell in panel.cells if cell.label in looks] for panel in panels]
        legend = {
            self.caption(
                m, [r for each in cells for c in each if c.label == m for r in c.runs]
            ): looks[m]
            for m in methods
        }
        titles = [self.config.called(panel.title) for panel in panels]
        figure, plots = self.plots(
            titles, (self._axis(axis), self._axis(metric)), legend, wide=wide
        )
        for plot, panel, drawn in zip(plots, panels, cells, strict=True):
            limits = possible_range(panel, metric, self.config)
            self._curves(plot, {cell: looks[cell.label] for cell in drawn}, axis, metric, limits)
        return figure

    def _curves(
        self,
        plot: Axes,
        looks: dict[Cell, Look],
        axis: str,
        metric: str,
        limits: tuple[float, float],
    ) -> None:
        ends, extremes = [], []
        for place, (cell, style) in enumerate(looks.items()):
            for run in (run for run in cell.runs if run.status != "finished"):
                x, y = trace(run, axis, metric, self.config.smoothing)
                plot.plot(x, y, ":", color=style["color"], linewidth=0.6)
                extremes += [*y]
            if (curve := band(cell.finished, axis, metric, self.config)) is None:
                continue
            extremes += [curve.mean.min(), curve.mean.max()]
            if len(curve.x) == 1:
                plot.axhline(curve.mean[0], markevery=[1], **style)
                continue
            plot.plot(curve.x, curve.mean, markevery=(2 * place + 1, 20), **style)
            ends.append(curve.x[-1])
            if curve.edges is not None:
                haze = min(0.15, 0.5 / len(looks))  # Many bands together must not bury the lines.
                low, high = curve.edges.clip(*limits)
                plot.fill_between(curve.x, low, high, color=style["color"], alpha=haze, linewidth=0)
        if ends and max(ends) > WIDE_SPAN * min(ends):
            _logarithmic(plot)
        if extremes and (margin := 0.25 * np.ptp(extremes)):  # Wide bands must not flatten means.
            low, high = plot.get_ylim()
            plot.set_ylim(max(low, min(extremes) - margin), min(high, max(extremes) + margin))

    def intervals(
        self,
        title: str,
        axis: str,
        rows: Sequence[tuple[str, Estimate, str | None, Sequence[float]]],
        neutral: float | None = None,
    ) -> Figure:
        """Each row has a caption, an estimate, the method whose look it takes, and single seeds."""
        names = [self.wrapped(row[0], 0.42 * self.config.column_inches) for row in rows]
        left = max(map(self.length, names)) + 1.2 * self.em
        pitch = (LINE * max(name.count("\n") + 1 for name in names) + 0.4) * self.em
        figure, (plot,) = self.plots(
            [title], (axis, ""), left=left, height=pitch * (len(rows) + 0.2)
        )
        for row, (_, (value, low, high), method, seeds) in enumerate(rows):
            style = self.looks([method])[method] if method else look(0)
            style.update(linestyle="-", markersize=5.5)
            plot.plot([low, value, high], [row] * 3, markevery=[1], **style)
            ticks = {"markersize": 2.5, "markeredgewidth": 0.6, "color": style["color"]}
            plot.plot(seeds, [row + 0.3] * len(seeds), "|", **ticks)
        if neutral is not None:
            plot.axvline(neutral, color="grey", linewidth=0.7)
        plot.set_yticks(range(len(names)), names)
        plot.set_ylim(len(names) - 0.4, -0.6)
        return figure

    def profiles(self, scores: Mapping[str, list[np.ndarray]]) -> Figure:
        looks = self.looks(list(scores))
        legend = {self.config.called(method): style for method, style in looks.items()}
        axes = "normalised score", "share of runs above it"
        figure, (plot,) = self.plots(["Performance profiles"], axes, legend)
        everything = np.concatenate([env for per_env in scores.values() for env in per_env])
        thresholds = np.linspace(min(0, everything.min()) - 0.01, everything.max() + 0.01, 200)
        for place, (method, per_env) in enumerate(scores.items()):
            shares = performance_profile(per_env, thresholds)
            plot.plot(thresholds, shares, markevery=(4 * place + 2, 40), **looks[method])
        return figure

    def against_setting(
        self,
        title: str,
        axes: tuple[str, str],
        lines: Mapping[str, Sequence[tuple[float, Estimate]]],
    ) -> Figure:
        looks = {name: look(rank) for rank, name in enumerate(lines)}
        figure, (plot,) = self.plots([title], axes, looks)
        for name, points in lines.items():
            x, (mean, low, high) = [p[0] for p in points], np.transpose([p[1] for p in points])
            plot.plot(x, mean, markevery=len(x) // 20 + 1, **looks[name])
            plot.fill_between(x, low, high, color=looks[name]["color"], alpha=0.15, linewidth=0)
        values = [x for points in lines.values() for x, _ in points]
        # Evenly spaced values stay on an even axis, whatever they span.
        if 0 < WIDE_SPAN * min(values) < max(values) > 4 * np.median(values):
            _logarithmic(plot)
        return figure

    def trials(
        self,
        title: str,
        axes: tuple[str, str],
        span: Mapping[str, Any],
        trials: Mapping[str, Sequence[tuple[Any, float | None, bool]]],
    ) -> Figure:
        """Each method's trials: a value, its score unless it failed, and whether it won."""
        looks = self.looks(list(trials))
        for style in looks.values():
            style["linestyle"] = "none"
        legend = {self.config.called(method): style for method, style in looks.items()}
        figure, (plot,) = self.plots([title], axes, legend)
        for method, points in trials.items():
            (x, y, won), style = np.array(points, float).T, looks[method]
            failed, colour = np.isnan(y), style["color"]
            plot.plot(x[~failed], y[~failed], **style)
            plot.plot(x[won > 0], y[won > 0], "o", color=colour, markersize=8, fillstyle="none")
            on_axis = plot.get_xaxis_transform()
            plot.plot(x[failed], 0 * x[failed], "x", color=colour, transform=on_axis, clip_on=False)
        if "choices" in span:
            plot.set_xticks(range(len(span["choices"])), span["choices"])
        else:
            for end in (span["low"], span["high"]):
                plot.axvline(end, color="grey", linewidth=0.7)
            if span["log"]:
                _logarithmic(plot)
        return figure
