"""Run packs as worker processes, within one machine's cores, memory and GPUs."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import LOG, RESULT, RunFolder
from rl_sweeps.runs.record import RunRecord
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import Pack, sharers, usable_gpus
from rl_sweeps.sweeps.worker import DISK_ERROR

POLL_SECONDS = 0.05
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
WORKER_DEFAULTS = {
    "GOMP_SPINCOUNT": "3000",  # Idle OpenMP threads otherwise spin on the emulators' cores.
    "WANDB_ERROR_REPORTING": "false",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
}


@dataclass(frozen=True)
class Worker:
    pack: Pack
    gpu: str | None
    host_bytes: int
    process: subprocess.Popen[bytes]


class Pool:
    def __init__(self, packs: list[Pack], machine: Machine, runs_per_gpu: int) -> None:
        self._machine, self._runs_per_gpu = machine, runs_per_gpu
        self._waiting = deque(packs)
        self._workers: list[Worker] = []
        self.stopping = False
        self.unrecorded: dict[Path, str] = {}  # failures that found no room on the disk

    def run(self, should_stop: Callable[[], bool], on_tick: Callable[[], None]) -> None:
        try:
            while self._workers or (self._waiting and not self.stopping):
                if should_stop():
                    self.stop()
                while self._waiting and not self.stopping and self._start(self._waiting[0]):
                    self._waiting.popleft()
                on_tick()
                time.sleep(POLL_SECONDS)
                for worker in [w for w in self._workers if w.process.poll() is not None]:
                    self._workers.remove(worker)
                    self._account_for(worker)
        finally:
            self.stop()

    def active(self) -> list[Path]:
        return [folder for worker in self._workers for folder in worker.pack.folders]

    def remaining(self) -> int:
        return len(self.active()) + sum(len(pack.folders) for pack in self._waiting)

    def stop(self) -> None:
        """Ask the workers to save and leave."""
        if not self.stopping:
            self.stopping = True
            for worker in self._workers:
                worker.process.terminate()

    def _start(self, pack: Pack) -> bool:
        machine, workers = self._machine, self._workers
        loads = {name: sum(w.gpu == name for w in workers) for name in usable_gpus(pack, machine)}
        gpu = min(loads, key=loads.__getitem__, default=None)
        host_bytes = pack.host_bytes(machine.gpus[gpu] if gpu else None)
        if workers and (
            sum(w.pack.cores for w in workers) + pack.cores > machine.cores
            or sum(w.host_bytes for w in workers) + host_bytes > machine.memory
            or (gpu and loads[gpu] >= sharers(pack, machine.gpus[gpu], self._runs_per_gpu))
        ):
            return False
        threads = str(pack.cores if pack.threaded else 1)
        environment = WORKER_DEFAULTS | os.environ | dict.fromkeys(THREAD_VARIABLES, threads)
        environment["PYTHONPATH"] = os.pathsep.join(path or str(Path.cwd()) for path in sys.path)
        if gpu and ":" not in pack.device:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        command = [sys.executable, "-P", "-m", "rl_sweeps.sweeps.worker", str(os.getpid()), threads]
        with (pack.folders[0] / LOG).open("ab") as log:
            process = subprocess.Popen(
                [*command, *pack.folders],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        workers.append(Worker(pack, gpu, host_bytes, process))
        return True

    def _account_for(self, worker: Worker) -> None:
        """A worker that died cannot say so itself."""
        code, pack = worker.process.returncode, worker.pack
        silent = [single for single in pack.singles() if not (single.folders[0] / RESULT).exists()]
        if code == 0 or (self.stopping and code < 0):
            return
        if len(pack.folders) > 1 and code != DISK_ERROR:
            self._waiting.extend(silent)  # One of them may be to blame: each gets its own process.
            return
        for folder in (single.folders[0] for single in silent):
            self.unrecorded[folder] = reason = _cause_of_death(code, pack.folders[0] / LOG)
            with suppress(OSError):
                RunRecord(RunFolder(folder)).fail(UserError(reason), {})
                del self.unrecorded[folder]


def _cause_of_death(code: int, log: Path) -> str:
    if code == DISK_ERROR:
        return "Its folder could not be written: the disk may be full. Free some space."
    if code == -signal.SIGKILL:
        return "Its process was killed by SIGKILL, which often means that memory ran out."
    how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    return f"Its process {how}. See {log}."
