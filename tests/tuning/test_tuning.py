"""Whole sweeps that tune."""

import json
import os
import random
import shutil
import signal
import sys

import pytest
from helpers import TINY, cli, config, grid, outcome, rows_written, start, wait_for
from own_configs import ECHO, Echo, written
from slurm_cluster import jobs_of, logged_in, running_cluster, slurm, wait_until_idle

from rl_sweeps.cli import main
from rl_sweeps.composition.ranges import TUNING_SEEDS
from rl_sweeps.runs.folder import find_runs, write_json
from rl_sweeps.sweeps import tuning
from rl_sweeps.sweeps.claim import enqueue
from rl_sweeps.sweeps.plan import by_config
from rl_sweeps.sweeps.status import statuses
from rl_sweeps.sweeps.worker import train

SMALL = "episodes=300 eval.episodes=0 log.rows=4 tune.trials=4 tune.seeds=2 seed=0,1 report=false"
TABLES = f"-m algo=q_learning,sarsa algo.lr=tag(log,interval(0.01,1)) {SMALL} sweep=s"


def record(sweep):
    return json.loads((sweep / "tuning.json").read_text())


def everything(sweep):
    return record(sweep), {folder.path.name: outcome(folder) for folder in find_runs(sweep)}


def finals(sweep):
    return [folder for folder in find_runs(sweep) if folder.path.parent == sweep]


@pytest.fixture
def rl(tmp_path, monkeypatch, capsys):
    """Runs a command, and trains in this process. `rl.before` and `rl.after` can add faults."""

    def launch_here(plan, command):
        runs = plan.unfinished()
        plan.path.mkdir(parents=True, exist_ok=True)
        enqueue(plan, runs, command)
        run.before()
        for _, seeds in by_config(runs):
            for alone in train([each.folder for each in seeds], 1, lambda: False) or []:
                train([alone], 1, lambda: False)
        run.trained += runs
        run.after(runs)
        return statuses(plan.path, [each.folder for each in plan.runs], launching=False)

    def run(words, code=0):
        returned = main(words.split())
        output = "".join(capsys.readouterr())
        assert returned == code, output
        return output

    run.before, run.after, run.trained = lambda: None, lambda _: None, []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(tuning, "launch", launch_here)
    return run


def test_each_method_has_the_same_trials_and_its_winner_runs_on_fresh_seeds(rl, tmp_path):
    rl(f"run {TABLES}")
    sweep = tmp_path / "outputs/s"
    trials = [folder for folder in find_runs(sweep) if folder not in finals(sweep)]
    assert {(each.result()["stage"], each.result()["seed"] in TUNING_SEEDS) for each in trials} == {
        ("tuning", True)
    }
    assert sorted((each.result()["stage"], each.result()["seed"]) for each in finals(sweep)) == [
        ("final", seed) for seed in (0, 0, 1, 1)
    ]
    for search in record(sweep)["searches"]:
        scores = {}
        for folder in trials:
            if (algo := folder.config().algo).name == search["method"]:
                scores.setdefault(algo.lr, []).append(folder.result()["exact_return"])
        assert list(map(len, scores.values())) == [2] * 4
        best = max(scores, key=lambda lr: sum(scores[lr]))
        chosen = [each for each in finals(sweep) if each.stem == search["stems"][0]]
        assert [each.config().algo.lr for each in chosen] == [best, best]
    assert config("seed=5", repeat=trials[0].path).stage == "final"
    rl.trained.clear()
    rl(f"run {TABLES}")
    assert not rl.trained


def test_the_winners_recipe_gives_the_final_runs_again(rl, tmp_path):
    methods = "env=cartpole,acrobot variant=dqn,per,n_step network.dueling=false,true"
    budget = "steps=8 num_envs=2 network.hidden=[4] eval.episodes=1 env.max_episode_steps=4"
    launched = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "launch", lambda plan, _: launched.append(plan) or [])
        patch.setattr(tuning, "_end_of", lambda _: "finished")
        draws = random.Random(0)
        patch.setattr(
            tuning._Tuner,
            "_score",
            lambda _, ran: [
                trial.update(scores=[draws.random()], areas=[0], failed=0) for trial, _ in ran
            ],
        )
        tuning.tune(
            grid(f"{methods} {budget} tune=standard tune.trials=4 tune.rounds=1 sweep=s"), ""
        )
    again = grid(f"{methods} recipe=tuned", config_dir=tmp_path / "outputs/s")
    assert again.configs.keys() == launched[-1].grid.configs.keys() and len(again.configs) == 12
    assert len({each.algo.lr for each in again.configs.values()}) > 1


def test_a_diverged_trial_is_bad_and_a_killed_one_is_run_again(rl, tmp_path):
    words = (
        f"run -m {TINY} eval.episodes=1 log.rows=2 tune.trials=4 tune.seeds=1 tune.rounds=1 "
        "report=false sweep=s algo.lr=tag(log,interval(1e-30,1e37))"
    )

    def kill_one(runs):
        rl.after = lambda _: None
        folder = next(run.folder for run in runs if run.folder.is_finished())
        write_json(
            folder / "result.json", folder.result() | {"status": "failed", "cause": "machine"}
        )

    rl.after = kill_one
    rl(words, 1)
    assert not finals(tmp_path / "outputs/s")
    rl.trained.clear()
    rl(words)
    assert [run.config.stage for run in rl.trained] == ["tuning", "final"]
    (search,) = record(tmp_path / "outputs/s")["searches"]
    by_rate = sorted(search["trials"], key=lambda trial: trial["values"]["algo.lr"])
    assert [trial["failed"] for trial in by_rate[:2]] == [0, 0] and by_rate[-1]["failed"] == 1
    assert not search["trials"][search["winner"]]["failed"]
    assert "No trial of dqn on cartpole worked" in rl(
        f"{words} sweep=t algo.lr=interval(1e36,1e37) tune.trials=1", 2
    )


