"""Find the configurations that differ in exactly one thing, without trying every two of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rl_sweeps.labels import varying
from rl_sweeps.report.study import EFFECTS, Cell, as_number, plainest_first

MOST_COMPARED = 5  # values of a number; a longer sweep is read from its plot
Pair = tuple[Cell, Cell]  # before and after


class Change(NamedTuple):
    key: str
    before: str
    after: str

    def name(self, pair: Pair) -> str:
        before, after = (cell.spoken[self.key] for cell in pair)
        if before == after:  # One option's name has stood for two classes.
            before, after = self.before, self.after
        return EFFECTS.get(self, f"{self.key}={after} in place of {before}")


def alike_but_for(cells: Sequence[Cell]) -> Iterator[tuple[str, list[list[Cell]]]]:
    """For each factor that varies, the sets of cells that share all else.

    What may come with a factor is not held equal here: a part's own fields, and code.
    """
    varied = varying([None] * len(cells), [cell.factors for cell in cells])
    for key in dict.fromkeys(key for each in varied for key in each):
        sets = defaultdict(list)
        for cell, each in zip(cells, varied, strict=True):
            if key in each:
                rest = (i for i in each.items() if not f"{i[0]}.".startswith((f"{key}.", "code.")))
                sets[frozenset(rest)].append(cell)
        yield key, [alike for alike in sets.values() if len(alike) > 1]


def numbers_in(cells: Sequence[Cell], key: str) -> int:
    """How many different numbers the cells have for this factor."""
    return len({as_number(cell.factors[key]) for cell in cells} - {None})


def _matched(references: list[Cell], others: list[Cell], key: str) -> Iterator[Pair]:
    """Those that agree in every other factor that both have."""
    shapes: dict[tuple[frozenset[str], bool], list[Cell]] = defaultdict(list)
    for is_reference, cells in ((True, references), (False, others)):
        for cell in cells:
            shapes[frozenset(cell.factors), is_reference].append(cell)
    for ours in [shape for shape, is_reference in shapes if is_reference]:
        for theirs in [shape for shape, is_reference in shapes if not is_reference]:
            shared, index = sorted(ours & theirs - {key}), defaultdict(list)
            for cell in shapes[ours, True]:
                index[tuple(map(cell.factors.get, shared))].append(cell)
            for cell in shapes[theirs, False]:
                yield from ((first, cell) for first in index[tuple(map(cell.factors.get, shared))])


def changes(cells: Sequence[Cell], baseline: Cell) -> dict[Change, list[Pair]]:
    """Each value of a factor is set against the baseline's, or else against the plainest."""
    found: dict[Change, list[Pair]] = defaultdict(list)
    for key, sets in alike_but_for(sorted(cells, key=plainest_first)):
        for alike in sets:
            if numbers_in(alike, key) > MOST_COMPARED:
                continue
            values = list(dict.fromkeys(cell.factors[key] for cell in alike))
            has_choice = len(values) > 2 and baseline.factors.get(key) in values
            reference = baseline.factors[key] if has_choice else values[0]
            sides = [
                [c for c in alike if (c.factors[key] == reference) == it] for it in (True, False)
            ]
            for before, after in _matched(sides[0], sides[1], key):
                backwards = Change(key, after.factors[key], reference)
                if backwards in found or backwards in EFFECTS:
                    found[backwards].append((after, before))
                else:
                    found[Change(key, reference, after.factors[key])].append((before, after))
    return found
