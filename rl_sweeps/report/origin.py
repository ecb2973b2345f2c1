"""What a sweep's folder knows about its runs beyond their configs: names, code and tuning."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rl_sweeps import labels
from rl_sweeps.config.run import GROUPS, RunConfig
from rl_sweeps.errors import UserError
from rl_sweeps.labels import Settings
from rl_sweeps.runs.folder import MANIFEST, read_json
from rl_sweeps.runs.names import as_method, lineage, names_in, searches_in

IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w./-]*")
DIGITS = 6  # of a digest


@cache
def _defaults(model: type[BaseModel]) -> Settings:
    optional = [name for name, field in model.model_fields.items() if not field.is_required()]
    return model.model_construct().model_dump(mode="json", include=set(optional))


@cache
def _option_defaults(group: str, kind: str) -> Settings:
    """A user's class is not imported, so that a report needs none of their code."""
    option = GROUPS[group].kinds().get(kind)
    return _defaults(option) if option else {}


def _completed(settings: Settings) -> Settings:
    """A config that is older than a setting trained as that setting's default does."""
    completed = _defaults(RunConfig) | settings
    completed["eval"] = _defaults(RunConfig)["eval"] | settings["eval"]
    for group in GROUPS:
        completed[group] = _option_defaults(group, completed[group]["kind"]) | completed[group]
    return completed


class Origin:
    def __init__(self, sweep: Path, problems: list[str]) -> None:
        def read(reader: Callable[[Path], Any], path: Path) -> dict[str, Any]:
            try:
                return reader(path) or {}
            except UserError as error:
                problems.extend([str(error)] * (str(error) not in problems))
                return {}

        self._manifest = read(read_json, sweep / MANIFEST)
        self._names = read(names_in, sweep)
        self._searches = read(searches_in, sweep)
        if self._manifest.get("earlier_code"):
            problems.append(f"{sweep} was continued with edited code (allow_code_change=true).")

    def method(self, stem: str, settings: Settings) -> str:
        return (self._names.get(stem) or labels.names([settings])[0]).method

    def search(self, settings: Settings) -> Settings | None:
        return self._searches.get(lineage(settings)) if self._searches else None

    def compared(self, stem: str, settings: Settings) -> Settings:
        """An env's code joins its protocol. A part's code counts between runs of that part."""
        compared = as_method(_completed(settings), self.search(settings))
        packages = self._manifest.get("code", {})
        recorded = self._manifest.get("code_of", {}).get(stem, {})
        code = {"rl_sweeps": recorded.get("rl_sweeps") or packages.get("rl_sweeps")}
        for group in GROUPS:
            paths = sorted(set(IMPORT_PATH.findall(labels.shown(compared[group]))))
            # Format 1 has a digest for each package, and none for each group.
            named = sorted({re.split("[.:]", path)[0] for path in paths} & packages.keys())
            digest = recorded.get(group) or "".join(packages[name] for name in named)
            if group != "env":
                code[",".join(paths) or group] = digest
            elif digest:
                compared["env"] = compared["env"] | {"code": _short(digest)}
        return compared | {"code": {owner: _short(d) for owner, d in code.items() if d}}


def _short(digests: str) -> str:
    return "-".join(digests[start : start + DIGITS] for start in range(0, len(digests), 16))
