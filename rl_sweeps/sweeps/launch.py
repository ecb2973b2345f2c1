"""Carry out a plan, on this machine or on SLURM, until every run has an outcome."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from rl_sweeps.config.launch import LocalLauncher, SlurmLauncher
from rl_sweeps.config.policy_algos import A3COption
from rl_sweeps.errors import UserError
from rl_sweeps.labels import counted
from rl_sweeps.runs.folder import CHECKPOINTS, MANIFEST, PROGRESS, RunFolder, find_runs, read_json
from rl_sweeps.runs.inputs import Input, Inputs
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.claim import enqueue, sole_launcher
from rl_sweeps.sweeps.cluster import follow_jobs, submit
from rl_sweeps.sweeps.display import ProgressView, console
from rl_sweeps.sweeps.fingerprint import OURS, changed_code
from rl_sweeps.sweeps.host import Host
from rl_sweeps.sweeps.local import Pool
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import fit_to_machine, make_packs, wants_gpu
from rl_sweeps.sweeps.plan import Plan
from rl_sweeps.sweeps.process import stop_signals
from rl_sweeps.sweeps.status import Status, progress_of, statuses
from rl_sweeps.sweeps.summary import print_plan, tracking_mode
from rl_sweeps.tracking.account import is_needed, overheard, require_login

STOPPING = "Saving, then stopping. Ctrl-C again does not wait"
_read_here: dict[str, set[Input]] = {}  # by the runs of each module, which may have kept the data


def launch(plan: Plan, command: str | None) -> list[Status] | None:
    """The runs' outcomes, or None after a dry run or a detached submission."""
    plan.check_code()
    if any(config.wandb.mode == "online" for config in plan.grid.configs.values()):
        require_login()
    mention_predecessors(plan, command)
    _mention_runs_left_behind(plan)
    launcher = plan.grid.launcher
    unrecorded: dict[Path, str] = {}
    if isinstance(launcher, SlurmLauncher):
        if plan.code.in_script:
            raise UserError(
                "A SLURM job cannot see what your script or notebook defines. Move it to a module, "
                "and name it as module:Class, or as module:Id for an env."
            )
        submit(plan, launcher, command)
        if plan.grid.launch.dry_run or (launcher.detach and plan.unfinished()):
            return None
        follow_jobs(plan)
    else:
        unrecorded = _run_locally(plan, launcher, command)
        if plan.grid.launch.dry_run:
            return None
    return [
        Status(status.folder, "failed", unrecorded[path])
        if (path := status.folder.path.absolute()) in unrecorded
        else status
        for status in statuses(plan.path, [run.folder for run in plan.runs], launching=False)
    ]


def mention_predecessors(plan: Plan, command: str | None) -> None:
    """After an edit, the same command leads to a new folder. The old one is not to be forgotten."""
    if plan.grid.launch.sweep or plan.path.exists():
        return
    for sweep in sorted(plan.path.parent.glob(f"{plan.path.name.rpartition('-')[0]}-*")):
        with suppress(UserError, OSError):
            manifest = read_json(sweep / MANIFEST) or {}
            same = command in manifest.get("commands", [])
            if not (same or any((sweep / run.folder.path.name).exists() for run in plan.runs)):
                continue
            if left := sum(not folder.is_finished() for folder in find_runs(sweep)):
                ours = changed_code({OURS: plan.code.digests[OURS]}, sweep)
                upgraded = ours and manifest["format_version"] > 1
                how = f"run `rl-sweeps resume {shlex.quote(str(sweep))}"
                how += " allow_code_change=true`" if upgraded else "`"
                if plan.code.in_script:
                    how = f"add sweep={sweep.name} allow_code_change=true"
                console.print(
                    f"The code, data or settings differ from those of {sweep}, which has "
                    f"{counted(left, 'unfinished run')}. To continue that instead, {how}."
                )


