"""Train packs in the launching process, where a debugger and the caller's own classes are."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path

from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.sweeps.local import POLL_SECONDS, cause_of_death, is_open, without_loners
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import Pack, usable_gpus
from rl_sweeps.sweeps.worker import DISK_ERROR, train


class Host:
    """What `Pool` is for workers, with one pack at a time."""

    def __init__(self, packs: list[Pack], machine: Machine) -> None:
        self._machine, self._waiting = machine, deque(without_loners(packs))
        self._next_look = 0.0
        self.stopping = False
        self.unrecorded: dict[Path, str] = {}

    def run(self, should_stop: Callable[[], bool], on_tick: Callable[[], None]) -> None:
        def look() -> bool:
            if time.monotonic() > self._next_look:  # Evaluation asks at every step.
                self._next_look = time.monotonic() + POLL_SECONDS
                self.stopping |= should_stop()
                try:
                    on_tick()
                except (OSError, SystemExit):  # The terminal or the pipe is gone: save and leave.
                    self.stopping = True
            return self.stopping

        with chdir(Path.cwd()), suppress(KeyboardInterrupt):
            while self._waiting and not look():
                self._train(self._waiting[0], look)
                self._waiting.popleft()

    def _train(self, pack: Pack, should_stop: Callable[[], bool]) -> None:
        folders = [RunFolder(path) for path in pack.folders]
        device = pack.device if usable_gpus(pack, self._machine) else "cpu"
        try:
            alone = train(folders, pack.threads, should_stop, device)
        except OSError:  # A full disk may have no room even for the result.
            self.unrecorded |= dict.fromkeys(self.active(), cause_of_death(DISK_ERROR, pack))
            return
        self._waiting += [one for one in pack.singles() if RunFolder(one.folders[0]) in alone]

    def active(self) -> list[Path]:
        return list(filter(is_open, self._waiting[0].folders)) if self._waiting else []

    def remaining(self) -> int:
        return len(self.active()) + sum(len(pack.folders) for pack in list(self._waiting)[1:])
