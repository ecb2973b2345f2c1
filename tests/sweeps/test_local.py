"""Whole launches, in real processes."""

import os
import random
import re
import signal
import time

import psutil
import pytest
from helpers import (
    TINY,
    TINY_ATARI,
    cli,
    outcome,
    outcomes,
    planned,
    rows_written,
    start,
    toy,
    train_here,
    wait_for,
)

from rl_sweeps.cli import main
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.sweeps import fingerprint, worker

ALWAYS_SAVING = "checkpoint.every_seconds=0.001 eval.episodes=3 report=false"
LONG = "algo=monte_carlo episodes=1.5e6 report=false"
ONE_CORE = "hydra.launcher.cores=1"
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "overrides",
    [
        f"{TINY} variant=combined steps=4000 seed=0,1,2",
        "algo=q_learning buffer=per episodes=60000",
        pytest.param(f"{TINY} variant=combined steps=4000", marks=slow),
        pytest.param(f"{TINY} variant=drdqn steps=4000", marks=slow),
        pytest.param("algo=a2c,reinforce steps=8000 num_envs=4", marks=slow),
        pytest.param(f"{TINY} variant=rainbow steps=4000", marks=slow),
        pytest.param(
            f"{TINY_ATARI} variant=combined steps=600 env.max_episode_steps=75 "
            "env.reseed_steps=100 log.rows=40",
            marks=slow,
        ),
    ],
)
def test_sigkill_at_random_moments_changes_nothing(overrides, tmp_path):
    words, generator = (
        f"run -m {overrides} {ALWAYS_SAVING} hydra.launcher.cores=1",
        random.Random(0),
    )
    train_here(f"{overrides} eval.episodes=3", tmp_path / "undisturbed")
    total, killed = rows_written(tmp_path / "undisturbed"), tmp_path / "outputs"
    for share, mid_save in (
        (generator.uniform(0.1, 0.3), True),
        (generator.uniform(0.4, 0.7), False),
    ):
        launcher = start(words, tmp_path)
        wait_for(lambda share=share: rows_written(killed) > share * total)
        while mid_save:  # Freeze it until it is caught with a checkpoint half written.
            os.killpg(launcher.pid, signal.SIGSTOP)
            time.sleep(0.002)
            if mid_save := not list(killed.glob("*/*/checkpoints/.*.partial")):
                os.killpg(launcher.pid, signal.SIGCONT)
                time.sleep(generator.uniform(0, 0.002))
                assert launcher.poll() is None
        os.killpg(launcher.pid, signal.SIGKILL)
        assert launcher.wait() == -signal.SIGKILL
    assert cli(words, tmp_path).returncode == 0
    assert outcomes(killed) == outcomes(tmp_path / "undisturbed")
    assert any("resumed from" in log.read_text() for log in killed.glob("*/*/run.log"))


def test_ctrl_c_cancel_and_sigterm_all_save(tmp_path, capsys):
    outputs, progress = tmp_path / "outputs", 0
    endless = ["episodes=1e10", "log.rows=100000"]

    def cancel(_):
        main(["status", str(outputs)])
        assert "1 running" in capsys.readouterr().out
        assert main(["cancel", str(outputs)]) == 0

    def second_launch_then_terminate(launcher):
        assert main(["run", *LONG.split(), *endless, f"output_dir={outputs}"]) == 2
        assert "already being run" in capsys.readouterr().err
        launcher.terminate()

    for stop in (
        lambda p: os.killpg(p.pid, signal.SIGINT),
        cancel,
        second_launch_then_terminate,
    ):
        launcher = start(["run", *LONG.split(), *endless], tmp_path)
        wait_for(lambda progress=progress: rows_written(outputs) > progress)
        stop(launcher)
        assert launcher.wait() != 0
        (folder,) = find_runs(outputs)
        wait_for(lambda folder=folder: not folder.is_running())
        assert folder.result()["status"] == "interrupted"
        progress = rows_written(outputs)
    log = (folder / "run.log").read_text()
    saves = [int(text.replace(",", "")) for text in re.findall(r"saved at ([\d,]+)", log)]
    assert len(saves) == 3 and saves[:2] == [*map(int, re.findall(r"resumed from (\d+)", log))]


