"""A single run trains in the launching process, and leaves it as it was."""

import builtins
import errno
import os
import random
import signal
import subprocess
import sys
import threading

import gymnasium
import numba
import numpy as np
import psutil
import pytest
import torch
from helpers import TINY, environment, rows_written
from run_envs import Coin

import rl_sweeps
from rl_sweeps.errors import UserError
from rl_sweeps.sweeps.display import ProgressView
from rl_sweeps.sweeps.script import Script

SCRIPT = """
import glob, gymnasium, rl_sweeps
from run_envs import Coin

PRIZES = {"win": 7.0}

class Mine(Coin):
    def step(self, action):
        return 0, PRIZES["win"], True, False, {}

class Pausing(Mine):
    def close(self):
        secret = 6 * 7
        if glob.glob("outputs/Pausing*/*/progress.json"):
            breakpoint()

gymnasium.register("Mine-v0", Mine, max_episode_steps=5)
words = "env=gym", "env.id=Mine-v0", "algo=sarsa", "episodes=5"
"""


def surroundings():
    return (
        dict(os.environ),
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        torch.get_num_threads(),
        numba.get_num_threads(),
        {os.sched_getscheduler(thread.id) for thread in psutil.Process().threads()},
        [signal.getsignal(number) for number in signal.valid_signals()],
        signal.set_wakeup_fd(-1),
        threading.enumerate(),
        psutil.Process().children(),
        (builtins.open, list(sys.meta_path)),
    )


def test_the_caller_is_left_as_it_was_found(tmp_path, monkeypatch):
    seen = set()

    class Spying(Coin):
        def step(self, action):
            seen.add((os.getpid(), os.sched_getscheduler(0)))
            return 0, np.random.random() + random.random(), True, False, {}

    monkeypatch.setitem(gymnasium.registry, "Spying-v0", None)
    del gymnasium.registry["Spying-v0"]
    gymnasium.register("Spying-v0", Spying, max_episode_steps=5)
    numba.get_num_threads()
    torch.set_num_threads(2)
    try:
        before = surroundings()
        rl_sweeps.run(*TINY.split(), "env=gym", "env.id=Spying-v0", f"output_dir={tmp_path}")
        assert surroundings() == before
    finally:
        torch.set_num_threads(1)
    assert (os.getpid(), os.SCHED_BATCH) in seen


def test_a_scripts_own_env_trains_sweeps_and_stops_at_a_breakpoint(tmp_path):
    calls = """
first = rl_sweeps.run(*words)
assert rl_sweeps.run(*words) == first
PRIZES["win"] = 9.0
print("scores", [r.result["eval_return"] for r in (first, *rl_sweeps.sweep(*words, "seed=0,1"))])
gymnasium.register("Pausing-v0", Pausing, max_episode_steps=5)
rl_sweeps.run(*words, "env.id=__main__:Pausing-v0")
"""
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT + calls],
        input="p secret + 1\ncontinue\n" * 20,
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "scores [7.0, 9.0, 9.0]" in done.stdout and "(Pdb) 43" in done.stdout


def test_a_run_whose_terminal_is_gone_saves(tmp_path, monkeypatch):
    def hang_up(*_):
        if rows_written(tmp_path):
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(ProgressView, "is_due", hang_up)
    with pytest.raises(UserError, match="interrupted"):
        rl_sweeps.run("algo=sarsa", "episodes=1e9", "log.rows=1e5", f"output_dir={tmp_path}")
    assert list(tmp_path.rglob("*.zst"))


def test_a_scripts_digest_follows_what_its_class_uses():
    def digest(source):
        cell = {"__name__": "__main__"}
        exec(source.partition("gymnasium.register")[0], cell)
        return Script(cell["Pausing"]).digest

    assert digest(SCRIPT) == digest(f"\n\nunused = 3\n# a remark\n{SCRIPT}")
    edits = ("7.0", "7.5"), ("True", "False"), ("6 * 7", "6 * 8"), ("(Mine)", "(Coin)")
    assert len({digest(SCRIPT), *(digest(SCRIPT.replace(*edit)) for edit in edits)}) == 5


def test_slurm_refuses_what_only_the_caller_has(tmp_path, monkeypatch):
    registration = gymnasium.envs.registration.EnvSpec("Local-v0", Coin, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, "Local-v0", registration)
    with pytest.raises(UserError, match="Move it to a module"):
        rl_sweeps.run(
            "env=gym", "env.id=Local-v0", "hydra/launcher=slurm", f"output_dir={tmp_path}"
        )


def test_a_module_edited_after_its_import_trains_as_it_now_is(tmp_path, monkeypatch):
    module, words = tmp_path / "edited_env.py", "env=gym env.id=edited_env:Mine-v0 algo=sarsa"
    module.write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("edited_env")
    module.write_text(SCRIPT.replace("7.0", "8.25"))
    try:
        done = rl_sweeps.run(*words.split(), "episodes=5", f"output_dir={tmp_path}")
    finally:
        del sys.modules["edited_env"], gymnasium.registry["Mine-v0"]
    assert done.result["eval_return"] == 8.25
