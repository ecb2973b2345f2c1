"""Where a pack computes, and in what precision."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from rl_sweeps.errors import UserError

CPU = torch.device("cpu")
OLDER_BUILD = (
    "Install the build for older GPUs and drivers, with `pip install --force-reinstall torch "
    "--index-url https://download.pytorch.org/whl/cu126`"
)


def _was_given_a_gpu() -> bool:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return any(Path("/dev").glob("nvidia[0-9]*"))
    return visible not in ("", "-1", "NoDevFiles")


def gpu_problem(index: int = 0) -> str | None:
    """Why torch cannot train on this GPU, with the remedy."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built for the CPU alone. Install a CUDA build"
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not _was_given_a_gpu() and not count:
        return "this process can see no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if not count:
        said = f" ({str(complaints[0].message).split('. ')[0]})" if complaints else ""
        return (
            f"torch was built for CUDA {torch.version.cuda} and cannot start it{said}, which "
            f"usually means that the driver is older. {OLDER_BUILD}"
        )
    if index >= count:
        return f"there is no GPU number {index}, as torch sees {count}. Choose device=cuda"
    major, minor = torch.cuda.get_device_capability(index)
    builds = [re.match(r"(sm|compute)_(\d+)(\d)", name) for name in torch.cuda.get_arch_list()]
    # Machine code serves the later GPUs of its own generation, and portable code all later ones.
    serving = [
        (int(build[2]), int(build[3])) <= (major, minor)
        and (build[1] == "compute" or int(build[2]) == major)
        for build in builds
        if build
    ]
    if serving and not any(serving):
        too_old = all(int(build[2] + build[3]) > 10 * major + minor for build in builds if build)
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} "
            f"(sm_{major}{minor}). {OLDER_BUILD if too_old else 'Upgrade torch'}"
        )
    return None


def choose_device(name: str) -> torch.device:
    """`auto` takes a GPU if one is here. One that is here and cannot be used is an error."""
    if name == "cpu" or (name == "auto" and not (_was_given_a_gpu() or torch.cuda.is_available())):
        return CPU
    index = 0 if name == "auto" else torch.device(name).index or 0
    if problem := gpu_problem(index):
        raise UserError(f"Cannot train on the GPU: {problem}, or choose device=cpu.")
    return torch.device("cuda", index)


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class Hardware:
    device: torch.device = CPU
    bf16: bool = False
    capture: bool = True
    threads: int = 1

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Torch's process-wide settings are ours for so long, and then the caller's again."""
        with ExitStack() as undo:
            if (threads := torch.get_num_threads()) != self.threads:
                undo.callback(torch.set_num_threads, threads)
                torch.set_num_threads(self.threads)
            # Adam's moments of dead units decay into slow denormals.
            undo.callback(torch.set_flush_denormal, sys.float_info.min / 2 == 0)
            torch.set_flush_denormal(True)
            undo.enter_context(torch.enable_grad())
            if self.device.type == "cuda":
                undo.enter_context(torch.cuda.device(self.device))
                undo.enter_context(
                    torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
                )
            yield

    def summary(self) -> dict[str, str]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "precision": "bf16" if self.bf16 else "fp32",
        }