def test_workers_save_when_their_launcher_is_killed(tmp_path):
    launcher = start(f"run -m {LONG} episodes=1e10 log.rows=100000 seed=0,1 {ONE_CORE}", tmp_path)
    wait_for(lambda: rows_written(tmp_path))
    launcher.kill()
    launcher.wait()
    for folder in find_runs(tmp_path / "outputs"):
        wait_for(lambda folder=folder: not folder.is_running())
        assert folder.result()["status"] == "interrupted" and folder.checkpoints()


@slow
def test_one_seed_does_not_fail_its_pack(tmp_path):
    words = "env=gym env.id=run_envs:Unlucky-v0 algo=sarsa episodes=5 eval.episodes=1"
    words += " env.max_episode_steps=300"
    alone = [train_here(f"{words} seed={seed}", tmp_path / "alone")[0] for seed in (0, 1, 2)]
    assert {folder.result()["status"] for folder in alone} == {"finished", "failed"}
    done = cli(f"run -m {words} seed=0,1,2 {ONE_CORE} report=false", tmp_path)
    for single, packed in zip(alone, find_runs(tmp_path / "outputs"), strict=True):
        assert single.result()["weights_sha256"] == packed.result()["weights_sha256"]
        assert "went on alone" in packed.result()["warnings"][0]
    assert done.returncode == 1 and done.stdout.count("went on alone") == 1


@slow
def test_failures_are_listed_and_a_relaunch_runs_only_those(tmp_path):
    (tmp_path / "broken").touch()
    faults = "env.kwargs.fault=none,raise,kill,fine env.kwargs.while_exists=broken"
    words = f"run -m {toy('Faulty')} {TINY} steps=600 {faults} report=false"
    done = cli(words, tmp_path)
    assert done.returncode == 1
    failed = [folder for folder in find_runs(tmp_path / "outputs") if not folder.is_finished()]
    assert len(failed) == 2 == done.stdout.count("FAILED")
    assert "the simulator broke" in done.stdout and "SIGKILL" in done.stdout
    for folder in failed:
        assert f"{folder.path.name}/traceback.txt" in done.stdout
        assert (folder / "traceback.txt").exists()

    def written():
        return {path.parent.name: path.stat().st_mtime_ns for path in tmp_path.rglob("run.log")}

    before = written()
    (tmp_path / "broken").unlink()
    assert cli(words, tmp_path).returncode == 0
    assert {name for name, _ in written().items() - before.items()} == {f.path.name for f in failed}


def test_adding_seeds_trains_only_the_new_ones_and_a_config_repeats_its_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["run", "-m", "algo=sarsa", "episodes=300", "report=false"]
    assert main([*words, "seed=0,1"]) == 0
    old = {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/*/*/*")}
    assert main([*words, "seed=range(3)"]) == 0
    assert old == {path: path.stat().st_mtime_ns for path in old}
    folders = find_runs(tmp_path / "outputs")
    assert len(folders) == 3 and len({folder.path.parent for folder in folders}) == 1

    assert main(["run", "--repeat", str(folders[2] / "config.yaml"), "sweep='a b; $(c)'"]) == 0
    assert outcomes(tmp_path / "outputs/a b; $(c)") == {folders[2].path.name: outcome(folders[2])}


def test_a_killed_pack_is_finished_run_by_run(tmp_path):
    launcher = start(f"run -m {LONG} episodes=2e6 seed=0,1 hydra.launcher.cores=1", tmp_path)
    wait_for(lambda: rows_written(tmp_path))
    pack = psutil.Process(launcher.pid).children()[0]
    assert os.sched_getscheduler(pack.pid) != os.SCHED_OTHER
    pack.kill()
    assert launcher.wait() == 0
    assert [f.result()["hardware"]["runs_in_pack"] for f in find_runs(tmp_path / "outputs")] == [
        1,
        1,
    ]


def test_a_queued_run_refuses_an_rl_sweeps_that_was_edited_meanwhile(tmp_path, monkeypatch):
    pack = planned("algo=sarsa episodes=10 seed=0,1", tmp_path)
    monkeypatch.setattr(fingerprint, "package_digest", lambda: "edited")
    assert not worker.train(pack, 1, lambda: False)  # No seed is to blame, so they stay a pack.
    for folder in pack:
        assert "was edited after this sweep was launched" in folder.result()["error"]
    assert rows_written(tmp_path) == 0
