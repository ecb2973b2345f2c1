"""The process that trains one pack: `python -m rl_sweeps.sweeps.worker PARENT THREADS RUN...`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import BaseFileLock, Timeout

from rl_sweeps.runs.folder import CHECKPOINTS, RunFolder
from rl_sweeps.signals import note_stop_signals

if TYPE_CHECKING:
    from rl_sweeps.runs.checkpoint import Checkpoint
    from rl_sweeps.runs.record import RunRecord

DISK_ERROR = 74  # the exit code, as in sysexits.h


def train(folders: list[RunFolder], threads: int, should_stop: Callable[[], bool]) -> None:
    """Finish these seeds of one config. The outcome of each is in its folder."""
    from rl_sweeps.runs import checkpoint
    from rl_sweeps.runs.record import RunRecord

    locks = [folder.lock() for folder in folders]
    for lock in locks:
        # An earlier launch's worker may still be saving.
        while not _acquired(lock):
            if should_stop():
                return
    cohorts: dict[int, list[tuple[RunRecord, Checkpoint | None]]] = {}
    for folder in folders:
        if folder.is_finished():
            continue
        record = RunRecord(folder)
        record.begin()
        saved = checkpoint.newest(folder / CHECKPOINTS, record.metrics_bytes(), record.warn)
        record.rewind_metrics(saved.state["metrics_bytes"] if saved else 0)
        cohorts.setdefault(saved.progress if saved else -1, []).append((record, saved))
    # A kill between two runs' saves leaves them at different steps, where they cannot share a pack.
    for cohort in cohorts.values():
        records = [record for record, _ in cohort]
        _train_cohort(records, [saved for _, saved in cohort if saved], threads, should_stop)


def _acquired(lock: BaseFileLock) -> bool:
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        return False
    return True


def _train_cohort(
    records: list["RunRecord"],
    checkpoints: list["Checkpoint"],
    threads: int,
    should_stop: Callable[[], bool],
) -> None:
    from rl_sweeps.runs.loop import Loop
    from rl_sweeps.sweeps.fingerprint import verify_code
    from rl_sweeps.tracking.mirror import Mirror

    loop = mirror = None
    try:
        config = records[0].folder.config()
        # The thread count decides the order of sums, so a run keeps the one that it began with.
        if checkpoints:
            threads = checkpoints[0].state["threads"]
        loop = Loop(config, records, threads, should_stop)
        verify_code(config, records[0].folder.path.parent)  # now that all of it is imported
        if checkpoints:
            loop.resume(checkpoints)
        mirror = Mirror([record.folder for record in records], config.wandb.mode)
        loop.run()
    except (Exception, SystemExit) as error:
        for run, record in enumerate(records):
            if not record.status:
                record.fail(error, loop.summary(run) if loop else {})
    finally:
        if loop:
            loop.trainer.close()
        if mirror:
            mirror.close(hurry=should_stop())


def _run_as_batch_work() -> None:
    """Otherwise Linux lets an emulator thread displace the one that is still waking the rest."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):  # Some sandboxes refuse.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def main() -> None:
    _run_as_batch_work()
    signals: list[int] = []
    note_stop_signals(signals)
    parent, threads, *paths = sys.argv[1:]
    folders = [RunFolder(Path(path)) for path in paths]
    code = 0
    try:
        train(folders, int(threads), lambda: bool(signals) or os.getppid() != int(parent))
    except OSError as error:  # A full disk may have no room even for the result.
        print(error, file=sys.stderr)
        code = DISK_ERROR
    sys.stdout.flush()
    os._exit(code)  # W&B's exit hook would wait for a server that may be down.


if __name__ == "__main__":
    main()
