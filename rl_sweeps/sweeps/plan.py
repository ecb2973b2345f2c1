"""A sweep's folder and its runs: found again, or created, with every config and input frozen."""

import hashlib
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_sweeps.composition.grid import Grid
from rl_sweeps.config.run import OPERATIONAL, RunConfig, slug
from rl_sweeps.config.validation import plain
from rl_sweeps.errors import UserError
from rl_sweeps.labels import env_label
from rl_sweeps.runs import folder as files
from rl_sweeps.runs.folder import MANIFEST, RunFolder, read_json, write_json
from rl_sweeps.runs.inputs import Inputs, name_of
from rl_sweeps.sweeps.fingerprint import Code, changed_code, fingerprint
from rl_sweeps.sweeps.origins import Twins, branch, training_identity

# All else stays as a run began with it, which may be what an older format meant by its command.
CHANGEABLE = (*OPERATIONAL, "eval", "steps", "episodes", "schedule_steps")


@dataclass(frozen=True)
class Run:
    config: RunConfig  # shared by its seeds
    seed: int
    folder: RunFolder
    origin: RunFolder | None = None  # whose training its new folder begins with

    def is_done(self) -> bool:
        try:
            if not self.folder.is_finished():
                return False
        except UserError as error:
            raise UserError(f"{error} Restore it, or delete it to train that run again.") from error
        return not self.config.eval.video or self.folder.settings()["eval"]["video"]


def by_config(runs: list[Run]) -> list[tuple[RunConfig, list[Run]]]:
    groups: dict[int, list[Run]] = {}
    for run in runs:
        groups.setdefault(id(run.config), []).append(run)
    return [(seeds[0].config, seeds) for seeds in groups.values()]


@dataclass(frozen=True)
class Plan:
    grid: Grid
    path: Path
    code: Code
    runs: list[Run]
    ignores_edits: bool = False  # It goes by the frozen inputs, and not by the user's files.

    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if not run.is_done()]

    def check_code(self) -> list[str]:
        """What has changed since the sweep began, if the user has allowed that."""
        edited = [] if self.ignores_edits else Inputs(self.path).edited()
        changed = changed_code(self.code.digests, self.path)
        changed += [each.name for each in edited if not (each.module and changed)]
        if changed and not self.grid.launch.allow_code_change:
            raise UserError(
                f"The code or data of {' and '.join(changed[:5])} has changed since {self.path} "
                "was launched, and going on would mix results. Choose one:\n"
                "  - launch with another sweep=NAME, or none, to train afresh in a new folder;\n"
                "  - restore the files and run this command again;\n"
                "  - add allow_code_change=true, if the edit cannot affect results."
            )
        return changed

    def freeze(self, runs: list[Run], command: str | None) -> None:
        """Write the manifest, the inputs and these runs' configs. Workers read nothing else."""
        inputs = Inputs(self.path)
        manifest = read_json(self.path / MANIFEST) or {}
        if self.check_code():
            manifest.setdefault("earlier_code", []).append(manifest.get("code", {}) | inputs.data())
            if not self.ignores_edits:
                inputs.refresh()
        write_json(self.path / MANIFEST, self._brought_up_to_date(manifest, runs, command))
        modules = {module.file: name for name, module in self.code.modules.items()}
        for path in [*modules, *sorted(self.code.data)] if runs else []:
            if not inputs.find(path):
                inputs.freeze(path, modules.get(path))
        for config, seeds in by_config(runs):
            settings = plain(config) | {"sweep": self.path.name}
            for run in seeds:
                _write(run, settings | {"seed": run.seed})

    def _brought_up_to_date(
        self, manifest: dict[str, Any], runs: list[Run], command: str | None
    ) -> dict[str, Any]:
        code_of = manifest.get("code_of", {})
        for config, seeds in by_config(runs):
            known = self.code.by_stem.get(config.stem())
            for run in seeds:
                if found := known or code_of.get((run.origin or run.folder).stem):
                    code_of[run.folder.stem] = found
        commands = filter(None, [*manifest.get("commands", []), command])
        return manifest | {
            "format_version": files.FORMAT_VERSION,
            "code": manifest.get("code", {}) | self.code.digests,
            "code_of": code_of,
            "commands": list(dict.fromkeys(commands)),
            "left_out": manifest.get("left_out", {}) | self.grid.left_out,
            "launched_from": str(Path.cwd()),
            "launched_into": name_of(self.path.resolve()),
        }


def _write(run: Run, settings: dict[str, Any]) -> None:
    origin = None if run.folder.path.exists() else run.origin
    if ((begun := origin or run.folder) / files.METRICS).exists() and (
        begun / files.CONFIG
    ).exists():
        settings = begun.settings() | {key: settings[key] for key in CHANGEABLE}
    if origin:
        branch(origin, run.folder, settings)
        return
    if run.folder.is_finished() and not run.is_done():  # It only lacks its video.
        (run.folder / files.RESULT).replace(run.folder / files.TRAINED)
    run.folder.write_config(settings)


def _derived_path(home: Path, grid: Grid, code: Code) -> Path:
    """Readable, and the same exactly when the training (seeds aside), code and data are."""
    configs = list(grid.configs.values())
    envs = sorted({env_label(config.model_dump()) for config in configs})
    algos = sorted({config.algo.name for config in configs})
    words = [
        "-".join(names) if len(names) <= 2 else f"{len(names)}_{plural}"
        for names, plural in ((envs, "envs"), (algos, "algos"))
    ]
    start = slug(configs[0].experiment or "-".join(words))
    contents: list[Any] = [sorted({*map(training_identity, configs)}), sorted(code.digests.items())]
    if grid.tuning:
        start, contents = f"{start}-tuned", [*contents, grid.tuning.digest()]
    # Only a sweep knows which data its training read, so each version of the data is asked in turn.
    digests = (hashlib.sha256(json.dumps([contents, n]).encode()) for n in itertools.count())
    paths = (home / f"{start}-{digest.hexdigest()[:8]}" for digest in digests)
    return next(path for path in paths if not Inputs(path).edited())


def _check_start(config: RunConfig) -> None:
    if config.init_from and not (Path(config.init_from).expanduser() / files.POLICY).is_file():
        raise UserError(
            f"init_from={config.init_from} has no {files.POLICY}. Give the folder of a finished "
            "run, which is one of those inside a sweep's."
        )


def make_plan(grid: Grid) -> Plan:
    code, home = fingerprint(grid.configs.values()), Path(grid.launch.output_dir).expanduser()
    path = home / grid.launch.sweep if grid.launch.sweep else _derived_path(home, grid, code)
    runs, twins = [], Twins(path)
    for identity, config in grid.configs.items():
        stem, is_trial = config.stem(), config.stage == "tuning"
        filmed, others = twins.stems(config) if path.exists() and not is_trial else (stem, [])
        for seed in grid.seeds[identity]:
            folder = RunFolder(path / (files.TRIALS if is_trial else "") / f"{stem}-seed{seed}")
            twin = RunFolder(path / f"{filmed}-seed{seed}")
            if folder.path.exists():
                runs.append(Run(config, seed, folder))
            elif filmed not in code.by_stem and twin.path.exists():  # A video changes no score.
                runs.append(Run(config, seed, twin))
            else:
                _check_start(config)
                runs.append(Run(config, seed, folder, twins.most_advanced(others, seed)))
    return Plan(grid, path, code, runs)
