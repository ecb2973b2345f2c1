"""The YAML files that a launch can choose from: the built-in ones, and the user's own."""

import importlib.resources
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rl_sweeps.composition.tree import Tree
from rl_sweeps.config.launch import LaunchSettings
from rl_sweeps.config.run import GROUPS, OVERLAYS, RunConfig
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.sources import PACKAGE
from rl_sweeps.yaml_files import read_yaml

# A checkout keeps its configs in conf/, which a wheel installs as rl_sweeps_conf/.
BUILT_IN = PACKAGE.with_name("rl_sweeps_conf")
BUILT_IN = BUILT_IN if BUILT_IN.exists() else PACKAGE.with_name("conf")
LAUNCHER = "hydra/launcher"
ALL_GROUPS = (*GROUPS, *OVERLAYS, "tune", LAUNCHER)
SUFFIXES = (".yaml", ".yml")
HEADER = re.compile(r"^#[ \t]*@package[ \t]+(\S+)", re.MULTILINE)
GLOBAL = "# @package _global_"


@dataclass(frozen=True)
class ConfigFile:
    place: str  # for messages
    package: str | None
    defaults: list[Any]
    settings: Tree


def read_config(path: Path, group: str = "") -> ConfigFile:
    settings = {str(key): value for key, value in read_yaml(path, handwritten=True).items()}
    defaults = settings.pop("defaults", None) or []
    if not isinstance(defaults, list):
        raise UserError(f"In {path}, `defaults` must be a list: start each entry with a dash.")
    try:
        text = path.read_text("utf-8-sig").lstrip()
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if (header := HEADER.search(text)) and header.start():
        raise UserError(
            f"In {path}, `{header[0]}` must be the first line. Hydra ignores it below a comment, "
            "`---` or anything else: move it to the top."
        )
    reaches_out = group in settings or "'override /" in str(defaults)
    if group and not header and (reaches_out or (group in OVERLAYS[1:] and settings)):
        raise UserError(f"{path} sets more than its own group: make `{GLOBAL}` its first line.")
    package = header[1] if header and header[1] != "_group_" else None  # Hydra 1.0 asked for that.
    return ConfigFile(str(path), package, defaults, settings)


def import_path(target: Any) -> str:
    """`module:Class`, from that or from Hydra's `module.Class`."""
    return str(target) if ":" in str(target) else ":".join(str(target).rsplit(".", 1))


def config_folder(place: str | Path) -> Path:
    """The folder behind a path, or behind Hydra's `file://` or `pkg://` form."""
    place = str(place)
    try:
        if place.startswith("pkg://"):
            package, _, inside = place.removeprefix("pkg://").partition("/")
            place = str(importlib.resources.files(package).joinpath("_"))[:-1] + inside
    except ImportError as error:
        raise UserError(f"Cannot find the configs in {place}: {error}.") from error
    if not (folder := Path(place.removeprefix("file://")).expanduser().resolve()).is_dir():
        raise UserError(f"The config folder {folder} does not exist.")
    return folder


def find_file(folders: Sequence[Path], name: str) -> Path | None:
    stem = re.sub(r"\.ya?ml$", "", name)
    for folder in folders:
        found = [path for end in SUFFIXES if (path := folder / f"{stem}{end}").is_file()]
        if found[1:]:
            raise UserError(f"{found[0]} and {found[1].name} are one option: remove one.")
        if found:
            return found[0]
    return None


def _names(folders: Sequence[Path], group: str) -> set[str]:
    return {
        path.relative_to(folder / group).with_suffix("").as_posix()
        for folder in folders
        for path in (folder / group).rglob("*")
        if path.suffix in SUFFIXES and ".ipynb_checkpoints" not in path.parts
    }


class Catalogue:
    def __init__(
        self, added: Sequence[Path] = (), main: Path | None = None, primary: Path | None = None
    ) -> None:
        """Files in `main` replace built-in ones. Of the `added` ones, only a launcher may."""
        self.folders = list(dict.fromkeys([*filter(None, [main]), *added, BUILT_IN]))
        self.primary = primary
        self.options = cache(lambda group: sorted(_names(self.folders, group)))
        self.file = cache(self._file)
        others = [folder for folder in added if folder not in (main, BUILT_IN)]
        for group in set(ALL_GROUPS) - {LAUNCHER}:
            for name in _names(others, group) & _names([BUILT_IN], group):
                raise UserError(
                    f"Your {group}/{name}.yaml has a built-in option's name: rename it."
                )

    def is_group(self, key: str) -> bool:
        """Any folder among the user's configs is a group too, as in `+debug=short`."""
        is_field = "." in key or key in (
            "",
            "hydra",
            *RunConfig.model_fields,
            *LaunchSettings.model_fields,
        )
        return key in ALL_GROUPS or (not is_field and bool(self.options(key)))

    def has(self, group: str, choice: Any) -> bool:
        return choice in self.options(group) or (group in GROUPS and ":" in str(choice))

    def check(self, group: str, choice: Any) -> None:
        if choice is None and (group in (*GROUPS, "recipe", LAUNCHER)):
            options = ", ".join(self.options(group))
            raise UserError(f"Every run needs its {group}. Choose from: {options}.")
        if choice is not None and not self.has(group, choice):
            hint = suggestion(str(choice), self.options(group))
            if group in GROUPS and "." in str(choice):
                hint += " A class of your own is written package.module:Class."
            raise UserError(f"Unknown {group} '{choice}'. {hint}")

    def import_classes(self, group: str) -> None:
        """Those of all the group's options, so that their fields are known."""
        for option in self.options(group) if group in GROUPS else ():
            with suppress(UserError):  # A broken file is reported when it is chosen.
                file = self.file(f"{group}/{option}")
                own = file.settings.get(group, file.settings) if file else {}
                GROUPS[group].of_kind(import_path(own.get("_target_") or own.get("kind")))

    def _file(self, name: str) -> ConfigFile | None:
        """By Hydra's name for it, such as `buffer/per`. An import path stands for a file."""
        group, _, choice = name.partition("/")
        if group in GROUPS and ":" in choice:
            return self._file_of_class(group, choice)
        path = find_file(self.folders, name)
        return read_config(path, group if choice and group != "hydra" else "") if path else None

    def _file_of_class(self, group: str, path: str) -> ConfigFile:
        """An algo brings the other groups' defaults, as the built-in one that it extends does."""
        like = self.file(f"algo/{GROUPS[group].of_kind(path).KIND}") if group == "algo" else None
        defaults = [{"override /recipe": "general"}] if group == "env" else []
        settings = {group: {"_target_": path}}
        return ConfigFile(path, "_global_", like.defaults if like else defaults, settings)
