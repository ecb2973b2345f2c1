"""Stop a sweep. Its runs save first, and the same command continues them."""

import time
from contextlib import suppress
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import CHECKPOINTS, CONFIG, RunFolder, find_runs
from rl_sweeps.runs.lock import Holder
from rl_sweeps.sweeps.process import kill_with_children
from rl_sweeps.sweeps.slurm import cancel_jobs
from rl_sweeps.sweeps.status import launch_lock

# A file reaches a launcher on any host that shares the folder, which a signal would not.
CANCEL_REQUEST = ".cancel"
PATIENCE_SECONDS = 120
HUNG_SECONDS = 20  # A process that is saving writes more often than this.


def cancel(path: Path) -> str:
    folders = find_runs(path)
    sweeps = {folder.sweep for folder in folders}
    if (path / CONFIG).exists():
        sweep = RunFolder(path.resolve()).sweep
        raise UserError(f"{path} is one run. Give its sweep's folder, {sweep}.")
    launching = [sweep for sweep in sweeps if launch_lock(sweep).is_held()]
    for sweep in launching:
        (sweep / CANCEL_REQUEST).touch()
    jobs = [job for sweep in sweeps for job in cancel_jobs(sweep)]
    if not (launching or jobs or _running(folders)):
        return f"Nothing in {path} is running."
    deadline = time.monotonic() + PATIENCE_SECONDS
    killed: set[str] = set()
    last_sign: dict[Holder, tuple[int, float]] = {}  # the latest write, and when it was first seen
    while (running := _running(folders)) or any(launch_lock(s).is_held() for s in launching):
        if (now := time.monotonic()) > deadline:
            return f"Asked {path} to stop. {_stragglers(running)}"
        for holder, held in running.items():
            if holder and (process := holder.process()):
                if last_sign.get(holder, (None,))[0] != (written := _latest_write(held)):
                    last_sign[holder] = written, now
                elif now - last_sign[holder][1] > HUNG_SECONDS:
                    kill_with_children(process)
                    killed.update(folder.path.name for folder in held)
        time.sleep(0.2)
    hung = f" Killed {', '.join(sorted(killed))}, which did not answer." * bool(killed)
    return f"Stopped {path}.{hung} Run the same command again to continue it."


def _running(folders: list[RunFolder]) -> dict[Holder | None, list[RunFolder]]:
    found: dict[Holder | None, list[RunFolder]] = {}
    for folder in filter(RunFolder.is_running, folders):
        found.setdefault(folder.lock().holder(), []).append(folder)
    return found


def _latest_write(folders: list[RunFolder]) -> int:
    """A run's log and its lease are left out, since a hung process may go on writing those."""
    latest = 0
    for folder in folders:
        for path in [*folder.path.glob("*.json*"), *(folder / CHECKPOINTS).glob("*")]:
            with suppress(OSError):
                latest = max(latest, path.stat().st_mtime_ns)
    return latest


def _stragglers(running: dict[Holder | None, list[RunFolder]]) -> str:
    if hosts := sorted({holder.host for holder in running if holder and not holder.is_here}):
        return f"Some runs go on, on {', '.join(hosts)}. If they hang, cancel it from there."
    return "Some of its runs are still saving."
