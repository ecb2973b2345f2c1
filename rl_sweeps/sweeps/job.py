"""What runs on a node: some work, which saves and comes back if SLURM takes the node away."""

import os
import platform
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.runs.record import Mishap, RunRecord
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sweeps import slurm
from rl_sweeps.sweeps.allocation import Request
from rl_sweeps.sweeps.local import Pool
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import Pack, fit_to_machine

WARNINGS = (signal.SIGTERM, signal.SIGUSR2)
# Python starts with SLURM's warnings held back, or one that came during the imports would kill it.
START_PYTHON = (
    "import os, signal, sys; "
    f"signal.pthread_sigmask(signal.SIG_BLOCK, {[int(number) for number in WARNINGS]}); "
    "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
)
# It is given the node and a way to ask whether to stop, and returns whether all of it is done.
Work = Callable[[Machine, Callable[[], bool]], bool]


@dataclass
class Job:
    work: Work
    request: Request
    search_path: list[str]

    def __call__(self) -> None:
        received: list[int] = []
        requeue = note_stop_signals(received)[signal.SIGUSR2]  # submitit's handler
        signal.pthread_sigmask(signal.SIG_UNBLOCK, WARNINGS)
        sys.path[:] = self.search_path
        if not self.request.gpus:  # Not every cluster hides the GPUs of other jobs.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        machine = Machine.here(wants_gpus=self.request.gpus > 0, cores=self.request.cpus)
        if self.work(machine, lambda: bool(received)):
            return
        if slurm.is_evicted(own_id()) if signal.SIGTERM in received else signal.SIGUSR2 in received:
            slurm.persistently(lambda: requeue(signal.SIGUSR2, None))

    def checkpoint(self) -> Any:
        """submitit requeues only what has this method. The runs' folders hold all the state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def own_id() -> str:
    from submitit import JobEnvironment

    return JobEnvironment().job_id


def require_gpu(machine: Machine) -> None:
    if not machine.gpus:
        raise UserError(
            f"A GPU was asked for, but {platform.node()} shows none. Check that nvidia-smi works "
            "there, and leave a faulty node out with hydra.launcher.exclude. To train without a "
            "GPU, set device=cpu."
        )


def train_packs(
    packs: list[Pack], runs_per_gpu: int, machine: Machine, should_stop: Callable[[], bool]
) -> bool:
    left = [replace(pack, folders=folders) for pack in packs if (folders := _unsettled(pack))]
    try:
        if any(pack.device != "cpu" for pack in left):
            require_gpu(machine)
        left = fit_to_machine(left, machine, runs_per_gpu, len(packs))
    except UserError as error:
        for folder in (folder for pack in left for folder in pack.folders):
            RunRecord(RunFolder(folder)).fail(Mishap(str(error)), {})
        raise
    Pool(left, machine, runs_per_gpu).run(should_stop, lambda: None)
    return not any(map(_unsettled, packs))


def is_settled(folder: RunFolder) -> bool:
    """A launch clears old failures, so a job never has to try a failed run again."""
    return (folder.result() or {}).get("status") in ("finished", "failed")


def _unsettled(pack: Pack) -> tuple[Path, ...]:
    return tuple(folder for folder in pack.folders if not is_settled(RunFolder(folder)))
