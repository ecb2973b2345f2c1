"""Refilling a tensor in place, where a recorded function will find the new values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor


def refiller(target: Tensor) -> Callable[[Any], object]:
    """From an array or a number. On a CPU it goes round torch, whose calls take far longer."""
    if target.is_cpu:
        return partial(target.numpy().__setitem__, ...)
    return partial(_upload, target) if target.ndim else target.fill_


def _upload(target: Tensor, values: np.ndarray) -> None:
    target.copy_(torch.from_numpy(np.ascontiguousarray(values)), non_blocking=True)
