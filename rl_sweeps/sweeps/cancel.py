"""Stop a sweep. Its runs save first, and the same command continues them."""

import time
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import CONFIG, find_runs, is_held
from rl_sweeps.sweeps.slurm import cancel_jobs
from rl_sweeps.sweeps.status import launch_lock

# A file reaches a launcher on any host that shares the folder, which a signal would not.
CANCEL_REQUEST = ".cancel"
PATIENCE_SECONDS = 120


def cancel(path: Path) -> str:
    folders = find_runs(path)
    sweeps = {folder.path.parent for folder in folders}
    if (path / CONFIG).exists():
        raise UserError(f"{path} is one run. Give its sweep's folder, {path.resolve().parent}.")
    launching = [sweep for sweep in sweeps if is_held(launch_lock(sweep))]
    for sweep in launching:
        (sweep / CANCEL_REQUEST).touch()
    jobs = [job for sweep in sweeps for job in cancel_jobs(sweep)]
    if not launching and not jobs:
        return f"Nothing in {path} is running."
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any(is_held(launch_lock(s)) for s in launching) or any(f.is_running() for f in folders):
        if time.monotonic() > deadline:
            return f"Asked {path} to stop. Some of its runs are still saving."
        time.sleep(0.2)
    return f"Stopped {path}. Run the same command again to continue it."
