"""Tables, written as CSV, Markdown and LaTeX. In each, the user's text stays text."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Entry = str | int | float | None
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\[` and `\\*` take arguments
}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:.4g}"


def _is_missing(entry: Entry) -> bool:
    return entry is None or (isinstance(entry, float) and math.isnan(entry))


def as_text(entry: Entry) -> str:
    if isinstance(entry, str):
        return " ".join(entry.split())
    return "" if entry is None or _is_missing(entry) else number(entry)


def _for_spreadsheet(entry: Entry) -> Entry:
    if isinstance(entry, str) and entry.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{entry}"  # A spreadsheet would run it as a formula.
    return None if _is_missing(entry) else entry


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Entry]]

    @property
    def numeric(self) -> list[bool]:
        return [
            not any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.columns))
        ]

    @property
    def texts(self) -> list[list[str]]:
        return [[as_text(entry) for entry in row] for row in self.rows]

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            escaped = (re.sub(r"[\\`*\[\]<>|&$~]|\b_+|_+\b", _backslashed, cell) for cell in cells)
            return f"| {' | '.join(escaped)} |\n"

        rule = f"|{'|'.join('--:' if right else '---' for right in self.numeric)}|\n"
        return line(self.columns) + rule + "".join(map(line, self.texts))

    def latex(self) -> str:
        """It needs the booktabs package."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells) + " \\\\\n"

        alignment = "".join("r" if right else "l" for right in self.numeric)
        head = f"\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{line(self.columns)}\\midrule\n"
        return head + "".join(map(line, self.texts)) + "\\bottomrule\n\\end{tabular}\n"

    def save(self, folder: Path, name: str) -> None:
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [self.columns, *(map(_for_spreadsheet, r) for r in self.rows)]
            )
        (folder / f"{name}.md").write_text(self.markdown(), "utf-8")
        (folder / f"{name}.tex").write_text(self.latex(), "utf-8")


def _backslashed(found: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in found[0])
