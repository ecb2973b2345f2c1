"""From plain settings to a `RunConfig`, or to a message that names the field and the remedy."""

from typing import Any

from pydantic import BaseModel, ValidationError

from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.errors import UserError, suggestion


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


def validated(settings: dict[str, Any]) -> RunConfig:
    try:
        return RunConfig(**settings)
    except ValidationError as error:
        messages = [explain(problem, field_names(settings)) for problem in error.errors()]
        raise UserError("\n".join(dict.fromkeys(messages))) from error


def explain(problem: Any, valid_names: set[str]) -> str:
    key = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "extra_forbidden":
        return f"Unknown field '{key}'. {suggestion(key, valid_names)}"
    if problem["type"] == "missing":
        return f"{key} has no default: add {key}=VALUE."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    subject = key if isinstance(problem["input"], dict) else f"{key}={str(problem['input'])[:80]}"
    return f"{subject} is not valid: {reason}."
