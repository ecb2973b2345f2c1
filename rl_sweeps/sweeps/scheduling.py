"""Keep training's threads from holding one another up. Nothing here can change a result."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic, process_time

import psutil

from rl_sweeps.interpreter import allowed_cores

LOOK_SECONDS = 0.25
SLACK = 0.25  # of a core, that other programs may take before it counts as shared


@contextmanager
def sharing_cores(threads: int) -> Iterator[None]:
    """For work on so many threads."""
    with ExitStack() as stack:
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            stack.enter_context(_batch_scheduling())
        if sys.platform == "linux" and threads > 1:
            done = threading.Event()
            stack.enter_context(ThreadPoolExecutor(1)).submit(_spin_only_alone, threads, done)
            stack.callback(done.set)
        yield


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Otherwise Linux lets an emulator thread displace the one that is still waking the rest."""
    others = _threads() - {threading.get_native_id()}
    _schedule(0, os.SCHED_BATCH)
    try:
        yield
    finally:
        for thread in _threads() - others:  # Those started meanwhile have inherited the policy.
            _schedule(thread, os.SCHED_OTHER)


def _threads() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}


def _schedule(thread: int, policy: int) -> None:
    with suppress(OSError):  # Some sandboxes refuse.
        os.sched_setscheduler(thread, policy, os.sched_param(0))


def _cores_to_be_had(done: threading.Event) -> Iterator[float]:
    """For each moment, the cores that this process used, plus those that nobody did."""

    def seconds() -> tuple[float, float]:
        cores, allowed = psutil.cpu_times(percpu=True), os.sched_getaffinity(0)
        idle = sum(core.idle + core.iowait for at, core in enumerate(cores) if at in allowed)
        return idle + process_time(), monotonic()

    before = seconds()
    while not done.wait(LOOK_SECONDS):
        now = seconds()
        yield (now[0] - before[0]) / (now[1] - before[1])
        before = now


def _spin_only_alone(threads: int, done: threading.Event) -> None:
    """An OpenMP thread that spins on a shared core keeps out the very thread that it waits for.

    GNU OpenMP reads its spin count only once, but all but stops spinning whenever it has more
    threads than cores. So while the cores are shared, a team of extra threads is kept asleep.
    """
    loaded, cores = ctypes.CDLL(None), allowed_cores()
    crowded = (free < min(threads, cores) - SLACK for free in _cores_to_be_had(done))
    while any(crowded):
        if hasattr(loaded, "GOMP_parallel"):  # Torch brings it.
            with ThreadPoolExecutor(1) as leader:  # The team ends with the thread that leads it.
                leader.submit(loaded.GOMP_parallel, loaded.getpid, None, cores + 1, 0)
                all(crowded)
