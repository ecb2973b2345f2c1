"""Copy runs' curves to W&B as they grow, from a process that training never waits for."""

import json
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.signals import note_stop_signals
from rl_sweeps.tracking import account
from rl_sweeps.tracking.client import UNSENT, WandbRun

POLL_SECONDS = 5
RETRY_SECONDS = 60
FINISH_SECONDS = 60
HURRIED_SECONDS = 10  # SLURM allows 30 between its signal and the kill


class WandbMirror:
    """The learner's handle on that process, which serves one pack after another."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    @contextmanager
    def following(
        self, folders: list[RunFolder], mode: str, in_a_hurry: Callable[[], bool]
    ) -> Iterator[None]:
        """At the end it sends the rest. If W&B does not take it all, the folder gets a note."""
        if account.declared_mode(mode) == "disabled":
            yield
            return
        process = self._process = self._process or account.start(__name__, stdin=PIPE, stdout=PIPE)
        _tell(process, [mode, *(str(folder.path.absolute()) for folder in folders)])
        try:
            yield
        finally:
            _tell(process, in_a_hurry())
            assert process.stdout
            if not process.stdout.readline():
                _note(folders, f"The uploading process ended with code {process.wait()}")
                self.close()

    def close(self) -> None:
        if self._process:
            self._process.kill()  # It has answered, and a forked env could hold its input open.
            self._process.communicate()
        self._process = None


def _tell(process: subprocess.Popen[str], message: Any) -> None:
    with suppress(BrokenPipeError):  # Its death shows when it fails to answer.
        print(json.dumps(message), file=process.stdin, flush=True)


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
        self._folders, self.mode = folders, mode
        self.runs: dict[RunFolder, WandbRun] = {}
        self._problems = dict.fromkeys(folders, "It did not answer in time")
        self._closing = threading.Event()

    def close(self, *, hurry: bool) -> None:
        if self.mode == "disabled" or (self.mode == "offline" and hurry):
            return
        self._closing.set()
        if self.mode == "offline":  # Nobody is watching, so it is all written at the end.
            self.start()
        if self.is_alive():
            self.join(HURRIED_SECONDS)
        if self.runs and not hurry:  # Only a server that has answered is worth a longer wait.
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
            if folder not in self.runs:
                self.runs[folder] = WandbRun(folder, self.mode)
            self.runs[folder].send_new_rows()
            if last:
                self.runs[folder].finish()
                del self._problems[folder]
        except Exception as error:
            self._problems[folder] = f"{type(error).__name__}: {error}"
            return False
        return True


def main() -> None:
    """For each pack it is told the mode and the folders, and later whether to hurry."""
    note_stop_signals([])  # SLURM signals every process, and the learner says when to stop.
    answers = os.fdopen(os.dup(1), "w")  # Neither wandb nor its service may write there.
    os.dup2(2, 1)
    login, is_silent = account.look_up(), False
    requests = map(json.loads, sys.stdin)
    for mode, *paths in requests:
        folders = [RunFolder(Path(path)) for path in paths]
        account.tell_launcher(folders[0].sweep, login)
        uploader = _Uploader(folders, login.resolve(mode))
        if uploader.mode == "online" and not is_silent:
            uploader.start()
        if (hurry := next(requests, None)) is None:  # The learner was killed.
            break
        uploader.close(hurry=hurry)
        # Many quick packs must not each wait for a server that is out of reach.
        is_silent |= uploader.mode == "online" and not uploader.runs
        print(file=answers, flush=True)
    os._exit(0)  # W&B's exit hook would wait for a server that may be down.


if __name__ == "__main__":
    main()
