"""From plain settings to a `RunConfig` and back, or to a message that names field and remedy."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.errors import UserError

Model = TypeVar("Model", bound=BaseModel)

# What other libraries call our settings.
SYNONYMS = {
    "agent": "algo",
    "algorithm": "algo",
    "buffer_size": "capacity",
    "discount": "gamma",
    "env_id": "id",
    "environment": "env",
    "learning_rate": "lr",
    "model": "network",
    "n_envs": "num_envs",
    "n_trials": "trials",
    "replay": "buffer",
    "seeds": "seed",
    "total_timesteps": "steps",
}


@cache
def fields_of(model: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    """By dotted name, with sections such as `eval` opened up."""
    found = {}
    for name, field in model.model_fields.items():
        section = field.annotation
        if prefix or not (isinstance(section, type) and issubclass(section, BaseModel)):
            found[prefix + name] = field
        elif name not in GROUPS:
            found |= fields_of(section, f"{name}.")
    return found


def fields(settings: Mapping[str, Any]) -> dict[str, FieldInfo]:
    """Every field of a run with these settings' options."""
    found = dict(fields_of(RunConfig))
    for group, base in GROUPS.items():
        if group in settings:
            found |= fields_of(base.of_kind(str(settings[group].get("kind"))), f"{group}.")
    return found


def every_field() -> dict[str, FieldInfo]:
    """Those of every option that has been imported."""
    found = dict(fields_of(RunConfig))
    for group, base in GROUPS.items():
        for option in base.family():
            found |= fields_of(option, f"{group}.")
    return found


def nearest_field(key: str, valid: Iterable[str]) -> str:
    """A sentence with what was meant: often the right name, in another section or in none."""
    names = sorted(valid)
    endings = {name: name.rpartition(".")[2] for name in names}
    last = key.lower().rpartition(".")[2]
    last = SYNONYMS.get(last, last)
    meant = (
        [name for name in names if endings[name] == last]
        or get_close_matches(key.lower(), names, 1, 0.75)
        or [name for name in names if get_close_matches(last, [endings[name]], 1, 0.75)]
    )
    if meant:
        quoted = [f"'{name}='" if name in GROUPS else f"'{name}'" for name in meant[:3]]
        return f"Did you mean {' or '.join(quoted)}?"
    section = key.rpartition(".")[0]
    if inside := [endings[name] for name in names if name.startswith(f"{section}.")]:
        return f"{section} has {', '.join(inside)}."
    if not any("." in name for name in names):  # a launcher's, say
        return f"Choose from: {', '.join(names)}."
    return "`--cfg job` prints a run's fields, and `--options` the groups."


def checked(model: type[Model], settings: dict[str, Any], prefix: str = "") -> Model:
    try:
        return model(**settings)
    except ValidationError as error:
        names = every_field() if model is RunConfig else model.model_fields
        messages = [prefix + _explain(problem, names) for problem in error.errors()]
        raise UserError("\n".join(dict.fromkeys(messages))) from error


def validated(settings: dict[str, Any]) -> RunConfig:
    return checked(RunConfig, settings)


def plain(config: RunConfig) -> dict[str, Any]:
    """Data for `config.yaml`. JSON would lose infinities, tuples and keys that are numbers."""
    settings, exact = config.model_dump(mode="json"), config.model_dump()
    for group in GROUPS:
        for name, field in type(getattr(config, group)).model_fields.items():
            if "Any" in str(field.annotation):  # No type will restore these when they are read.
                settings[group][name] = _plain(exact[group][name])
    return settings


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value if type(value) is float else to_jsonable_python(value)


def _explain(problem: Any, valid_names: Iterable[str]) -> str:
    key = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "extra_forbidden":
        return f"Unknown field '{key}'. {nearest_field(key, set(valid_names) - {key})}"
    if problem["type"] == "missing":
        return f"{key} has no default: add {key}=VALUE."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    subject = key if isinstance(problem["input"], dict) else f"{key}={str(problem['input'])[:80]}"
    return f"{subject} is not valid: {reason}."
