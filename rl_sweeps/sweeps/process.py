"""Set a process up for training. The caller's own is given back as it was found."""

import math
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sweeps import sentinel

ENVIRONMENT = {
    "GOMP_SPINCOUNT": "3000",  # Idle OpenMP threads otherwise spin on the emulators' cores.
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as nvidia-smi counts them
    "WANDB_ERROR_REPORTING": "false",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
}


class Caller:
    """When this process began its launches, and so how early it may have imported each module."""

    def __init__(self) -> None:
        self._last_launch = psutil.Process().create_time() + 1  # It is known only to the second.
        self._earliest: dict[str, float] = {}
        self.is_launching = False

    def note_launch(self) -> None:
        self._earliest = dict.fromkeys(sys.modules, self._last_launch) | self._earliest
        self._last_launch, self.is_launching = time.time(), True

    def is_newer_than_launch(self, file: Path) -> bool:
        return self.is_launching and self._last_launch < file.stat().st_mtime <= time.time()

    def may_predate(self, module: str, file: Path) -> bool:
        earliest = self._earliest.get(module, self._last_launch)
        return module in sys.modules and file.stat().st_mtime > earliest


CALLER = Caller()


@contextmanager
def borrowed() -> Iterator[None]:
    """Enter before anything imports torch, which reads the environment once."""
    import numpy as np

    from rl_sweeps.config.envs import forget_envs

    forget_envs()  # The caller may have redefined one since the last launch.
    CALLER.note_launch()
    environment, generators = dict(os.environ), (random.getstate(), np.random.get_state())
    torch, threads = sys.modules.get("torch"), _numba_threads()
    torch_state = torch and (torch.get_rng_state(), torch.get_num_threads())
    os.environ.update(ENVIRONMENT | environment)
    try:
        yield
    finally:
        CALLER.is_launching = False
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        if _numba_threads():
            numba = sys.modules["numba"]
            numba.set_num_threads(threads or numba.config.NUMBA_NUM_THREADS)
        if torch and torch_state:
            torch.set_rng_state(torch_state[0])
            torch.set_num_threads(torch_state[1])


def _numba_threads() -> int | None:
    """None until its pool has started. Asking outright would start it."""
    with suppress(KeyError, ValueError):
        sys.modules["numba"].threading_layer()
        return sys.modules["numba"].get_num_threads()
    return None


def kill_with_children(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()


@contextmanager
def stop_signals(*, training_here: bool) -> Iterator[list[int]]:
    """Collects the signals that ask to save and stop. A second Ctrl-C raises KeyboardInterrupt."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    first, raised = math.inf, False
    with ExitStack() as stack:
        # Killing an interactive session would cost more than it saves.
        guarded = training_here and not hasattr(sys, "ps1")
        reassure = stack.enter_context(_sentinel()) if guarded else lambda: None

        def on_interrupt(number: int, _: Any) -> None:
            nonlocal first, raised
            received.append(number)
            first = min(first, time.monotonic())
            # An env may swallow the exception, and so does a debugger, in which the user stays.
            if not raised or sys.gettrace():
                reassure()
            if time.monotonic() - first > sentinel.ECHO_SECONDS:
                raised = True
                raise KeyboardInterrupt

        for number, handler in note_stop_signals(received).items():
            if handler is not None:  # None stands for one that compiled code installed.
                stack.callback(signal.signal, number, handler)
        signal.signal(signal.SIGINT, on_interrupt)
        yield received


@contextmanager
def _sentinel() -> Iterator[Callable[[], Any]]:
    command = [sys.executable, "-I", "-S", sentinel.__file__, str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdin
        pipe = process.stdin.fileno()
        os.set_blocking(pipe, False)
        theirs = signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
        try:
            yield lambda: os.write(pipe, b"\0")
        finally:
            signal.set_wakeup_fd(theirs)
            process.kill()
