"""Hydra's override grammar, or a mapping from Python, read into the axes of a grid."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike, fspath
from typing import Any, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException

from rl_sweeps.composition.catalogue import ALL_GROUPS
from rl_sweeps.composition.ranges import Range
from rl_sweeps.composition.tree import ABSENT
from rl_sweeps.config.launch import LaunchSettings, LocalLauncher, SlurmLauncher
from rl_sweeps.config.validation import every_field, fields_of
from rl_sweeps.errors import UserError

MAX_RUNS = 100_000
FUNCTION = re.compile(r"(choice|float|glob|int|interval|range|shuffle|sort|tag)\(.*\)")

Overrides = Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Deletion:
    """`~key`, or `~key=value`, which also says what the value was."""

    expected: Any = ABSENT


@dataclass(frozen=True)
class Axis:
    key: str
    text: str  # as it was typed
    values: list[Any]  # among which a `Range`, a `Glob` or a `Deletion` stands alone
    swept: bool = False


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"This grid has {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")


def parse(overrides: Overrides, *, lists_sweep: bool = False) -> dict[str, Axis]:
    """As in Hydra, the last override of a key wins."""
    axes: dict[str, Axis] = {}
    for each in overrides:
        if not isinstance(each, str | Mapping):
            raise UserError(f"An override is text such as 'seed=1' or a mapping, not {each!r}.")
        for axis in (
            [from_word(each)] if isinstance(each, str) else _from_mapping(each, lists_sweep)
        ):
            axes.pop(axis.key, None)
            axes[axis.key] = axis
    return axes


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def from_word(word: str) -> Axis:
    if re.search(r"=\d{1,3}(,\d{3})*,0\d\d(,\d{3})*$", word):
        raise UserError(f"In {word}, commas separate a sweep's values. Write 1_000 or 1e3.")
    try:
        (override,) = _parser().parse_overrides([word])
    except HydraException as error:
        raise UserError(
            f"Cannot read the override {word}: {str(error).splitlines()[0]}\n"
            "Write key=value, a list as [1,2], and text with special characters as \"key='a (b)'\"."
        ) from error
    key, swept = override.key_or_group, override.is_sweep_override()
    if override.package not in (None, key):
        raise UserError(f"{word} is not supported: a group cannot be moved. Write {key}=OPTION.")
    if override.is_delete():
        deletion = Deletion(override.value()) if "=" in word else Deletion()
        return Axis(key, word, [None if key in ALL_GROUPS else deletion])
    unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", word)
    if key not in ALL_GROUPS and re.search(r"[=,:\[]\s*None\s*([,\]}]|$)", unquoted):
        raise UserError(f"In {word}, None would be text. Write null, or quote it if you mean text.")
    values = _values(override, word)
    if _takes_text(key):
        values = _as_typed(values, word.partition("=")[2])
    return Axis(key, word, values, swept)


def _as_typed(values: list[Any], text: str) -> list[Any]:
    """Hydra would read sweep=2027_01 as the number 202701."""
    if len(values) == 1 and isinstance(values[0], list):
        return [_as_typed(values[0], text.strip(" []"))]
    parts = text.split(",")
    typed = parts if len(parts) == len(values) and "(" not in text else map(str, values)
    pairs = zip(values, typed, strict=True)
    return [part.strip() if isinstance(value, int | float) else value for value, part in pairs]


def _values(override: Override, word: str) -> list[Any]:
    value: Any = override.value()
    if isinstance(value, Glob) or not override.is_sweep_override():
        return [value]
    if override.is_interval_sweep():
        return [Range.between(value.start, value.end, value.tags, word)]
    if override.is_range_sweep():
        size = (value.stop - value.start) / value.step if value.step else 0
        check_size(math.ceil(min(size, 1e18)) if size > 0 else 0)
        if not size > 0:
            return []
    values = [_unquoted(each) for each in override.sweep_iterator()]
    if "log" in value.tags:
        raise UserError(f"In {word}, the tag log needs a range: write tag(log,interval(LOW,HIGH)).")
    return [Range(choices=values)] if "tune" in value.tags else values


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {_unquoted(key): _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def types_in(annotation: Any) -> set[Any]:
    """Such as {list, int, NoneType, ...} for `list[int] | None`."""
    inner = [part for part in get_args(annotation) if isinstance(part, type) or get_origin(part)]
    return {get_origin(annotation) or annotation}.union(*map(types_in, inner))


def _types_of(key: str) -> set[Any]:
    known = every_field() | fields_of(LaunchSettings)
    for launcher in (LocalLauncher, SlurmLauncher):
        known |= fields_of(launcher, "hydra.launcher.")
    return types_in(known[key].annotation) if key in known else set()


def _takes_text(key: str) -> bool:
    if key in ALL_GROUPS or key in ("hydra.run.dir", "hydra.sweep.dir"):
        return True
    return str in (types := _types_of(key)) and not types & {int, float, bool, dict}


def _from_mapping(
    mapping: Mapping[str, Any], lists_sweep: bool, prefix: str = ""
) -> Iterator[Axis]:
    for name, given in mapping.items():
        key = f"{prefix}{str(name).lstrip('+')}"
        if isinstance(given, Mapping) and (
            (not prefix and "." not in key) or key.startswith("hydra")
        ):
            yield from _from_mapping(given, lists_sweep, f"{key}.")
        elif isinstance(given, str) and (FUNCTION.fullmatch(given) or key in (*ALL_GROUPS, "seed")):
            yield from_word(f"{key}={given}")
        else:
            check_size(len(given) if isinstance(given, range) else 0)
            value = _data(given, key)
            swept = lists_sweep and isinstance(value, list) and key != "hydra.searchpath"
            if swept and list in _types_of(key):  # [64, 64] is one value of network.hidden.
                swept = any(item is None or isinstance(item, list | tuple) for item in value)
            values = value if swept else [value]
            yield Axis(key, f"{key}={','.join(map(spelled, values))}", values, swept)


def _data(value: Any, key: str) -> Any:
    """The value as something that `config.yaml` can hold."""
    if hasattr(value, "tolist") and not isinstance(value, type):  # numpy's numbers and arrays
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, Mapping):
        return {_data(name, key): _data(item, key) for name, item in value.items()}
    if isinstance(value, Sequence):
        return (tuple if isinstance(value, tuple) else list)(_data(item, key) for item in value)
    raise UserError(
        f"{key} holds a {type(value).__name__}, which config.yaml cannot store. "
        "Give numbers, text, paths, classes, and lists or mappings of those."
    )


def spelled(value: Any) -> str:
    """The value in Hydra's grammar."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{spelled(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if re.fullmatch(r"(?!(null|none$|true|false|inf|nan)$)[a-z_/][\w./:-]*", value, re.I | re.A):
        return value
    return "none" if value == "none" else "'" + value.replace("'", "\\'") + "'"
