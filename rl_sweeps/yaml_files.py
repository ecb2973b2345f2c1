"""YAML that gives back exactly what was put in: tuples stay tuples, and no key hides another."""

import re
from pathlib import Path
from typing import Any

import yaml

from rl_sweeps.errors import UserError

TAG = "tag:yaml.org,2002:"


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := (key.tag, str(key.value))) in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} sets '{key.value}' again. Keep one of the two.")
            seen.add(name)
        return super().construct_mapping(node, deep)


class _HandwrittenLoader(_Loader):
    """As in Hydra, 1e-3 is a number and a date is text. So is 12:00:00, which is not base 60."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _as_tuple(loader: Any, node: Any) -> tuple[Any, ...]:
    return tuple(loader.construct_sequence(node, deep=True))


def _as_int_or_time(loader: Any, node: Any) -> int | str:
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


_Loader.add_constructor(f"{TAG}python/tuple", _as_tuple)
_Dumper.add_representer(
    tuple, lambda dumper, items: dumper.represent_sequence(f"{TAG}python/tuple", items)
)
for _class in (_HandwrittenLoader, _Dumper):  # The dumper then quotes text that looks like this.
    _class.add_implicit_resolver(
        f"{TAG}float", re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$"), list("-+0123456789")
    )
_HandwrittenLoader.add_constructor(f"{TAG}timestamp", lambda _, node: node.value)
_HandwrittenLoader.add_constructor(f"{TAG}int", _as_int_or_time)


def read_yaml(path: Path, *, handwritten: bool = False) -> dict[str, Any]:
    """The mapping in a file. Only a handwritten one may be empty."""
    try:
        value = yaml.load(path.read_bytes(), _HandwrittenLoader if handwritten else _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    if value is None and handwritten:
        return {}
    if not isinstance(value, dict):
        raise UserError(f"{path} is damaged: it holds no settings.")
    return value


def yaml_text(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
