"""One run's settings, laid on top of each other: recipe, groups and overlays, then overrides."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from pydantic.fields import FieldInfo

from rl_sweeps.composition.catalogue import import_path
from rl_sweeps.composition.groups import Composed, Layer
from rl_sweeps.composition.interpolation import Resolver, map_text
from rl_sweeps.composition.launch_wide import is_launch_wide
from rl_sweeps.composition.overrides import Deletion, spelled
from rl_sweeps.composition.recipes import conditional_sections, named_sections
from rl_sweeps.composition.tree import ABSENT, Tree, assign, field_of, leaves, lookup, nested
from rl_sweeps.config.algo import AlgoOption
from rl_sweeps.config.run import GROUPS, OVERLAYS, RunConfig
from rl_sweeps.config.validation import fields, validated
from rl_sweeps.errors import UserError

Pairs = list[tuple[str, Any]]
METHOD_GROUPS = [group for group in GROUPS if group != "env"]
CHOICES = {f"{group}.{name}" for group in GROUPS for name in ("name", "kind")}
# A field that nothing reads while another is set.
SHADOWED_BY = {
    "exploration.decay_fraction": "exploration.decay_steps",
    "algo.batch_size": "network.sequences",
}


def _class_name(path: str) -> str:
    return path.rpartition(":")[2] or path


def with_targets_read(pairs: Iterable[tuple[str, Any]], own_group: str = "") -> Iterator[Any]:
    """Hydra's `_target_` names a class. Outside its option's own file, it names the option too."""
    for key, value in pairs:
        group, _, name = key.partition(".")
        if name == "_target_" and group in GROUPS:
            path = import_path(value)
            if group == "env" and not _is_env_option(path):
                yield from (("env.kind", "gym"), ("env.id", path))
            else:
                yield f"{group}.kind", path
            yield from [(f"{group}.name", _class_name(path))] * (group != own_group)
        elif isinstance(value, dict) and list(value) == ["_target_"]:
            yield key, import_path(value["_target_"])
        elif isinstance(value, dict) and "." not in key:  # eval={episodes:5}
            yield from leaves({key: value})
        else:
            yield key, value


def _is_env_option(path: str) -> bool:
    with suppress(UserError):
        return bool(GROUPS["env"].of_kind(path))
    return False


@lru_cache(1024)
def fields_in(layer: Layer) -> Pairs:
    """What a file says about a run. Its recipe and its launch-wide settings are read apart."""
    pairs = [
        (key, value)
        for key, value in leaves(layer.settings)
        if key.partition(".")[0] != "recipe" and not is_launch_wide(key)
    ]
    for key, value in pairs:
        if key in (*GROUPS, *OVERLAYS):
            raise UserError(
                f"In {layer.place}, choose the {key} in `defaults`: `- override /{key}: {value}`."
            )
    return list(with_targets_read(pairs, layer.name.partition("/")[0]))


@dataclass
class Draft:
    """Settings whose interpolations are still open, and which have not been checked."""

    choices: Mapping[str, str]
    files: Pairs
    overrides: Pairs
    recipe: Tree = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)
    images: bool = False  # whether the env has been found to show any

    @classmethod
    def of(cls, composed: Composed, overrides: Pairs, images: bool = False) -> "Draft":
        choices = composed.choices
        files: Pairs = [(f"{group}.name", _class_name(choices[group])) for group in GROUPS]
        files += [(overlay, choices.get(overlay)) for overlay in OVERLAYS]
        files += [pair for layer in composed.layers for pair in fields_in(layer)]
        for key, kind in overrides:  # algo.kind=c51 is no longer dqn. A user's class refines one.
            if key in CHOICES and key.endswith(".kind") and str(kind).isidentifier():
                files += [(key.replace(".kind", ".name"), kind)] * (dict(files).get(key) != kind)
        recipe = composed.settings.get("recipe") or {}
        return cls(choices, files, overrides, recipe, composed.layers, images)

    @classmethod
    def repeating(cls, stored: Tree, overrides: Pairs) -> "Draft":
        """From a run's `config.yaml`. Its variant's file is not at hand, so any change drops it."""
        if any(
            key.partition(".")[0] in METHOD_GROUPS and lookup(stored, key) != v
            for key, v in overrides
        ):
            stored = stored | {"variant": None}
        return cls({}, list(leaves(stored)), overrides)

    @cached_property
    def _kinds(self) -> Tree:
        kinds = nested(p for p in (*self.files, *self.overrides) if p[0].endswith(".kind"))
        for group in self.choices.keys() & GROUPS.keys() - kinds.keys():
            raise UserError(f"{group}/{self.choices[group]}.yaml needs a `kind` or a `_target_`.")
        return kinds

    @cached_property
    def algo(self) -> type[AlgoOption]:
        return AlgoOption.of_kind(str(lookup(self._kinds, "algo.kind", None)))

    @cached_property
    def fields(self) -> dict[str, FieldInfo]:
        """Those that this run's options have, and that its algo reads."""
        return {k: v for k, v in fields(self._kinds).items() if k not in self.algo.UNUSED}

    def named_in(self, sections: Tree) -> list[Tree]:
        return named_sections(sections, self.algo, self.choices, self.images) if sections else []

    @cached_property
    def from_recipe(self) -> Pairs:
        return [pair for section in self.named_in(self.recipe) for pair in leaves(section)]

    @cached_property
    def from_conditions(self) -> Pairs:
        sections = conditional_sections(self.recipe, self.unconditional)
        return [pair for section in sections for pair in leaves(section)]

    def lacks_recipe(self) -> bool:
        """A recipe that was written for other algos is of no use, whatever its `all` says."""
        others = {title: section for title, section in self.recipe.items() if title != "all"}
        return bool(others) and not (self.named_in(others) or self.from_conditions)

    @cached_property
    def _unconditional(self) -> Tree:
        kept = [pair for pair in self.overrides if not isinstance(pair[1], Deletion)]
        return self._laid([*self.from_recipe, *self.files, *kept])

    def unconditional(self, key: str) -> Any:
        """What a section's condition is compared with: a group's choice, or a field's value."""
        if key in (*GROUPS, "variant"):
            return self.choices.get(key)
        return lookup(self._unconditional, key, lookup(self.defaults, key))

    @cached_property
    def defaults(self) -> Tree:
        return nested(
            (key, info.get_default(call_default_factory=True))
            for key, info in self.fields.items()
            if not info.is_required()
        )

    def _laid(self, pairs: Pairs) -> Tree:
        """Recipes and mixed sweeps serve many options, so they may name fields that these lack."""
        known = self.fields if self.choices else None  # A stored config is taken whole.
        return nested(pair for pair in pairs if known is None or field_of(pair[0]) in known)

    @cached_property
    def _laid_and_deleted(self) -> tuple[Tree, set[str]]:
        settings, deleted = (
            self._laid([*self.from_recipe, *self.files, *self.from_conditions]),
            set(),
        )
        for key, value in self.overrides:
            if not isinstance(value, Deletion):
                if field_of(key) in self.fields:
                    assign(settings, key, value)
            elif (found := lookup(settings, key)) is not ABSENT:
                if value.expected not in (ABSENT, found):
                    raise UserError(f"Cannot delete {key}: its value is {spelled(found)}.")
                section, _, name = key.rpartition(".")
                del (lookup(settings, section) if section else settings)[name]
                deleted.add(key)
        return settings, deleted

    @property
    def settings(self) -> Tree:
        return self._laid_and_deleted[0]

    def shadow(self, key: str) -> str | None:
        """The field that is read in this one's place."""
        other = SHADOWED_BY.get(key)
        return other if other and lookup(self.settings, other, None) is not None else None

    def reads(self, key: str, value: Any) -> bool:
        if isinstance(value, Deletion):
            return key in self._laid_and_deleted[1]
        if key in self.algo.UNUSED:  # device=cpu or num_envs=1 is true of a table anyway.
            every = fields(self._kinds)
            return (key, value) == ("device", "cpu") or (
                key in every and every[key].default == value
            )
        return field_of(key) in self.fields and not self.shadow(key)

    def follows_seed(self) -> bool:
        return "seed}" in repr(self.settings | {"wandb": None})

    def config(self, resolve: Resolver, context: Tree, values: Mapping[str, Any]) -> RunConfig:
        """`values` are those of this seed or trial, and go on top."""
        settings = nested([*self.settings.items(), *values.items()])
        if "'???'" in repr(settings):
            for key in (key for key, value in leaves(settings, 9) if value == "???"):
                raise UserError(f"{key} has no value yet: add {key}=VALUE.")
        if "${" in repr(settings):
            # Seeds share a config, so tracking puts each run's own into its W&B names.
            wandb = settings.get("wandb", {})
            settings["wandb"] = map_text(wandb, lambda text, _: text.replace("${seed}", "{seed}"))
            settings = resolve(settings, self.defaults, context)
        return validated(settings)
