from collections import Counter

import numpy as np
import pytest
from helpers import config, toy

from rl_sweeps.envs.finite import draw_start, draw_step
from rl_sweeps.envs.lake_map import clean_map, read_map_file
from rl_sweeps.errors import UserError

DRAWS = 600


def assert_alike(ours, theirs):
    assert set(ours) == set(theirs)
    for outcome in ours:
        assert abs(ours[outcome] - theirs[outcome]) < 5 * np.sqrt(ours[outcome] + theirs[outcome])


@pytest.mark.parametrize("name", ["frozen_lake_4x4", "frozen_lake_8x8", "taxi", "cliff_walking"])
def test_the_kernels_dynamics_match_gymnasiums(name):
    option = config(f"algo=q_learning env={name}").env
    model, env, stream = option.model(), option.make().unwrapped, np.zeros(1, np.uint64)
    env.reset(seed=0)
    assert_alike(
        Counter(draw_start(model, stream, 0) for _ in range(6000)),
        Counter(int(env.reset()[0]) for _ in range(6000)),
    )

    def step_from(state, action):
        env.s = state
        return env.step(action)[:3]

    draws = DRAWS // 4 if "lake" in name else 2
    for state, action in np.ndindex(option.spec.states, model.actions):
        assert_alike(
            Counter(draw_step(model, state, action, stream, 0) for _ in range(draws)),
            Counter(step_from(state, action) for _ in range(draws)),
        )


def test_a_model_is_used_only_if_the_env_follows_it():
    assert config(toy("Modelled")).spec.has_model
    assert not config(toy("Misdescribed")).spec.has_model
    assert not config("env=taxi env.kwargs.fickle_passenger=true").spec.has_model


@pytest.mark.parametrize(
    "text",
    [b"SFH\r\nFFG\r\n", b"\xef\xbb\xbfSFH\nFFG", b"sfh\nffg\n", b"\nSFH  \n\n F F G\t\n\n"],
)
def test_untidy_map_files_read_like_clean_ones(tmp_path, text):
    (tmp_path / "map.txt").write_bytes(text)
    assert read_map_file(tmp_path / "map.txt") == ["SFH", "FFG"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["SFF", "", "FG"], "ragged at row 3, column 3"),
        (["SFF", "FXG"], "'X' at row 2, column 2"),
        (["FFF", "FFG"], "no start"),
        (["SFF"], "no goal"),
        ([], "is empty"),
        (["S" * 300] * 300, "limit is 65,536"),
    ],
)
def test_bad_maps_are_explained(lines, message):
    with pytest.raises(UserError, match=message):
        clean_map(lines)


def test_a_map_file_is_frozen_into_the_config(tmp_path):
    (tmp_path / "map.txt").write_text("sf\nhg")
    from_file = config(f"algo=sarsa env.map={tmp_path}/map.txt")
    assert from_file.identity() == config("algo=sarsa env.map=[SF,HG]").identity()
    assert from_file.stem().startswith("frozen_lake_2x2-sarsa")
