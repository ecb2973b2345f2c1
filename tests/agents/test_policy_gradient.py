import os
import signal

import psutil
import pytest
import torch
from helpers import cli, rows, rows_written, start, toy, trained, trainer, wait_for

from rl_sweeps.runs.folder import find_runs

COUNTING = f"{toy('Counting')} num_envs=1 algo.gamma=0.5 algo.lr=1e-12 algo.max_grad_norm=null"


def with_constant_value(overrides):
    learner = trainer(f"{COUNTING} {overrides}")
    learner.agent.weights.flat.zero_()
    learner.agent.weights.network.head.both.output.bias.data[..., -1] = 8
    return learner


@pytest.mark.parametrize(
    "algo", ["a2c algo.rollout_steps=2 algo.gae_lambda=1", "reinforce algo.episodes_per_update=1"]
)
@pytest.mark.parametrize(
    ("ending", "returns"),
    [("env.max_episode_steps=2", [1 + 0.5 * 6, 2 + 0.5 * 8]), ("env.kwargs.longest=1", [1, 1])],
)
def test_time_limits_bootstrap_and_terminations_do_not(algo, ending, returns):
    learner = with_constant_value(f"algo={algo} {ending}")
    learner.advance(2)
    expected = sum((each - 8) ** 2 for each in returns) / 2
    assert learner.take_metrics()[0]["value_loss"] == pytest.approx(expected)


@pytest.mark.parametrize(("baseline", "advantage"), [(True, -7), (False, 1)])
def test_the_baseline_is_optional(baseline, advantage):
    weights = "algo.value_weight=0 algo.entropy_weight=0 algo.episodes_per_update=1"
    learner = with_constant_value(
        f"algo=reinforce env.kwargs.longest=1 {weights} algo.baseline={baseline}"
    )
    learner.advance(1)
    assert learner.take_metrics()[0]["loss"] == pytest.approx(advantage * 0.693147)


def test_an_episode_in_chunks_gives_the_gradient_of_the_whole():
    overrides = (
        "algo=reinforce steps=200 num_envs=2 algo.episodes_per_update=99 network.frame_stack=2"
    )
    whole, chunked = (
        trained(f"{overrides} algo.chunk_steps={size}").gradient.flat for size in (500, 4)
    )
    assert whole.any()
    torch.testing.assert_close(whole, chunked)


@pytest.mark.parametrize("algo", ["a2c steps=8000 algo.rollout_steps=4", "reinforce steps=3200"])
def test_a_recurrent_policy_learns_to_recall(algo):
    sizes = "num_envs=8 network.hidden=[32,32] algo.lr=0.01"
    learner = trained(f"{toy('Recall')} algo={algo} network=recurrent {sizes}")
    assert learner.evaluate(200, "test", lambda: None).returns.mean() > 0.9


@pytest.mark.parametrize("algo", ["a2c", "reinforce algo.episodes_per_update=1", "a3c"])
def test_they_train_on_space_invaders(algo):
    learner = trained(
        f"env=space_invaders algo={algo} steps=80 num_envs=2 env.max_episode_steps=15"
    )
    learner.close()
    assert learner.updates >= 4
    assert learner.take_metrics()[0]["grad_norm"] > 0 and not learner.diverged()


def test_a3c_resumes_and_its_workers_never_outlive_it(tmp_path):
    words = "run algo=a3c steps=60000 checkpoint.every_seconds=0.1 eval.episodes=3"
    launcher = start(words, tmp_path)
    wait_for(lambda: rows_written(tmp_path) > 20 and list(tmp_path.rglob("*.zst")))
    (parent,) = psutil.Process(launcher.pid).children()
    workers = parent.children()
    assert len(workers) >= 2
    os.kill(parent.pid, signal.SIGKILL)
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers), 30)
    assert launcher.wait() == 1

    assert cli(words, tmp_path).returncode == 0
    (folder,) = find_runs(tmp_path / "outputs")
    assert "resumed from" in (folder / "run.log").read_text()
    assert folder.result()["resumed_exactly"] is False
    assert folder.result()["train_return"] > 50  # A random policy scores 22.
    assert len(rows(folder)) == len({row["env_steps"] for row in rows(folder)}) == 200
