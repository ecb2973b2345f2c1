"""An object in this process, or several in children, behind one interface.

A child is a fork, so it starts at once, with the env's modules as they are here. Whatever it then
changes in them stays there. Gymnasium's `AsyncVectorEnv` would take a process for every env,
however few the cores.
"""

import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.signals import STOP_SIGNALS

CLOSING_SECONDS = 5


Builds = Sequence[Callable[[], Any]]


class Here:
    def __init__(self, builds: Builds) -> None:
        (build,) = builds
        self._object = build()

    def call(self, method: str, *arguments: Any) -> list[Any]:
        return [getattr(self._object, method)(*arguments)]

    def close(self) -> None:
        self._object.close()


class Forked:
    """A child for each object. They all work on a call at the same time."""

    def __init__(self, builds: Builds) -> None:
        self._children: dict[int, Connection] = {}  # by process id
        self._busy = False
        for build in builds:
            ours, theirs = Pipe()
            parent = os.getpid()
            _flush()
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if not child:
                try:
                    gc.freeze()  # Freeing the parent's emulators would wait for their threads.
                    _leave_with(parent)
                    _serve(theirs, build)
                finally:
                    os._exit(0)
            theirs.close()
            self._children[child] = ours

    def call(self, method: str, *arguments: Any) -> list[Any]:
        self._send(method, arguments)
        replies = [self._reply(child) for child in list(self._children)]
        self._busy = False
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _send(self, *request: Any) -> None:
        self._busy = True
        for pipe in self._children.values():
            with suppress(ConnectionError):  # The missing reply will say why.
                pipe.send(request)

    def _reply(self, child: int) -> Any:
        try:
            return self._children[child].recv()
        except (EOFError, ConnectionError):
            code = os.waitstatus_to_exitcode(self._end(child))
        cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
        raise UserError(
            f"The env's process died ({cause}). If the env cannot run in a forked process, "
            "set env.isolate=false."
        )

    def _end(self, child: int) -> int:
        self._children.pop(child).close()
        os.kill(child, signal.SIGKILL)
        return os.waitpid(child, 0)[1]

    def close(self) -> None:
        if not self._busy:
            self._send(None)
            for pipe in self._children.values():
                pipe.poll(CLOSING_SECONDS)
        for child in list(self._children):
            self._end(child)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.flush()


def _leave_with(parent: int) -> None:
    """Signals reach every child, and the parent decides. A hung env must not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    sys.breakpointhook = lambda *_, **__: None  # The terminal is the parent's.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its other threads were not forked, and would be waited for.


def _serve(pipe: Connection, build: Callable[[], Any]) -> None:
    served = None
    while (request := pipe.recv())[0]:
        try:
            served = served or build()
            reply = getattr(served, request[0])(*request[1])
        except UserError as error:
            reply = UserError(str(error))
        except Exception as error:
            reply = RuntimeError(f"{type(error).__name__}: {error}")
            reply.add_note(traceback.format_exc())
        pipe.send(reply)
    if served:
        served.close()
    _flush()
