"""From the words of a command to every config that it asks for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_sweeps.composition.groups import ALL_GROUPS, LAUNCHER, Catalogue, Composed, config_folder
from rl_sweeps.composition.overrides import Axis, check_size, parse
from rl_sweeps.composition.resolve import assign, from_groups, refuse_unused, resolve
from rl_sweeps.config.compatibility import conflicts
from rl_sweeps.config.launch import LAUNCHERS, LaunchSettings, LocalLauncher, SlurmLauncher
from rl_sweeps.config.run import RunConfig
from rl_sweeps.config.validation import checked
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import read_yaml

VARIANT_PARTS = {"algo", "network", "buffer", "exploration", "buffer.n_step"}


@dataclass
class Grid:
    launch: LaunchSettings
    launcher: LocalLauncher | SlurmLauncher
    is_sweep: bool
    configs: dict[str, RunConfig] = field(default_factory=dict)  # by identity
    seeds: dict[str, dict[int, None]] = field(default_factory=dict)  # ordered sets, likewise
    left_out: dict[str, str] = field(default_factory=dict)  # combinations, with their reasons
    merged: int = 0  # combinations that resolved to a run already listed


def catalogue_for(axes: dict[str, Axis], config_dir: Path | None) -> Catalogue:
    places: Any = (
        axes.pop("hydra.searchpath").override.value() if "hydra.searchpath" in axes else []
    )
    if not isinstance(places, list):
        raise UserError("hydra.searchpath takes a list, such as [pkg://my_package.conf].")
    return Catalogue([config_folder(str(place)) for place in (*places, config_dir) if place])


def expand(
    words: Sequence[str],
    *,
    multirun: bool,
    config_dir: Path | None = None,
    repeat: Path | None = None,
) -> Grid:
    """Check everything, and raise `UserError` at the first typo or bad value."""
    typed = parse(words)
    catalogue = catalogue_for(typed, config_dir)
    whole = {key: typed.pop(key) for key in list(typed) if _is_launch_wide(key)}
    for key, axis in typed.items():
        if axis.size(catalogue) == 0:
            raise UserError(f"{axis.override.input_line} has no values.")
        if axis.override.is_sweep_override() and not multirun:
            raise UserError(f"{axis.override.input_line} is a sweep: add -m to run all of it.")
        if repeat and key in ALL_GROUPS:
            raise UserError(f"--repeat takes its groups from the file. Leave out {key}=...")

    study = _single_values(whole, catalogue)
    composed = catalogue.compose({key: study.get(key) for key in ("experiment", LAUNCHER)})
    axes = parse([f"{key}={values}" for key, values in composed.sweeps.items()]) | typed
    check_size(math.prod(axis.size(catalogue) for axis in axes.values()))
    grid = Grid(*_launch_settings(study, composed), is_sweep=multirun or bool(composed.sweeps))
    seeds = _seeds(axes.pop("seed"), catalogue) if "seed" in axes else None

    applied: set[str] = set()
    resolved = []
    for cell in _cells(axes, catalogue):
        choices = {key: cell.pop(key) for key in ALL_GROUPS if key in cell}
        reasons: list[str] = []
        if repeat:
            base = read_yaml(repeat)
        else:
            choices["experiment"] = study.get("experiment")
            base, reasons = from_groups(catalogue.compose(choices))
        if VARIANT_PARTS & {*choices, *cell}:
            base["variant"] = None  # It no longer describes the run.
        config, used = resolve(base, cell)
        applied |= used
        resolved.append(config)
        _add(grid, config, seeds or [config.seed], reasons + conflicts(config))

    for key in axes:
        if key not in applied and key not in ALL_GROUPS:
            raise refuse_unused(key, resolved)
    if not grid.configs:
        reasons = [f"{name} cannot run: {reason}." for name, reason in grid.left_out.items()]
        raise UserError("\n".join(reasons[:10]))
    return grid


def _is_launch_wide(key: str) -> bool:
    return key.startswith("hydra") or key == "experiment" or key in LaunchSettings.model_fields


def _single_values(axes: dict[str, Axis], catalogue: Catalogue) -> dict[str, Any]:
    for key, axis in axes.items():
        if axis.override.is_sweep_override():
            raise UserError(f"{key} is the same for a whole launch, and cannot be swept.")
    return {key: axis.values(catalogue)[0] for key, axis in axes.items()}


def _launch_settings(
    typed: dict[str, Any], composed: Composed
) -> tuple[LaunchSettings, LocalLauncher | SlurmLauncher]:
    fields = LaunchSettings.model_fields
    launch = {key: value for key, value in (composed.settings | typed).items() if key in fields}
    launcher = dict(composed.launcher)
    for key, value in typed.items():
        if key.startswith("hydra.launcher."):
            assign(launcher, key.removeprefix("hydra.launcher."), value)
        elif key.startswith("hydra") and key != LAUNCHER:
            raise UserError(
                f"{key} has no effect here. Choose a launcher with hydra/launcher=slurm, set it up "
                "with hydra.launcher.FIELD, and place runs with output_dir and sweep."
            )
    kind = launcher.get("kind")
    if kind not in LAUNCHERS:
        raise UserError("A launcher's YAML needs `kind: local` or `kind: slurm`.")
    return checked(LaunchSettings, launch), checked(LAUNCHERS[kind], launcher, f"{kind} launcher: ")


def _seeds(axis: Axis, catalogue: Catalogue) -> list[int]:
    seeds = axis.values(catalogue)
    for seed in seeds:
        if type(seed) not in (int, float) or not 0 <= seed < 2**63 or seed % 1:
            raise UserError(f"seed={seed} is not valid: it should be a whole number, 0 or more.")
    return [int(seed) for seed in seeds]


def _cells(axes: dict[str, Axis], catalogue: Catalogue) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*(axis.values(catalogue) for axis in axes.values())):
        yield dict(zip(axes, values, strict=True))


def _add(grid: Grid, config: RunConfig, seeds: list[int], reasons: list[str]) -> None:
    if reasons:
        name = " ".join(f"{group}={option.name}" for group, option in config.options.items())
        name += f" buffer.n_step={config.buffer.n_step}" * (config.buffer.n_step > 1)
        grid.left_out[name] = reasons[0]
        return
    config.algo.check(config, config.spec)
    identity = config.identity()
    grid.configs.setdefault(identity, config)
    known = grid.seeds.setdefault(identity, {})
    grid.merged += len(known) + len(seeds)
    known |= dict.fromkeys(seeds)
    grid.merged -= len(known)
