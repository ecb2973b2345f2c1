"""Sort runs into panels, which share a protocol, and cells, which differ only in their seeds."""

import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rl_sweeps import labels
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.labels import METHOD_GROUPS, TOP_LEVEL, Settings
from rl_sweeps.report.load import SCORES, RunData


@dataclass
class Cell:
    label: str
    factors: dict[str, str]  # its components, and its values of any other setting that varies
    runs: list[RunData]

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    @cached_property
    def finished(self) -> list[RunData]:
        return [run for run in self.runs if run.status == "finished"]

    def scores(self, key: str) -> dict[int, float]:
        """By seed. Only finished runs have one."""
        return {
            run.seed: run.result[key] for run in self.finished if run.result.get(key) is not None
        }

    def values(self, key: str) -> np.ndarray:
        return np.array(list(self.scores(key).values()), float)


@dataclass
class Panel:
    env: str
    remark: str  # how its protocol differs from the env's other panels
    cells: list[Cell] = field(default_factory=list)

    @property
    def title(self) -> str:
        return labels.place_title(self.env, self.remark)

    @cached_property
    def score_key(self) -> str:
        """The best measure that every finished run has."""
        results = [run.result for cell in self.cells for run in cell.finished]
        complete = (key for key in SCORES if all(r.get(key) is not None for r in results))
        return next(complete, "eval_return") if results else "eval_return"


@dataclass
class Study:
    panels: list[Panel]
    methods: list[str]  # every label, with the baseline first
    problems: list[str]


def _config_key(settings: Settings) -> str:
    keys = (*METHOD_GROUPS, *TOP_LEVEL)
    return json.dumps([labels.protocol(settings), *map(settings.get, keys)], sort_keys=True)


def _plainest_first(cell: Cell) -> tuple[object, ...]:
    numbers = [float(text) if _is_numeral(text) else 0 for text in cell.factors.values()]
    extras = cell.label.partition(" ")[0].count("+") + (cell.factors["algo.double"] == "true")
    return extras, cell.factors["algo"] != "dqn", cell.label.partition(" ")[0], numbers, cell.label


def _is_numeral(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def organise(runs: list[RunData], problems: list[str], baseline: str | None = None) -> Study:
    configs: dict[str, dict[int, RunData]] = {}
    for run in sorted(runs, key=lambda run: (run.status != "finished", run.seed)):
        first = configs.setdefault(_config_key(run.settings), {}).setdefault(run.seed, run)
        if first is not run:
            problems.append(f"{run.folder.path} repeats {first.folder.path}, and is counted once.")
    groups = [sorted(seeds.values(), key=lambda run: run.seed) for seeds in configs.values()]
    all_settings = [group[0].settings for group in groups]
    places = labels.place_names(all_settings)
    panels = {place: Panel(*place) for place in sorted(places)}
    for group, place, varying in zip(
        groups, places, labels.varying_settings(all_settings, places), strict=True
    ):
        settings = group[0].settings
        factors = labels.components(settings) | varying
        panels[place].cells.append(Cell(labels.label(settings, varying), factors, group))

    cells = sorted((cell for panel in panels.values() for cell in panel.cells), key=_plainest_first)
    methods = list(dict.fromkeys(cell.label for cell in cells))
    if baseline is not None:
        if baseline not in methods:
            raise UserError(
                f"No configuration is called '{baseline}'. {suggestion(baseline, methods)}"
            )
        methods.sort(key=lambda method: method != baseline)
    ranks = {method: rank for rank, method in enumerate(methods)}
    for panel in panels.values():
        panel.cells.sort(key=lambda cell: ranks[cell.label])
    return Study(list(panels.values()), methods, problems)
