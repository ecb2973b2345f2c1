"""Stops, damage and faults within one process. Real kills are in sweeps/."""

import errno
import tracemalloc

import numpy as np
import pytest
from helpers import ROOT, TINY, TINY_ATARI, outcome, planned, rows, toy, train_here
from safetensors.numpy import load_file

from rl_sweeps.errors import UserError
from rl_sweeps.runs import checkpoint
from rl_sweeps.state import Stateful, check_saveable
from rl_sweeps.sweeps.worker import train

SHORT = "eval.episodes=3 log.rows=7"
NEURAL = f"{SHORT} eval.every_steps=90 eval.periodic_episodes=2"
OWN_PARTS = (
    "env=corridor algo=absolute_dqn network=normed buffer=newest_too exploration=count_bonus"
)


def stop_at(folders, step):
    train(folders, 1, lambda: len(rows(folders[0])) >= step)


def finish_with_stops(folders):
    for row in (1, 3, 4, 7):
        stop_at(folders, row)
        if row < 7:
            assert folders[0].result()["status"] == "interrupted"
    train(folders, 1, lambda: False)


@pytest.mark.parametrize(
    "overrides",
    [
        f"{TINY} {NEURAL} variant=rainbow seed=0,1 algo.warm_up_hold_steps=5",
        f"{TINY} {NEURAL} variant=drdqn network.burn_in=2 algo.optimizer=rmsprop "
        "env=frozen_lake_4x4",
        f"{TINY} {NEURAL} {toy('Counting')} env.kwargs.longest=30 network.frame_stack=2",
        f"{TINY} {NEURAL} {OWN_PARTS}",
        f"{NEURAL} algo=a2c network=recurrent steps=350 num_envs=2 seed=0,1",
        f"{NEURAL} algo=reinforce steps=350 num_envs=2",
        f"{SHORT} algo=q_learning episodes=700 buffer=per buffer.n_step=2 seed=0,1",
        f"{SHORT} algo=monte_carlo episodes=300 env=blackjack",
        f"{TINY_ATARI} log.rows=7 variant=combined steps=280 algo.steps_per_update=40 "
        "env.flicker=0.2 env.max_episode_steps=30 env.reseed_steps=50 env.noop_max=20",
    ],
)
def test_a_stopped_run_ends_as_an_undisturbed_one(overrides, tmp_path):
    own = {"config_dir": ROOT / "examples/my_lab/conf"}
    undisturbed = train_here(overrides, tmp_path / "a", **own)
    folders = planned(overrides, tmp_path / "b", **own)
    finish_with_stops(folders)
    assert [outcome(each) for each in folders] == [outcome(each) for each in undisturbed]
    assert (folders[0] / "run.log").read_text().count("resumed from") >= 3
    assert folders[0].result()["resumed_exactly"]
    assert len(folders[0].checkpoints()) == 1


@pytest.mark.cuda
@pytest.mark.parametrize("variant", ["combined", "drdqn"])
def test_a_checkpoint_loads_into_cuda_graphs(variant, tmp_path):
    overrides = f"{TINY} {SHORT} steps=1400 variant={variant} device=cuda seed=0,1"
    undisturbed, folders = train_here(overrides, tmp_path / "a"), planned(overrides, tmp_path / "b")
    finish_with_stops(folders)
    resumed, expected = (
        load_file(each[1] / "policy.safetensors") for each in (folders, undisturbed)
    )
    for name, values in expected.items():
        np.testing.assert_allclose(resumed[name], values, atol=1e-4)


def test_a_pack_whose_saves_differ_still_ends_exactly(tmp_path):
    overrides = f"{TINY} {SHORT} variant=combined seed=0,1,2"
    folders = planned(overrides, tmp_path / "a")
    stop_at(folders, 2)
    stop_at(folders, 4)
    max((folders[1] / "checkpoints").iterdir()).unlink()
    train(folders, 1, lambda: False)
    assert [*map(outcome, folders)] == [*map(outcome, train_here(overrides, tmp_path / "b"))]


@pytest.mark.parametrize(
    "algo", [TINY, "algo=a2c steps=350 num_envs=2", "algo=reinforce steps=350 num_envs=2"]
)
def test_an_env_that_cannot_be_restored_resumes_at_a_new_episode(algo, tmp_path):
    (folder,) = planned(f"{algo} {SHORT} {toy('Unrepeatable')}", tmp_path)
    finish_with_stops([folder])
    assert folder.is_finished() and folder.result()["resumed_exactly"] is False


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "metrics"])
def test_damage_costs_only_the_work_since_the_last_good_checkpoint(damage, tmp_path):
    (folder,) = planned(f"{TINY} {SHORT}", tmp_path / "a")
    stop_at([folder], 2)
    stop_at([folder], 4)
    older, newer = sorted((folder / "checkpoints").iterdir())
    target = folder / "metrics.jsonl" if damage == "metrics" else newer
    data = bytearray(target.read_bytes())
    data[-200] ^= damage == "flipped"
    target.write_bytes(data[: {"flipped": None, "empty": 0}.get(damage, -50)])
    train([folder], 1, lambda: False)
    assert str(newer) in folder.result()["warnings"][0]
    assert (folder / "run.log").read_text().count(f"resumed from {older.name}") == 2
    assert outcome(folder) == outcome(*train_here(f"{TINY} {SHORT}", tmp_path / "b"))


def test_a_full_disk_is_explained_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    (folder,) = planned(f"{TINY} {SHORT}", tmp_path / "a")
    stop_at([folder], 2)
    saved = list((folder / "checkpoints").iterdir())

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(
            checkpoint,
            "_pieces",
            lambda a, real=checkpoint._pieces: full(a) if len(rows(folder)) > 2 else real(a),
        )
        stop_at([folder], 4)
    assert "The disk is full" in folder.result()["error"]
    assert list((folder / "checkpoints").iterdir()) == saved
    train([folder], 1, lambda: False)
    assert outcome(folder) == outcome(*train_here(f"{TINY} {SHORT}", tmp_path / "b"))


def test_a_loss_that_turns_nan_fails_the_run(tmp_path):
    (folder,) = train_here(f"{TINY} {toy('Faulty')} env.kwargs.fault=poison", tmp_path)
    assert folder.result()["status"] == "failed"
    assert "NaN" in folder.result()["error"]


def test_large_arrays_stream_through_a_checkpoint(tmp_path):
    part, restored = Stateful(), Stateful()
    part.values = np.arange(2**24).reshape(1, 2, -1)
    restored.values = np.zeros_like(part.values)
    tracemalloc.start()
    checkpoint.save(tmp_path, 1, part.state_dict(0))
    checkpoint.Checkpoint.verified(next(tmp_path.iterdir())).load(restored, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < part.values.nbytes / 3
    np.testing.assert_array_equal(restored.values, part.values)


def test_rows_and_evaluations_fall_on_their_steps(tmp_path):
    (folder,) = train_here(f"{TINY} log.rows=3 eval.every_steps=100 eval.episodes=0", tmp_path)
    assert [(row["env_steps"], "eval_return" in row) for row in rows(folder)] == [
        (80, False),
        (100, True),
        (160, False),
        (200, True),
        (240, False),
    ]
    result = folder.result()
    assert (result["eval_return"], result["updates"], result["format_version"]) == (None, 10, 2)


@pytest.mark.parametrize("value", [[1], np.zeros(3), np.zeros(())])
def test_state_that_would_be_missed_is_refused(value):
    whole, whole.part = Stateful(), Stateful()
    whole.part.counts = value
    with pytest.raises(UserError, match="counts cannot be checkpointed"):
        check_saveable(whole, 1)
