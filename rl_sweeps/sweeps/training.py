"""Train runs in this process: lock their folders, find where each stands, and see them through."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import groupby
from pathlib import Path

from rl_sweeps.interpreter import importing
from rl_sweeps.runs import checkpoint
from rl_sweeps.runs.checkpoint import Checkpoint
from rl_sweeps.runs.ending import finish_trained
from rl_sweeps.runs.folder import CHECKPOINTS, TRAINED, RunFolder
from rl_sweeps.runs.lock import LockLost
from rl_sweeps.runs.loop import Loop, Stopped
from rl_sweeps.runs.record import Mishap, RunRecord, explanation
from rl_sweeps.sweeps.fingerprint import named_files, verify_package
from rl_sweeps.sweeps.frozen import Reader, frozen_inputs
from rl_sweeps.tracking.mirror import WandbMirror

FRESH = -1  # in place of a checkpoint's progress


def train_in_turn(
    folders: list[RunFolder], threads: int, should_stop: Callable[[], bool], device: str | None
) -> list[RunFolder]:
    """Seeds of one config form a pack. Returns the runs whose pack failed, to go on alone."""
    alone: list[RunFolder] = []
    with (
        closing(WandbMirror()) as mirror,
        frozen_inputs(folders[0].sweep) as reader,
        suppress(LockLost),
    ):
        session = Session(threads, should_stop, device, reader, mirror)
        for _, seeds in groupby(folders, lambda folder: repr(folder.settings() | {"seed": None})):
            alone += session.train_seeds(list(seeds))
            if should_stop():
                break
    return alone


@dataclass(frozen=True)
class Session:
    threads: int
    should_stop: Callable[[], bool]
    device: str | None
    reader: Reader
    mirror: WandbMirror

    def train_seeds(self, folders: list[RunFolder]) -> list[RunFolder]:
        with ExitStack() as held:
            records = []
            for folder in folders:
                lock = folder.lock()
                while not lock.acquire(0.5):  # An earlier launch's worker may still be saving.
                    if self.should_stop():
                        return []
                held.callback(lock.release)
                if not folder.is_finished():
                    records.append(RunRecord(folder, lock))
                    held.callback(records[-1].close)
            for cohort, checkpoints in _cohorts(records):
                self._attempt(cohort, checkpoints)
        return [record.folder for record in records if not record.status]

    def _attempt(self, records: list[RunRecord], checkpoints: list[Checkpoint]) -> None:
        loop = None
        with ExitStack() as stack:
            try:
                folder = records[0].folder
                config = folder.config()
                config = config.model_copy(update={"device": self.device or config.device})
                verify_package(folder.sweep)
                pack = [record.folder for record in records]
                stack.enter_context(
                    self.mirror.following(pack, config.wandb.mode, self.should_stop)
                )
                self._import_libraries(neural=config.steps is not None)
                if (folder / TRAINED).exists():
                    finish_trained(records[0], config, self._check_in)
                    return
                # The thread count decides the order of sums, so a run keeps the one it began with.
                threads = checkpoints[0].state["threads"] if checkpoints else self.threads
                loop = Loop(config, records, threads, self.should_stop)
                stack.callback(loop.close)
                if checkpoints:
                    loop.resume(checkpoints)
                elif config.init_from:
                    loop.start_from(Path(config.init_from).expanduser())
                self.reader.verify_read(named_files(config))
                loop.run()
            except (Stopped, KeyboardInterrupt) as stop:
                for record in records:
                    if not record.status:
                        record.conclude("interrupted", {})
                if isinstance(stop, KeyboardInterrupt):
                    raise
            except (Exception, SystemExit) as error:
                _account_for(error, records, loop)

    def _import_libraries(self, *, neural: bool) -> None:
        """They are most of a short run, and load sooner with nobody watching."""
        with importing(), self.reader.unwatched():
            if neural:
                import_module("rl_sweeps.agents.neural_trainer")
            from rl_sweeps.seeding import derive_seeds, uniforms

            uniforms(derive_seeds([0], ""))  # The first kernel to be called loads more of numba.

    def _check_in(self) -> None:
        if self.should_stop():
            raise Stopped


def _cohorts(records: list[RunRecord]) -> list[tuple[list[RunRecord], list[Checkpoint]]]:
    """A kill between two saves leaves runs at different steps, which no pack can have."""
    trained: list[tuple[list[RunRecord], list[Checkpoint]]] = []
    cohorts: dict[int, tuple[list[RunRecord], list[Checkpoint]]] = {}
    for record in records:
        record.begin()
        if (record.folder / TRAINED).exists():
            trained.append(([record], []))
            continue
        saved = checkpoint.newest(record.folder / CHECKPOINTS, record.metrics_bytes(), record.warn)
        record.rewind_metrics(saved.state["metrics_bytes"] if saved else 0)
        members, checkpoints = cohorts.setdefault(saved.progress if saved else FRESH, ([], []))
        members.append(record)
        checkpoints += [saved] if saved else []
    return trained + list(cohorts.values())


def _account_for(error: BaseException, records: list[RunRecord], loop: Loop | None) -> None:
    """In a pack, nothing says which seed is to blame, or what state the others were left in."""
    for run, record in enumerate(records):
        if record.status:
            continue
        if len(records) > 1 and not isinstance(error, Mishap):  # That would befall each alone too.
            record.leave_pack(explanation(error))
            continue
        summary = {}
        with suppress(Exception):  # It may be what failed.
            summary = loop.summary(run) if loop else {}
        record.fail(error, summary)
