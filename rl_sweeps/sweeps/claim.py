"""Take a sweep's folder for one launch, and queue its runs there."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RESULT
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.plan import Plan, Run
from rl_sweeps.sweeps.status import launch_lock


@contextmanager
def sole_launcher(plan: Plan) -> Iterator[None]:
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


def enqueue(plan: Plan, runs: list[Run], command: str) -> None:
    plan.freeze(runs, command)
    for run in runs:  # An earlier failure is no longer this run's outcome.
        if (run.folder.result() or {}).get("status") in ("failed", "interrupted"):
            (run.folder / RESULT).unlink()
