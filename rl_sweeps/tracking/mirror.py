"""Copy runs' curves to W&B as they grow, from a thread that training never waits for."""

import threading

from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.tracking.client import UNSENT, WandbRun, is_logged_in, resolve_mode

POLL_SECONDS = 5
RETRY_SECONDS = 60
FINISH_SECONDS = 60
HURRIED_SECONDS = 10  # SLURM allows 30 between its signal and the kill


class Mirror:
    def __init__(self, folders: list[RunFolder], mode: str) -> None:
        self._folders, self._mode = folders, resolve_mode(mode)
        self._runs: list[WandbRun] = []
        self._problem: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        if self._mode == "online" and not is_logged_in():
            self._mode = "offline"
        if self._mode == "online":
            self._thread.start()

    def close(self, *, hurry: bool) -> None:
        """Send the rest. If W&B does not take it all, each folder gets a note of that."""
        if self._mode == "disabled" or (self._mode == "offline" and hurry):
            return
        self._closing.set()
        if self._mode == "offline":  # Nobody is watching, so it is all written at the end.
            self._thread.start()
        self._thread.join(HURRIED_SECONDS)
        if self._runs and not hurry:  # Only a server that has answered is worth a longer wait.
            self._thread.join(FINISH_SECONDS)
        if problem := "It did not answer in time" if self._thread.is_alive() else self._problem:
            for folder in self._folders:
                (folder / UNSENT).write_text(f"{problem}\n")

    def _follow(self) -> None:
        while True:
            last = self._closing.is_set()
            try:
                for folder in self._folders[len(self._runs) :]:
                    self._runs.append(WandbRun(folder, self._mode))
                for run in self._runs:
                    run.finish() if last else run.send_new_rows()
                self._problem = None
            except Exception as error:
                self._problem = f"{type(error).__name__}: {error}"
            if last:
                return
            self._closing.wait(RETRY_SECONDS if self._problem else POLL_SECONDS)
