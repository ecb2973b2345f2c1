"""One writer at a time, among all the hosts that share a folder."""

import errno
import fcntl
import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

NO_FLOCK = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)
LEASE_SECONDS = 30.0


class LockLost(BaseException):
    """Another process took over. It is no `Exception`, since not even a failure may be written."""


class Holder(NamedTuple):
    host: str
    pid: int
    started: float  # Process ids are used again.

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    def process(self) -> psutil.Process | None:
        """If it is alive, and on this host."""
        with suppress(psutil.Error):
            if self.is_here and (found := psutil.Process(self.pid)).status() != "zombie":
                return found if abs(found.create_time() - self.started) < 2 else None
        return None


class Lock:
    """An `flock`, which ends with its process.

    Where the file system has none it is a lease: a file that its holder keeps touching, and that
    others may take once they have seen it untouched for `LEASE_SECONDS`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lease_path, self._holder_path = Path(f"{path}.lease"), Path(f"{path}.holder")
        self._lock: BaseFileLock = FileLock(path, fallback_to_soft=False)

    @property
    def kind(self) -> str:
        return "lease" if isinstance(self._lock, SoftFileLease) else "flock"

    def acquire(self, seconds: float) -> bool:
        """Wait so long for a live holder, and as long as it takes for a dead one's lease."""
        while True:
            try:
                self._lock.acquire(timeout=seconds)
                break
            except Timeout:
                if self.kind == "flock" or self.is_held():
                    return False
            except OSError as error:
                if error.errno not in NO_FLOCK or self.kind == "lease":
                    raise
                self._lock = SoftFileLease(self._lease_path, lease_duration=LEASE_SECONDS)
        holder = Holder(socket.gethostname(), os.getpid(), psutil.Process().create_time())
        with suppress(OSError):  # A full disk is reported by whatever is written next.
            self._holder_path.write_text(json.dumps(holder))
        return True

    def verify(self) -> None:
        """Call before writing: a process that was suspended may have outslept its lease."""
        lease = self._lock
        if isinstance(lease, SoftFileLease) and getattr(lease.owner, "token", "") != lease.token:
            raise LockLost(f"Another process has taken over {self._path.parent}.")

    def release(self) -> None:
        with suppress(LockLost, OSError):
            self.verify()
            self._holder_path.unlink()
        self._lock.release()

    def holder(self) -> Holder | None:
        with suppress(OSError, ValueError, TypeError):
            return Holder(*json.loads(self._holder_path.read_bytes()))
        return None

    def is_held(self) -> bool:
        """It only reads, so that it works on a read-only mount and in other people's folders."""
        with suppress(OSError):
            if time.time() - self._lease_path.stat().st_mtime < LEASE_SECONDS:
                holder = self.holder()
                return not (holder and holder.is_here and not holder.process())
        try:
            with self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
