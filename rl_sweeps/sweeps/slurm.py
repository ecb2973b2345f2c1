"""Submit packs through submitit, and ask SLURM about them. `squeue` is all it needs."""

import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.config.run import slug
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import read_json, write_json
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sources import PACKAGE, digest
from rl_sweeps.sweeps.local import Pool
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import CUDA_BYTES, Pack, check_fits, fit_to_machine

JOBS = "jobs.json"
LOGS = "slurm"
CPUS_PER_IMAGE_RUN = 8
MEMORY_MARGIN = 1.2


@dataclass
class Job:
    """What runs on a node: a small pool, which saves and requeues at SLURM's warning."""

    packs: list[Pack]
    cpus: int
    runs_per_gpu: int
    search_path: list[str]

    def __call__(self) -> None:
        received: list[int] = []
        submitit_handlers = note_stop_signals(received)
        sys.path[:] = self.search_path
        machine = Machine.here(
            wants_gpus=any(p.device != "cpu" for p in self.packs), cores=self.cpus
        )
        packs = fit_to_machine(self.packs, machine, self.runs_per_gpu, len(self.packs))
        Pool(packs, machine, self.runs_per_gpu).run(lambda: bool(received), lambda: None)
        # After SIGTERM, whether the job comes back is SLURM's decision.
        if signal.SIGUSR2 in received and signal.SIGTERM not in received:
            submitit_handlers[signal.SIGUSR2](signal.SIGUSR2, None)

    def checkpoint(self) -> Any:
        """submitit requeues only what has this method. The runs' folders hold all the state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass(frozen=True)
class Request:
    gpus: int
    cpus: int
    mem_gb: int


def _slurm(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120
        ).stdout
    except FileNotFoundError as error:
        raise UserError(
            f"{command[0]} is not on PATH. Run this on a SLURM login node, or leave out "
            "hydra/launcher=slurm to use this machine."
        ) from error
    except subprocess.SubprocessError as error:
        raise UserError(
            f"{command[0]} failed: {getattr(error, 'stderr', None) or error}"
        ) from error


def submitted(sweep: Path) -> dict[str, str]:
    """The latest job of each run that has had one."""
    return read_json(sweep / JOBS) or {}


def live_jobs(sweep: Path) -> dict[str, tuple[str, str]]:
    """The id and state of the job of each run whose job is still in the queue."""
    if not (jobs := submitted(sweep)):
        return {}
    listing = _slurm(
        "squeue", "--noheader", "--array", f"--name={_job_name(sweep)}", "--format=%i %T"
    )
    states = dict(line.split() for line in listing.splitlines())
    return {run: (job, states[job]) for run, job in jobs.items() if job in states}


def cancel_jobs(sweep: Path) -> list[str]:
    jobs = sorted({job for job, _ in live_jobs(sweep).values()})
    if jobs:
        _slurm("scancel", *jobs)
    return jobs


def _job_name(sweep: Path) -> str:
    return slug(sweep.resolve().name) or "rl-sweeps"


def requests(packs: list[Pack], launcher: SlurmLauncher) -> dict[Request, list[list[Pack]]]:
    """The packs of each job, by what the job asks of SLURM."""
    kinds: dict[tuple[int, bool], list[Pack]] = {}
    for pack in packs:
        wanted = int(pack.device != "cpu" and (pack.threaded or pack.device != "auto"))
        gpus = wanted if launcher.gpus_per_node is None else launcher.gpus_per_node
        kinds.setdefault((gpus * (pack.device != "cpu"), pack.threaded), []).append(pack)
    found: dict[Request, list[list[Pack]]] = {}
    for (gpus, threaded), alike in kinds.items():
        size = max(1, gpus) * launcher.runs_per_gpu
        cpus = size * (CPUS_PER_IMAGE_RUN if threaded else max(pack.cores for pack in alike))
        # The node's GPU is unknown, so the host is given room for the replay too.
        largest = max(alike, key=Pack.host_bytes)
        needed = size * (largest.host_bytes() + CUDA_BYTES * (gpus > 0)) * MEMORY_MARGIN / 2**30
        if launcher.mem_gb and not gpus:
            check_fits(largest, launcher.mem_gb * 2**30 / size, None, "raise hydra.launcher.mem_gb")
        request = Request(
            gpus, launcher.cpus_per_task or cpus, math.ceil(launcher.mem_gb or needed)
        )
        found.setdefault(request, []).extend(
            alike[i : i + size] for i in range(0, len(alike), size)
        )
    return found


def array_limit() -> int:
    lines = (line.partition("=") for line in _slurm("scontrol", "show", "config").splitlines())
    return next(max(1, int(value)) for name, _, value in lines if name.strip() == "MaxArraySize")


def _frozen_package(sweep: Path) -> Path:
    """A copy of rl_sweeps for the jobs to import, so that later edits cannot reach them."""
    home = sweep / LOGS / f"code-{digest(PACKAGE.rglob('*.py'))}"
    if not home.exists():
        partial = home.with_suffix(".partial")
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PACKAGE, partial / PACKAGE.name, ignore=ignore, dirs_exist_ok=True)
        partial.rename(home)
    return home


def check_path(sweep: Path) -> None:
    if set(str(sweep.absolute())) & set("%'\"\\"):
        raise UserError(
            f"sbatch misreads % \\ ' and \" in {sweep}. Choose another sweep or output_dir."
        )


def submit(sweep: Path, packs: list[Pack], launcher: SlurmLauncher) -> list[str]:
    """Returns the ids of the arrays, recording each as soon as it exists."""
    import submitit
    from submitit.core.utils import FailedJobError

    sweep, limit = sweep.absolute(), array_limit()
    code = str(_frozen_package(sweep))
    search_path = [code, *(os.path.abspath(path) for path in sys.path)]  # noqa: PTH100
    python = shlex.join(["env", f"PYTHONPATH={code}", sys.executable, "-P"])
    arrays: list[str] = []
    for request, groups in requests(packs, launcher).items():
        for batch in (groups[start : start + limit] for start in range(0, len(groups), limit)):
            executor = submitit.SlurmExecutor(sweep / LOGS, launcher.max_num_timeout, python=python)
            # A throttle counts within one array, so throttled arrays take turns.
            after = arrays[-1] if arrays and launcher.array_parallelism else None
            executor.update_parameters(**_parameters(sweep, request, launcher, len(batch), after))
            jobs = [Job(group, request.cpus, launcher.runs_per_gpu, search_path) for group in batch]
            try:
                handles = executor.submit_array(jobs)
            except FailedJobError as error:
                raise UserError(
                    f"sbatch refused the jobs. Check hydra.launcher.\n{error}"
                ) from error
            ids = {
                folder.name: handle.job_id
                for handle, group in zip(handles, batch, strict=True)
                for pack in group
                for folder in pack.folders
            }
            write_json(sweep / JOBS, submitted(sweep) | ids)
            arrays.append(handles[0].job_id.partition("_")[0])
    return arrays


def _parameters(
    sweep: Path, request: Request, launcher: SlurmLauncher, jobs: int, after: str | None
) -> dict[str, Any]:
    passed_on = {"partition", "account", "qos", "constraint", "setup", "signal_delay_s"}
    parameters = launcher.model_dump(include=passed_on, exclude_none=True) | {
        "job_name": _job_name(sweep),
        "time": launcher.timeout_min,
        "cpus_per_task": request.cpus,
        "mem": f"{request.mem_gb}G",
        "array_parallelism": launcher.array_parallelism or jobs,
        "stderr_to_stdout": True,
        # Since SLURM 22.05, srun no longer takes this from the allocation.
        "srun_args": [f"--cpus-per-task={request.cpus}"],
        "additional_parameters": {"requeue": True} | launcher.additional_parameters,
    }
    if request.gpus and "gres" not in launcher.additional_parameters:
        parameters["gpus_per_node"] = request.gpus
    if after:
        parameters["dependency"] = f"afterany:{after}"
    return parameters