def test_an_env_that_always_raises_stops_the_first_round_and_can_be_mended(rl, monkeypatch):
    words = f"run {TABLES} {ECHO} episodes=5 tune.seeds=1"
    with monkeypatch.context() as patch:
        rl.before = lambda: patch.setattr(Echo, "step", lambda *_: 1 / 0)
        assert "ZeroDivisionError" in rl(words, 1) and len(rl.trained) == 2
    rl.before = lambda: None
    rl(words)


def test_resuming_needs_neither_the_command_nor_its_recipe(rl, tmp_path):
    written(tmp_path, {"conf/recipe/r": "all: {algo: {gamma: 0.9}}"})
    words = f"run {TABLES} algo=sarsa -cd conf recipe=r"
    rl(f"{words} output_dir=straight")

    def stop_in_round_two(runs):
        if len(runs) == 2:
            raise KeyboardInterrupt

    rl.after = stop_in_round_two
    rl(words, 130)
    shutil.rmtree(tmp_path / "conf")
    rl.after = lambda _: None
    rl("resume outputs/s report=false")
    assert everything(tmp_path / "outputs/s") == everything(tmp_path / "straight/s")


def test_a_named_sweep_takes_more_methods_and_seeds_but_no_other_search(rl, tmp_path):
    assert "Did you mean 'exact_return'?" in rl(
        f"run {TABLES} algo=sarsa tune.score=exact_retrun", 2
    )
    rl(f"run {TABLES} algo=sarsa")
    assert len(rl.trained) == 4 * 2 + 2
    rl.trained.clear()
    rl(f"run {TABLES} seed=range(3)")
    assert [run.seed for run in rl.trained if run.config.algo.name == "sarsa"] == [2]
    for change in ("tune.trials=6", "algo.lr=tag(log,interval(0.01,0.5))", "episodes=301"):
        assert "the same chance" in rl(f"run {TABLES} {change}", 2)


def test_a_dry_run_shows_the_whole_cost_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = "-m variant=dqn,per,n_step algo.lr=tag(log,interval(1e-4,1e-2)) seed=range(10)"
    assert main(["run", *words.split(), "steps=1000", "dry_run=true"]) == 0
    assert "144 trial runs, 30 final runs, 174,000 steps" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_working_rate_is_found_in_a_range_that_is_mostly_bad(rl, tmp_path):
    """Guessing scores 4 of 8. The rates that learn in this budget span two of twelve decades."""
    task = (
        "env=gym env.id=own_configs:Signs-v0 steps=3000 network.hidden=[32,32] "
        "network.layer_norm=false algo.batch_size=32 algo.learning_starts=200 log.rows=4 "
        "seed=0,1 sweep=s report=false"
    )
    rl(f"run -m {task} algo.lr=tag(log,interval(1e-9,1e3)) tune.trials=8 tune.seeds=1")
    (search,) = record(tmp_path / "outputs/s")["searches"]
    assert sum((trial["score"] or 0) < 6 for trial in search["trials"][:4]) >= 3
    assert all(folder.result()["eval_return"] > 7 for folder in finals(tmp_path / "outputs/s"))


LONGER = f"run {TABLES} algo=sarsa episodes=4e4 tune.rounds=2 checkpoint.every_seconds=0.01"


@pytest.mark.slow
def test_killed_at_random_moments_it_gives_the_same_winners_and_weights(rl, tmp_path):
    rl(f"{LONGER} output_dir=straight")
    moments, rows = random.Random(0), rows_written(tmp_path / "straight")
    for cores, written_by_then in zip(
        (1, 2, 1), sorted(moments.sample(range(1, rows - 4), 3)), strict=True
    ):
        process = start(f"{LONGER} hydra.launcher.cores={cores}", tmp_path)
        wait_for(lambda least=written_by_then: rows_written(tmp_path / "outputs") >= least)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert cli(LONGER, tmp_path).returncode == 0
    assert everything(tmp_path / "outputs/s") == everything(tmp_path / "straight/s")


@pytest.mark.slow
@pytest.mark.slurm
def test_on_slurm_it_gives_the_same_winners_and_weights_through_kills(rl, tmp_path):
    rl(f"{LONGER} output_dir=straight")
    with running_cluster() as commands, logged_in(commands, tmp_path):
        process = start(f"{LONGER} hydra/launcher=slurm", tmp_path)
        wait_for(lambda: rows_written(tmp_path / "outputs"))
        process.kill()
        process.communicate()
        slurm("scancel", "--signal=KILL", *jobs_of(tmp_path / "outputs/s"))
        wait_until_idle()
        resumed = cli("resume outputs/s hydra/launcher=slurm report=false", tmp_path)
        assert resumed.returncode == 0, resumed.stdout + resumed.stderr
    assert everything(tmp_path / "outputs/s") == everything(tmp_path / "straight/s")
