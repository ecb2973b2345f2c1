"""Calling numba kernels on tensors' memory, on as many threads as torch uses."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import torch
from torch import Tensor

from rl_sweeps.compute.bindings import Procedure
from rl_sweeps.compute.recorder import note_foreign
from rl_sweeps.errors import UserError
from rl_sweeps.kernels import numba_settings


def shares(count: int, threads: int, unit: int = 1) -> list[tuple[int, int]]:
    """Each thread's part of a range, in whole units."""
    units = -(-count // unit)
    edges = sorted({min(count, units * thread // threads * unit) for thread in range(threads + 1)})
    return list(pairwise(edges))


def refuse_second_derivative() -> None:
    """For a kernel's backward pass, which would count as constant without a word."""
    if torch.is_grad_enabled():
        raise UserError(
            "The CPU's fast layers cannot be differentiated twice. Call the network inside "
            "`with rl_sweeps.compute.layers.plain_torch():`."
        )


def _as_arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.detach() if value.requires_grad else value).numpy()
    return tuple(map(_as_arrays, value)) if isinstance(value, tuple) else value


def _bound(kernel: Any, *arguments: Any) -> Procedure:
    """Called like this, it skips numba's look at the arguments' types."""
    arrays = _as_arrays(arguments)
    return partial(kernel.compile(tuple(map(numba.typeof, arrays))), *arrays)


def run_kernel(kernel: Any, *arguments: Any, changes: Sequence[Tensor] = ()) -> None:
    """`changes` are the tensors that it writes to and that outlast the recorded call."""
    kernel(*_as_arrays(arguments))
    note_foreign(partial(_bound, kernel), arguments, changes)


def run_parallel(kernel: Any, *arguments: Any) -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba_settings.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # Starting numba's pool resets the OpenMP that they share.
    run_kernel(kernel, *arguments)
