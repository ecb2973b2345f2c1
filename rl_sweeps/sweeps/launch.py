"""Carry out a plan, on this machine or on SLURM, until every run has an outcome."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import Timeout

from rl_sweeps.config.launch import LocalLauncher, SlurmLauncher
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RESULT, RunFolder
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.display import ProgressView, console
from rl_sweeps.sweeps.local import Pool
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import fit_to_machine, make_packs
from rl_sweeps.sweeps.plan import Plan, Run
from rl_sweeps.sweeps.status import Status, launch_lock, progress_of, statuses
from rl_sweeps.sweeps.summary import print_plan
from rl_sweeps.tracking.client import require_login

LONGEST_POLL_SECONDS = 30


def launch(plan: Plan, command: str) -> list[Status] | None:
    """The runs' outcomes, or None after a dry run or a detached submission."""
    plan.check_code()
    if any(config.wandb.mode == "online" for config in plan.grid.configs.values()):
        require_login()
    launcher = plan.grid.launcher
    unrecorded: dict[Path, str] = {}
    if isinstance(launcher, SlurmLauncher):
        _submit(plan, launcher, command)
        if plan.grid.launch.dry_run or (launcher.detach and plan.unfinished()):
            return None
        _follow_jobs(plan)
    else:
        unrecorded = _run_here(plan, launcher, command)
        if plan.grid.launch.dry_run:
            return None
    return [
        Status(status.folder, "failed", unrecorded[path])
        if (path := status.folder.path.absolute()) in unrecorded
        else status
        for status in statuses(plan.path, [run.folder for run in plan.runs], launching=False)
    ]


@contextmanager
def _sole_launcher(plan: Plan) -> Iterator[None]:
    plan.path.mkdir(parents=True, exist_ok=True)
    lock = launch_lock(plan.path)
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        raise UserError(
            f"{plan.path} is already being run by another launch. Follow it with "
            "`rl-sweeps status`, or stop it with `rl-sweeps cancel`."
        ) from error
    try:
        (plan.path / CANCEL_REQUEST).unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _enqueue(plan: Plan, runs: list[Run], command: str) -> None:
    plan.freeze(runs, command)
    for run in runs:  # An earlier failure is no longer this run's outcome.
        if (run.folder.result() or {}).get("status") in ("failed", "interrupted"):
            (run.folder / RESULT).unlink()


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = note_stop_signals(received) if on_main_thread else {}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _run_here(plan: Plan, launcher: LocalLauncher, command: str) -> dict[Path, str]:
    configs = plan.grid.configs.values()
    wants_gpus = any(config.algo.USES_GPU and config.device != "cpu" for config in configs)
    machine = Machine.here(wants_gpus=wants_gpus, cores=launcher.cores)
    processes = min(machine.cores, len(machine.gpus) * launcher.runs_per_gpu or machine.cores)
    runs = plan.unfinished()
    packs = make_packs(runs, processes, machine.memory)
    packs = fit_to_machine(packs, machine, launcher.runs_per_gpu, len(plan.runs))
    print_plan(plan, runs, packs)
    if plan.grid.launch.dry_run:
        return {}
    pool = Pool(packs, machine, launcher.runs_per_gpu)
    with _sole_launcher(plan), _stop_signals() as received, ProgressView() as view:
        _enqueue(plan, runs, command)

        def show() -> None:
            if view.is_due():
                left = f"{len(plan.runs) - pool.remaining()} of {len(plan.runs)} runs done"
                running = {path.name: progress_of(RunFolder(path)) for path in pool.active()}
                view.show("Saving, then stopping" if pool.stopping else left, running)

        pool.run(lambda: bool(received) or (plan.path / CANCEL_REQUEST).exists(), show)
    return pool.unrecorded


def _submit(plan: Plan, launcher: SlurmLauncher, command: str) -> None:
    slurm.check_path(plan.path)
    if not (dry_run := plan.grid.launch.dry_run):
        slurm.array_limit()  # Without SLURM, stop before anything is written.
    with nullcontext() if dry_run else _sole_launcher(plan):
        queued = slurm.live_jobs(plan.path)  # asked first: a job may finish in between
        unfinished = plan.unfinished()
        runs = [run for run in unfinished if run.folder.path.name not in queued]
        packs = make_packs(runs, 1, (launcher.mem_gb or 16) * 2**30 / 2)
        print_plan(plan, unfinished, packs)
        if dry_run:
            return
        _enqueue(plan, runs, command)
        if waiting := len(unfinished) - len(runs):
            console.print(f"{waiting} runs already have a job in the queue.")
        if packs:
            console.print(
                f"Submitted job ids: {', '.join(slurm.submit(plan.path, packs, launcher))}"
            )
    console.print(f"The jobs go on without this command. See `rl-sweeps status {plan.path}`.")


def _follow_jobs(plan: Plan) -> None:
    pause, folders = 0.5, {run.folder.path.name: run.folder for run in plan.runs}
    with ProgressView() as view:
        while True:
            try:
                jobs = {
                    name: job for name, job in slurm.live_jobs(plan.path).items() if name in folders
                }
            except UserError as error:
                raise UserError(
                    f"{error}\nThe jobs go on: run this again to follow them."
                ) from error
            if not jobs:
                return
            running = [name for name, (_, state) in jobs.items() if state == "RUNNING"]
            if view.is_due():
                headline = f"{len(folders) - len(jobs)} of {len(folders)} runs done"
                headline += f", {len(jobs) - len(running)} queued"
                view.show(headline, {name: progress_of(folders[name]) for name in running})
            time.sleep(pause)
            pause = min(1.1 * pause, LONGEST_POLL_SECONDS)
