"""Runs that hang, and folders whose locks are awkward."""

import errno
import fcntl
import os
import signal
import socket
import subprocess
import time

import psutil
import pytest
from helpers import cli, planned, rows, start, train_here, wait_for

from rl_sweeps.runs import lock
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.lock import Lock
from rl_sweeps.sweeps import cancel
from rl_sweeps.sweeps.worker import train

HANGING = "env=gym env.id=run_envs:Hanging-v0 algo=sarsa episodes=100 report=false"
SWEEP = f"-m {HANGING} seed=0,1 hydra.launcher.cores=1"
slow = pytest.mark.slow


def hung(words, how, folder):
    launcher = start(f"run {words}", folder, HANG=how)
    pid = wait_for(lambda: (folder / "hung").exists() and (folder / "hung").read_text())
    return launcher, psutil.Process(int(pid))


def is_gone(process):
    return not process.is_running() or process.status() == "zombie"


@pytest.mark.parametrize(
    ("words", "how", "presses"),
    [
        (HANGING, "asleep", 2),
        pytest.param(SWEEP, "compiled", 2, marks=slow),
        pytest.param(HANGING, "compiled", 2, marks=slow),
        pytest.param(HANGING, "stubborn", 3, marks=slow),
    ],
)
def test_ctrl_c_again_ends_a_hung_run(words, how, presses, tmp_path):
    launcher, trainer = hung(words, how, tmp_path)
    for _ in range(presses):
        time.sleep(0.4)
        assert not is_gone(trainer)
        os.killpg(launcher.pid, signal.SIGINT)
    assert launcher.wait(60) != 0
    wait_for(lambda: is_gone(trainer), 10)


def test_cancel_ends_a_hung_orphan(tmp_path, monkeypatch):
    launcher, orphan = hung(SWEEP, "asleep", tmp_path)
    launcher.kill()
    launcher.wait()
    monkeypatch.setattr(cancel, "HUNG_SECONDS", 0.3)
    assert "which did not answer" in cancel.cancel(tmp_path / "outputs")
    wait_for(lambda: is_gone(orphan), 10)
    assert not any(folder.is_running() for folder in find_runs(tmp_path / "outputs"))


def test_status_reads_a_read_only_mount(tmp_path):
    (tmp_path / "outputs").mkdir()
    _, running = planned("algo=sarsa episodes=10 seed=0,1", tmp_path / "outputs")
    train_here("algo=sarsa episodes=10", tmp_path / "outputs")
    mount = 'mount --bind outputs outputs && mount -o remount,ro,bind outputs && exec "$@"'
    read_only = ["unshare", "-rm", "sh", "-c", mount, "sh"]
    if subprocess.run([*read_only, "true"], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    held = running.lock()
    assert held.acquire(0)
    assert "1 finished, 1 running" in cli("status outputs", tmp_path, read_only).stdout
    held.release()


@pytest.fixture
def without_flock(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)


def test_without_flock_a_live_holder_keeps_its_lease(without_flock, tmp_path):
    first, second = Lock(tmp_path / "lock"), Lock(tmp_path / "lock")
    assert first.acquire(0) and first.kind == "lease" and second.is_held()
    assert not second.acquire(1.5)
    first.release()
    assert not second.is_held() and second.acquire(0)
    second.release()


def test_without_flock_a_run_that_died_on_another_node_goes_on(without_flock, tmp_path):
    (folder,) = planned("algo=sarsa episodes=10", tmp_path)
    held = folder.lock()
    held.acquire(0)
    left = {path: path.read_text() for path in folder.path.glob(".lock.*")}
    held.release()
    for path, text in left.items():
        assert socket.gethostname() in text
        path.write_text(text.replace(socket.gethostname(), "another-node"))
    assert folder.is_running()
    train([folder], 1, lambda: False)
    assert folder.is_finished()


def test_a_writer_that_lost_its_lease_writes_no_more(without_flock, tmp_path):
    (folder,) = planned("algo=sarsa episodes=10 log.rows=10", tmp_path)
    successor = folder.lock()

    def take_over():
        if len(rows(folder)) == 3 and successor.kind == "flock":
            (folder / ".lock.lease").unlink()
            assert successor.acquire(0)
        return False

    train([folder], 1, take_over)
    assert len(rows(folder)) == 3 and folder.result() is None and not folder.checkpoints()
    successor.verify()
    successor.release()
