"""From plain settings to a `RunConfig`, or to a message that names the field and the remedy."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.errors import UserError, suggestion

Model = TypeVar("Model", bound=BaseModel)


def field_names(settings: dict[str, Any]) -> set[str]:
    """The dotted name of every field that these settings' options have."""
    names = set()
    for name, field in RunConfig.model_fields.items():
        section: Any = field.annotation
        if name in GROUPS:
            section = GROUPS[name].of_kind(str(settings.get(name, {}).get("kind")))
        if isinstance(section, type) and issubclass(section, BaseModel):
            names |= {f"{name}.{inner}" for inner in section.model_fields}
        else:
            names.add(name)
    return names


def every_field_name() -> set[str]:
    """Those of every option that has been imported."""
    kinds = {group: next(iter(base.kinds())) for group, base in GROUPS.items()}
    names = field_names({group: {"kind": kind} for group, kind in kinds.items()})
    for group, base in GROUPS.items():
        names |= {f"{group}.{name}" for option in base.family() for name in option.model_fields}
    return names


def checked(model: type[Model], settings: dict[str, Any], prefix: str = "") -> Model:
    try:
        return model(**settings)
    except ValidationError as error:
        names = every_field_name() if model is RunConfig else set(model.model_fields)
        messages = [prefix + _explain(problem, names) for problem in error.errors()]
        raise UserError("\n".join(dict.fromkeys(messages))) from error


def validated(settings: dict[str, Any]) -> RunConfig:
    return checked(RunConfig, settings)


def _explain(problem: Any, valid_names: set[str]) -> str:
    key = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "extra_forbidden":
        return f"Unknown field '{key}'. {suggestion(key, valid_names)}"
    if problem["type"] == "missing":
        return f"{key} has no default: add {key}=VALUE."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    subject = key if isinstance(problem["input"], dict) else f"{key}={str(problem['input'])[:80]}"
    return f"{subject} is not valid: {reason}."
