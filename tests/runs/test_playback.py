import imageio.v2 as imageio
import numpy as np
import pytest
from helpers import RECALL, TINY, TINY_ATARI, train_here

import rl_sweeps
from rl_sweeps.cli import main
from rl_sweeps.runs.playback import as_rgb


@pytest.mark.parametrize(
    ("overrides", "name", "height"),
    [
        (f"{TINY} variant=rainbow network=recurrent", "film.mp4", 400),
        (f"{TINY_ATARI} env.max_episode_steps=40", "film.gif", 210),
        ("algo=value_iteration env.slippery=false", "film.gif", 256),
    ],
)
def test_evaluate_replays_and_records(overrides, name, height, tmp_path, capsys):
    (folder,) = train_here(overrides, tmp_path)
    assert main(["evaluate", str(folder.path), "--episodes=3", f"--record={tmp_path / name}"]) == 0
    assert "Mean return over 3 episodes" in capsys.readouterr().out
    frames = imageio.mimread(tmp_path / name, memtest=False)
    assert len(frames) > 3 and frames[0].shape[0] == height


def test_evaluate_can_leave_out_the_runs_random_actions(tmp_path, capsys):
    printed = {}
    for epsilon in (0, 1):
        (folder,) = train_here(f"{TINY} eval.epsilon={epsilon}", tmp_path / str(epsilon))
        for flags in ("", "--greedy"):
            capsys.readouterr()
            assert main(["evaluate", str(folder.path), *flags.split()]) == 0
            printed[epsilon, flags] = capsys.readouterr().out
    assert printed[1, "--greedy"] == printed[0, ""] != printed[1, ""]


PICTURE = np.arange(0, 240, 2, dtype=np.uint8).reshape(5, 8, 3)


@pytest.mark.parametrize(
    "drawn",
    [
        PICTURE,
        PICTURE / 255,
        PICTURE.astype(np.float32),
        PICTURE.astype(np.int64),
        np.moveaxis(PICTURE, 2, 0),
        np.dstack([PICTURE, np.full((5, 8), 255)]),
        np.stack([0 * PICTURE, PICTURE]),
    ],
)
def test_every_unambiguous_picture_is_recorded_alike(drawn):
    assert as_rgb(drawn).dtype == np.uint8 and (as_rgb(drawn) == PICTURE).all()


def test_grey_pictures_are_recorded_and_nonsense_is_refused():
    assert as_rgb(np.array([[True, False]])).tolist() == [[[255] * 3, [0] * 3]]
    for drawn in (None, "a text map", np.ones((5, 8, 7)), PICTURE * 9.0, PICTURE * np.nan):
        with pytest.raises(rl_sweeps.UserError, match="This env draws"):
            as_rgb(np.asarray(drawn))


def test_an_env_that_renders_floats_finishes_with_its_video(tmp_path):
    overrides = "algo=q_learning env=gym env.id=table_envs:OwnLake-v0 episodes=5 eval.episodes=1"
    (folder,) = train_here(f"{overrides} eval.video=true", tmp_path)
    assert folder.is_finished()
    assert imageio.mimread(folder / "episode.gif")[0][0, 0, :3].tolist() == [255, 51, 0]


def test_a_loaded_policy_is_the_trained_one(tmp_path):
    (folder,) = train_here(f"{RECALL} network=recurrent", tmp_path)
    policy = rl_sweeps.load_policy(folder.path)
    for cue in (0, 1, 1, 0):
        policy.reset()
        seen = np.float32([[2 * cue - 1, 0], [0, 0.25], [0, 0.5], [0, 0.75]])
        assert [policy(observation) for observation in seen][-1] == cue

    with pytest.raises(rl_sweeps.UserError, match="is no run"):
        rl_sweeps.load_policy(tmp_path)
    (folder / "policy.safetensors").write_bytes(b"nonsense")
    with pytest.raises(rl_sweeps.UserError, match="is damaged"):
        rl_sweeps.load_policy(folder.path)


def test_the_api_runs_and_loads(tmp_path):
    run = rl_sweeps.run("algo=q_learning", "episodes=500", "seed=4", f"output_dir={tmp_path}")
    (row,) = rl_sweeps.load_sweep(run.path.parent).to_dict("records")
    assert (row["method"], row["seed"], row["algo.lr"]) == ("q_learning", 4, 0.7)
    assert row["exact_return"] == run.result["exact_return"]
    assert rl_sweeps.load_sweep(tmp_path, curves=True)["env_steps"].max() == run.result["env_steps"]
    assert [*map(rl_sweeps.load_policy(run.path), range(16))] == run.result["policy"]
