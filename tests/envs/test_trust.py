"""An env's word is checked: its outputs, its table, its bounds and its shapes."""

import numpy as np
import pytest
import torch
from env_helpers import built, gym, odd, played
from gymnasium import spaces
from helpers import config, trained

from rl_sweeps.envs.scale import usual_range
from rl_sweeps.envs.shared import shared_places
from rl_sweeps.envs.spaces import parts_of
from rl_sweeps.errors import UserError

QUICK = (
    "steps=1200 algo.learning_starts=100 algo.batch_size=32 algo.steps_per_update=4 algo.lr=5e-3 "
    "network.hidden=[16]"
)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("beyond", r"observation 2 .*Scripted-v0.*Discrete\(2\).*from 0 to 1"),
        ("negative", "holds -1"),
        ("fraction", "holds 0.5"),
        ("entry", r"MultiDiscrete.*holds 2"),
        ("scalar", r"shape \(\), and not \(2,\)"),
        ("short", r"shape \(1,\)"),
        ("nan", "NaN"),
        ("text", "not made of numbers"),
        ("floats_as_bytes", "not whole ones"),
        ("transposed", r"shape \(3, 4, 4\)"),
        ("no_key", "no entry 'a'"),
        ("bare_reset", r"must return \(observation, info\)"),
        ("four", "terminated, truncated"),
        ("rewards", r"reward=\[1.0, 2.0\]"),
        ("no_reward", "reward=None"),
        ("swapped", "terminated=0.5"),
        ("long_mask", r"action mask \[1, 1, 1\]"),
        ("empty_mask", "allows no action"),
    ],
)
def test_an_output_outside_its_space_is_refused(script, message):
    with pytest.raises(UserError, match=message):
        played(built(odd("Scripted", script=script)), 1)


@pytest.mark.parametrize(
    ("script", "reached", "reward"),
    [("overstepped", [1.01, -0.01], 0), ("loose", [0.5, 1], 2), ("whole", 1, 0)],
)
def test_an_unambiguous_output_is_accepted(script, reached, reward):
    ((_, seen, rewards, terminated, _),) = played(built(odd("Scripted", script=script), envs=1), 1)
    assert (seen[0], rewards, terminated) == (pytest.approx(reached), [reward], [False])


def test_only_gymnasiums_own_dynamics_are_replaced_by_their_table():
    def flags(name):
        return odd(name).spec.has_model, odd(name).spec.runs_on_model

    assert flags("RichLake") == (False, False)
    assert flags("LoggingLake") == (True, False)
    assert flags("RepaintedLake") == (True, True)
    assert odd("RichLake", {"format_1": True}).spec.runs_on_model


def test_a_subclass_is_scored_by_its_own_rewards():
    lake = "env=gym env.id=odd_envs:RichLake-v0 env.kwargs.is_slippery=false"
    learner = trained(f"{lake} algo=q_learning episodes=400")
    assert learner.evaluate(3, "test", lambda: None).returns.tolist() == [[10, 10, 10]]


def test_a_table_that_leads_outside_its_space_is_refused():
    with pytest.raises(UserError, match=r"P\[0\]\[0\].*Discrete\(16\)"):
        odd("RepaintedLake", successor=16).model()


def range_of(space, values):
    (part,), _ = parts_of(space, "first")
    return np.array(usual_range(part, np.array(values).reshape(-1, *part.shape))).T.tolist()


@pytest.mark.parametrize(
    ("bound", "values", "expected"),
    [
        (5, [-1, 2], [-5, 5]),  # The bounds are believed,
        (1, [-1.1, 1.2], [-1, 1]),  # even when overstepped,
        (500, [0, 0], [-500, 500]),  # or when play shows nothing,
        (1e5, [0, 0], [-1, 1]),  # unless they are a placeholder.
        (1e5, [0, 1], [-1, 1]),
        (np.inf, [-2, 1], [-1, 1]),
        (np.inf, [-3000, 5000], [-3000, 5000]),
        (np.inf, [1000, 1001], [1000, 1001]),
        (np.inf, [700, 700], [-700, 700]),
        (1, [0, 2**-10], [0, 2**-10]),
        (1, [0, 255], [0, 255]),
        (10, [-0.8, 1.2], [-1, 1]),  # Loose bounds would shrink a lander's speed,
        (10, [-5, *[-0.2, 0.2] * 20], [-1, 1]),  # or its spin, which is large only in a crash.
        (1, [0.9, 1], [-1, 1]),  # A cosine at rest will not stay there.
    ],
)
def test_the_usual_range_of_an_entry(bound, values, expected):
    assert range_of(spaces.Box(-bound, bound, (1,)), values) == [expected]


def test_an_entry_that_never_moved_is_doubted_with_its_neighbours():
    assert range_of(spaces.Box(-900, 900, (2,)), [[0, 0], [1, 0]]) == [[-1, 1], [-1, 1]]


def test_flags_stay_0_and_1_and_memory_keeps_its_bounds():
    flags = spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiBinary(1))
    assert range_of(flags, [[1, 0, 0], [0, 1, 0]]) == [[-1, 1]] * 3
    assert range_of(spaces.Box(0, 255, (2,), np.uint8), [[0, 90], [1, 91]]) == [[0, 255]] * 2


def test_codes_are_scaled_by_channel_and_pictures_by_255():
    image = spaces.Box(0, 255, (3, 1, 1), np.uint8)
    assert range_of(image, [[1, 0, 0], [8, 5, 0]]) == [[0, 8], [0, 5], [0, 8]]
    assert range_of(image, [[0, 0, 0], [90, 5, 0]]) == [[0, 255]]
    assert range_of(spaces.Box(0, 255, (1, 1, 1)), [0, 1]) == [[0, 1]]


def test_built_in_envs_keep_their_declared_scale():
    assert config("env=cartpole").spec.usual_range is None
    spec = config("env=mountain_car").spec
    assert spec.usual_range == spec.bounds is not None


@pytest.mark.parametrize("cue", ["bound:1e5", "size:1e-4", "bound:1e9,offset:1e4,size:1e3"])
def test_values_of_any_size_are_learned(cue):
    learner = trained(f"env=gym env.id=odd_envs:Cue-v0 env.kwargs={{{cue}}} {QUICK}")
    assert learner.evaluate(100, "test", lambda: None).returns.mean() > 0.9


@pytest.mark.parametrize(
    ("declared", "read"),
    [
        ((10, 10, 6), (6, 10, 10)),
        ((10, 10, 7), (7, 10, 10)),
        ((4, 4, 16), (16, 4, 4)),
        ((6, 7, 2), (2, 6, 7)),
        ((6, 10, 10), (6, 10, 10)),
        ((4, 128, 64), (4, 128, 64)),
        ((3, 20, 200), (3, 20, 200)),
        ((4, 40, 48, 3), (12, 40, 48)),
        ((64, 64), (1, 64, 64)),
    ],
)
def test_channels_are_found(declared, read):
    assert parts_of(spaces.Box(0, 1, declared), None)[0][0].shape == read


def test_the_choice_of_channels_is_shown_and_can_be_overruled():
    assert parts_of(spaces.Box(0, 1, (10, 10, 10)), None)[0][0].channels_last
    option = gym("toy_envs:Showing-v0", space="rgb")
    assert "channels last, as 3 of 40x48. env.channels=first" in option.remarks()[0]
    assert gym("toy_envs:Showing-v0", {"channels": "first"}, space="rgb").spec.shape == (40, 48, 3)


def test_what_torch_brings_when_an_env_first_imports_it_is_not_taken_for_the_envs_own():
    assert shared_places([], [torch.classes, torch.ops]) == {}
