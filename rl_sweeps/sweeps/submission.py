"""Hand jobs to sbatch through submitit, in arrays as large as the cluster will take."""

import io
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.config.run import slug
from rl_sweeps.errors import UserError
from rl_sweeps.labels import counted
from rl_sweeps.runs.folder import write_json
from rl_sweeps.sources import PACKAGE, digest
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.allocation import Request, sbatch_options
from rl_sweeps.sweeps.cancel import CANCEL_REQUEST
from rl_sweeps.sweeps.display import console
from rl_sweeps.sweeps.job import START_PYTHON, Job, Work

LONGEST_POLL_SECONDS = 30
# Many sites tell users to export these, so they count where the launcher says nothing.
SHELL_DEFAULTS = ("account", "partition", "qos", "constraint", "reservation", "wckey")
# Bash would carry on after a failed line. What fails inside a sourced file is that file's affair.
STOP_AT_A_FAILURE = (
    """trap '[ ${#BASH_SOURCE[@]} -gt 1 ] || { echo "A line of hydra.launcher.setup failed: """
    """$(sed -n "${LINENO}p" "$0")" >&2; exit 1; }' ERR"""
)
Order = tuple[list[str], Work]  # the names of a job's runs, and its work


def pauses() -> Iterator[float]:
    """Between questions to SLURM: short at first, and then kind to a shared controller."""
    pause = 0.5
    while True:
        yield (pause := min(1.1 * pause, LONGEST_POLL_SECONDS))


def check_path(sweep: Path) -> None:
    if set(str(sweep.absolute())) & set("%'\"\\"):
        raise UserError(
            f"sbatch misreads % \\ ' and \" in {sweep}. Choose another sweep or output_dir."
        )


