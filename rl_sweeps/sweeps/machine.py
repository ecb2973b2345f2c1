"""The cores, memory and GPUs that this process may use. Asking never starts CUDA here."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from rl_sweeps.interpreter import allowed_cores

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
DRIVERS = (Path("/dev/nvidiactl"), Path("/dev/kfd"))
ASK_DRIVER = (
    "nvidia-smi",
    "--query-gpu=index,uuid,memory.total,compute_mode,mig.mode.current,name",
    "--format=csv,noheader,nounits",
)
ASK_TORCH = """
import torch
for index in range(torch.cuda.device_count()):
    gpu = torch.cuda.get_device_properties(index)
    print(gpu.total_memory, gpu.name)
"""


class Gpu(NamedTuple):
    memory: int
    model: str
    exclusive: bool = False


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    gpus: dict[str, int]  # each one's name in CUDA_VISIBLE_DEVICES, and its memory
    models: dict[str, str] = field(default_factory=dict)
    exclusive: frozenset[str] = frozenset()  # those that take one process at a time

    @classmethod
    def here(cls, *, wants_gpus: bool, cores: int | None = None) -> "Machine":
        quotas = [
            *_limits("", "cpu.max"),
            *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
        ]
        allowed = min([allowed_cores(), *(max(1, quota // period) for quota, period in quotas)])
        sizes = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
        memory = min([psutil.virtual_memory().total, *(size for (size,) in sizes)])
        gpus = _gpus() if wants_gpus else {}
        return cls(
            cores or allowed,
            memory,
            {name: gpu.memory for name, gpu in gpus.items()},
            {name: gpu.model for name, gpu in gpus.items()},
            frozenset(name for name, gpu in gpus.items() if gpu.exclusive),
        )


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each one that encloses it.

    Version 1 has a tree for each controller. Version 2 has one tree, whose controller is "".
    """
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, own = line.split(":", 2)
        if controller in controllers.split(","):
            for group in (inner := Path(own.lstrip("/")), *inner.parents):
                paths = [CGROUPS / controller / group / name for name in files]
                words = [w for p in paths if os.access(p, os.R_OK) for w in p.read_text().split()]
                if words and words[0].isdigit():  # "max" and -1 mean no limit
                    yield [int(word) for word in words]


def _lines(*command: str) -> list[str]:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.splitlines()


def _gpus() -> dict[str, Gpu]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible == "":
        return {}
    names = [name.strip() for name in visible.split(",")] if visible else None
    rows = [row for line in _lines(*ASK_DRIVER) if len(row := line.split(", ", 5)) == 6]
    if not rows or any(mig == "Enabled" or not size.isdigit() for _, _, size, _, mig, _ in rows):
        return _gpus_of_torch(names) if rows or any(path.exists() for path in DRIVERS) else {}
    gpus = {}
    for name in names or [row[0] for row in rows]:
        named = [row for row in rows if name == row[0] or (name and row[1].startswith(name))]
        if not named:
            break  # As CUDA does, at a name such as -1.
        _, _, mebibytes, mode, _, model = named[0]
        gpus[name] = Gpu(int(mebibytes) * 2**20, model, mode.startswith("Exclusive"))
    return gpus


def _gpus_of_torch(names: list[str] | None) -> dict[str, Gpu]:
    """For what nvidia-smi cannot size: MIG slices, shared memory and AMD's cards."""
    rows = [line.split(" ", 1) for line in _lines(sys.executable, "-c", ASK_TORCH)]
    return {
        names[index] if names else str(index): Gpu(int(memory), model)
        for index, (memory, model) in enumerate(rows)
    }


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
