"""No setting is dropped in silence: whatever no run of a launch reads is refused or named."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from rl_sweeps.composition.catalogue import ALL_GROUPS, Catalogue
from rl_sweeps.composition.draft import CHOICES, SHADOWED_BY, Draft, fields_in
from rl_sweeps.composition.groups import Layer
from rl_sweeps.composition.overrides import Deletion
from rl_sweeps.composition.ranges import TuneSettings
from rl_sweeps.composition.tree import Tree, field_of, leaves, lookup
from rl_sweeps.config.launch import LaunchSettings, SlurmLauncher
from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.config.validation import every_field, fields_of, nearest_field
from rl_sweeps.errors import UserError

# Fields of a feature that a run may not use. Setting them then misleads nobody, and gets a note.
IDLE: dict[str, tuple[str | None, Callable[[RunConfig], bool]]] = {
    "eval.periodic_episodes": ("eval.every_steps=0", lambda config: not config.eval.every_steps),
    "network.conv_init": (
        "no images",
        lambda config: config.spec.observation in ("vector", "discrete"),
    ),
}


def _obstacle(draft: Draft, config: RunConfig, key: str, value: Any) -> str | None:
    """What keeps this run from reading the setting."""
    group = key.partition(".")[0]
    if draft.reads(key, value):
        obstacle, applies = IDLE.get(key, (None, bool))
        return obstacle if applies(config) else None
    if isinstance(value, Deletion):
        return "these options, since no file sets it"
    if other := draft.shadow(key):
        return f"{other}={lookup(draft.settings, other)}"
    if key in draft.algo.UNUSED or group not in GROUPS:
        group = "algo"
    return f"{group}={lookup(draft.settings, f'{group}.name')}"


@dataclass
class _Setting:
    layer: Layer | None  # None for the command
    key: str
    value: Any
    read: bool = False
    obstacles: set[str] = field(default_factory=set)


class Ledger:
    def __init__(self, catalogue: Catalogue, typed: Collection[str], space: Tree) -> None:
        self._catalogue, self._typed = catalogue, typed
        self._settings: dict[tuple[str, str], _Setting] = {}
        self._in_sections = {
            key: " in tune.space" for each in space.values() for key, _ in leaves(each or {})
        }

    def enter(self, draft: Draft, config: RunConfig, ranges: Mapping[str, Any]) -> None:
        sources = [(layer, fields_in(layer)) for layer in draft.layers]
        for layer, pairs in (*sources, (None, [*draft.overrides, *ranges.items()])):
            for key, value in pairs:
                name = layer.name if layer else "", key
                setting = self._settings.setdefault(name, _Setting(layer, key, value))
                if obstacle := _obstacle(draft, config, key, value):
                    setting.obstacles.add(obstacle)
                else:
                    setting.read = True
        for key, _ in (*draft.from_recipe, *draft.from_conditions):
            self._in_sections[key] = f" in the recipe {draft.choices['recipe']}"

    def close(self) -> list[str]:
        """Raises `UserError` for a mistake, and returns a note for what may be meant."""
        notes = []
        for key, where in self._in_sections.items():
            if not self._exists(key):
                raise UserError(
                    f"Unknown field '{key}'{where}. {nearest_field(key, every_field())}"
                )
            if key in CHOICES:
                raise UserError(f"{key}{where} has no effect: sections set fields, not options.")
        for setting in self._settings.values():
            key, layer, why = setting.key, setting.layer, " or ".join(sorted(setting.obstacles))
            where = f" in {layer.place}" if layer else ""
            if setting.read:
                shadowed = sorted(setting.obstacles) if key in SHADOWED_BY else []
                shadowed = [each for each in shadowed if each.startswith(SHADOWED_BY[key])]
                notes += [f"{key}{where} has no effect on the runs with {s}." for s in shadowed]
            elif not self._exists(key):
                raise UserError(f"Unknown field '{key}'{where}. {self._hint(setting)}")
            elif key in IDLE or (layer and self._serves_others(layer, key)):
                notes.append(f"{key}{where} has no effect with {why}.")
            else:
                tilde = "~" * isinstance(setting.value, Deletion)
                raise UserError(f"{tilde}{key}{where} has no effect with {why}. Leave it out.")
        return notes

    def _exists(self, key: str) -> bool:
        if field_of(key) not in every_field():
            self._catalogue.import_classes(key.partition(".")[0])
        return field_of(key) in every_field()

    def _serves_others(self, layer: Layer, key: str) -> bool:
        """Whether the file may have been written for options that this command replaced."""
        owner, group = layer.name.partition("/")[0], key.partition(".")[0]
        if owner not in ("variant", "experiment"):
            return owner != group
        return any(name in self._typed for name in {group, "algo", "variant"} - {owner})

    def _hint(self, setting: _Setting) -> str:
        names = [*every_field(), *fields_of(LaunchSettings), *fields_of(TuneSettings, "tune.")]
        names += fields_of(SlurmLauncher, "hydra.launcher.")
        if not setting.layer and "." not in setting.key:
            names += ALL_GROUPS
            groups = [g for g in ALL_GROUPS if setting.value in self._catalogue.options(g)]
            if len(groups) == 1:
                return f"Did you mean '{groups[0]}='?"
        return nearest_field(setting.key, names)
