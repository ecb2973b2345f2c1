"""Where each run of a sweep stands."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import PROGRESS, TRACEBACK, RunFolder, find_runs, is_held, read_json
from rl_sweeps.sweeps.display import console, describe_progress, table
from rl_sweeps.sweeps.slurm import LOGS, live_jobs, submitted


@dataclass(frozen=True)
class Status:
    folder: RunFolder
    state: str  # finished, running, queued, failed, interrupted, killed, damaged or not started
    detail: str


def launch_lock(sweep: Path) -> FileLock:
    """Held by a local launch throughout, and by a SLURM launch while it submits."""
    return FileLock(sweep / ".launch.lock")


def progress_of(folder: RunFolder) -> dict[str, Any]:
    with suppress(UserError):
        return read_json(folder / PROGRESS) or {}
    return {}


def statuses(sweep: Path, folders: list[RunFolder], *, launching: bool) -> list[Status]:
    every_job = submitted(sweep)
    try:
        jobs = live_jobs(sweep)
    except UserError as error:
        console.print(f"Queued jobs are not shown. {error}")
        jobs = {}
    return [
        _status(folder, jobs.get(folder.path.name), every_job.get(folder.path.name), launching)
        for folder in folders
    ]


def _status(
    folder: RunFolder, job: tuple[str, str] | None, last_job: str | None, launching: bool
) -> Status:
    try:
        result = folder.result() or {}
    except UserError as error:
        return Status(folder, "damaged", str(error))
    state, progress = result.get("status"), describe_progress(progress_of(folder))
    if state == "finished":
        score = result.get("eval_return")
        return Status(folder, state, "" if score is None else f"eval return {score:.4g}")
    if folder.is_running():
        return Status(folder, "running", f"{progress}  job {job[0]}" if job else progress)
    if state == "failed":
        return Status(folder, state, f"{result.get('error')} ({folder / TRACEBACK})")
    if job or launching:
        return Status(folder, "queued", f"job {job[0]} is {job[1].lower()}" if job else "")
    done = f"at {progress_of(folder).get('done', 0):.0%}"
    if state:
        return Status(folder, state, done)
    log = f"; see the log of job {last_job} in {folder.path.parent / LOGS}" if last_job else ""
    if (folder / PROGRESS).exists():
        return Status(folder, "killed", f"{done}, with no time to say why{log}")
    return Status(folder, "not started", log.removeprefix("; "))


def tally(found: list[Status]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(s.state for s in found).items())


def print_status(path: Path) -> None:
    sweeps: dict[Path, list[RunFolder]] = {}
    for folder in find_runs(path):
        sweeps.setdefault(folder.path.parent, []).append(folder)
    for sweep, folders in sweeps.items():
        found = statuses(sweep, folders, launching=is_held(launch_lock(sweep)))
        rows = [(status.folder.path.name, status.state, status.detail) for status in found]
        console.print(table(("run", "status", ""), rows))
        console.print(f"{sweep}: {tally(found)}")
