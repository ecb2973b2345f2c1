"""Where each run of a sweep stands."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.labels import caveats
from rl_sweeps.runs.folder import PROGRESS, TRACEBACK, RunFolder, find_runs, read_json
from rl_sweeps.runs.lock import Lock
from rl_sweeps.sweeps.display import console, describe_progress, table
from rl_sweeps.sweeps.slurm import last_words, live_jobs, submitted


@dataclass(frozen=True)
class Status:
    folder: RunFolder
    state: str  # finished, running, queued, failed, interrupted, killed, damaged or not started
    detail: str


def launch_lock(sweep: Path) -> Lock:
    """Held by a local launch throughout, and by a SLURM launch while it submits."""
    return Lock(sweep / ".launch.lock")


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
        shown = [] if score is None else [f"eval return {score:.4g}"]
        return Status(folder, state, ", ".join(shown + caveats(result)))
    if folder.is_running():
        return Status(folder, "running", f"{progress}  job {job[0]}" if job else progress)
    if state == "failed":
        return Status(folder, state, f"{result.get('error')} ({folder / TRACEBACK})")
    if job or launching:
        return Status(folder, "queued", f"job {job[0]} is {job[1].lower()}" if job else "")
    done = f"at {progress_of(folder).get('done', 0):.0%}"
    if state:
        return Status(folder, state, done)
    log = last_words(folder.sweep, last_job) if last_job else ""
    if (folder / PROGRESS).exists():
        return Status(folder, "killed", f"{done}, with no time to say why. {log}".strip())
    return Status(folder, "not started", log)


def print_warnings(found: list[Status]) -> None:
    """Each once, since the seeds of a config mostly have the same."""
    runs: dict[str, list[str]] = {}
    for status in found:
        if status.state != "damaged":
            record = status.folder.result() or progress_of(status.folder)
            for warning in record.get("warnings", []):
                runs.setdefault(warning, []).append(status.folder.path.name)
    for warning, (first, *others) in runs.items():
        console.print(f"Warning ({first}{f' and {len(others)} more' * bool(others)}): {warning}")


def tally(found: list[Status]) -> str:
    return ", ".join(f"{count} {state}" for state, count in Counter(s.state for s in found).items())


def print_status(path: Path) -> None:
    sweeps: dict[Path, list[RunFolder]] = {}
    for folder in find_runs(path):
        sweeps.setdefault(folder.sweep, []).append(folder)
    for sweep, folders in sweeps.items():
        found = statuses(sweep, folders, launching=launch_lock(sweep).is_held())
        rows = [(s.folder.path.relative_to(sweep), s.state, s.detail) for s in found]
        console.print(table(("run", "status", ""), rows))
        print_warnings(found)
        console.print(f"{sweep}: {tally(found)}")
