"""Nested settings, reached by dotted names."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rl_sweeps.errors import UserError

Tree = dict[str, Any]
ABSENT: Any = object()


def leaves(tree: Mapping[Any, Any], depth: int = 2) -> Iterator[tuple[str, Any]]:
    """Each dotted name and value. A run's fields are two levels deep, and below that is data."""
    for name, value in tree.items():
        if isinstance(value, dict) and (below := depth - 1 - str(name).count(".")) > 0:
            yield from ((f"{name}.{key}", item) for key, item in leaves(value, below))
        else:
            yield str(name), value


def field_of(key: str) -> str:
    """`env.kwargs` for `env.kwargs.length`."""
    return ".".join(key.split(".")[:2])


def lookup(tree: Any, key: str, default: Any = ABSENT) -> Any:
    for name in key.split("."):
        if not isinstance(tree, dict) or name not in tree:
            return default
        tree = tree[name]
    return tree


def assign(tree: Tree, key: str, value: Any) -> None:
    """As in Hydra, a mapping is merged into the one that is there."""
    *sections, name = key.split(".")
    for section in sections:
        if tree.get(section) is None:
            tree[section] = {}
        if not isinstance(tree := tree[section], dict):
            raise UserError(f"Cannot set {key}: {section} has no fields. Give its whole value.")
    _merge(tree, {name: value})


def _merge(tree: Tree, later: Tree) -> None:
    for name, value in later.items():
        if isinstance(value, dict) and isinstance(tree.get(name), dict):
            _merge(tree[name], value)
        elif value != "???" or name not in tree:  # Hydra's mark for a value yet to be given
            tree[name] = copy.deepcopy(value)


def nested(pairs: Iterable[tuple[str, Any]]) -> Tree:
    tree: Tree = {}
    for key, value in pairs:
        assign(tree, key, value)
    return tree
