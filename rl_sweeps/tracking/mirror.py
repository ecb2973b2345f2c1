"""Copy runs' curves to W&B as they grow, from a process that training never waits for."""

import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.tracking import account
from rl_sweeps.tracking.client import UNSENT, WandbRun

POLL_SECONDS = 5
RETRY_SECONDS = 60
FINISH_SECONDS = 60
HURRIED_SECONDS = 10  # SLURM allows 30 between its signal and the kill


class Mirror:
    """The learner's handle on that process."""

    def __init__(self, folders: list[RunFolder], mode: str) -> None:
        self._folders, self._process = folders, None
        if account.declared_mode(mode) != "disabled":
            paths = [folder.path for folder in folders]
            self._process = account.start(__name__, mode, *paths, stdin=subprocess.PIPE)

    def close(self, *, hurry: bool) -> None:
        """Send the rest. If W&B does not take it all, each folder gets a note of that."""
        if self._process:
            self._process.communicate("hurry\n" if hurry else "finish\n")
            if code := self._process.returncode:
                _note(self._folders, f"The uploading process ended with code {code}")


def _note(folders: list[RunFolder], problem: str) -> None:
    for folder in folders:
        (folder / UNSENT).write_text(f"{problem}\n")


def outcome(folders: list[RunFolder], sweep: Path) -> str | None:
    """What is left for the user to do after a launch, if anything."""
    upload = f"rl-sweeps sync {shlex.quote(str(sweep))}"
    if unsent := sum((folder / UNSENT).exists() for folder in folders):
        return f"{unsent} runs did not get through. To upload them: {upload}"
    places = [folder / "wandb" for folder in folders]
    if any(any(place.glob("offline-run-*")) and not any(place.glob("run-*")) for place in places):
        return f"offline. To upload: {upload}"
    return None


class _Uploader(threading.Thread):
    def __init__(self, folders: list[RunFolder], mode: str) -> None:
        super().__init__(daemon=True)
        self._folders, self._account = folders, account.look_up()
        self.mode = self._account.resolve(mode)
        self._runs: dict[RunFolder, WandbRun] = {}
        self._problems = dict.fromkeys(folders, "It did not answer in time")
        self._closing = threading.Event()

    def close(self, *, hurry: bool) -> None:
        if self.mode == "disabled" or (self.mode == "offline" and hurry):
            return
        self._closing.set()
        if self.mode == "offline":  # Nobody is watching, so it is all written at the end.
            self.start()
        self.join(HURRIED_SECONDS)
        if self._runs and not hurry:  # Only a server that has answered is worth a longer wait.
            self.join(FINISH_SECONDS)
        for folder, problem in self._problems.copy().items():
            _note([folder], problem)

    def run(self) -> None:
        while True:
            last = self._closing.is_set()
            went_well = [self._send(folder, last=last) for folder in self._folders]
            if last:
                return
            self._closing.wait(POLL_SECONDS if all(went_well) else RETRY_SECONDS)

    def _send(self, folder: RunFolder, *, last: bool) -> bool:
        try:
            if folder not in self._runs:
                self._runs[folder] = WandbRun(folder, self.mode, self._account)
            self._runs[folder].send_new_rows()
            if last:
                self._runs[folder].finish()
                del self._problems[folder]
        except Exception as error:
            self._problems[folder] = f"{type(error).__name__}: {error}"
            return False
        return True


def main() -> None:
    note_stop_signals([])  # SLURM signals every process, and the learner says when to stop.
    mode, *paths = sys.argv[1:]
    uploader = _Uploader([RunFolder(Path(path)) for path in paths], mode)
    if uploader.mode == "online":
        uploader.start()
    if request := sys.stdin.readline():  # There is none if the learner was killed.
        uploader.close(hurry=request == "hurry\n")
    os._exit(0)  # W&B's exit hook would wait for a server that may be down.


if __name__ == "__main__":
    main()
