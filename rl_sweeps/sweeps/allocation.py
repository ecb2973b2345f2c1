"""What each job asks of SLURM: the user's own requests, and estimates for the rest."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.errors import UserError
from rl_sweeps.labels import counted
from rl_sweeps.sweeps.packing import CUDA_BYTES, Pack, check_fits

CPUS_PER_THREADED_RUN = 8
MEMORY_MARGIN = 1.2
GPU_OPTIONS = ("gpus", "gpus_per_node", "gpus_per_task")
MEMORY_OPTIONS = ("mem", "mem_per_cpu", "mem_per_gpu")


@dataclass(frozen=True)
class Request:
    gpus: int
    cpus: int
    mem_gb: int  # asked for unless the user's own options speak of memory


def requests(packs: list[Pack], launcher: SlurmLauncher) -> dict[Request, list[list[Pack]]]:
    """The packs of each job, by what the job asks of SLURM.

    Each pack's device is settled here, so that a job uses the GPU that it holds and no other.
    """
    kinds: dict[tuple[int, bool], list[Pack]] = {}
    for pack in packs:
        gpus = _gpus_for(pack, launcher)
        if pack.device == "auto":
            pack = replace(pack, device="cuda" if gpus else "cpu")
        elif pack.device != "cpu" and not gpus:
            raise UserError(f"device={pack.device} needs a GPU, and hydra.launcher asks for none.")
        kinds.setdefault((gpus, pack.threaded), []).append(pack)
    found: dict[Request, list[list[Pack]]] = {}
    for (gpus, _), alike in kinds.items():
        size = max(1, gpus) * launcher.runs_per_gpu
        found.setdefault(_request(alike, size, gpus, launcher), []).extend(
            alike[i : i + size] for i in range(0, len(alike), size)
        )
    return found


def _gpus_for(pack: Pack, launcher: SlurmLauncher) -> int:
    if (named := _gpus_named(launcher.sbatch_options)) is not None:
        return named
    if pack.device == "cpu":
        return 0
    return int(pack.takes_gpu) if launcher.gpus_per_node is None else launcher.gpus_per_node


def _gpus_named(options: dict[str, Any]) -> int | None:
    """The GPUs in options such as `gres=gpu:a100:2,tmpdisk:10`, or None if they name none."""
    entries = [f"gpu:{options[key]}" for key in GPU_OPTIONS if options.get(key)]
    for entry in [*entries, *str(options.get("gres")).split(",")]:
        kind, *details = re.sub("^gres[:/]", "", entry).split(":")
        if kind in ("gpu", "shard", "mps"):  # The last two are shares of one GPU.
            return int(details[-1]) if kind == "gpu" and details and details[-1].isdigit() else 1
    return None


def _request(alike: list[Pack], size: int, gpus: int, launcher: SlurmLauncher) -> Request:
    """For a job that runs `size` of these packs at once."""
    options = launcher.sbatch_options
    # The node's GPU is unknown, so the host is given room for the replay too.
    largest = max(alike, key=Pack.host_bytes)
    needed = size * (largest.host_bytes() + CUDA_BYTES * (gpus > 0)) * MEMORY_MARGIN
    if launcher.mem_gb and not gpus:
        check_fits(largest, launcher.mem_gb * 2**30 / size, None, "raise hydra.launcher.mem_gb")
    cpus = size * (CPUS_PER_THREADED_RUN if largest.threaded else max(pack.cores for pack in alike))
    if share := _bytes(options.get("mem_per_cpu")):
        cpus = max(cpus, math.ceil(needed / share))
    cpus = int(options.get("cpus_per_task") or gpus * int(options.get("cpus_per_gpu") or 0) or cpus)
    return Request(gpus, cpus, math.ceil(launcher.mem_gb or needed / 2**30))


def _bytes(size: Any) -> int:
    """Of a size as sbatch takes it, or 0 for anything else, which is for sbatch to judge."""
    parts = re.fullmatch(r"(\d+)([KMGT]?)B?", str(size).upper())
    return int(parts[1]) * 1024 ** " KMGT".index(parts[2] or "M") if parts else 0


def sbatch_options(request: Request, launcher: SlurmLauncher) -> dict[str, Any]:
    """The job's resources, and whatever else the user named."""
    named = launcher.sbatch_options | {"cpus_per_task": request.cpus, "cpus_per_gpu": None}
    if not request.gpus:
        named.pop("mem_per_gpu", None)
    options: dict[str, Any] = {"time": launcher.timeout_min, "ntasks_per_node": 1}
    if request.gpus and _gpus_named(named) is None:
        options["gpus_per_node"] = request.gpus
    # SLURM takes one kind of memory request, and an estimate gives way to the user's.
    if launcher.mem_gb or not any(named.get(key) for key in MEMORY_OPTIONS):
        options["mem"] = f"{request.mem_gb}G"
    stays_down = named.get("requeue") is False or named.get("no_requeue")
    options |= named | {"requeue": not stays_down, "no_requeue": bool(stays_down)}
    options = {key: value for key, value in options.items() if value}
    if len(both := [key for key in MEMORY_OPTIONS if key in options]) > 1:
        raise UserError(
            f"hydra.launcher asks for memory as {' and as '.join(both)}, and SLURM takes only one. "
            "Of mem_gb, mem_per_cpu and mem_per_gpu, set the others to null."
        )
    return options


def describe(packs: list[Pack], launcher: SlurmLauncher) -> list[str]:
    """A line of the plan for each kind of job."""
    lines = []
    for request, jobs in requests(packs, launcher).items():
        options = sbatch_options(request, launcher)
        asked = (f"--{k.replace('_', '-')}={options[k]}" for k in MEMORY_OPTIONS if k in options)
        memory = next(asked, "the cluster's default memory")
        if options.get("mem") == f"{request.mem_gb}G":
            memory = f"{request.mem_gb} GB of memory"
        devices = sorted({pack.device for job in jobs for pack in job})
        lines.append(
            f"{counted(len(jobs), 'SLURM job')}, each with {counted(request.gpus, 'GPU')}, "
            f"{counted(request.cpus, 'CPU')} and {memory}; device: {' and '.join(devices)}"
        )
    return lines
