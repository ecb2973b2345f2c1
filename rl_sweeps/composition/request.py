"""A command as it was given, before its grid is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob

from rl_sweeps.composition.catalogue import (
    LAUNCHER,
    Catalogue,
    config_folder,
    find_file,
    read_config,
)
from rl_sweeps.composition.groups import Composed, Composer
from rl_sweeps.composition.interpolation import Resolver
from rl_sweeps.composition.launch_wide import SWEEPS, is_launch_wide
from rl_sweeps.composition.overrides import Axis, Deletion, Overrides, from_word, parse
from rl_sweeps.composition.tree import Tree, leaves, lookup
from rl_sweeps.config.run import GROUPS
from rl_sweeps.errors import UserError

Place = str | Path
WHOLE_LAUNCH_GROUPS = ("experiment", "tune", LAUNCHER)


@dataclass(frozen=True)
class Sources:
    """Where the configs come from. Each is the flag of the same name."""

    config_dir: Place | Sequence[Place] | None = None
    config_path: Place | None = None
    config_name: str | None = None
    repeat: Place | None = None

    def opened(self, searchpath: Any = None) -> tuple[Catalogue, Path | None]:
        """The catalogue, and the file of the run to repeat, which a primary config may be."""
        given = [self.config_dir] if isinstance(self.config_dir, str | Path) else self.config_dir
        added = [config_folder(place) for place in given or []]
        main = config_folder(self.config_path) if self.config_path else None
        primary = self._primary([main] if main else [*added, Path.cwd()])
        stored = read_config(primary).settings if primary else {}
        if all(lookup(stored, f"{group}.name", None) for group in ("env", "algo", "network")):
            return Catalogue(added), primary
        if primary and self.repeat:
            raise UserError("--repeat takes every setting from its file. Leave out --config-name.")
        places = lookup(stored, "hydra.searchpath", []) if searchpath is None else searchpath
        if not isinstance(places, list):
            raise UserError("hydra.searchpath takes a list, such as [pkg://my_package.conf].")
        found = [config_folder(place) for place in Resolver()({"path": places})["path"]]
        return Catalogue([*found, *added], main, primary), Path(
            self.repeat
        ) if self.repeat else None

    def _primary(self, folders: list[Path]) -> Path | None:
        if not self.config_name:
            return find_file(folders, "config") if self.config_path else None
        if not (found := find_file(folders, self.config_name)):
            raise UserError(
                f"There is no config named {self.config_name} in {' or '.join(map(str, folders))}. "
                "Give its folder with --config-path."
            )
        return found


class Request:
    def __init__(self, overrides: Overrides, sources: Sources, *, multirun: bool) -> None:
        typed = parse(overrides, lists_sweep=multirun)
        searchpath = typed.pop("hydra.searchpath", None)
        self.catalogue, self.repeat = sources.opened(searchpath and searchpath.values[0])
        self.composer = Composer(self.catalogue)
        self.typed = {key: self._listed(axis) for key, axis in typed.items()}
        groups = {key: a.values[0] for key, a in self.typed.items() if self.catalogue.is_group(key)}
        self.composed: Composed = self.composer.compose(groups)

        self.launch_wide: Tree = {}
        self.axes = {axis.key: axis for axis in map(self._listed, sweeps_in(self.composed))}
        self.sweeps_by_itself = bool(self.axes)
        for key, axis in self.typed.items():
            if not (self.axes.pop(key, None) and isinstance(axis.values[0], Deletion)):
                self.axes[key] = axis
        for key, axis in list(self.axes.items()):
            if axis.swept and (is_launch_wide(key) or key in WHOLE_LAUNCH_GROUPS):
                raise UserError(f"{key} is the same for a whole launch, and cannot be swept.")
            if self.repeat and key in groups and key != LAUNCHER:
                raise UserError(f"--repeat takes its groups from the file. Leave out {key}=...")
            if is_launch_wide(key) and not self.catalogue.is_group(key):
                self.launch_wide[key] = self.axes.pop(key).values[0]

    def _listed(self, axis: Axis) -> Axis:
        """The axis with a glob's options spelled out, and with a group's options checked."""
        is_group = self.catalogue.is_group(axis.key)
        if axis.values and isinstance(glob := axis.values[0], Glob):
            axis = replace(axis, values=glob.filter(self.catalogue.options(axis.key)))
        if (axis.key, axis.values) == (LAUNCHER, ["basic"]):  # Hydra's name for this machine
            axis = replace(axis, values=["local"])
        if not axis.values:
            raise UserError(f"{axis.text} has no values.")
        if axis.key.startswith("hydra/") and not is_group:
            raise UserError(
                f"{axis.text} is not supported: of Hydra's groups, only hydra/launcher is. "
                "For a sweeper's work, see tune.trials and tune=standard."
            )
        for choice in axis.values if is_group else []:
            if axis.key in GROUPS and not isinstance(choice, str | None):
                raise UserError(f"{axis.key} is a group: name its options, as {axis.key}=a,b.")
            self.catalogue.check(axis.key, choice)
        return axis


def sweeps_in(composed: Composed) -> list[Axis]:
    """The axes in `hydra.sweeper.params`. Text is read as a command's is, and data as it is."""
    return [
        from_word(f"{key}={value}")
        if isinstance(value, str)
        else parse([{key: value}])[key.lstrip("+")]
        for key, value in leaves(lookup(composed.settings, SWEEPS, None) or {})
    ]
