"""What a launch prints before it starts and after it ends."""

import shlex
import statistics
from typing import Any

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.labels import counted, label, place_names, place_title, varying_settings
from rl_sweeps.sweeps.display import console, table
from rl_sweeps.sweeps.machine import gigabytes
from rl_sweeps.sweeps.packing import Pack, run_bytes
from rl_sweeps.sweeps.plan import Plan, Run, by_config
from rl_sweeps.sweeps.slurm import requests
from rl_sweeps.sweeps.status import Status, tally
from rl_sweeps.tracking.client import UNSENT, resolve_mode

MOST_LEFT_OUT = 20


def _labelled(plan: Plan) -> list[tuple[str, str, list[Run]]]:
    """Each config's env, label and runs."""
    groups = by_config(plan.runs)
    configs = [config.model_dump(mode="json") for config, _ in groups]
    envs = [place_title(*place) for place in place_names(configs)]
    methods = map(label, configs, varying_settings(configs, envs))
    return list(zip(envs, methods, (runs for _, runs in groups), strict=True))


def print_plan(plan: Plan, unfinished: list[Run], packs: list[Pack]) -> None:
    grid = plan.grid
    counts = [counted(len(plan.runs), "run")]
    for count, meaning in (
        (len(plan.runs) - len(unfinished), "already finished"),
        (grid.merged, "repeats merged"),
        (len(grid.left_out), "combinations left out"),
    ):
        counts += [f"{count} {meaning}"] * (count > 0)
    console.print(f"Sweep {plan.path}: {', '.join(counts)}")
    most = None if grid.launch.dry_run else MOST_LEFT_OUT
    for name, reason in list(grid.left_out.items())[:most]:
        console.print(f"  left out {name}: {reason}")
    if not grid.launch.dry_run:
        return
    waiting = {run.folder for run in unfinished}
    rows = []
    for env, method, runs in _labelled(plan):
        config = runs[0].config
        budget = f"{config.budget:,} {'steps' if config.steps else 'episodes'}"
        to_run = sum(run.folder in waiting for run in runs)
        size = gigabytes(run_bytes(config))
        rows.append((env, method, len(runs), to_run, budget if config.budget > 1 else "", size))
    console.print(table(("env", "method", "seeds", "to run", "budget", "memory per run"), rows, 4))
    if isinstance(grid.launcher, SlurmLauncher):
        for request, jobs in requests(packs, grid.launcher).items():
            needs = f"{counted(request.gpus, 'GPU')}, {counted(request.cpus, 'CPU')}"
            needs += f" and {request.mem_gb} GB of memory"
            console.print(f"{counted(len(jobs), 'SLURM job')}, each with {needs}")
    elif packs:
        largest = gigabytes(max(pack.host_bytes() for pack in packs))
        console.print(f"{len(packs)} processes; the largest needs {largest} of memory")
    console.print("This was a dry run: nothing was started or written.")


def _mean(results: list[dict[str, Any]], key: str, form: str = ".4g") -> str:
    values = [result[key] for result in results if result.get(key) is not None]
    return f"{statistics.fmean(values):{form}}" if values else "-"


def print_results(plan: Plan, found: list[Status]) -> None:
    finished = {s.folder: s.folder.result() or {} for s in found if s.state == "finished"}
    exact = any(result.get("exact_return") is not None for result in finished.values())
    rows = []
    for env, method, runs in _labelled(plan):
        results = [finished[run.folder] for run in runs if run.folder in finished]
        scores = [r["eval_return"] for r in results if r["eval_return"] is not None]
        spread = f" ± {statistics.stdev(scores):.3g}" if len(scores) > 1 else ""
        row = [env, method, f"{len(results)}/{len(runs)}", _mean(results, "eval_return") + spread]
        row += [_mean(results, "exact_return")] * exact + [_mean(results, "train_return")]
        rows.append(
            [*row, _mean(results, "env_steps", ",.0f"), _mean(results, "train_seconds", ",.1f")]
        )
    header = [
        "env",
        "method",
        "seeds",
        "eval (mean ± sd)",
        *["exact"] * exact,
        "train",
        "steps",
        "seconds",
    ]
    console.print()
    console.print(table(header, rows, len(header) - 2))
    console.print()
    for warning in (warning for result in finished.values() for warning in result["warnings"]):
        console.print(f"Warning: {warning}")
    for status in found:
        if status.state in ("failed", "killed", "damaged"):
            console.print(f"{status.state.upper()} {status.folder.path.name}: {status.detail}")
    if len(finished) < len(found):
        console.print(f"{tally(found)}. Run the same command again to continue.")
    _print_tracking(plan)
    console.print(f"Results: {plan.path if plan.grid.is_sweep else plan.runs[0].folder.path}")


def _print_tracking(plan: Plan) -> None:
    settings, upload = plan.runs[0].config.wandb, f"rl-sweeps sync {shlex.quote(str(plan.path))}"
    if unsent := sum((run.folder / UNSENT).exists() for run in plan.runs):
        console.print(f"W&B: {unsent} runs did not get through. To upload them: {upload}")
    elif (mode := resolve_mode(settings.mode)) == "offline":
        console.print(f"W&B: offline. To upload: {upload}")
    elif mode == "online":
        console.print(f"W&B: project {settings.project}")