def _mention_runs_left_behind(plan: Plan) -> None:
    """In a named sweep, an edited recipe leads to new runs beside those that were stopped."""
    if all(run.folder.path.exists() for run in plan.runs):
        return
    planned = {folder for run in plan.runs for folder in (run.folder, run.origin)}
    begun = {RunFolder(path.parent) for path in plan.path.glob(f"*/{CHECKPOINTS}")}
    with suppress(UserError, OSError):
        if left := sum(not (each.is_finished() or each.is_running()) for each in begun - planned):
            console.print(
                f"This command starts new runs, and leaves out {counted(left, 'unfinished run')} "
                f"with other settings or seeds. `rl-sweeps resume {shlex.quote(str(plan.path))}` "
                "continues all that the sweep holds."
            )


def _trains_in_launcher(plan: Plan) -> bool:
    """A single run does, so that debuggers and profilers work."""
    config, in_script = plan.runs[0].config, plan.code.in_script
    single = len(plan.runs) == 1 and config.stage == "final" and not plan.ignores_edits
    # A3C's processes would each run the caller's script again.
    if not (in_script or (single and not isinstance(config.algo, A3COption))):
        return False
    read = (each for name in plan.code.modules for each in _read_here.get(name, ()))
    if not in_script and any(each.is_edited() for each in read):
        return False
    if stale := plan.code.stale_modules():
        outcome = "Reload it if you have not." if in_script else "A fresh process will train."
        console.print(f"{', '.join(stale)} may have been edited since its import. {outcome}")
    return in_script or not stale


def _run_locally(plan: Plan, launcher: LocalLauncher, command: str | None) -> dict[Path, str]:
    """Returns the failures that could not be written to their folders."""
    runs, here = plan.unfinished(), _trains_in_launcher(plan)
    wants_gpus = any(map(wants_gpu, plan.grid.configs.values()))
    machine = Machine.here(wants_gpus=wants_gpus, cores=launcher.cores)
    processes = min(machine.cores, len(machine.gpus) * launcher.runs_per_gpu or machine.cores)
    packs = make_packs(runs, 1 if here else processes, machine.memory)
    packs = fit_to_machine(packs, machine, launcher.runs_per_gpu, 1 if here else len(plan.runs))
    print_plan(plan, runs, packs, machine)
    if plan.grid.launch.dry_run or not (runs or os.access(plan.path, os.W_OK)):  # read-only
        return {}
    with sole_launcher(plan), stop_signals(training_here=here) as received:
        enqueue(plan, runs, command)
        if not runs:
            return {}
        if held := sum(run.folder.is_running() for run in runs):
            console.print(
                f"Waiting for {counted(held, 'run')} that an earlier launch still holds. "
                f"If that hangs, `rl-sweeps cancel {shlex.quote(str(plan.path))}` ends it."
            )
        pool = Host(packs, machine) if here else Pool(packs, machine, launcher.runs_per_gpu)
        _see_through(plan, pool, received)
    for name in plan.code.modules if here else ():
        _read_here.setdefault(name, set()).update(Inputs(plan.path).all())
    return pool.unrecorded


def _see_through(plan: Plan, pool: Host | Pool, received: list[int]) -> None:
    request = (plan.path / CANCEL_REQUEST).absolute()
    unsaid, needs_account = True, any(is_needed(c.wandb) for c in plan.grid.configs.values())
    with ProgressView(one_line=isinstance(pool, Host)) as view, overheard(plan.path) as account:

        def show() -> None:
            nonlocal unsaid
            if unsaid and (account() or not needs_account):  # wandb is slow to answer.
                unsaid = False
                view.say(tracking_mode(plan, account()))
            if view.is_due():
                left = f"{len(plan.runs) - pool.remaining()} of {len(plan.runs)} runs done"
                begun = (path for path in pool.active() if (path / PROGRESS).exists())
                running = {path.name: progress_of(RunFolder(path)) for path in begun}
                view.show(STOPPING if pool.stopping else left, running)

        pool.run(lambda: bool(received) or request.exists(), show)
        if unsaid:
            view.say(tracking_mode(plan, account()))
