"""Hydra's `${...}`, resolved once when a launch is planned."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_sweeps.composition.tree import Tree, nested
from rl_sweeps.errors import UserError


def map_text(value: Any, change: Any, path: tuple[Any, ...] = ()) -> Any:
    """The same data, with `change(text, path)` in place of each text that has a `${`."""
    if isinstance(value, dict):
        return {key: map_text(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_text(item, change, (*path, i)) for i, item in enumerate(value))
    return change(value, path) if isinstance(value, str) and "${" in value else value


def escaped(value: Any) -> Any:
    """Data that was resolved before, in a form that resolves to itself."""
    return map_text(value, lambda text, _: text.replace("${", r"\${"))


class Resolver:
    """One for a launch, so that `${now:...}` is the same time in all of it."""

    def __init__(self) -> None:
        self._earlier = OmegaConf.create()

    def __call__(self, settings: Tree, *contexts: Tree) -> Tree:
        """Names are looked up in the settings, and then in the contexts from last to first."""
        if "${" not in repr(settings):
            return settings
        own = {"hydra": {"runtime": {"cwd": str(Path.cwd())}, "job": {"name": "rl-sweeps"}}}
        whole = nested(item for tree in (own, *contexts, settings) for item in tree.items())
        # The resolver `hydra:` works only inside a Hydra job, and reads the same node.
        whole = map_text(whole, lambda text, _: text.replace("${hydra:", "${hydra."))
        try:
            root = OmegaConf.create(whole, flags={"allow_objects": True})
            OmegaConf.copy_cache(self._earlier, root)
            resolved = map_text(settings, lambda _, path: _read(root, path))
        except OmegaConfBaseException as error:
            reason = str(error.msg or error).splitlines()[0]
            raise UserError(f"Cannot resolve {error.full_key}: {reason}") from error
        self._earlier = root
        return resolved


def _read(node: Any, path: tuple[Any, ...]) -> Any:
    for step in path:
        node = node[step]
    is_container = isinstance(node, DictConfig | ListConfig)
    return OmegaConf.to_container(node, resolve=True) if is_container else node
