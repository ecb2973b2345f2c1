"""Digests of the code that trains a config: this package's, and the user's own components'."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from rl_sweeps.config.run import RunConfig
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import MANIFEST, read_json
from rl_sweeps.sources import digest, training_sources

LIBRARY_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}


def _sources(top_level_name: str) -> list[Path]:
    try:
        spec = importlib.util.find_spec(top_level_name)
    except ValueError:  # __main__ has no spec
        return []
    if spec is None:
        return []
    if spec.submodule_search_locations:
        return [
            path for root in spec.submodule_search_locations for path in Path(root).rglob("*.py")
        ]
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def _imported_by(path: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}


def _is_library(name: str) -> bool:
    spec = None if name == "__main__" else importlib.util.find_spec(name)
    places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
    parents = {parent for place in places if place for parent in Path(place).parents}
    return name == "rl_sweeps" or bool(parents & LIBRARY_FOLDERS)


@cache
def package_digest(name: str) -> str:
    """Of a whole package, and of whatever it imports that is not an installed library."""
    if name == "rl_sweeps":
        return digest(training_sources())
    seen, waiting, paths = {name}, [name], []
    while waiting:
        for path in _sources(waiting.pop()):
            paths.append(path)
            fresh = _imported_by(path) - seen
            seen |= fresh
            waiting += [other for other in fresh if not _is_library(other)]
    return digest(paths)


def fingerprint(configs: Iterable[RunConfig]) -> dict[str, str]:
    """A digest for each top-level package that these configs run."""
    modules = {"rl_sweeps"}
    for config in configs:
        modules.update(config.env.user_modules())
        modules.update(o.kind.partition(":")[0] for o in config.options.values() if not o.built_in)
    return {name: package_digest(name) for name in sorted({m.partition(".")[0] for m in modules})}


def changed_packages(code: dict[str, str], sweep: Path) -> list[str]:
    recorded = (read_json(sweep / MANIFEST) or {}).get("code", {})
    return [name for name, now in code.items() if recorded.get(name, now) != now]


def verify_code(config: RunConfig, sweep: Path) -> None:
    if changed := changed_packages(fingerprint([config]), sweep):
        raise UserError(
            f"The code of {' and '.join(changed)} was edited after this sweep was launched, so "
            "this run did not start. Restore the code and run the same command, or launch anew."
        )
