"""Take a sweep's folder for one launch, and queue its runs there."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RESULT, TRAINED
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.origins import budget_of
from rl_sweeps.sweeps.plan import Plan, Run
from rl_sweeps.sweeps.slurm import live_jobs
from rl_sweeps.sweeps.status import launch_lock

_claimed: set[tuple[Path, int]] = set()  # sweeps, each with the thread that holds it


@contextmanager
def sole_launcher(plan: Plan) -> Iterator[None]:
    """It may be nested, so that tuning can hold a sweep between its rounds."""
    if (claim := (plan.path.resolve(), threading.get_ident())) in _claimed:
        yield
        return
    plan.path.mkdir(parents=True, exist_ok=True)
    lock = launch_lock(plan.path)
    if not lock.acquire(1):
        raise UserError(
            f"{plan.path} is already being run by another launch. Follow it with "
            "`rl-sweeps status`, or stop it with `rl-sweeps cancel`."
        )
    _claimed.add(claim)
    try:
        (plan.path / CANCEL_REQUEST).unlink(missing_ok=True)
        yield
    finally:
        _claimed.remove(claim)
        lock.release()


def enqueue(plan: Plan, runs: list[Run], command: str | None) -> None:
    plan.freeze(runs, command)
    for run in runs:  # An earlier failure is no longer this run's outcome.
        if (run.folder.result() or {}).get("status") in ("failed", "interrupted"):
            (run.folder / RESULT).unlink()
    _retire_origins(plan, runs)


def _retire_origins(plan: Plan, runs: list[Run]) -> None:
    """An unfinished run whose evaluation was changed has moved to its new folder."""
    moved = {
        origin
        for run in runs
        if (origin := run.origin) and budget_of(origin.settings()) == run.config.budget
    } - {run.folder for run in plan.runs}
    idle = [folder for folder in moved if not (folder.is_finished() or folder.is_running())]
    queued = live_jobs(plan.path) if idle else {}
    for folder in idle:
        if folder.path.name not in queued and not (folder / TRAINED).exists():
            shutil.rmtree(folder.path)