class Submission:
    """One launch's jobs. The caller holds the sweep's launch lock."""

    def __init__(self, sweep: Path, launcher: SlurmLauncher) -> None:
        self._sweep, self._launcher = sweep.absolute(), launcher
        places = [str(_frozen_package(self._sweep)), *sys.path]
        self._search_path = [os.path.abspath(place) for place in places]  # noqa: PTH100
        self._size = slurm.array_limit()
        self._throttle: int | None = None
        self._limit_met = False
        self._queued = 0
        self._arrays: list[str] = []

    def submit(self, orders: dict[Request, list[Order]]) -> list[str]:
        """Returns the ids of the arrays. It waits for room in the queue where it has to."""
        total = sum(map(len, orders.values()))
        if total > (self._launcher.array_parallelism or total):
            self._throttle = self._launcher.array_parallelism
        for request, alike in orders.items():
            waiting, pause = list(alike), pauses()
            while waiting and not self._is_cancelled():
                if count := self._offer(request, waiting, total, len(waiting) < len(alike)):
                    del waiting[:count]
                    pause = pauses()
                else:
                    time.sleep(next(pause))
        if self._is_cancelled():  # One may have slipped in behind `rl-sweeps cancel`.
            slurm.cancel_jobs(self._sweep)
        return self._arrays

    def _is_cancelled(self) -> bool:
        return (self._sweep / CANCEL_REQUEST).exists()

    def _offer(self, request: Request, waiting: list[Order], total: int, is_valid: bool) -> int:
        """How many of these jobs the queue took. `is_valid`: it has taken their like before."""
        room, has_jobs = self._size, True
        if self._limit_met:
            try:
                has_jobs = bool(slurm.queue())
                if self._throttle:
                    live = {job for job, _ in slurm.live_jobs(self._sweep).values()}
                    room = min(room, self._throttle - len(live))
            except UserError:
                return 0
        if not (batch := waiting[: max(0, room)]) or not (refusal := self._sbatch(request, batch)):
            return len(batch)
        if not _is_about_room(refusal) or not (len(batch) > 1 or has_jobs or is_valid):
            queued = f" after taking {self._queued}, which go on" if self._queued else ""
            raise UserError(
                f"sbatch refused {counted(total - self._queued, 'job')}{queued}. Check "
                f"hydra.launcher, and run the same command again.\n{refusal}"
            )
        if not self._limit_met:
            console.print(
                f"The queue has no room for all {total} jobs, so they go in as room appears. Keep "
                f"this command running, or run it again later to submit the rest.\n{refusal}"
            )
        self._limit_met, self._size = True, max(1, len(batch) // 2)
        return 0

    def _sbatch(self, request: Request, batch: list[Order]) -> str | None:
        """Submits one array and records it, or returns why it was refused."""
        folder = self._sweep / slurm.LOGS
        code = f"PYTHONPATH={self._search_path[0]}"
        python = shlex.join(["env", code, sys.executable, "-Sc", START_PYTHON, "-P"])
        parameters = self._parameters(request, len(batch))
        with _environment(slurm.clean_environment()), redirect_stderr(io.StringIO()):
            from submitit import SlurmExecutor
            from submitit.core.utils import FailedJobError

            executor = SlurmExecutor(folder, self._launcher.max_num_timeout, python=python)
            executor.update_parameters(**parameters)
            try:
                jobs = executor.submit_array([Job(w, request, self._search_path) for _, w in batch])
            except FailedJobError as error:
                for unused in [*folder.glob("?" * 32 + ".pkl"), *folder.glob(".submission_file_*")]:
                    if not unused.is_symlink():
                        unused.unlink()
                return str(error) or "sbatch gave no reason."
        ids = {run: job.job_id for job, (runs, _) in zip(jobs, batch, strict=True) for run in runs}
        write_json(self._sweep / slurm.JOBS, slurm.submitted(self._sweep) | ids)
        self._arrays.append(jobs[0].job_id.partition("_")[0])
        self._queued += len(jobs)
        for job in jobs:
            self._link_logs(job.job_id)
        return None

    def _parameters(self, request: Request, jobs: int) -> dict[str, Any]:
        launcher = self._launcher
        shell = {key: os.environ.get(f"SBATCH_{key.upper()}") for key in SHELL_DEFAULTS}
        options = {"job_name": launcher.name or "${hydra.job.name}"}
        options |= {k: v for k, v in shell.items() if v and k not in launcher.sbatch_options}
        options |= sbatch_options(request, launcher)
        # A throttle counts within one array, so throttled arrays take turns.
        if self._throttle and self._arrays and not self._limit_met:
            turn = f"afterany:{self._arrays[-1]}"
            options["dependency"] = ",".join(filter(None, (options.get("dependency"), turn)))
        setup = [self._filled(line, quoted=True) for line in launcher.setup]
        # sbatch reads its directives only above the first command.
        directives = [line for line in setup if line.startswith("#SBATCH")]
        return {
            "additional_parameters": {
                key: self._filled(value) if isinstance(value, str) else value
                for key, value in options.items()
            },
            "array_parallelism": self._throttle or jobs,
            "signal_delay_s": launcher.signal_delay_s,
            "stderr_to_stdout": launcher.stderr_to_stdout,
            "wckey": None,
            "setup": [*directives, STOP_AT_A_FAILURE, *setup, "trap - ERR"],
            # Unless told, srun starts a copy of the job on every few of the CPUs that it was given.
            "srun_args": [
                *("--nodes=1", "--ntasks=1", f"--cpus-per-task={request.cpus}", "--export=ALL"),
                *launcher.srun_args,
            ],
        }

    def _filled(self, text: str, *, quoted: bool = False) -> str:
        """With the two of Hydra's interpolations that are unknown until the sweep has a folder."""
        place = shlex.quote(str(self._sweep)) if quoted else str(self._sweep)
        name = slug(self._sweep.resolve().name) or "rl-sweeps"
        return text.replace("${hydra.job.name}", name).replace("${hydra.sweep.dir}", place)

    def _link_logs(self, job: str) -> None:
        if not (pattern := self._launcher.submitit_folder):
            return
        folder = Path(self._filled(pattern).replace("%j", job)).expanduser()
        with suppress(OSError):  # The logs themselves are safe in the sweep's folder.
            folder.mkdir(parents=True, exist_ok=True)
            for log in slurm.logs(self._sweep, job)[: 1 if self._launcher.stderr_to_stdout else 2]:
                (folder / log.name).symlink_to(log)


def _frozen_package(sweep: Path) -> Path:
    """A copy of rl_sweeps for the jobs to import, so that later edits cannot reach them."""
    home = sweep / slurm.LOGS / f"code-{digest(PACKAGE.rglob('*.py'))}"
    if not home.exists():
        partial = home.with_suffix(".partial")
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PACKAGE, partial / PACKAGE.name, ignore=ignore, dirs_exist_ok=True)
        partial.rename(home)
    return home


def _is_about_room(refusal: str) -> bool:
    """sbatch's general words cover all of a QOS's limits, so the limit's own name comes first."""
    if limit := re.search(r"\b(QOS|Assoc|Max)[A-Z]\w+", refusal):
        return "Submit" in limit[0] or limit[0] == "MaxJobCount"
    return "submit limit" in refusal or "temporarily" in refusal


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """submitit has no other way to set sbatch's."""
    hidden = {name: os.environ.pop(name) for name in set(os.environ) - set(variables)}
    try:
        yield
    finally:
        os.environ.update(hidden)
