"""The Hydra boundary: from a choice of options to the plain settings that their YAML gives."""

import importlib.resources
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import initialize_config_dir
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_sweeps.config.run import GROUPS, OVERLAYS
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.sources import PACKAGE

# A checkout keeps its configs in conf/, which a wheel installs as rl_sweeps_conf/.
BUILT_IN = PACKAGE.with_name("rl_sweeps_conf")
BUILT_IN = BUILT_IN if BUILT_IN.exists() else PACKAGE.with_name("conf")
LAUNCHER = "hydra/launcher"
ALL_GROUPS = (*GROUPS, *OVERLAYS, LAUNCHER)


@dataclass(frozen=True)
class Composed:
    settings: dict[str, Any]
    choices: dict[str, str | None]
    launcher: dict[str, Any]
    sweeps: dict[str, str]  # an experiment's `hydra.sweeper.params`


def config_folder(place: str) -> Path:
    """The folder behind a path, or behind Hydra's `file://` or `pkg://` form."""
    try:
        if place.startswith("pkg://"):
            package, _, inside = place.removeprefix("pkg://").partition("/")
            place = str(importlib.resources.files(package).joinpath("_"))[:-1] + inside
    except ImportError as error:
        raise UserError(f"Cannot find the configs in {place}: {error}.") from error
    if not (folder := Path(place.removeprefix("file://")).resolve()).is_dir():
        raise UserError(f"The config folder {folder} does not exist.")
    return folder


class Catalogue:
    """The built-in options, and those in the user's own folders."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._loader, self._files = _open_hydra(folders)
        self._compose = cache(self._compose_afresh)
        self.options = cache(self._options)
        for group in ALL_GROUPS:
            for name in self._names(folders, group) & self._names([BUILT_IN], group):
                raise UserError(
                    f"Your {group}/{name}.yaml has a built-in option's name: rename it."
                )

    @staticmethod
    def _names(folders: list[Path], group: str) -> set[str]:
        return {
            path.relative_to(folder / group).with_suffix("").as_posix()
            for folder in folders
            for path in (folder / group).rglob("*.yaml")
        }

    def _options(self, group: str) -> list[str]:
        return sorted(self._names([BUILT_IN, *self._folders], group))

    def check(self, group: str, choice: Any) -> None:
        if str(choice) not in self.options(group) and not (
            choice is None and group in OVERLAYS[1:]
        ):
            raise UserError(
                f"Unknown {group} '{choice}'. {suggestion(str(choice), self.options(group))}"
            )

    def compose(self, choices: Mapping[str, Any]) -> Composed:
        """Shared between callers, who must not change it."""
        return self._compose(tuple(sorted((k, v) for k, v in choices.items() if v is not None)))

    def _compose_afresh(self, choices: tuple[tuple[str, Any], ...]) -> Composed:
        """The two halves of `hydra.compose`, which itself would read every file again each time."""
        words = [f"{group}={_quoted(str(choice))}" for group, choice in choices]
        try:
            overrides = OverridesParser.create().parse_overrides(words)
            chosen = create_defaults_list(self._files, "config", overrides, True, False)
            config = self._loader._compose_config_from_defaults_list(chosen.defaults, self._files)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            raise UserError(
                f"Cannot compose {' '.join(words)}: {error.__cause__ or error}"
            ) from error
        settings: Any = OmegaConf.to_container(config)
        hydra = settings.pop("hydra")
        sweeps = {key: str(value) for key, value in (hydra["sweeper"].get("params") or {}).items()}
        return Composed(settings, dict(chosen.overrides.known_choices), hydra["launcher"], sweeps)


def _open_hydra(folders: list[Path]) -> tuple[Any, Any]:
    """Hydra's loader, and its cache of the files in the built-in folder and these."""
    places = ",".join(_quoted(f"file://{folder}") for folder in folders)
    callers = GlobalHydra.instance().hydra  # The API may be called from another Hydra app.
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(BUILT_IN), version_base="1.3"):
            loader: Any = GlobalHydra.instance().config_loader()
            search = [f"hydra.searchpath=[{places}]"]
            return loader, loader._parse_overrides_and_create_caching_repo("config", search)[1]
    finally:
        GlobalHydra.instance().hydra = callers


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"
