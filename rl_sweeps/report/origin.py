"""What a sweep's folder knows about its runs beyond their configs: names, code and tuning."""

import json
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
from rl_sweeps.runs.folder import MANIFEST, POLICY, read_json
from rl_sweeps.runs.inputs import Inputs
from rl_sweeps.runs.names import as_method, configs_in, lineage, names_in, searches_in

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
        self._digests: dict[tuple[str, str], str] = {}
        self._data = read(lambda path: Inputs(path).data(), sweep)
        everything = labels.shown(configs_in(sweep)) if self._data else ""
        self._unnamed = [file for file in self._data if not _names(everything, file)]
        if self._manifest.get("earlier_code"):
            problems.append(f"{sweep} was continued with edited code (allow_code_change=true).")

    def method(self, stem: str, settings: Settings) -> str:
        return (self._names.get(stem) or labels.names([settings])[0]).method

    def search(self, settings: Settings) -> Settings | None:
        return self._searches.get(lineage(settings)) if self._searches else None

    def compared(self, stem: str, settings: Settings) -> Settings:
        """An env's code and data join its protocol. A part's count between runs of that part."""
        compared = as_method(_completed(settings), self.search(settings))
        packages = self._manifest.get("code", {})
        recorded = self._manifest.get("code_of", {}).get(stem, {})
        code = {"rl_sweeps": packages.get("rl_sweeps", "")}
        for group in (*GROUPS, "init_from"):
            text = labels.shown([compared[group]])
            paths = sorted(set(IMPORT_PATH.findall(text)))
            # Format 1 has a digest for each package, and none for each group.
            named = sorted({re.split("[.:]", path)[0] for path in paths} & packages.keys())
            digest = recorded.get(group) or "".join(packages[name] for name in named)
            # Within a sweep, the code is the same, or the user has vouched for the edit.
            owner = labels.env_label(settings) * (group == "env"), ",".join(paths) or group
            digest = digest and self._digests.setdefault(owner, digest)
            # A file that no setting names may have been read by any of the user's code.
            files = [file for file in self._data if _names(text, file)]
            files += self._unnamed * bool(digest)
            data = {f"data.{file}": self._data[file] for file in files}
            if group == "env":
                compared["env"] = compared["env"] | _short({"code": digest} | data)
            else:
                code |= {owner[1]: digest} | data
        return compared | {"code": _short(code)}


def _names(text: str, file: str) -> bool:
    """Whether settings, as JSON, hold a path to this file, or to the run whose weights it has."""
    name = Path(file).parent.name if file.endswith(POLICY) else Path(file).name
    return bool(re.search(rf'["/]{re.escape(json.dumps(name)[1:-1])}/?"', text))


def _short(digests: dict[str, str]) -> dict[str, str]:
    """Each text is one digest of 16 digits, or several, or none."""
    return {
        name: "-".join(text[start : start + DIGITS] for start in range(0, len(text), 16))
        for name, text in digests.items()
        if text
    }
