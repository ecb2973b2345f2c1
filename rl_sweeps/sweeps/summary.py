"""What a launch prints before it starts and after it ends."""

import statistics
from collections import Counter
from typing import Any

from rich.filesize import decimal

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.config.validation import plain
from rl_sweeps.labels import caveats, counted, env_label, names
from rl_sweeps.runs.ending import keeps_checkpoint
from rl_sweeps.sweeps import allocation
from rl_sweeps.sweeps.display import console, table
from rl_sweeps.sweeps.machine import Machine, gigabytes
from rl_sweeps.sweeps.packing import Pack, run_bytes, usable_gpus
from rl_sweeps.sweeps.plan import Plan, Run, by_config
from rl_sweeps.sweeps.status import Status, print_warnings, tally
from rl_sweeps.tracking import account, mirror

MOST_LEFT_OUT = 20


def _labelled(plan: Plan) -> list[tuple[str, str, list[Run]]]:
    """Each config's env, label and runs."""
    groups = by_config(plan.runs)
    named = names([plain(config) for config, _ in groups])
    return [(*name, runs) for name, (_, runs) in zip(named, groups, strict=True)]


def print_plan(
    plan: Plan, unfinished: list[Run], packs: list[Pack], machine: Machine | None = None
) -> None:
    """`machine` is for a local launch."""
    grid = plan.grid
    counts = [counted(len(plan.runs), "run")]
    for count, meaning in (
        (len(plan.runs) - len(unfinished), "already finished"),
        (sum(bool(run.origin) for run in unfinished), "going on from earlier training"),
    ):
        counts += [f"{count} {meaning}"] * (count > 0)
    counts += [f"{counted(grid.merged, 'repeat')} merged"] * (grid.merged > 0)
    counts += [f"{counted(len(grid.left_out), 'combination')} left out"] * bool(grid.left_out)
    console.print(f"Sweep {plan.path}: {', '.join(counts)}")
    most = None if grid.launch.dry_run else MOST_LEFT_OUT
    for name, reason in list(grid.left_out.items())[:most]:
        console.print(f"  left out {name}: {reason}")
    if unfinished:
        for line in [*_remarks(unfinished), *_devices(plan, packs, machine), *_disk(unfinished)]:
            console.print(line)
        if grid.launch.dry_run or not machine:
            console.print(tracking_mode(plan))
    if grid.launch.dry_run:
        _print_dry_run(plan, unfinished, packs)


def _remarks(runs: list[Run]) -> list[str]:
    configs = {repr(config.env): config for config, _ in by_config(runs)}.values()
    remarks = ((c, remark) for c in configs for remark in c.env.remarks())
    return list(dict.fromkeys(f"{env_label(c.model_dump())}: {remark}" for c, remark in remarks))


def _devices(plan: Plan, packs: list[Pack], machine: Machine | None) -> list[str]:
    if isinstance(plan.grid.launcher, SlurmLauncher):
        return allocation.describe(packs, plan.grid.launcher)
    assert machine
    runs: Counter[str] = Counter()
    for pack in packs:
        gpus = sorted({machine.models.get(name, name) for name in usable_gpus(pack, machine)})
        device = f"cuda ({', '.join(gpus)})" if gpus else f"cpu ({counted(machine.cores, 'core')})"
        runs[device] += len(pack.folders)
    return [f"Device: {', '.join(f'{d} for ' + counted(n, 'run') for d, n in runs.items())}"]


def _disk(runs: list[Run]) -> list[str]:
    kept = [(config, seeds) for config, seeds in by_config(runs) if keeps_checkpoint(config)]
    size = decimal(sum(run_bytes(config) * len(seeds) for config, seeds in kept))
    remedy = "checkpoint.keep_last=false keeps none, and `rl-sweeps prune` deletes them"
    return [f"Disk: up to {size} for the last checkpoints; {remedy}"] * bool(kept)


def tracking_mode(plan: Plan, known: account.Account | None = None) -> str:
    every = (config.wandb for config in plan.grid.configs.values())
    distinct = {(each.mode, each.project): each for each in every}.values()
    return f"W&B: {'; '.join(account.describe(each, known) for each in distinct)}"


def _print_dry_run(plan: Plan, unfinished: list[Run], packs: list[Pack]) -> None:
    waiting = {run.folder for run in unfinished}
    rows = []
    for env, method, runs in _labelled(plan):
        config = runs[0].config
        budget = f"{config.budget:,} {'steps' if config.steps else 'episodes'}"
        to_run = sum(run.folder in waiting for run in runs)
        size = decimal(run_bytes(config))
        rows.append((env, method, len(runs), to_run, budget if config.budget > 1 else "", size))
    console.print(table(("env", "method", "seeds", "to run", "budget", "memory per run"), rows, 4))
    if packs and not isinstance(plan.grid.launcher, SlurmLauncher):
        largest = gigabytes(max(pack.host_bytes() for pack in packs))
        processes = "1 process" if len(packs) == 1 else f"{len(packs)} processes"
        console.print(f"{processes}; the largest needs {largest} of memory")
    console.print("This was a dry run: nothing was started or written.")


def _mean(results: list[dict[str, Any]], key: str, form: str = ".4g") -> str:
    values = [result[key] for result in results if result.get(key) is not None]
    return f"{statistics.fmean(values):{form}}" if values else "-"


def print_results(plan: Plan, found: list[Status]) -> None:
    finished = {s.folder: s.folder.result() or {} for s in found if s.state == "finished"}
    exact = any(result.get("exact_return") is not None for result in finished.values())
    noted = any(map(caveats, finished.values()))
    rows = []
    for env, method, runs in _labelled(plan):
        results = [finished[run.folder] for run in runs if run.folder in finished]
        scores = [r["eval_return"] for r in results if r["eval_return"] is not None]
        spread = f" ± {statistics.stdev(scores):.3g}" if len(scores) > 1 else ""
        row = [env, method, f"{len(results)}/{len(runs)}", _mean(results, "eval_return") + spread]
        row += [_mean(results, "exact_return")] * exact + [_mean(results, "train_return")]
        row += [_mean(results, "env_steps", ",.0f"), _mean(results, "train_seconds", ",.1f")]
        counts = Counter(caveat for result in results for caveat in caveats(result))
        rows.append(row + [", ".join(f"{c} ({n})" for c, n in counts.items())] * noted)
    header = [
        "env",
        "method",
        "seeds",
        "eval (mean ± sd)",
        *["exact"] * exact,
        "train",
        "steps",
        "seconds",
        *["caveats (seeds)"] * noted,
    ]
    console.print()
    console.print(table(header, rows, len(header) - 2))
    console.print()
    print_warnings(found)
    for status in found:
        if status.state in ("failed", "killed", "damaged", "not started") and status.detail:
            console.print(f"{status.state.upper()} {status.folder.path.name}: {status.detail}")
    if len(finished) < len(found):
        console.print(f"{tally(found)}. Run the same command again to continue.")
    if left := mirror.outcome([run.folder for run in plan.runs], plan.path):
        console.print(f"W&B: {left}")
    console.print(f"Results: {plan.path if plan.grid.is_sweep else plan.runs[0].folder.path}")
