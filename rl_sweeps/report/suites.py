"""Envs that can be averaged, and the scale on which that is done."""

from collections.abc import Sequence
from dataclasses import dataclass

from rl_sweeps.labels import protocol
from rl_sweeps.report.load import RETURNS
from rl_sweeps.report.references import random_and_human
from rl_sweeps.report.scores import Scores, curve_of
from rl_sweeps.report.statistics import Mean, mean_of
from rl_sweeps.report.study import Cell, Panel


@dataclass(frozen=True)
class Scaled:
    """One env's scores, counted from `zero` in units of `unit`."""

    scores: Scores
    zero: float = 0
    unit: float = 1
    limits: tuple[float, float] | None = None

    def of(self, cell: Cell) -> dict[int, float]:
        return {seed: (x - self.zero) / self.unit for seed, x in self.scores.counted[cell].items()}

    def mean(self, cells: Sequence[Cell]) -> Mean:
        lucks = [self.scores.luck(cell) / self.unit**2 for cell in cells]
        return mean_of([self.of(cell) for cell in cells], lucks)

    def range(self) -> tuple[float, float]:
        low, high = ((limit - self.zero) / self.unit for limit in self.scores.limits)
        return self.limits or (low, high)


def normalised(scores: Scores) -> Scaled:
    if curve_of(scores.name) in RETURNS and (anchors := random_and_human(scores.panel)):
        return Scaled(scores, anchors[0], anchors[1] - anchors[0])
    return Scaled(scores, scores.worst, (scores.best - scores.worst) or 1, (0, 1))


def scale_of(envs: Sequence[Scaled]) -> str:
    if envs[0].limits:
        return "0 is an env's worst run here, 1 its best"
    return "0 is random play, 1 is human"


def _family(panel: Panel) -> tuple[bool, str]:
    rules = protocol(panel.runs[0].compared)
    if rules["env"] != "atari":
        return False, panel.title.removeprefix(panel.env)
    return random_and_human(panel) is not None, str(sorted((rules | {"env.game": ""}).items()))


def suites(panels: Sequence[Panel]) -> list[list[Panel]]:
    """Sets of two or more envs that share a protocol."""
    families: dict[tuple[bool, str], list[Panel]] = {}
    for panel in panels:
        if any(cell.finished for cell in panel.cells):
            families.setdefault(_family(panel), []).append(panel)
    return [family for family in families.values() if len(family) > 1]


def equal_budgets(cells: Sequence[Cell]) -> bool:
    """Between Atari games. Other envs have budgets of their own."""
    atari = [cell.settings for cell in cells if cell.settings["env"]["kind"] == "atari"]
    return len({settings["steps"] for settings in atari}) <= 1
