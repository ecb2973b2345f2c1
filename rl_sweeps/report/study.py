"""Sort runs into panels, which share a protocol, and cells, which differ only in their seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rl_sweeps import labels
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.labels import Factors, Names, Settings
from rl_sweeps.report.config import ReportConfig
from rl_sweeps.report.load import RunData

RECORDING = ("eval.every_steps", "eval.periodic_episodes", "log.rows")
EFFECTS = {
    ("algo.double", "false", "true"): "Double Q-learning",
    ("network.dueling", "false", "true"): "The dueling head",
    ("network", "feed_forward", "recurrent"): "Recurrence",
    ("buffer", "uniform", "per"): "Prioritised replay",
    ("exploration", "epsilon_greedy", "noisy"): "NoisyNet",
}


@dataclass(eq=False)
class Cell:
    label: str
    factors: Factors
    runs: list[RunData]

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    @cached_property
    def finished(self) -> list[RunData]:
        return [run for run in self.runs if run.status == "finished"]

    @cached_property
    def spoken(self) -> Factors:
        """Its factors as a user would type them: with each option's name in place of its kind."""
        return self.factors | labels.options(self.settings)

    def value(self, key: str) -> str | None:
        """Of any setting, the protocol and the bookkeeping included."""
        return (labels.flat(self.settings) | self.spoken).get(key)


@dataclass(eq=False)
class Panel:
    env: str
    title: str  # the env, and how this protocol differs from its others
    cells: list[Cell] = field(default_factory=list)

    @property
    def runs(self) -> list[RunData]:
        return [run for cell in self.cells for run in cell.runs]


@dataclass
class Study:
    panels: list[Panel]
    methods: list[str]  # every label, in the order in which they are shown
    baseline: str
    problems: list[str]
    config: ReportConfig  # with every method in it given by its label


def as_number(text: str | None) -> float | None:
    try:
        return number if math.isfinite(number := float(str(text))) else None
    except ValueError:
        return None


def plainest_first(cell: Cell) -> tuple[object, ...]:
    name, (first, *assigned) = labels.method_name(cell.settings), cell.label.split(" ")
    extras = name.count("+") + (cell.factors.get("algo.double") == "true")
    texts = [assignment.partition("=")[2] for assignment in assigned]
    values = [(text != "null", as_number(text) or 0, text) for text in texts]
    return extras, cell.factors["algo"] != "dqn", name, first != name, first, values


def _best_recorded_first(run: RunData) -> tuple[object, ...]:
    evaluations = run.settings["eval"]["periodic_episodes"] * ("eval_return" in run.curves)
    rows = len(run.curves.get("env_steps", ()))
    return run.status != "finished", run.status != "failed", -evaluations, -rows


def _repeat(run: RunData, kept: RunData) -> str:
    ours, theirs = (labels.flat(each.settings) for each in (run, kept))
    apart = [key for key in RECORDING if ours.get(key) != theirs.get(key)]
    if run.status != kept.status:
        apart.append(f"its status ({run.status})")
    elif run.result.get("weights_sha256") != kept.result.get("weights_sha256"):
        apart.append("its final weights")
    but = f" but for {' and '.join(apart)}" if apart else ""
    return f"{run.folder.path} repeats {kept.folder.path}{but}, and is counted once, as the latter."


def _panels(runs: list[RunData], problems: list[str]) -> list[Panel]:
    configs: dict[tuple[str, str], dict[int, RunData]] = defaultdict(dict)
    titles = labels.env_titles([run.compared for run in runs])
    for run, title in sorted(
        zip(runs, titles, strict=True), key=lambda p: _best_recorded_first(p[0])
    ):
        identity = labels.shown([labels.factors(run.compared), run.tuned_values])
        if (kept := configs[title, identity].setdefault(run.seed, run)) is not run:
            problems.append(_repeat(run, kept))
    groups = [sorted(seeds.values(), key=lambda run: run.seed) for seeds in configs.values()]
    leads = [min(group, key=lambda run: not run.settings.get("variant")) for group in groups]
    # Within a sweep these names are unique already. Only namesakes from two sweeps grow longer.
    own = [Names(title, run.method) for (title, _), run in zip(configs, leads, strict=True)]
    layers = labels.distinctions([run.compared for run in leads])
    nulls = dict.fromkeys(sorted({key for factors in layers[-1] for key in factors}), "null")
    # The last resort: what only one of two has, or the values that two tunings chose.
    everything = [
        nulls | each | run.tuned_values for each, run in zip(layers[-1], leads, strict=True)
    ]
    panels: dict[str, Panel] = {}
    for (title, label), run, group in zip(
        labels.told_apart(own, *layers, everything), leads, groups, strict=True
    ):
        panel = panels.setdefault(title, Panel(labels.env_label(run.settings), title))
        panel.cells.append(Cell(label, labels.factors(run.compared), group))
    return sorted(panels.values(), key=lambda panel: panel.title)


def _equal(text: str | None, wanted: Any) -> bool:
    other = labels.shown(wanted)
    return text == other or (as_number(text) is not None and as_number(text) == as_number(other))


