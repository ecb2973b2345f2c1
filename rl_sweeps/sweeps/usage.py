"""Which of the user's modules and data files a module uses, as far as its source shows."""

import ast
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from rl_sweeps.sources import is_library
from rl_sweeps.sweeps.frozen import SYSTEM

REFERENCE = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")  # module:Class, or module:EnvId
PATTERN = re.compile(r"(\w[\w./-]*)?\*[\w.*/-]*\.\w+")  # such as levels/*.json
IMPORTING = ("import_module", "__import__")
NEVER_RUN = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


def locate(name: str) -> tuple[Path | None, list[str]]:
    """A module's file, and its folders if it is a package. Nothing is imported."""
    parent, _, last = name.rpartition(".")
    try:
        if parent:
            spec = PathFinder.find_spec(last, locate(parent)[1])
        else:
            spec = importlib.util.find_spec(name)
    except (ValueError, ImportError):  # __main__ has no spec
        spec = None
    if spec is None:
        return None, []
    file = Path(spec.origin).absolute() if spec.origin and spec.has_location else None
    return file, list(spec.submodule_search_locations or [])


def existing_files(names: Iterable[str], folder: Path) -> set[Path]:
    paths = (os.path.abspath(folder / os.path.expanduser(name)) for name in names)  # noqa: PTH100, PTH111
    found = (path for path in paths if os.path.isfile(path) and not path.startswith(SYSTEM))  # noqa: PTH113
    return {path for path in map(Path, found) if path.stat().st_size}  # An empty file is a flag.


def _running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    skipped = isinstance(node, ast.If) and ast.unparse(node.test) in NEVER_RUN
    for child in node.orelse if skipped else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _running_nodes(child)


def _called(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _text(node: ast.AST) -> str | None:
    """A string as a glob pattern, in which each gap of an f-string is a star."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part) or "*" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """Registering an env names a module without using it: the run's own env says which it uses."""
    registered = {id(n) for node in nodes if _called(node) == "register" for n in ast.walk(node)}
    for node in nodes:
        with suppress(ImportError):  # a relative import that leads out of its package
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Call) and _called(node) in IMPORTING and node.args:
                name = _text(node.args[0]) or "*"
                yield importlib.util.resolve_name(f".{name}" if name[0] == "*" else name, package)
            elif id(node) not in registered and (named := REFERENCE.fullmatch(_text(node) or "")):
                yield named[1]


def _expanded(name: str) -> list[str]:
    """A module, its parents, and for a name that is computed, all that it might be."""
    parts = name.split(".")
    names = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    plain = [each for each in names if "*" not in each]
    for folder in map(Path, locate(plain[-1])[1] if plain and "*" in name else []):
        files = (file.relative_to(folder).with_suffix("") for file in folder.rglob("*.py"))
        parent = name.partition("*")[0].rpartition(".")[0]
        plain += [".".join([parent, *f.parts]).removesuffix(".__init__") for f in sorted(files)]
    return plain


def mentioned_files(texts: set[str], folders: list[Path]) -> set[Path]:
    """The data that these strings name, alone or joined, beneath these folders or the launch's."""
    texts = {text for text in texts if 0 < len(text) < 256 and text.isprintable()}
    patterns = {re.sub(r"\*+|^(?=\.)", "*", text) for text in texts}  # ".json" ends a name too
    patterns = set(filter(PATTERN.fullmatch, patterns))
    found = existing_files(_leading_into(Path.cwd(), texts), Path.cwd())
    for _ in range(2):
        below = (f / text for f in folders for text in _leading_into(f, texts) if text[0].isalnum())
        folders = list({*folders, *filter(Path.is_dir, below)})
    for folder in folders:
        matches = (str(match) for pattern in patterns for match in folder.glob(pattern))
        found |= existing_files([*_leading_into(folder, texts), *matches], folder)
    return {path for path in found if path.suffix not in (".py", ".pyc")}


def _leading_into(folder: Path, texts: set[str]) -> list[str]:
    """One listing rules most strings out, where a shared file system is slow to try each."""
    names = {"", ".", "..", "~"}
    with suppress(OSError):
        names.update(path.name for path in folder.iterdir())
    return [text for text in texts if text.partition("/")[0] in names]


class Module(NamedTuple):
    file: Path
    imports: list[str]
    data: set[Path]


def _read(name: str, file: Path) -> Module:
    try:
        nodes = list(_running_nodes(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # such as a compiled module
        return Module(file, [], set())
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    folders = list(file.parents)[: package.count(".") + 1]
    imports = [each for found in _imports(nodes, package) for each in _expanded(found)]
    return Module(file, imports, mentioned_files(set(filter(None, map(_text, nodes))), folders))


def modules_behind(entry: str, known: dict[str, Module]) -> dict[str, Module]:
    """This module and all that it imports, short of installed libraries other than its own."""
    found: dict[str, Module] = {}
    waiting, seen = _expanded(entry), set()
    skips = cache(lambda top: top != entry.partition(".")[0] and is_installed(top))
    while waiting:
        name = waiting.pop()
        if name not in seen and not skips(name.partition(".")[0]) and (file := locate(name)[0]):
            found[name] = known.get(name) or _read(name, file)
            waiting += found[name].imports
        seen.add(name)
    return found


def is_installed(top_level_name: str) -> bool:
    file, folders = locate(top_level_name)
    return all(is_library(f"{place}/") for place in ([file] if file else folders))
