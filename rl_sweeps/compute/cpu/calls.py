"""Calling numba kernels on tensors' memory, on as many threads as torch uses."""

from functools import partial
from itertools import pairwise
from typing import Any

import numba
import torch
from torch import Tensor

from rl_sweeps.compute.capture import is_recording, run_foreign
from rl_sweeps.kernels import numba_settings


def shares(count: int, threads: int, unit: int = 1) -> list[tuple[int, int]]:
    """Each thread's part of a range, in whole units."""
    units = -(-count // unit)
    edges = sorted({min(count, units * thread // threads * unit) for thread in range(threads + 1)})
    return list(pairwise(edges))


def run_kernel(kernel: Any, *arguments: Any) -> None:
    arrays = [a.detach().numpy() if isinstance(a, Tensor) else a for a in arguments]
    if is_recording():  # Replays can skip numba's look at the arguments' types.
        kernel = kernel.compile(tuple(map(numba.typeof, arrays)))
    run_foreign(partial(kernel, *arrays))


def run_parallel(kernel: Any, *arguments: Any) -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba_settings.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Starting numba's pool resets the OpenMP that they share.
    run_kernel(kernel, *arguments)
