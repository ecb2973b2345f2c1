"""What trains a config: this package's code, and the user's own code and data."""

import hashlib
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rl_sweeps.config.option import Option
from rl_sweeps.config.run import RunConfig
from rl_sweeps.runs.folder import MANIFEST, POLICY, read_json
from rl_sweeps.runs.record import LIBRARIES, Mishap
from rl_sweeps.sources import digest, training_sources
from rl_sweeps.sweeps.process import CALLER
from rl_sweeps.sweeps.rehearsal import rehearse_imports
from rl_sweeps.sweeps.script import Script
from rl_sweeps.sweeps.usage import (
    REFERENCE,
    Module,
    existing_files,
    is_installed,
    mentioned_files,
    modules_behind,
)

OURS = "rl_sweeps"
SCRIPT = "__main__"


@cache
def package_digest() -> str:
    return digest(training_sources())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def named_files(config: RunConfig) -> set[Path]:
    """The files that a config's options name."""
    fields = [option.model_dump(exclude={"name", "kind"}) for option in config.options.values()]
    return existing_files(_strings(fields), Path.cwd())


def _registered_by_hand(option: Option) -> Any:
    """The registration of an env that no import would bring back in another process."""
    if option.kind != "gym" or ":" in (name := getattr(option, "id", "")):
        return None
    import gymnasium.envs

    stock = f'"{name}"' in Path(gymnasium.envs.__file__).read_text()
    return None if stock else gymnasium.registry.get(name)


def _script_objects(option: Option, references: list[str]) -> dict[str, Any]:
    found = {}
    if registration := _registered_by_hand(option):
        found[f"{SCRIPT}:{registration.id}"] = registration
    for reference in references:
        module, _, name = reference.partition(":")
        if module == SCRIPT:
            registry = getattr(sys.modules.get("gymnasium"), "registry", {})
            found[reference] = registry.get(name) or pkgutil.resolve_name(reference)
    return found


@dataclass
class Code:
    digests: dict[str, str]  # of rl_sweeps, and of each module or script's object that is named
    by_stem: dict[str, dict[str, str]] = field(default_factory=dict)  # each config's, by group
    modules: dict[str, Module] = field(default_factory=dict)
    named: set[Path] = field(default_factory=set)  # data that settings or a script name

    @property
    def data(self) -> set[Path]:
        """A file that changed while the env was being tried out is that env's log."""
        files = self.named.union(*(module.data for module in self.modules.values()))
        return {file for file in files if not CALLER.is_newer_than_launch(file)}

    @property
    def in_script(self) -> bool:
        """Whether some of it exists only in the launching process."""
        return any(name.startswith(SCRIPT) for name in self.digests)

    def stale_modules(self) -> list[str]:
        """Those that this process may have imported before they, or their data, were edited."""
        return sorted(
            name
            for name, module in self.modules.items()
            if any(CALLER.may_predate(name, file) for file in (module.file, *module.data))
        )

    def add(self, config: RunConfig) -> None:
        groups = {OURS: self.digests[OURS]}
        for group, option in config.options.items():
            references = list(filter(REFERENCE.fullmatch, _strings(option.model_dump())))
            modules = {reference.partition(":")[0] for reference in references}
            modules.update(config.env.user_modules() if group == "env" else ())
            digests = [self._of_module(name) for name in sorted(modules) if _is_users(name)]
            digests += [
                self._of_object(*each) for each in _script_objects(option, references).items()
            ]
            if digests := list(filter(None, digests)):
                groups[group] = _combined(digests)
        self.by_stem[config.stem()] = groups
        self.named |= named_files(config)
        if config.init_from:
            self.named |= existing_files([f"{config.init_from}/{POLICY}"], Path.cwd())

    def _of_module(self, name: str) -> str | None:
        if name not in self.digests and (found := self.use([name])):
            self.digests[name] = found
        return self.digests.get(name)

    def _of_object(self, name: str, thing: Any) -> str:
        if name not in self.digests:
            script = Script(thing)
            own = [
                module for module in script.modules if not is_installed(module.partition(".")[0])
            ]
            self.digests[name] = _combined([script.digest, self.use(filter(_is_users, own))])
            home = Path(getattr(sys.modules[SCRIPT], "__file__", "./_")).absolute().parent
            self.named |= mentioned_files(script.texts, [home])
        return self.digests[name]

    def use(self, modules: Iterable[str]) -> str | None:
        """Count these and what they import, and give their digest if any has a file."""
        used: dict[str, Module] = {}
        for name in modules:
            used |= modules_behind(name, self.modules)
        self.modules |= used
        return digest(module.file for module in used.values()) if used else None

    def add_what_imports_read(self) -> None:
        """The source does not show a name that is computed."""
        read, written = rehearse_imports({name: each.file for name, each in self.modules.items()})
        self.use(each.module for each in read if each.module)
        data = {Path(each.path) for each in read if not each.module}
        data = set(filter(Path.exists, data)) - {each.file for each in self.modules.values()}
        for name, module in self.modules.items():
            self.modules[name] = module._replace(data=(module.data | data) - written)


def _is_users(module: str) -> bool:
    """Results record the versions of our own libraries."""
    top = module.partition(".")[0]
    return top not in (OURS, SCRIPT, *LIBRARIES) and top not in sys.stdlib_module_names


def _combined(digests: list[Any]) -> str:
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:16]


def fingerprint(configs: Iterable[RunConfig]) -> Code:
    code, may_fork = Code({OURS: package_digest()}), True
    for config in configs:
        code.add(config)
        may_fork &= getattr(config.env, "isolate", None) is not False
    if may_fork:
        code.add_what_imports_read()
    # What trains is then whatever this process holds, which no other may take for the files.
    if code.in_script and (stale := code.stale_modules()):
        loaded = [os.getpid(), *(id(sys.modules[name].__spec__) for name in stale)]
        code.digests[f"{SCRIPT}, with its {', '.join(stale)}"] = _combined(loaded)
    return code


def changed_code(digests: dict[str, str], sweep: Path) -> list[str]:
    manifest = read_json(sweep / MANIFEST) or {}
    if manifest.get("format_version") == 1:  # It took each of the user's packages whole.
        packages = {name.partition(".")[0] for name in digests if name != OURS}
        whole = {name: Code({}).use([f"{name}.*"]) or "" for name in sorted(packages)}
        digests = {OURS: digests[OURS]} | whole
    recorded = manifest.get("code", {})
    return [name for name, now in digests.items() if recorded.get(name, now) != now]


def verify_package(sweep: Path) -> None:
    if changed_code({OURS: package_digest()}, sweep):
        raise Mishap(
            "The code of rl_sweeps was edited after this sweep was launched, so this run did not "
            "start. Restore the code and run the same command, or launch anew."
        )
