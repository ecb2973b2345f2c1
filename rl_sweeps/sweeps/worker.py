"""The process of one pack: `python -m rl_sweeps.sweeps.worker PARENT THREADS DEVICE RUN...`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from rl_sweeps.interpreter import importing
from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.sweeps.scheduling import sharing_cores

DISK_ERROR = 74  # exit codes, as in sysexits.h
GO_ALONE = 75


def train(
    folders: list[RunFolder],
    threads: int,
    should_stop: Callable[[], bool],
    device: str | None = None,
) -> list[RunFolder]:
    """Finish these runs, but for those that it returns: their pack failed, so they go on alone."""
    with importing():
        from rl_sweeps.sweeps.training import train_in_turn

    with sharing_cores(threads):
        return train_in_turn(folders, threads, should_stop, device)


def main() -> None:
    signals: list[int] = []
    note_stop_signals(signals)
    parent, threads, device, *paths = sys.argv[1:]
    folders = [RunFolder(Path(path)) for path in paths]

    def should_stop() -> bool:
        return bool(signals) or os.getppid() != int(parent)

    try:
        code = GO_ALONE if train(folders, int(threads), should_stop, device) else 0
    except OSError as error:  # A full disk may have no room even for the result.
        print(error, file=sys.stderr)
        code = DISK_ERROR
    sys.stdout.flush()
    os._exit(code)  # A thread that an env left running would hold the process up.


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # A process that a worker spawned, as A3C does, reads as it does.
    from rl_sweeps.sweeps.frozen import frozen_inputs

    for_life = frozen_inputs(RunFolder(Path(sys.argv[-1])).sweep)
    for_life.__enter__()
