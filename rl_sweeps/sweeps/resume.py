"""Finish a sweep from its own folder, train it on to a larger budget, or drop its checkpoints."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from rl_sweeps.composition.grid import Grid, launch_only
from rl_sweeps.composition.overrides import parse
from rl_sweeps.composition.tree import assign
from rl_sweeps.config.run import RunConfig
from rl_sweeps.config.validation import validated
from rl_sweeps.errors import UserError
from rl_sweeps.labels import counted
from rl_sweeps.runs.ending import drop_checkpoints
from rl_sweeps.runs.folder import CONFIG, MANIFEST, RunFolder, find_runs, read_json
from rl_sweeps.runs.inputs import Inputs
from rl_sweeps.runs.names import TUNING
from rl_sweeps.sweeps import tuning
from rl_sweeps.sweeps.display import console
from rl_sweeps.sweeps.fingerprint import OURS, SCRIPT, changed_code, fingerprint
from rl_sweeps.sweeps.frozen import frozen_inputs
from rl_sweeps.sweeps.launch import launch
from rl_sweeps.sweeps.plan import Plan, Run, make_plan


def resume(path: Path, words: Sequence[str]) -> tuning.Launched:
    """`path` is a sweep or one of its runs. The words are launch-wide settings, and a budget."""
    sweep, folders = _contents(path.resolve())
    manifest, tuned = read_json(sweep / MANIFEST) or {}, read_json(sweep / TUNING)
    if any(name.startswith(SCRIPT) for name in manifest.get("code", {})):
        raise UserError(f"A script or notebook defines parts of {path}. Run that again instead.")
    budgets, changes, launch_words = _sorted_out(words)
    grid = _grid(sweep, launch_words, is_sweep=len(folders) > 1)
    frozen = _has_frozen_inputs(manifest, folders) and not grid.launch.allow_code_change
    with ExitStack() as stack:
        stack.enter_context(chdir(_launch_folder(sweep, manifest)))
        sys.path += [folder for folder in _import_roots(sweep) if folder not in sys.path]
        if frozen:
            _mention_edits(sweep)
            stack.enter_context(frozen_inputs(sweep))
        if tuned and not budgets:
            if changes:
                raise UserError(f"To change {next(iter(changes))} in tuning, launch it again.")
            plan_of = _frozen_plan if frozen else make_plan
            plan, outcomes = tuning.resume(sweep, grid.launch, grid.launcher, plan_of)
            grown = set(folders) - {run.folder for run in plan.runs}
            if plan.unfinished() or all(folder.is_finished() for folder in grown):
                return plan, outcomes
        elif tuned and not folders:
            raise UserError(f"{path} is still tuning. Resume it without a budget first.")
        runs = _stored_runs(folders, changes)
        runs = _grown(runs, budgets) if budgets else runs
        for run in runs:
            grid.configs[run.folder.stem] = run.config
        for config in grid.configs.values():
            config.algo.check(config, config.spec)
        code = fingerprint([] if frozen else grid.configs.values())
        if manifest.get("format_version") == 1 and changed_code(code.digests, sweep) == [OURS]:
            console.print("An earlier release began this sweep. sweep.json records the upgrade.")
            grid.launch = grid.launch.model_copy(update={"allow_code_change": True})
        plan = Plan(grid, sweep, code, runs, ignores_edits=frozen)
        return plan, launch(plan, None)


def _contents(path: Path) -> tuple[Path, list[RunFolder]]:
    """The sweep, and its runs but for the trials, which tuning looks after."""
    if (path / TUNING).exists():
        return path, [RunFolder(config.parent) for config in sorted(path.glob(f"*/{CONFIG}"))]
    folders = find_runs(path)
    sweep, *others = sorted({folder.sweep for folder in folders})
    if others:
        raise UserError(f"{path} holds {len(others) + 1} sweeps. Give one, such as {sweep}.")
    return sweep, [folder for folder in folders if folder.path.parent == sweep]


def _sorted_out(words: Sequence[str]) -> tuple[dict[str, int], dict[str, Any], list[str]]:
    """The budgets, the changes to how runs are executed, and the words for the launch."""
    budgets, changes, rest = {}, {}, []
    for key, axis in parse(words).items():
        value: Any = axis.values[0] if len(axis.values) == 1 else axis.values
        if key in ("sweep", "output_dir", "experiment"):
            raise UserError(f"A sweep is resumed as it is and where it is. Leave out {key}.")
        if key in ("steps", "episodes"):
            if type(value) not in (int, float) or value < 1 or value % 1:
                raise UserError(f"{axis.text} is not valid: give one whole number, 1 or more.")
            budgets[key] = int(value)
        elif key.partition(".")[0] in ("device", "capture", "checkpoint", "wandb"):
            changes[key] = value
        else:
            rest.append(axis.text)
    return budgets, changes, rest


def _grid(sweep: Path, words: list[str], *, is_sweep: bool) -> Grid:
    settings, launcher = launch_only(words)
    settings = settings.model_copy(update={"sweep": sweep.name, "output_dir": str(sweep.parent)})
    return Grid(settings, launcher, is_sweep)


def _has_frozen_inputs(manifest: dict[str, Any], folders: list[RunFolder]) -> bool:
    """Format 1 froze none."""
    stems = manifest.get("code_of")
    return stems is not None and all(f.stem in stems or f.is_finished() for f in folders)


def _mention_edits(sweep: Path) -> None:
    if edited := Inputs(sweep).edited():
        console.print(
            f"Going on with frozen copies of {', '.join(each.name for each in edited[:5])}. "
            "To use your edits instead, add allow_code_change=true."
        )


def _frozen_plan(grid: Grid) -> Plan:
    plan = make_plan(grid)
    code = replace(fingerprint([]), by_stem=plan.code.by_stem)
    return replace(plan, code=code, ignores_edits=True)


def _launch_folder(sweep: Path, manifest: dict[str, Any]) -> Path:
    """Where relative paths start from, also if the project has been moved with its outputs."""
    place = Path(manifest.get("launched_into", "/")).parts
    if sweep.parts[-len(place) :] == place != sweep.parts:
        return sweep.parents[len(place) - 1]
    recorded = Path(manifest.get("launched_from", "."))
    return recorded if recorded.is_dir() else Path.cwd()


def _import_roots(sweep: Path) -> list[str]:
    modules = ((each.live, each.module) for each in Inputs(sweep).all() if each.module)
    roots = (file.parents[name.count(".") + (file.stem == "__init__")] for file, name in modules)
    return list(dict.fromkeys(map(str, [Path.cwd(), *roots])))


def _stored_runs(folders: list[RunFolder], changes: dict[str, Any]) -> list[Run]:
    configs: dict[str, RunConfig] = {}
    runs = []
    for folder in folders:
        settings = folder.settings()
        seed = settings.pop("seed")
        if (key := repr(settings)) not in configs:
            for name, value in changes.items():
                assign(settings, name, value)
            configs[key] = validated(settings)
        runs.append(Run(configs[key], seed, folder))
    return runs


def _longer(config: RunConfig, budgets: dict[str, int]) -> RunConfig | None:
    """Schedules that were spread over the old budget stay where it left them."""
    unit = next((unit for unit in budgets if getattr(config, unit)), None)
    if unit is None or config.budget > budgets[unit]:
        return None
    if config.budget == budgets[unit]:
        return config
    follows = config.algo.schedules_follow_budget(config)
    horizon = config.horizon if follows else config.schedule_steps
    return validated(dict(config) | {unit: budgets[unit], "schedule_steps": horizon})


def _grown(runs: list[Run], budgets: dict[str, int]) -> list[Run]:
    """Each run at the new budget, which begins with the longest of those that lead to it."""
    distinct = {id(run.config): run.config for run in runs}
    longer = {key: _longer(config, budgets) for key, config in distinct.items()}
    stems = {key: config.stem() for key, config in longer.items() if config}
    grown: dict[tuple[str, int], Run] = {}
    for run in sorted(runs, key=lambda run: (_reach(run), run.config.budget)):
        if config := longer[id(run.config)]:
            stem = stems[id(run.config)]
            folder = RunFolder(run.folder.sweep / f"{stem}-seed{run.seed}")
            longest = run if config is run.config else Run(config, run.seed, folder, run.folder)
            grown[stem, run.seed] = longest
    if not grown:
        wanted = " or ".join(f"{budget:,} {unit}" for unit, budget in budgets.items())
        raise UserError(
            f"No run here has a budget below {wanted}. Give a larger one, as steps=N for neural "
            "learners and as episodes=N for tabular ones."
        )
    for origin in (run.origin for run in grown.values() if not run.folder.path.exists()):
        if origin and origin.is_finished() and not origin.checkpoints():
            raise UserError(
                f"{origin.path} kept no checkpoint, so it cannot be trained on. Launch the larger "
                "budget afresh, or begin with its weights through init_from=RUN."
            )
    return sorted(grown.values(), key=lambda run: (run.folder.stem, run.seed))


def _reach(run: Run) -> int:
    return max(run.folder.checkpoints(), default=0)


def prune(path: Path) -> str:
    finished = [folder for folder in find_runs(path) if folder.is_finished()]
    sizes = list(filter(None, map(drop_checkpoints, finished)))
    runs = counted(len(sizes), "finished run")
    return f"Deleted {decimal(sum(sizes))} of checkpoints from {runs}."
