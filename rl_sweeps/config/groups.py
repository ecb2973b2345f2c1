"""The Hydra boundary: from a choice of options to the plain settings that their YAML gives."""

import importlib.resources
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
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
        overrides = [f"{group}={_quoted(str(choice))}" for group, choice in choices]
        if self._folders:
            places = ",".join(_quoted(f"file://{folder}") for folder in self._folders)
            overrides.append(f"hydra.searchpath=[{places}]")
        callers = GlobalHydra.instance().hydra  # The API may be called from another Hydra app.
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(BUILT_IN), version_base="1.3"):
                config = compose("config", overrides, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            cause = error.__cause__ or error
            raise UserError(f"Cannot compose {' '.join(overrides)}: {cause}") from error
        finally:
            GlobalHydra.instance().hydra = callers
        settings: Any = OmegaConf.to_container(config)
        hydra = settings.pop("hydra")
        sweeps = {key: str(value) for key, value in (hydra["sweeper"].get("params") or {}).items()}
        return Composed(settings, hydra["runtime"]["choices"], hydra["launcher"], sweeps)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"
