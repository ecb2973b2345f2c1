"""Carry out a plan on SLURM: submit its jobs, and follow them."""

import time
from collections import Counter
from contextlib import nullcontext
from functools import partial

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.errors import UserError
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.allocation import requests, sbatch_options
from rl_sweeps.sweeps.claim import enqueue, sole_launcher
from rl_sweeps.sweeps.display import ProgressView, console
from rl_sweeps.sweeps.job import is_settled, train_packs
from rl_sweeps.sweeps.packing import Pack, make_packs
from rl_sweeps.sweeps.plan import Plan
from rl_sweeps.sweeps.status import progress_of
from rl_sweeps.sweeps.submission import Order, Submission, check_path, pauses
from rl_sweeps.sweeps.summary import print_plan


def submit(plan: Plan, launcher: SlurmLauncher, command: str | None) -> None:
    check_path(plan.path)
    if not (dry_run := plan.grid.launch.dry_run):
        slurm.array_limit()  # Without SLURM, stop before anything is written.
    with nullcontext() if dry_run else sole_launcher(plan):
        queued = slurm.live_jobs(plan.path)  # asked first: a job may finish in between
        unfinished = plan.unfinished()
        runs = [run for run in unfinished if run.folder.path.name not in queued]
        packs = make_packs(runs, 1, (launcher.mem_gb or 16) * 2**30 / 2)
        orders = {}
        for request, jobs in requests(packs, launcher).items():
            sbatch_options(request, launcher)  # Options that conflict stop the launch here.
            orders[request] = [_order(job, launcher) for job in jobs]
        print_plan(plan, unfinished, packs)
        if dry_run:
            return
        enqueue(plan, runs, command)
        if waiting := len(unfinished) - len(runs):
            console.print(f"{waiting} runs already have a job in the queue.")
        if orders:
            arrays = Submission(plan.path, launcher).submit(orders)
            console.print(f"Submitted job ids: {', '.join(arrays)}")
    console.print(f"The jobs go on without this command. See `rl-sweeps status {plan.path}`.")


def _order(packs: list[Pack], launcher: SlurmLauncher) -> Order:
    runs = [folder.name for pack in packs for folder in pack.folders]
    return runs, partial(train_packs, packs, launcher.runs_per_gpu)


def follow_jobs(plan: Plan) -> None:
    """Returns when no run has a job. If SLURM will not say, the runs' own results do."""
    folders, was_silent = {run.folder.path.name: run.folder for run in plan.runs}, False
    with ProgressView() as view:
        for pause in pauses():
            try:
                live, was_silent = slurm.live_jobs(plan.path), False
            except UserError as error:
                if not was_silent:
                    console.print(f"{error}\nThe jobs go on, and this command will ask again.")
                live = {n: ("", "UNKNOWN") for n, f in folders.items() if not is_settled(f)}
                was_silent = True
            if not (states := {name: live[name][1] for name in folders if name in live}):
                return
            if view.is_due():
                parts = [f"{len(folders) - len(states)} of {len(folders)} runs done"]
                parts += [f"{count} {state}" for state, count in Counter(states.values()).items()]
                running = (name for name, state in states.items() if state == "RUNNING")
                view.show(", ".join(parts), {name: progress_of(folders[name]) for name in running})
            time.sleep(pause)
