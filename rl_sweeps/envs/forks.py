"""An object in this process or in a child, behind one interface.

A child is a fork, so it starts at once, with the env's modules as they are here. Whatever it then
changes in them stays there. Gymnasium's `AsyncVectorEnv` would take a process for every env,
however few the cores.
"""

import os
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.signals import STOP_SIGNALS

CLOSING_SECONDS = 5


class Here:
    def __init__(self, build: Callable[[], Any]) -> None:
        self._object = build()

    def ask(self, method: str, *arguments: Any) -> None:
        self._request = getattr(self._object, method), arguments

    def answer(self) -> Any:
        method, arguments = self._request
        return method(*arguments)

    def close(self) -> None:
        self._object.close()


class Died(UserError):
    """A child ended without a word."""


class Forked:
    """`ask` returns at once, so that several children may work at the same time."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._pipe, theirs = Pipe()
        parent = os.getpid()
        _flush()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._child = os.fork()
        if not self._child:
            try:
                self._pipe.close()
                _leave_with(parent)
                _serve(theirs, build)
            finally:
                os._exit(0)
        theirs.close()
        self._busy = False

    def ask(self, method: str | None, *arguments: Any) -> None:
        self._busy = True
        with suppress(ConnectionError):  # `answer` will say why.
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            code = os.waitstatus_to_exitcode(self._end())
            cause = signal.Signals(-code).name if code < 0 else f"exit code {code}"
            raise Died(
                f"The env's process died ({cause}). If the env cannot run in a forked process, "
                "set env.isolate=false."
            ) from None
        self._busy = False
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _end(self) -> int:
        child, self._child = self._child, 0
        self._pipe.close()
        os.kill(child, signal.SIGKILL)
        return os.waitpid(child, 0)[1]

    def close(self) -> None:
        if self._child:
            if not self._busy:
                self.ask(None)
                self._pipe.poll(CLOSING_SECONDS)
            self._end()


Host = Here | Forked


def call(host: Host, method: str, *arguments: Any) -> Any:
    host.ask(method, *arguments)
    return host.answer()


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


def once(host: type[Host], build: Callable[[], Any], method: str, *arguments: Any) -> Any:
    with closing(host(build)) as built:
        return call(built, method, *arguments)
