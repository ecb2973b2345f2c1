"""Carry out a plan on SLURM: submit its jobs, and follow them."""

import time
from contextlib import nullcontext

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.errors import UserError
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.claim import enqueue, sole_launcher
from rl_sweeps.sweeps.display import ProgressView, console
from rl_sweeps.sweeps.packing import make_packs
from rl_sweeps.sweeps.plan import Plan
from rl_sweeps.sweeps.status import progress_of
from rl_sweeps.sweeps.summary import print_plan

LONGEST_POLL_SECONDS = 30


def submit(plan: Plan, launcher: SlurmLauncher, command: str) -> None:
    slurm.check_path(plan.path)
    if not (dry_run := plan.grid.launch.dry_run):
        slurm.array_limit()  # Without SLURM, stop before anything is written.
    with nullcontext() if dry_run else sole_launcher(plan):
        queued = slurm.live_jobs(plan.path)  # asked first: a job may finish in between
        unfinished = plan.unfinished()
        runs = [run for run in unfinished if run.folder.path.name not in queued]
        packs = make_packs(runs, 1, (launcher.mem_gb or 16) * 2**30 / 2)
        print_plan(plan, unfinished, packs)
        if dry_run:
            return
        enqueue(plan, runs, command)
        if waiting := len(unfinished) - len(runs):
            console.print(f"{waiting} runs already have a job in the queue.")
        if packs:
            console.print(
                f"Submitted job ids: {', '.join(slurm.submit(plan.path, packs, launcher))}"
            )
    console.print(f"The jobs go on without this command. See `rl-sweeps status {plan.path}`.")


def follow_jobs(plan: Plan) -> None:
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
