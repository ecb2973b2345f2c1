"""Carry out a plan, on this machine or on SLURM, until every run has an outcome."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rl_sweeps.config.launch import LocalLauncher, SlurmLauncher
from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.claim import enqueue, sole_launcher
from rl_sweeps.sweeps.cluster import follow_jobs, submit
from rl_sweeps.sweeps.display import ProgressView
from rl_sweeps.sweeps.local import Pool
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import fit_to_machine, make_packs
from rl_sweeps.sweeps.plan import Plan
from rl_sweeps.sweeps.status import Status, progress_of, statuses
from rl_sweeps.sweeps.summary import print_plan
from rl_sweeps.tracking.client import require_login


def launch(plan: Plan, command: str) -> list[Status] | None:
    """The runs' outcomes, or None after a dry run or a detached submission."""
    plan.check_code()
    if any(config.wandb.mode == "online" for config in plan.grid.configs.values()):
        require_login()
    launcher = plan.grid.launcher
    unrecorded: dict[Path, str] = {}
    if isinstance(launcher, SlurmLauncher):
        submit(plan, launcher, command)
        if plan.grid.launch.dry_run or (launcher.detach and plan.unfinished()):
            return None
        follow_jobs(plan)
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
    with sole_launcher(plan), _stop_signals() as received, ProgressView() as view:
        enqueue(plan, runs, command)

        def show() -> None:
            if view.is_due():
                left = f"{len(plan.runs) - pool.remaining()} of {len(plan.runs)} runs done"
                running = {path.name: progress_of(RunFolder(path)) for path in pool.active()}
                view.show("Saving, then stopping" if pool.stopping else left, running)

        pool.run(lambda: bool(received) or (plan.path / CANCEL_REQUEST).exists(), show)
    return pool.unrecorded
