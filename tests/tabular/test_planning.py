import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from helpers import toy, trained, trainer
from hypothesis import given
from hypothesis import strategies as st

from rl_sweeps.errors import UserError

PLANNERS = ("value_iteration", "policy_iteration")
both = pytest.mark.parametrize("planner", PLANNERS)


def solve(planner, overrides):
    return trained(f"algo={planner} {overrides}").summary(0)


@both
@pytest.mark.parametrize(
    ("overrides", "value"),
    [
        ("algo.gamma=1", 14 / 17),
        ("algo.gamma=0.99", 0.542026),
        ("env=frozen_lake_8x8 algo.gamma=0.99", 0.414640),
        ("env=frozen_lake_8x8 algo.gamma=1", 1),
        ("env=taxi algo.gamma=1", 7.93),
        ("env=cliff_walking", -13),
        ("env.slippery=false algo.gamma=0.9", 0.9**5),
    ],
)
def test_optimal_values(planner, overrides, value):
    assert solve(planner, overrides)["start_value"] == pytest.approx(value, abs=1e-6)


@both
@pytest.mark.parametrize(
    ("overrides", "by_limit"),
    [
        ("algo.gamma=1", {100: 0.7402, 200: 0.8164, 500: 0.8235}),
        ("env=frozen_lake_8x8 algo.gamma=0.99", {100: 0.6317, 200: 0.8630, 500: 0.8938}),
        ("env=frozen_lake_8x8 algo.gamma=1", {500: 0.9986}),
        ("env=frozen_lake_8x8 algo.gamma=1 env.slippery=false", {13: 0, 14: 1}),
    ],
)
def test_exact_returns_within_time_limits(planner, overrides, by_limit):
    for limit, expected in by_limit.items():
        found = solve(planner, f"{overrides} env.max_episode_steps={limit}")["exact_return"]
        assert found == pytest.approx(expected, abs=5e-5)


@given(st.integers(2, 7), st.integers(0, 999), st.sampled_from([0.9, 0.99, 1]))
def test_the_planners_agree_on_random_maps(size, seed, gamma):
    rows = ",".join(generate_random_map(size, 0.85, seed))
    overrides = f"env.map=[{rows}] algo.gamma={gamma} env.max_episode_steps=1e6"
    first, second = (trained(f"algo={planner} {overrides}") for planner in PLANNERS)
    np.testing.assert_allclose(first.values, second.values, atol=1e-6)
    if gamma == 1:
        for solved in (first.summary(0), second.summary(0)):
            assert solved["exact_return"] == pytest.approx(solved["start_value"], abs=1e-5)


def test_sampled_episodes_agree_with_the_exact_return():
    planner = trained("algo=value_iteration env.max_episode_steps=100")
    assert planner.evaluate(40_000, "x", lambda: None).returns.mean() == pytest.approx(
        0.7402, abs=0.008
    )


@both
@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ("{staying:1}", "endless reward"),
        ("{staying:-1,leaving:-1,can_leave:false}", "no way to terminate"),
        ("{staying:0,leaving:-1}", "never ends its episode"),
    ],
)
def test_planning_that_cannot_converge_says_so(planner, kwargs, message):
    with pytest.raises(UserError, match=message):
        solve(planner, f"{toy('Modelled')} env.kwargs={kwargs} algo.gamma=1")


@pytest.mark.parametrize(
    "overrides",
    [
        f"algo=value_iteration {toy('Modelled')} env.kwargs={{staying:1}} algo.gamma=0.9",
        "algo=q_learning env=gym env.id=CliffWalking-v1",
    ],
)
def test_evaluation_cuts_a_policy_that_never_ends_and_says_so(overrides):
    learner = trainer(overrides)
    learner.advance(0)  # An untrained walker pushes against the wall for ever.
    summary = learner.evaluate(2, "x", lambda: None).summary(0)
    assert summary["eval_cut_episodes"] == 2
    assert abs(summary["eval_return"]) == summary["eval_step_limit"] == 10_000


def test_training_on_an_episode_that_never_ends_stops_with_a_message():
    greedy = "algo=q_learning episodes=100 exploration.end=0 exploration.decay_fraction=0.5"
    with pytest.raises(UserError, match="never ends its episode"):
        trained(f"{greedy} {toy('Modelled')} env.kwargs={{staying:1}} algo.gamma=0.9")