class _Finder:
    """From what a user typed to a method's label."""

    def __init__(self, panels: list[Panel], config: ReportConfig) -> None:
        self._cells = [cell for panel in panels for cell in panel.cells]
        self._known = {config.called(cell.label): cell.label for cell in self._cells}
        self._known |= {cell.label: cell.label for cell in self._cells}

    def label(self, typed: str, where: str, others: Iterable[str] = ()) -> str:
        """A method also answers to its components and settings, as in `dqn+per algo.lr=0.01`."""
        if typed in self._known or typed in others:
            return self._known.get(typed, typed)
        name, *assigned = typed.split(" ")
        wanted = [assignment.partition("=")[::2] for assignment in assigned]
        fitting = {
            cell.label
            for cell in self._cells
            if name in (labels.method_name(cell.settings), cell.settings.get("variant"))
            and all(_equal(cell.value(key), text) for key, text in wanted)
        }
        if len(fitting) == 1:
            return fitting.pop()
        hint = suggestion(typed, fitting or [*self._known, *others])
        raise UserError(f"{where}: no configuration is called '{typed}'. {hint}")


def _kept(panels: list[Panel], config: ReportConfig) -> list[Panel]:
    """As in a sweep, a setting applies to the runs that have it."""

    def texts(panel: Panel, cell: Cell, run: RunData, key: str) -> list[str | None]:
        named = {"env": [panel.env, panel.title], "method": [cell.label], "seed": [str(run.seed)]}
        return [*named[key]] if key in named else [cell.value(key)]

    for key, wanted in config.keep.items():
        found = {
            id(run): texts(panel, cell, run, key)
            for panel in panels
            for cell in panel.cells
            for run in cell.runs
        }
        present = {text for each in found.values() for text in each if text is not None}
        if not present:
            keys = {
                "method",
                *(k for p in panels for c in p.cells for k in labels.flat(c.settings)),
            }
            raise UserError(f"keep: these runs have no setting '{key}'. {suggestion(key, keys)}")
        chosen = {text for text in present if any(_equal(text, value) for value in wanted)}
        for value in wanted or ["[]"]:
            if not any(_equal(text, value) for text in chosen):
                hint = suggestion(labels.shown(value), present)
                raise UserError(f"keep: no run that is kept has {key}={value}. {hint}")
        for panel in panels:
            for cell in panel.cells:
                cell.runs = [r for r in cell.runs if {None, *chosen}.intersection(found[id(r)])]
            panel.cells = [cell for cell in panel.cells if cell.runs]
    return [panel for panel in panels if panel.cells]


def is_effect(name: str) -> bool:
    return " in place of " in name or name in EFFECTS.values()


def _with_labels(config: ReportConfig, panels: list[Panel]) -> ReportConfig:
    """The config with its names checked, before `keep` removes any of them."""
    find, titles = _Finder(panels, config).label, [panel.title for panel in panels]
    runs = [run for panel in panels for run in panel.runs]
    metrics = {name for run in runs for name in (*run.curves, *run.result)}
    for env in config.score_range:
        if not any(env in (panel.title, panel.env) for panel in panels):
            raise UserError(f"score_range: no env is called '{env}'. {suggestion(env, titles)}")
    keep = dict(config.keep)
    if "method" in keep:
        keep["method"] = [find(str(name), "keep") for name in keep["method"]]
    others = {*titles, *metrics, *config.score, *filter(is_effect, config.names)}
    checked = {
        "names": {find(name, "names", others): new for name, new in config.names.items()},
        "order": [find(name, "order", titles) for name in config.order],
        "colours": {find(name, "colours"): colour for name, colour in config.colours.items()},
        "baseline": config.baseline and find(config.baseline, "baseline"),
        "compare": [(find(a, "compare"), find(b, "compare")) for a, b in config.compare],
        "keep": keep,
    }
    return config.model_copy(update=checked)


def organise(runs: list[RunData], problems: list[str], config: ReportConfig | None = None) -> Study:
    panels = _panels(runs, problems)
    config = _with_labels(config or ReportConfig(), panels)
    panels = _kept(panels, config)
    cells = sorted((cell for panel in panels for cell in panel.cells), key=plainest_first)
    methods = list(dict.fromkeys(cell.label for cell in cells))
    baseline = config.baseline or methods[0]
    if baseline not in methods:
        raise UserError(f"keep leaves out the baseline, {baseline}. Keep it, or choose another.")
    for names in (methods, [panel.title for panel in panels]):
        taken: dict[str, str] = {}
        for name in names:
            if (other := taken.setdefault(config.called(name), name)) != name:
                raise UserError(f"names: {other} and {name} would both be {config.called(name)}.")
    places = {name: place for place, name in enumerate(config.order)}
    methods.sort(key=lambda method: (places.get(method, math.inf), method != baseline))
    panels.sort(key=lambda panel: places.get(panel.title, math.inf))
    ranks = {method: rank for rank, method in enumerate(methods)}
    for panel in panels:
        panel.cells.sort(key=lambda cell: ranks[cell.label])
    return Study(panels, methods, baseline, problems, config)
