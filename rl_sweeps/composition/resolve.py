"""Lay one run's settings on top of each other: recipe, then groups and overlays, then overrides."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_sweeps.composition.groups import Composed
from rl_sweeps.config.algos import AlgoOption
from rl_sweeps.config.launch import LaunchSettings
from rl_sweeps.config.run import GROUPS, OVERLAYS, RunConfig
from rl_sweeps.config.validation import every_field, fields, validated
from rl_sweeps.errors import UserError, suggestion

Settings = dict[str, Any]


def leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each field's dotted name and value. Fields are two levels deep at most."""
    for name, value in settings.items():
        if isinstance(value, dict) and not prefix:
            yield from leaves(value, f"{name}.")
        else:
            yield f"{prefix}{name}", value


def assign(settings: Settings, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        settings = settings.setdefault(section, {})
        if not isinstance(settings, dict):
            raise UserError(f"Cannot set {key}: {section} has no fields. Give its whole value.")
    if isinstance(value, dict) and isinstance(settings.get(name), dict):
        settings[name] |= copy.deepcopy(value)
    else:
        settings[name] = copy.deepcopy(value)


def _recipe_sections(composed: Composed, algo: type[AlgoOption]) -> list[Settings]:
    """From the most general to the most particular."""
    recipe = composed.settings.get("recipe") or {}
    names = (algo.FAMILY, algo.KIND, f"{algo.KIND}/{composed.choices['env']}")
    sections = [recipe[name] for name in names if name in recipe]
    return [recipe.get("all", {}), *sections] if sections else []


def from_groups(composed: Composed) -> tuple[Settings, list[str]]:
    """The settings that the YAML gives, and any reason why its recipe cannot be used."""
    groups = {key: value for key, value in composed.settings.items() if key != "recipe"}
    algo = AlgoOption.of_kind(str(groups.get("algo", {}).get("kind")))
    applicable = set(fields(groups)) - set(algo.UNUSED)
    sections = _recipe_sections(composed, algo)
    settings: Settings = {}
    for key, value in (leaf for layer in (*sections, groups) for leaf in leaves(layer)):
        # Recipes and experiments serve many options, so they may name a field that this one lacks.
        if key in applicable:
            assign(settings, key, value)
        elif key not in LaunchSettings.model_fields and key not in set(every_field()):
            raise UserError(f"Unknown field '{key}' in a YAML file. {suggestion(key, applicable)}")
    for group in GROUPS:
        settings[group]["name"] = composed.choices[group]
    settings |= {overlay: composed.choices.get(overlay) for overlay in OVERLAYS}
    lacking = f"the recipe {settings['recipe']} has no settings for {settings['algo']['name']}"
    return settings, [] if sections else [lacking]


def resolve(base: Settings, overrides: Mapping[str, Any]) -> tuple[RunConfig, set[str]]:
    """The config, and which overrides applied: in a mixed sweep, not all apply to every run."""
    settings = copy.deepcopy(base)
    unused = AlgoOption.of_kind(str(settings.get("algo", {}).get("kind"))).UNUSED
    applicable = set(fields(settings)) - set(unused)
    applied = {key for key in overrides if ".".join(key.split(".")[:2]) in applicable}
    for key in (key for key in overrides if key in applied):
        assign(settings, key, overrides[key])
    if "${" in repr(settings):
        try:
            settings = OmegaConf.to_container(OmegaConf.create(settings), resolve=True)  # type: ignore[assignment]
        except OmegaConfBaseException as error:
            raise UserError(f"Cannot resolve {error.full_key}: {error.msg}") from error
    config = validated(settings)
    return config, applied | {
        key for key in overrides if _holds_anyway(config, key, overrides[key])
    }


def _holds_anyway(config: RunConfig, key: str, value: Any) -> bool:
    """Such as `device=cpu` or `eval.every_steps=0` for a planner: nothing is being ignored."""
    if key not in config.algo.UNUSED:
        return False
    return (key, value) == ("device", "cpu") or dict(leaves(config.model_dump())).get(key) == value


def refuse_unused(key: str, configs: list[RunConfig]) -> UserError:
    """The error for an override that no run of the launch would read."""
    known = set(every_field())
    if key not in known:
        valid = known | set(LaunchSettings.model_fields) | set(GROUPS)
        return UserError(f"Unknown field '{key}'. {suggestion(key, valid)}")
    group = key.partition(".")[0]
    owners = {
        f"algo={config.algo.name}"
        if key in config.algo.UNUSED or group not in GROUPS
        else f"{group}={config.options[group].name}"
        for config in configs
    }
    return UserError(f"{key} has no effect with {' or '.join(sorted(owners))}. Leave it out.")
