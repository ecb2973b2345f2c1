"""Where a pack computes, and in what precision."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.config.run import RunConfig


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    capture: bool

    @classmethod
    def of(cls, config: RunConfig) -> "Hardware":
        available = "cuda" if torch.cuda.is_available() else "cpu"
        device = torch.device(available if config.device == "auto" else config.device)
        images = config.spec.observation == "image"
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
            torch.backends.cudnn.benchmark = True
            native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native_bf16 = torch.cpu._is_avx512_bf16_supported()
        bf16 = config.precision == "bf16" or (config.precision == "auto" and images and native_bf16)
        # A recording would silently freeze any Python state in a user's part, so those opt in.
        parts = (config.algo, config.network, config.buffer, config.exploration)
        safe = all(part.built_in or part.CAPTURABLE for part in parts)
        return cls(device, bf16, config.capture and safe)

    def summary(self) -> dict[str, str]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "precision": "bf16" if self.bf16 else "fp32",
        }


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments of dead units decay into slow denormals


def upload(target: Tensor, values: np.ndarray) -> None:
    """Refill a tensor in place, where captured functions will find it."""
    if target.is_cpu:
        target.numpy()[...] = values
    else:
        target.copy_(torch.from_numpy(np.ascontiguousarray(values)), non_blocking=True)
