"""The Hydra boundary: from a choice of options to the files that apply, in their order.

Hydra works out the defaults list. It is shown only each file's `defaults`, since building and
merging its config objects would take most of the time that planning does.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any
from weakref import WeakValueDictionary

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_sweeps.composition.catalogue import BUILT_IN, LAUNCHER, Catalogue, ConfigFile, read_config
from rl_sweeps.composition.overrides import spelled
from rl_sweeps.composition.tree import Tree, nested
from rl_sweeps.config.run import GROUPS
from rl_sweeps.config.validation import every_field
from rl_sweeps.errors import UserError

ENTRY = "rl_sweeps_entry"  # Hydra takes a search path only once it has found a primary config.
PRIMARY = "config"

View = tuple[str | None, list[Any]]  # all that Hydra sees of a file: its package and its defaults
_ANSWERS: dict[tuple[str, ...], tuple[dict[str, View | None], list[Any]]] = {}


@dataclass(frozen=True, eq=False)
class Layer:
    name: str  # such as `variant/per`
    place: str
    settings: Tree  # from the root
    overridden: dict[str, Any]  # the groups that its defaults list overrides


@dataclass(frozen=True, eq=False)
class Composed:
    layers: list[Layer]
    choices: dict[str, str]

    @cached_property
    def settings(self) -> Tree:
        """Shared between callers, who must not change it."""
        return nested(item for layer in self.layers for item in layer.settings.items())


def _entry(default: Any) -> tuple[str, Any]:
    """The group and option of a line in a defaults list, without its keywords."""
    if not isinstance(default, dict) or len(default) != 1:
        return "", None
    ((key, option),) = default.items()
    return str(key).split()[-1].lstrip("/"), option


def _is_override(default: Any) -> bool:
    return isinstance(default, dict) and any("override" in str(key).split() for key in default)


def _primary(catalogue: Catalogue) -> ConfigFile:
    """The user's primary config, if any, takes the place of `_self_` in the built-in one."""
    ours = read_config(BUILT_IN / "config.yaml")
    if not catalogue.primary:
        return ours
    theirs = read_config(catalogue.primary)
    lines = {_entry(line)[0] or line: line for line in ours.defaults}
    added: list[Any] = []
    overrides: list[Any] = []
    for line in theirs.defaults:
        group = _entry(line)[0]
        if group in lines and not _is_override(line):
            lines[group] = line
        elif line not in (PRIMARY, "_self_"):
            (overrides if _is_override(line) else added).append(line)
    defaults = list(lines.values())
    at = defaults.index("_self_")
    return replace(theirs, defaults=[*defaults[:at], *added, *defaults[at:], *overrides])


def _without_hydras_groups(file: ConfigFile) -> ConfigFile:
    """Hydra's loggers and sweepers are not loaded. Their choice is judged as a `hydra.` setting."""
    defaults, settings = [], dict(file.settings)
    for line in file.defaults:
        group, option = _entry(line)
        if not group.startswith("hydra/") or group == LAUNCHER:
            defaults.append(line)
        elif option not in (None, "default", "basic"):
            settings[f"{group.replace('/', '.')}.plugin"] = option
    return replace(file, defaults=defaults, settings=settings)


class Composer:
    opened: "WeakValueDictionary[str, Composer]" = WeakValueDictionary()  # noqa: RUF012

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.opened[str(id(self))] = self
        self._shown: dict[str, View | None] = {}
        self.file = cache(self._file)
        self._layer = cache(self._layer_afresh)
        self._compose = cache(self._compose_afresh)

    def _file(self, name: str) -> ConfigFile | None:
        if name == "hydra/config":
            return ConfigFile(name, None, [{"launcher": "local"}], {})
        file = _primary(self.catalogue) if name == PRIMARY else self.catalogue.file(name)
        return _without_hydras_groups(file) if file and name != ENTRY else None

    def compose(self, choices: Mapping[str, str | None]) -> Composed:
        return self._compose(tuple(sorted(choices.items())))

    def _compose_afresh(self, choices: tuple[tuple[str, str | None], ...]) -> Composed:
        listed = {LAUNCHER, *(_entry(line)[0] for line in self._found(PRIMARY).defaults)}
        words = [
            f"~{group}"
            if choice is None
            else f"{'+' * (group not in listed)}{group}={spelled(choice)}"
            for group, choice in choices
            if choice is not None or group in listed
        ]
        found = self._defaults_list(words)
        chosen = dict(_chosen(found))
        for group in GROUPS:
            self.catalogue.check(group, chosen.get(group))
        return Composed([self._layer(each.config_path, each.package) for each in found], chosen)

    def _defaults_list(self, words: list[str]) -> list[Any]:
        """An earlier answer holds while the files that Hydra asked for look the same to it."""
        shown, found = _ANSWERS.get(tuple(words), ({}, []))
        if found and all(self.show(name) == view for name, view in shown.items()):
            return found
        self._shown = {}
        search = f"hydra.searchpath=[{Source.scheme()}://{id(self)}]"
        try:
            found = _loader().compute_defaults_list(ENTRY, [search, *words], RunMode.RUN).defaults
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            cause = re.split(r"\n+Config search path|\n\n\n", str(error.__cause__ or error))[0]
            raise UserError(f"Cannot compose {' '.join(words) or 'the config'}: {cause}") from error
        found = [each for each in found if each.config_path != ENTRY]
        _ANSWERS[tuple(words)] = dict(self._shown), found
        return found

    def show(self, name: str) -> View | None:
        file = self.file(name)
        self._shown[name] = view = (file.package, file.defaults) if file else None
        return view

    def _found(self, name: str) -> ConfigFile:
        file = self.file(name)
        assert file
        return file

    def _layer_afresh(self, name: str, package: str) -> Layer:
        file = self._found(name)
        settings = nested([(package, file.settings)]) if package else file.settings
        headings = {"hydra", "tune", "recipe", *(key.rpartition(".")[0] for key in every_field())}
        settings = {k: v for k, v in settings.items() if v is not None or k not in headings}
        return Layer(
            name, file.place, settings, dict(map(_entry, filter(_is_override, file.defaults)))
        )


def _chosen(defaults: list[Any]) -> Iterator[tuple[str, str]]:
    for default in defaults:
        if default.parent in (ENTRY, PRIMARY) and "/" in default.config_path:
            group, _, option = default.config_path.partition("/")
            yield group, re.sub(r"\.ya?ml$", "", option)


class Source(ConfigSource):
    """Hydra's view of a composer's files. Hydra copies its sources, so this holds only a key."""

    @staticmethod
    def scheme() -> str:
        return "rl-sweeps"

    def available(self) -> bool:
        return True

    def is_config(self, config_path: str) -> bool:
        return Composer.opened[self.path].show(config_path) is not None

    def is_group(self, config_path: str) -> bool:
        return Composer.opened[self.path].catalogue.is_group(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        package, defaults = Composer.opened[self.path].show(config_path) or (None, [])
        config = OmegaConf.create({"defaults": defaults})
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return Composer.opened[self.path].catalogue.options(config_path)


@cache
def _loader() -> ConfigLoader:
    Plugins.instance().register(Source)
    ConfigStore.instance().store(ENTRY, {"defaults": [PRIMARY]}, provider="rl_sweeps")
    callers = GlobalHydra.instance().hydra  # The API may be called from another Hydra app.
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize(config_path=None, job_name="rl-sweeps", version_base="1.3"):
            return GlobalHydra.instance().config_loader()
    finally:
        GlobalHydra.instance().hydra = callers
