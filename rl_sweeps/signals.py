"""The signals that ask a launcher, a job or a worker to save and stop."""

import signal
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP)


def note_stop_signals(received: list[int]) -> dict[int, Any]:
    """From now on, append them to the list. Returns the handlers that were replaced."""
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    heeded = [n for n in STOP_SIGNALS if not (under_nohup and n == signal.SIGHUP)]
    return {n: signal.signal(n, lambda number, _: received.append(number)) for n in heeded}
