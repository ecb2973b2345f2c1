"""Ask SLURM about a sweep's jobs. It needs no accounting, so `sacct` is never called."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import read_json

JOBS = "jobs.json"
LOGS = "slurm"
RETRY_SECONDS = (1, 3)
LAST_LINES = 4
# These would change what SLURM's commands do, or describe another job, such as an interactive one.
SHELL_LEAKS = (
    *("SLURM_", "SLURMD_", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SCONTROL_", "SUBMITIT_"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "WANDB_SERVICE"),
)
FINDS_THE_CLUSTER = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}
Answer = TypeVar("Answer")


def clean_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in FINDS_THE_CLUSTER or not name.startswith(SHELL_LEAKS)
    }


def persistently(call: Callable[[], Answer]) -> Answer:
    """A busy controller fails a command now and then."""
    for pause in RETRY_SECONDS:
        with suppress(subprocess.CalledProcessError):
            return call()
        time.sleep(pause)
    return call()


def ask(*command: str) -> str:
    def once() -> str:
        return subprocess.check_output(
            command, env=clean_environment(), stderr=subprocess.PIPE, text=True, timeout=120
        )

    try:
        return persistently(once)
    except FileNotFoundError as error:
        raise UserError(
            f"{command[0]} is not on PATH. Run this on a SLURM login node, or leave out "
            "hydra/launcher=slurm to use this machine."
        ) from error
    except subprocess.SubprocessError as error:
        said = str(getattr(error, "stderr", None) or error).strip()
        raise UserError(f"{command[0]} failed: {said}") from error


def array_limit() -> int:
    lines = (line.partition("=") for line in ask("scontrol", "show", "config").splitlines())
    return next(max(1, int(value)) for name, _, value in lines if name.strip() == "MaxArraySize")


def queue(other_users: Iterable[int] = ()) -> list[list[str]]:
    """The id, state, reason and script of each job of this user, in hidden partitions too."""
    users = ",".join(map(str, {os.getuid(), *other_users}))
    listing = ask(
        "squeue", "--noheader", "--all", "--array", f"--user={users}", "--format=%i|%T|%r|%o"
    )
    return [line.split("|", 3) for line in listing.splitlines() if line.count("|") >= 3]


def submitted(sweep: Path) -> dict[str, str]:
    """The latest job of each run that has had one."""
    return read_json(sweep / JOBS) or {}


def live_jobs(sweep: Path) -> dict[str, tuple[str, str]]:
    """The id and state of the job of each run whose job is still in the queue."""
    if not (jobs := submitted(sweep)):
        return {}
    # Ids are reused and jobs can be renamed, but the name of a job's script is unique.
    owners = {path.name: path.lstat().st_uid for path in (sweep / LOGS).glob("*_submission.sh")}
    scripts = {path.name for path in (sweep / LOGS).glob(".submission_file_*")}
    states = {
        job: f"{state} ({reason})" if state == "PENDING" and reason != "None" else state
        for job, state, reason, script in queue(owners.values())
        if Path(script).name in scripts
    }
    return {run: (job, states[job]) for run, job in jobs.items() if job in states}


def cancel_jobs(sweep: Path) -> list[str]:
    jobs = sorted({job for job, _ in live_jobs(sweep).values()})
    if jobs:
        ask("scancel", *jobs)
    return jobs


def is_evicted(job: str) -> bool:
    """Whether a job got its SIGTERM for a pre-emption's grace time or for its time limit.

    SLURM requeues neither such job if it then exits. After `scancel` or `scontrol requeue`,
    SLURM has already decided.
    """
    fields = dict(word.partition("=")[::2] for word in ask("scontrol", "show", "job", job).split())
    preempted = fields["JobState"] == "RUNNING" and fields.get("PreemptTime", "None") != "None"
    return preempted or fields["Reason"] == "TimeLimit"


def logs(sweep: Path, job: str) -> list[Path]:
    """A job's output, and its errors if they are kept apart."""
    return [sweep / LOGS / f"{job}_0_log.{ending}" for ending in ("out", "err")]


def last_words(sweep: Path, job: str) -> str:
    """What a job that left no result has to say for itself."""
    if not (written := [path for path in logs(sweep, job) if path.exists()]):
        return (
            f"Job {job} left no log: it was cancelled in the queue, or its node cannot write to "
            f"{sweep.absolute()}."
        )
    lines = written[-1].read_text(errors="replace").splitlines()
    said = [line for line in lines if line.strip() and not line.startswith("submitit INFO")]
    return f"The log of job {job}, {written[-1]}, ends: {' | '.join(said[-LAST_LINES:])}"
