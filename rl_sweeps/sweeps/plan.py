"""A sweep's folder and its runs: found again, or created, with every config frozen."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from rl_sweeps.composition.grid import Grid
from rl_sweeps.config.run import RunConfig, slug
from rl_sweeps.errors import UserError
from rl_sweeps.labels import env_label
from rl_sweeps.runs.folder import FORMAT_VERSION, MANIFEST, RunFolder, read_json, write_json
from rl_sweeps.sweeps.fingerprint import changed_packages, fingerprint


@dataclass(frozen=True)
class Run:
    config: RunConfig  # shared by its seeds
    seed: int
    folder: RunFolder


def by_config(runs: list[Run]) -> list[tuple[RunConfig, list[Run]]]:
    groups: dict[int, list[Run]] = {}
    for run in runs:
        groups.setdefault(id(run.config), []).append(run)
    return [(seeds[0].config, seeds) for seeds in groups.values()]


@dataclass(frozen=True)
class Plan:
    grid: Grid
    path: Path
    code: dict[str, str]
    runs: list[Run]

    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if not _is_finished(run.folder)]

    def check_code(self) -> list[str]:
        """The packages that changed since the sweep began, if the user has allowed that."""
        changed = changed_packages(self.code, self.path)
        if changed and not self.grid.launch.allow_code_change:
            raise UserError(
                f"The code of {' and '.join(changed)} has changed since {self.path} was launched, "
                "and going on would mix results. Choose one:\n"
                "  - give another sweep=NAME, or none, to train afresh in a new folder;\n"
                "  - restore the code and run this command again;\n"
                "  - add allow_code_change=true, if the edit cannot affect results."
            )
        return changed

    def freeze(self, runs: list[Run], command: str) -> None:
        """Write the manifest and these runs' configs. Workers read nothing else."""
        changed = self.check_code()
        manifest = read_json(self.path / MANIFEST) or {"format_version": FORMAT_VERSION}
        earlier = manifest.get("code", {})
        if changed:
            manifest.setdefault("earlier_code", []).append(earlier)
        manifest["code"] = earlier | self.code
        manifest["commands"] = list(dict.fromkeys([*manifest.get("commands", []), command]))
        manifest["left_out"] = manifest.get("left_out", {}) | self.grid.left_out
        write_json(self.path / MANIFEST, manifest)
        for config, seeds in by_config(runs):
            settings = config.model_dump(mode="json") | {"sweep": self.path.name}
            for run in seeds:
                run.folder.write_config(settings | {"seed": run.seed})


def _is_finished(folder: RunFolder) -> bool:
    try:
        return folder.is_finished()
    except UserError as error:
        raise UserError(f"{error} Restore it, or delete it to train that run again.") from error


def _derived_name(grid: Grid, code: dict[str, str]) -> str:
    """Readable, and the same exactly when the configs (seeds aside) and the code are."""
    configs = list(grid.configs.values())
    envs = sorted({env_label(config.model_dump()) for config in configs})
    algos = sorted({config.algo.name for config in configs})
    words = [
        "-".join(names) if len(names) <= 2 else f"{len(names)}_{plural}"
        for names, plural in ((envs, "envs"), (algos, "algos"))
    ]
    digest = hashlib.sha256(json.dumps([sorted(grid.configs), code]).encode()).hexdigest()
    return f"{slug(configs[0].experiment or '-'.join(words))}-{digest[:8]}"


def make_plan(grid: Grid) -> Plan:
    code = fingerprint(grid.configs.values())
    path = Path(grid.launch.output_dir).expanduser() / (
        grid.launch.sweep or _derived_name(grid, code)
    )
    runs = []
    for identity, config in grid.configs.items():
        stem = config.stem()
        runs += [Run(config, s, RunFolder(path / f"{stem}-seed{s}")) for s in grid.seeds[identity]]
    return Plan(grid, path, code, runs)
