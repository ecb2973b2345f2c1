"""The cores, memory and GPUs that this process may use."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    gpus: dict[str, int]  # each one's name in CUDA_VISIBLE_DEVICES, and its memory

    @classmethod
    def here(cls, *, wants_gpus: bool, cores: int | None = None) -> "Machine":
        allowed = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        memory = psutil.virtual_memory().total
        if quota := _container_limit("cpu.max"):
            allowed = min(allowed or 1, max(1, quota[0] // quota[1]))
        if limit := _container_limit("memory.max"):
            memory = min(memory, limit[0])
        return cls(cores or allowed or 1, memory, _gpus() if wants_gpus else {})


def _container_limit(name: str) -> list[int]:
    path = Path("/sys/fs/cgroup") / name
    words = path.read_text().split() if path.exists() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def _gpus() -> dict[str, int]:
    # Importing torch takes seconds, which a machine with no GPU driver can save.
    if not (
        shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists() or Path("/dev/kfd").exists()
    ):
        return {}
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(index) for index in range(count)]
    return {names[i]: torch.cuda.get_device_properties(i).total_memory for i in range(count)}


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
