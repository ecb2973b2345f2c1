"""Kills a process that is too stuck to heed a second Ctrl-C. It needs only the standard library.

Python runs signal handlers between bytecodes, so never while compiled code hangs. But it writes
each signal's number to a pipe at once, and this reads that pipe. A 0 says that all is well.
"""

import math
import os
import select
import signal
import sys
import time

ECHO_SECONDS = 0.1  # Programs such as `timeout` pass a Ctrl-C on, so that it arrives twice.
GRACE_SECONDS = 3


def main() -> None:
    parent, first, deadline = int(sys.argv[1]), math.inf, math.inf
    while time.monotonic() < deadline:
        if not select.select([0], [], [], 0.5)[0]:
            continue
        if not (number := os.read(0, 1)):
            return
        now = time.monotonic()
        if number[0] == 0:
            deadline = math.inf
        elif number[0] == signal.SIGINT:
            first = min(first, now)
            if now - first > ECHO_SECONDS:
                deadline = min(deadline, now + GRACE_SECONDS)
    if os.getppid() == parent:
        print("The run did not answer, and was killed. Its checkpoints are whole.", file=sys.stderr)
        os.kill(parent, signal.SIGKILL)


if __name__ == "__main__":
    main()
