"""Tables, written as CSV, Markdown and LaTeX. In each, the user's text stays text."""

import csv
import math
import re
import statistics
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rl_sweeps.report.statistics import Estimate

Entry = str | int | float | Estimate | None
Heading = str | tuple[str, str, str]  # a column of estimates is three columns in CSV
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
LATEX = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # `\\[` and `\\*` take arguments
        **{  # pdflatex has no Greek in text. Unicode spells one letter its own way.
            unicodedata.lookup(f"greek small letter {name.replace('mbd', 'md')}"): f"$\\{name}$"
            for name in f"{GREEK} upsilon phi chi psi omega".split()
        },
    }
)


class Best(Estimate):
    """Shown in bold."""


class Shown(NamedTuple):
    text: str
    is_number: bool = False
    bold: bool = False
    reaches: tuple[str, ...] = ()  # of its interval: one for both ways, or else up and down

    @property
    def interval(self) -> str:
        return ["", " ± {}", " (+{}, -{})"][len(self.reaches)].format(*self.reaches)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:.4g}"


def _is_missing(entry: Entry) -> bool:
    return entry is None or (isinstance(entry, float) and math.isnan(entry))


def _decimals(entries: Sequence[Entry]) -> int:
    """Three digits of the largest number, or up to five where a typical interval needs them."""
    values = [v for entry in entries for v in (entry if isinstance(entry, Estimate) else [entry])]
    sizes = [abs(v) for v in values if isinstance(v, float) and math.isfinite(v) and v]
    if not sizes:
        return 0
    fewest = 2 - math.floor(math.log10(max(sizes)))
    reaches = [(e.high - e.low) / 2 for e in entries if isinstance(e, Estimate) and e.high > e.low]
    wanted = 1 - math.floor(math.log10(statistics.median(reaches))) if reaches else fewest
    return min(max(fewest, min(wanted, fewest + 2), 0), 8)


def _fixed(value: float, decimals: int) -> str:
    return f"{value:z,.{decimals}f}"


def _shown(entry: Entry, decimals: int, even: bool) -> Shown:
    if isinstance(entry, Estimate):
        reaches = [entry.high - entry.value, entry.value - entry.low]
        if not math.isclose(*reaches):  # It was cut at a limit, which rounding must not pass.
            value, low, high = (round(end, decimals) for end in entry)
            reaches = [high - value, value - low]
        texts = dict.fromkeys(_fixed(reach, decimals) for reach in reaches if not math.isnan(reach))
        return Shown(_fixed(entry.value, decimals), True, isinstance(entry, Best), tuple(texts))
    if isinstance(entry, str):
        return Shown(" ".join(entry.split()))
    if entry is None or _is_missing(entry):
        return Shown("")
    return Shown(
        _fixed(entry, decimals) if even and isinstance(entry, float) else number(entry), True
    )


def _for_spreadsheet(entry: Entry) -> Entry:
    if isinstance(entry, str) and entry.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{entry}"  # A spreadsheet would run it as a formula.
    return None if _is_missing(entry) else entry


def _markdown(entry: Shown) -> str:
    text = re.sub(r"[\\`*\[\]<>|&$~]|\b_+|_+\b", lambda m: "\\" + "\\".join(m[0]), entry.text)
    return (f"**{text}**" if entry.bold else text) + entry.interval


def _latex(entry: Shown) -> str:
    if not entry.is_number:
        return entry.text.translate(LATEX)
    interval = ["", r" \pm {}", "^{{+{}}}_{{-{}}}"][len(entry.reaches)].format(*entry.reaches)
    text = f"\\mathbf{{{entry.text}}}" if entry.bold else entry.text
    return f"${text}{interval}$".replace(",", "{,}")


@dataclass(frozen=True)
class Table:
    columns: Sequence[Heading]
    rows: Sequence[Sequence[Entry]]
    title: str = ""  # on the page
    decimals: int | None = None  # of estimates; None chooses them for each column
    sideways: bool = False  # shown with its columns as rows, though not in CSV

    def _lines(self, even: bool) -> list[Sequence[Shown]]:
        """The headings, then the rows. A column with nothing in it is left out."""
        columns = []
        for index, heading in enumerate(self.columns):
            entries = [row[index] for row in self.rows]
            name, decimals = (
                (heading, None) if isinstance(heading, str) else (heading[0], self.decimals)
            )
            decimals = _decimals(entries) if decimals is None else decimals
            shown = [_shown(entry, decimals, even) for entry in entries]
            if not shown or any(entry.text for entry in shown):
                columns.append([_shown(name, 0, even), *shown])
        return [*columns] if self.sideways else [*zip(*columns, strict=True)]

    @cached_property
    def lines(self) -> list[Sequence[Shown]]:
        return self._lines(even=False)

    @cached_property
    def numeric(self) -> list[bool]:
        return [
            any(entry.is_number for entry in column) for column in zip(*self.lines, strict=True)
        ]

    def markdown(self) -> str:
        head, *body = (f"| {' | '.join(map(_markdown, line))} |\n" for line in self.lines)
        rule = f"|{'|'.join('--:' if right else '---' for right in self.numeric)}|\n"
        return "".join([head, rule, *body])

    def latex(self) -> str:
        """It needs the booktabs package."""
        lines = self._lines(even=True)
        is_tall = any(len(entry.reaches) == 2 for line in lines for entry in line)
        end = " \\\\" + "[2pt]" * is_tall
        head, *body = (" & ".join(map(_latex, line)) + end for line in lines)
        alignment = "".join("r" if right else "l" for right in self.numeric)
        start = f"\\begin{{tabular}}{{{alignment}}}\n\\toprule"
        return "\n".join([start, head, "\\midrule", *body, "\\bottomrule\n\\end{tabular}\n"])

    def save(self, folder: Path, name: str) -> None:
        def spread(row: Sequence[Entry | Heading]) -> list[Entry]:
            entries: list[Entry] = []
            for heading, entry in zip(self.columns, row, strict=True):
                width = 1 if isinstance(heading, str) else len(heading)
                entries += entry if isinstance(entry, tuple) else [entry] * width
            return [_for_spreadsheet(entry) for entry in entries]

        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(spread, [self.columns, *self.rows]))
        (folder / f"{name}.md").write_text(self.markdown(), "utf-8")
        (folder / f"{name}.tex").write_text(self.latex(), "utf-8")
