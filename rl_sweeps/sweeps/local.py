"""Run packs as worker processes, within one machine's cores, memory and GPUs."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from rl_sweeps.runs.folder import ALONE, LOG, PROGRESS, RunFolder
from rl_sweeps.runs.record import Mishap, RunRecord
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import Pack, sharers, usable_gpus
from rl_sweeps.sweeps.process import ENVIRONMENT, kill_with_children
from rl_sweeps.sweeps.worker import DISK_ERROR, GO_ALONE

POLL_SECONDS = 0.05
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)


@dataclass(frozen=True)
class Worker:
    pack: Pack
    gpu: str | None
    host_bytes: int
    process: subprocess.Popen[bytes]


class Pool:
    def __init__(self, packs: list[Pack], machine: Machine, runs_per_gpu: int) -> None:
        self._machine, self._runs_per_gpu = machine, runs_per_gpu
        self._waiting = deque(without_loners(packs))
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
        except KeyboardInterrupt:  # The second Ctrl-C: the user will not wait for a save.
            self.stop()
            for worker in self._workers:
                if worker.process.poll() is None:
                    kill_with_children(psutil.Process(worker.process.pid))
                worker.process.wait()
                self._account_for(worker)
        finally:
            self.stop()

    def active(self) -> list[Path]:
        return [path for w in self._workers for path in w.pack.folders if is_open(path)]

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
            or (gpu and loads[gpu] >= sharers(pack, machine, gpu, self._runs_per_gpu))
        ):
            return False
        threads = str(pack.threads)
        environment = ENVIRONMENT | os.environ | dict.fromkeys(THREAD_VARIABLES, threads)
        environment["PYTHONPATH"] = os.pathsep.join(path or str(Path.cwd()) for path in sys.path)
        if gpu and ":" not in pack.device:
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        command = [sys.executable, "-P", "-m", "rl_sweeps.sweeps.worker", str(os.getpid()), threads]
        with (pack.folders[0] / LOG).open("ab") as log:
            process = subprocess.Popen(
                [*command, pack.device if gpu else "cpu", *pack.folders],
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
        if code == 0:
            return
        silent, reason = list(filter(is_open, pack.folders)), cause_of_death(code, pack)
        begun = [folder for folder in silent if (folder / PROGRESS).exists()]
        if self.stopping and (code < 0 or code == GO_ALONE):
            for folder in map(RunFolder, begun):
                with suppress(OSError):
                    RunRecord(folder).conclude("interrupted", folder.result() or {})
        elif len(pack.folders) > 1 and code != DISK_ERROR:
            suspects = begun or silent  # Any may be to blame, so each gets its own process.
            self._waiting += replace(pack, folders=tuple(suspects)).singles()
            if untouched := tuple(folder for folder in silent if folder not in suspects):
                self._waiting.append(replace(pack, folders=untouched))
            for path in suspects if code != GO_ALONE else ():
                RunRecord(RunFolder(path)).leave_pack(reason)
        else:
            for path in silent:
                self.unrecorded[path] = reason
                with suppress(OSError):
                    RunRecord(RunFolder(path)).fail(Mishap(reason), {})
                    del self.unrecorded[path]


def is_open(folder: Path) -> bool:
    return (RunFolder(folder).result() or {}).get("status") not in ("finished", "failed")


def without_loners(packs: list[Pack]) -> Iterator[Pack]:
    """A pack that failed once would fail again."""
    for pack in packs:
        yield from (one for one in pack.singles() if (one.folders[0] / ALONE).exists())
        if rest := tuple(folder for folder in pack.folders if not (folder / ALONE).exists()):
            yield replace(pack, folders=rest)


def cause_of_death(code: int, pack: Pack) -> str:
    if code == DISK_ERROR:
        return "Its folder could not be written: the disk may be full. Free some space."
    if code == -signal.SIGKILL:
        return "Its process was killed by SIGKILL, which often means that memory ran out."
    how = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    return f"Its process {how}. See {pack.folders[0] / LOG}."
