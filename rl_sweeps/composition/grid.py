"""From the words of a command to every config that it asks for."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rl_sweeps.composition.draft import Draft, with_targets_read
from rl_sweeps.composition.groups import Composed
from rl_sweeps.composition.interpolation import Resolver, escaped
from rl_sweeps.composition.launch_wide import Launcher, LaunchWide, in_files
from rl_sweeps.composition.overrides import Axis, Overrides, check_size, spelled
from rl_sweeps.composition.ranges import TUNING_SEEDS, Range, TuneSettings
from rl_sweeps.composition.recipes import check_sections
from rl_sweeps.composition.request import Request, Sources
from rl_sweeps.composition.search import Method, Tuning, probes, ranges_for, tuning_of
from rl_sweeps.composition.tree import Tree, leaves, lookup
from rl_sweeps.composition.unread import Ledger
from rl_sweeps.composition.variants import variant_name
from rl_sweeps.config.compatibility import conflicts
from rl_sweeps.config.launch import LaunchSettings
from rl_sweeps.config.run import OPERATIONAL, OVERLAYS, RunConfig
from rl_sweeps.config.validation import checked, plain
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import CONFIG, read_settings


@dataclass
class Grid:
    launch: LaunchSettings
    launcher: Launcher
    is_sweep: bool
    configs: dict[str, RunConfig] = field(default_factory=dict)  # by identity
    seeds: dict[str, dict[int, None]] = field(default_factory=dict)  # ordered sets, likewise
    left_out: dict[str, str] = field(default_factory=dict)  # combinations, with their reasons
    merged: int = 0  # combinations that resolved to a run already listed
    notes: list[str] = field(default_factory=list)  # on settings that some runs do not read
    tuning: Tuning | None = None  # With one, the configs only stand in for the winners.

    def add(self, config: RunConfig, seeds: list[int]) -> str:
        identity = config.identity()
        self.configs.setdefault(identity, config)
        known = self.seeds.setdefault(identity, {})
        self.merged += len(known) + len(seeds)
        known |= dict.fromkeys(seeds)
        self.merged -= len(known)
        return identity


def expand(overrides: Overrides, *, multirun: bool, **sources: Any) -> Grid:
    """Check everything, and raise `UserError` at the first typo or bad value.

    The other arguments are those of `Sources`.
    """
    return _Expansion(Request(overrides, Sources(**sources), multirun=multirun), multirun).grid()


def launch_only(overrides: Overrides, **sources: Any) -> tuple[LaunchSettings, Launcher]:
    """For a command whose runs are frozen already."""
    request = Request(overrides, Sources(**sources), multirun=False)
    for key in sorted({*request.axes, *request.launch_wide} - {"hydra/launcher"}):
        if key in request.axes or key.startswith("tune."):
            raise UserError(f"{key} cannot be changed here, since the runs' configs are frozen.")
    wide = LaunchWide.of(request.composed, request.launch_wide)
    return wide.resolved(Resolver(), {}, is_sweep=True)


class _Expansion:
    def __init__(self, request: Request, multirun: bool) -> None:
        self.request, self.resolve = request, Resolver()
        self.axes = dict(request.axes)
        self.seeds = _seeds(self.axes)
        self.ranges: dict[str, Range] = {
            key: self.axes.pop(key).values[0]
            for key, axis in request.axes.items()
            if isinstance(axis.values[0], Range)
        }
        check_size(math.prod(len(axis.values) for axis in request.axes.values()))
        # An experiment's axes bring in further files, which may say where and how to launch.
        self.first = self._composed(next(self._cells()))
        self.wide = LaunchWide.of(self.first, request.launch_wide)
        self.tune = self._tune_settings()
        multirun |= self.wide.multirun
        self.is_sweep = multirun or request.sweeps_by_itself or bool(self.tune.space)
        for axis in request.typed.values():
            if axis.swept and not multirun:
                raise UserError(f"{axis.text} is a sweep: add -m to run all of it.")
        self.ledger = Ledger(request.catalogue, request.typed, self.tune.space)
        self.checked: set[Composed] = set()
        self.methods: dict[str, Method] = {}

    def _tune_settings(self) -> TuneSettings:
        given = self.wide.settings.get("tune") or {}
        tune = checked(TuneSettings, self.resolve(given, self.wide.context), "tune: ")
        if "tune" in self.wide.settings and not (self.ranges or tune.space):
            raise UserError(
                "There is nothing to tune. Add tune=standard, or a range such as "
                "'algo.lr=tag(log,interval(1e-4,1e-2))'."
            )
        if self.request.repeat and self.ranges:
            raise UserError("--repeat cannot tune. Give the run's groups and fields in its place.")
        check_sections(tune.space, "tune.space", self.request.catalogue)
        return tune

    def _cells(self) -> Iterator[Tree]:
        for values in itertools.product(*(axis.values for axis in self.axes.values())):
            yield dict(zip(self.axes, values, strict=True))

    def _composed(self, cell: Tree) -> Composed:
        is_group = self.request.catalogue.is_group
        return self.request.composer.compose({k: v for k, v in cell.items() if is_group(k)})

    def grid(self) -> Grid:
        grid = Grid(LaunchSettings(), None, self.is_sweep)  # type: ignore[arg-type]
        for cell in self._cells():
            self._add(grid, cell, self._draft(cell))
        if not grid.configs:
            reasons = [f"{name} cannot run: {reason}." for name, reason in grid.left_out.items()]
            raise UserError("\n".join(reasons[:10]))
        grid.notes = self.wide.notes + self.ledger.close()
        grid.launch, grid.launcher = self._launch(grid)
        if self.ranges or self.tune.space:
            if not (tuned := sum(bool(method.ranges) for method in self.methods.values())):
                raise UserError("There is nothing to tune: these runs have no field of tune.space.")
            check_size(
                tuned * self.tune.trials * self.tune.seeds + sum(map(len, grid.seeds.values()))
            )
            grid.tuning = tuning_of(self.methods, grid.seeds, self.tune)
        return grid

    def _draft(self, cell: Tree, images: bool = False) -> Draft:
        request = self.request
        given = [(key, value) for key, value in cell.items() if not request.catalogue.is_group(key)]
        overrides = list(with_targets_read(given))
        if request.repeat:
            path = request.repeat / CONFIG if request.repeat.is_dir() else request.repeat
            stored = escaped(read_settings(path))
            # On seeds of the user's choosing, a trial's settings make an ordinary run.
            return Draft.repeating(stored | ({"stage": "final"} if self.seeds else {}), overrides)
        composed = self._composed(cell)
        self._check(composed)
        draft = Draft.of(composed, overrides, images)
        draft.settings["variant"] = variant_name(request.composer, draft)
        return draft

    def _check(self, composed: Composed) -> None:
        if composed in self.checked:
            return
        self.checked.add(composed)
        for layer in composed.layers:
            check_sections(layer.settings.get("recipe") or {}, layer.place, self.request.catalogue)
        files = (self.request.composed, self.first, composed)
        _, first, this = found = [dict(leaves(in_files(each), 3)) for each in files]
        for key in first.keys() | this.keys():
            compared = found if key == "hydra.sweeper.params" else found[1:]
            differs = any(each.get(key) != this.get(key) for each in compared)
            if differs and key not in self.request.launch_wide:
                raise UserError(
                    f"The files of this sweep's runs disagree on {key}, which holds for a whole "
                    "launch. Set it in an experiment, or launch those runs apart."
                )

    def _add(self, grid: Grid, cell: Tree, draft: Draft) -> None:
        ranges = ranges_for(draft, self.ranges, self.tune.space)
        apart = draft.follows_seed()
        if apart and ranges:
            raise UserError("A setting that refers to ${seed} cannot be part of tuning.")
        for seeds in [[seed] for seed in self.seeds] if apart and self.seeds else [self.seeds]:
            own = {"seed": seeds[0]} if seeds else {}
            configs = [
                draft.config(self.resolve, self.wide.context, own | p) for p in probes(ranges)
            ]
            if draft.choices and not draft.images and configs[0].spec.has_images:
                self._add(grid, cell, self._draft(cell, images=True))
                return
            config, reasons = configs[0], [reason for each in configs for reason in conflicts(each)]
            if draft.lacks_recipe():
                reasons.insert(
                    0, f"the recipe {config.recipe} has no settings for {config.algo.name}"
                )
            if reasons:
                grid.left_out[_name_of(config)] = reasons[0]
                continue
            for each in configs:
                each.algo.check(each, each.spec)
            seeds = seeds or [config.seed]
            if config.stage != "tuning" and any(seed in TUNING_SEEDS for seed in seeds):
                first, last = TUNING_SEEDS[0], TUNING_SEEDS[-1]
                raise UserError(f"Seeds {first} to {last} are kept for tuning. Choose others.")
            self.ledger.enter(draft, config, self.ranges)
            identity = grid.add(config, seeds)
            _check_alike(config, grid.configs[identity])
            if self.ranges or self.tune.space:
                self.methods.setdefault(identity, Method(cell, draft, ranges, configs))

    def _launch(self, grid: Grid) -> tuple[LaunchSettings, Launcher]:
        runs = [
            plain(config) | {"seed": seed}
            for identity, config in grid.configs.items()
            if "${" in repr(self.wide.settings)
            for seed in {min(grid.seeds[identity]), max(grid.seeds[identity])}
        ]
        choices = {"hydra": {"runtime": {"choices": self.first.choices}}}
        found = (
            self.wide.resolved(self.resolve, escaped(r) | choices, self.is_sweep)
            for r in runs or [{}]
        )
        first = next(found)
        if any(each != first for each in found):
            raise UserError(
                "The launch's folder or launcher refers to a setting that differs among its runs. "
                "Leave that ${...} out: each run gets a folder of its own inside the sweep's."
            )
        return first


def _seeds(axes: dict[str, Axis]) -> list[int] | None:
    """Takes out the seeds, which share their configs. An interpolation stays an ordinary axis."""
    if "seed" not in axes or not all(type(s) in (int, float, bool) for s in axes["seed"].values):
        return None
    seeds = axes.pop("seed").values
    for seed in seeds:
        if type(seed) is bool or not 0 <= seed < 2 ** (63 if type(seed) is int else 53) or seed % 1:
            raise UserError(f"seed={seed} is not valid: it should be a whole number, 0 or more.")
    return [int(seed) for seed in seeds]


def _name_of(config: RunConfig) -> str:
    stored = config.model_dump(exclude_defaults=True)  # without the groups that nobody chose
    name = " ".join(f"{g}={option.name}" for g, option in config.options.items() if g in stored)
    return name + f" buffer.n_step={config.buffer.n_step}" * (config.buffer.n_step > 1)


def _check_alike(config: RunConfig, known: RunConfig) -> None:
    """Configs that train alike are one run, which would lose the settings of all but the first."""
    if config is known:
        return
    ours, theirs = (
        each.model_dump(include=set(OPERATIONAL) - set(OVERLAYS)) for each in (config, known)
    )
    for key, value in leaves(ours):
        if (other := lookup(theirs, key)) != value:
            raise UserError(
                f"{key}={spelled(other)} and {key}={spelled(value)} give the same run, so they "
                "cannot be compared in one sweep. Launch each with a sweep=NAME of its own."
            )
