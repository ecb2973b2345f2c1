import numpy as np
import pytest
from helpers import outcome, planned, rows, train_here, trained, trainer

from rl_sweeps.sweeps.worker import train
from rl_sweeps.tabular import rules

DOORS = "env=gym env.id=table_envs:Doors-v0 episodes=60"


@pytest.mark.parametrize(
    "learner",
    [
        "q_learning",
        "q_learning buffer=per buffer.n_step=2",
        "sarsa exploration=boltzmann",
        "monte_carlo",
    ],
)
def test_a_masked_action_is_never_taken_and_its_value_enters_no_target(learner):
    plain, tempted = trained(f"algo={learner} {DOORS}"), trainer(f"algo={learner} {DOORS}")
    tempted.values[:, :, 3] = 1e9
    tempted.advance(60)  # The env raises on an illegal action.
    assert (tempted.values[..., :3] == plain.values[..., :3]).all() and plain.values.any()
    assert tempted.policy(0)[0] != 3

    tempted.values[:] = [0, 1, 2, 1e9]
    assert tempted.evaluate(2, "x", lambda: None).returns.tolist() == [[2 + 1 + 1] * 2]


def test_a_masked_pack_resumes_exactly(tmp_path):
    overrides = f"algo=q_learning buffer=per {DOORS} seed=0,1 log.rows=6 eval.episodes=2"
    folders = planned(overrides, tmp_path / "stopped")
    train(folders, 1, lambda: len(rows(folders[0])) >= 3)
    assert folders[1].result()["status"] == "interrupted"
    train(folders, 1, lambda: False)
    assert [*map(outcome, folders)] == [*map(outcome, train_here(overrides, tmp_path / "straight"))]
    assert folders[1].result()["resumed_exactly"]
    assert folders[1].result()["success_rate"] == rows(folders[1])[-1]["success_rate"] == 1


def test_a_replayed_step_keeps_the_mask_that_it_saw():
    learner = trained(f"algo=q_learning buffer=uniform {DOORS.replace('60', '1')}")
    replay, table = learner._replays[0], learner._tables[0]
    assert replay.legal[:3].tolist() == [[0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]

    # Replay only the first step, made to have taken door 3, whose value nothing else reads.
    replay.totals[0], replay.moves[0, 1], replay.targets[0] = 1, 3, (0, 1)
    table.values[0] = [9, 5, 9, 0]
    rules._replay(table, replay, learner._rules, rules.Levels(0.0, 1.0, 1.0), replay.legal)
    assert table.values[0, 3] == 5


@pytest.mark.parametrize(
    ("boltzmann", "level", "expected"),
    [(False, 0.3, [0.15, 0, 0.85, 0]), (True, 0.5, [0.2, 0, 0.8, 0])],
)
def test_exploration_shares_its_chances_among_the_legal_actions(boltzmann, level, expected):
    values, legal = np.log([[1.0, 3, 2, 2]]), np.array([True, False, True, False])
    stream = np.zeros(1, np.uint64)
    actions = [rules.choose(values, 0, legal, boltzmann, level, stream) for _ in range(10_000)]
    np.testing.assert_allclose(np.bincount(actions, minlength=4) / 10_000, expected, atol=0.012)
    assert set(actions) == {0, 2}
    assert legal[rules.choose(values * np.nan, 0, legal, boltzmann, 0.0, stream)]


@pytest.mark.parametrize("planner", ["value_iteration", "policy_iteration"])
@pytest.mark.parametrize("gamma", [0.5, 1])
def test_a_plan_takes_no_masked_shortcut(planner, gamma):
    overrides = f"algo={planner} algo.gamma={gamma} env=gym env.id=table_envs:Shortcut-v0"
    masked = trained(overrides)
    assert masked.summary(0)["start_value"] == pytest.approx(-1 - gamma)
    assert masked.policy(0).tolist() == [1, 1, 1]
    assert masked.evaluate(1, "x", lambda: None).returns.item() == -2
    assert trained(f"{overrides} env.action_mask=false").summary(0)["start_value"] == 0


def test_taxi_is_masked_through_gym_and_unmasked_as_published():
    masked = trained("algo=q_learning env=gym env.id=Taxi-v4 episodes=3000")
    illegal = ~masked.legal[0]
    assert illegal.any() and not masked.values[0][illegal].any()
    assert masked.summary(0)["exact_return"] > 7
    assert trained("algo=q_learning env=taxi episodes=100").values[0][illegal].any()
