"""Empty figures of a paper's sizes, and each method's look.

Margins are set by hand, as automatic layout would double the time that a report takes.
"""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator

from rl_sweeps.report.config import ReportConfig

# Okabe and Ito's colours, less the yellow that vanishes on white, with three of Paul Tol's.
COLOURS = "000000 E69F00 56B4E9 009E73 0072B2 D55E00 CC79A7 332288 999933 882255"
DASHES = ("-", (0, (5, 1.5)), "-", (0, (4, 1, 1, 1)), (0, (2, 1)))
MARKERS = "os^Dv<>PXh"
PER_FIGURE = len(MARKERS)
FONT = "STIXGeneral"  # It comes with matplotlib, and matches the Times of most papers.
MOST_LINES = 4  # of one name or title
# In units of the font's size.
LEFT, RIGHT, LINE, X_LABELS, Y_TICKS, HANDLE = 5.3, 1.2, 1.5, 3.2, 3.8, 5.2
Look = dict[str, Any]


def style(config: ReportConfig) -> dict[Any, Any]:
    return {
        "text.parse_math": False,  # a $ in a name is no formula
        "font.family": FONT,
        "font.size": config.font_points,
        "pdf.fonttype": 42,  # publishers refuse Type 3
        "axes.titlesize": "large",  # Bold would be a second font to embed, which is slow.
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.5,
        "axes.axisbelow": True,
        "legend.frameon": False,
        "legend.handlelength": 3,
        "legend.columnspacing": 1.2,
        "legend.labelspacing": 0.3,
        "legend.borderpad": 0,
        "legend.borderaxespad": 0.3,
        **{f"{axis}tick.major.size": 0 for axis in "xy"},
    }


def look(rank: int, colour: str | None = None) -> Look:
    """Rank 0 is the baseline, which has black to itself. Colour is never the only difference."""
    slot = (rank - 1) % (PER_FIGURE - 1) + 1 if rank else 0
    return {
        "color": colour or f"#{COLOURS.split()[slot]}",
        "linestyle": DASHES[slot % len(DASHES)],
        "marker": MARKERS[slot],
        "markersize": 3.8,
        "markeredgecolor": "white",
        "markeredgewidth": 0.4,
        "linewidth": 1.1,
    }


def tick(value: float, _: object = None) -> str:
    if abs(value) >= 1000:
        return EngFormatter(sep="")(value)
    return f"{value:z.6g}".replace("-", "\N{MINUS SIGN}")


def _lines(texts: Sequence[str]) -> int:
    return max(text.count("\n") + 1 for text in texts)


class Canvas:
    """Lengths are in inches."""

    def __init__(self, config: ReportConfig) -> None:
        self.config, self.em = config, config.font_points / 72

    def length(self, text: str) -> float:
        font = FontProperties(family=FONT, size=self.config.font_points)
        measure = text_to_path.get_text_width_height_descent
        return max(measure(line, font, False)[0] for line in text.split("\n")) / 72

    def wrapped(self, text: str, room: float) -> str:
        if (length := self.length(text := " ".join(text.split()))) <= room:
            return text
        characters = max(8, int(0.93 * len(text) * room / length))
        spaced = text.replace("+", "+\t")  # A method's name may break between its components.
        lines = textwrap.TextWrapper(characters, max_lines=MOST_LINES, placeholder="...")
        lines.expand_tabs = lines.replace_whitespace = False
        return lines.fill(spaced).replace("\t", "")

    def plots(
        self,
        titles: Sequence[str],
        axes: tuple[str, str],
        legend: Mapping[str, Look] | None = None,
        *,
        wide: bool = False,
        left: float | None = None,
        height: float | None = None,
    ) -> tuple[Figure, list[Axes]]:
        """A plot for each title, in a figure that spans a column or else the page."""
        config, em, legend = self.config, self.em, legend or {}
        width = config.page_inches if wide else config.column_inches
        rows = -(-len(titles) // config.grid_columns)
        columns = -(-len(titles) // rows)
        height = height or config.plot_height_inches
        y_label = self.wrapped(axes[1], height + 2 * em)
        left = left or (LEFT + LINE * y_label.count("\n")) * em
        pitch = max((width - left + (Y_TICKS - RIGHT) * em) / columns, (Y_TICKS + 1) * em)
        inner = pitch - Y_TICKS * em
        titles = [self.wrapped(title, inner / 1.2) for title in titles]  # Titles are larger.
        x_label = self.wrapped(axes[0], inner + em)
        above = (1.2 * LINE * _lines(titles) + 0.3) * em
        row_pitch = above + height + (X_LABELS + LINE * x_label.count("\n")) * em

        names = [self.wrapped(name, width - (HANDLE + 1) * em) for name in legend]
        lengths = [self.length(name) + HANDLE * em for name in names]
        across = len(names) if sum(lengths) <= width else int(width / max(lengths))
        legend_rows = -(-len(names) // max(1, across))
        total = rows * row_pitch
        if names:
            lines = sorted((_lines([name]) for name in names), reverse=True)[:legend_rows]
            total += (LINE * sum(lines) + 0.3) * em
        figure, plots = Figure((width, total)), []
        for index, title in enumerate(titles):
            row, column = divmod(index, columns)
            x, y = left + column * pitch, total - row * row_pitch - above - height
            plots.append(
                plot := figure.add_axes((x / width, y / total, inner / width, height / total))
            )
            plot.set_title(title, loc="left", pad=4, y=1)
            plot.set(xlabel=x_label, ylabel="" if column else y_label)
            for axis, room in ((plot.xaxis, inner / 4), (plot.yaxis, height / 2)):
                axis.set_major_locator(
                    MaxNLocator(min(7, max(2, int(room / em))), steps=[1, 2, 2.5, 5])
                )
                axis.set_major_formatter(tick)
        if names:
            handles = [Line2D([], [], **each) for each in legend.values()]
            ncols = -(-len(names) // legend_rows)
            figure.legend(handles, names, loc="lower center", ncols=ncols)
        return figure, plots
