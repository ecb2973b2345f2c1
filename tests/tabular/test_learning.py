import numpy as np
import pytest
import torch
from helpers import cli, digest, trained, trainer
from PIL import Image

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.tabular import rules


def after_episode(overrides, states, rewards, *, terminated=True, values=None):
    """The value of action 0 in each state, after an episode that only takes that action."""
    learner = trainer(f"{overrides} algo.gamma=0.5 exploration.start=0 exploration.end=0")
    table, levels = learner._tables[0], rules.levels_at(learner._rules, 0)
    table.values[:, 1:] = -99
    table.values[: len(values or []), 0] = values or []
    rules.begin(table, learner._rules, levels, states[0], None)
    for length, (state, reward) in enumerate(zip(states[1:], rewards, strict=True), 1):
        ended = length == len(rewards)
        outcome = state, float(reward), ended and terminated, ended
        rules.observe(table, None, learner._rules, levels, length, outcome, None)
    return table.values[:3, 0].tolist()


@pytest.mark.parametrize(("visits", "repeated"), [("first", 4), ("every", 6)])
def test_monte_carlo_takes_the_first_visit_not_the_last(visits, repeated):
    # The returns are 4, 6 and 8, and state 0 is visited first and last.
    found = after_episode(f"algo=monte_carlo algo.visits={visits}", [0, 1, 0, 2], [1, 2, 8])
    assert found == [repeated, 6, 0]


@pytest.mark.parametrize("algo", ["q_learning", "sarsa"])
@pytest.mark.parametrize(
    ("n_step", "terminated", "targets"),
    [
        (1, True, [1 + 2, 2]),
        (1, False, [1 + 2, 2 + 4]),
        (2, True, [2, 2]),
        (3, False, [2 + 2, 2 + 4]),
    ],
)
def test_hand_worked_updates(algo, n_step, terminated, targets):
    overrides = f"algo={algo} algo.lr=0.5 buffer.n_step={n_step}"
    found = after_episode(overrides, [0, 1, 2], [1, 2], terminated=terminated, values=[0, 4, 8])
    assert found == [targets[0] / 2, (4 + targets[1]) / 2, 8]


def path_rows(algo, seed):
    learner, state, rows = trained(f"env=cliff_walking algo={algo}", [seed]), 36, []
    assert -20 < learner.summary(0)["exact_return"] <= -13
    while state != 47:
        state += (-12, 1, 12, -1)[learner.policy(0)[state]]
        rows += [state // 12] * (2 <= state % 12 <= 9)
    return set(rows)


@pytest.mark.parametrize("seed", range(3))
def test_sarsa_takes_the_safe_path_and_q_learning_the_edge(seed):
    assert path_rows("q_learning", seed) == {2}
    assert max(path_rows("sarsa", seed)) < 2


@pytest.mark.parametrize(("algo", "least"), [("q_learning", 0.82), ("monte_carlo", 0.74)])
def test_the_published_settings_learn_the_small_lake(algo, least):
    learner = trained(f"algo={algo} recipe=garcia_castro", range(10))
    assert np.median([learner.summary(run)["exact_return"] for run in range(10)]) >= least


@pytest.mark.parametrize(("env", "least"), [("taxi", 7.5), ("cliff_walking", -19)])
def test_monte_carlos_defaults_reach_the_goal_where_every_step_costs(env, least):
    assert trained(f"algo=monte_carlo env={env}").summary(0)["exact_return"] >= least


def test_the_groups_compose_and_each_is_wired_in():
    choices = ["", "buffer=uniform", "buffer=per", "buffer.n_step=3", "exploration=boltzmann"]
    choices.append("buffer=per buffer.n_step=3 exploration=boltzmann")
    learners = [
        trained(f"algo=q_learning env.slippery=false episodes=3000 {each}") for each in choices
    ]
    early = {digest(trained(f"algo=q_learning episodes=1000 {each}")) for each in choices}
    assert len(early) == len(choices)
    assert [learner.summary(0)["exact_return"] for learner in learners] == [1] * len(choices)


def test_gymnasium_steps_lead_to_the_same_values_as_the_model():
    overrides = "algo=q_learning env=gym env.id=FrozenLake-v1 env.kwargs.is_slippery=false"
    overrides += " episodes=1500 exploration.end=1 algo.lr=1 algo.final_lr=1"
    on_model = trained(overrides)
    stepped = trained(overrides.replace("FrozenLake-v1", "table_envs:OwnLake-v0"))
    assert stepped.summary(0)["exact_return"] is None
    np.testing.assert_allclose(stepped.values[0, 0], on_model.values[0, 0])
    assert on_model.values[0, 0].max() == pytest.approx(0.99**5)


def test_a_pack_of_gymnasium_envs_learns_as_each_seed_does_alone():
    overrides = "algo=q_learning env=gym env.id=table_envs:OwnLake-v0 episodes=60 buffer=per"
    pack, alone = trained(overrides, [0, 1]), trained(overrides, [1])
    assert pack.env_steps()[0] != pack.env_steps()[1] == alone.env_steps()[0]
    assert digest(pack, 1) == digest(alone)
    scores = [each.evaluate(9, "x", lambda: None).returns[-1].tolist() for each in (pack, alone)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("env", ["OwnLake", "Doors"])
def test_an_env_in_this_process_teaches_what_one_stepped_in_a_fork_does(env):
    overrides = f"algo=q_learning env=gym env.id=table_envs:{env}-v0 episodes=30"
    here, forked = trained(overrides), trained(f"{overrides} env.isolate=true")
    forked.close()
    assert digest(here) == digest(forked) and here.take_metrics() == forked.take_metrics()


@pytest.mark.parametrize("state", [-1, 16])
def test_a_state_outside_the_table_never_reaches_a_kernel(state):
    world = trainer("algo=q_learning")._world
    with pytest.raises(UserError, match=f"reached state {state}, but it declares 16"):
        world.read(np.int64(state))
    learner = trainer("algo=q_learning env=gym env.id=table_envs:OwnLake-v0")
    learner._envs[0].observations[:] = state
    with pytest.raises(IndexError, match="outside the table"):
        learner.advance(1)


@pytest.mark.parametrize("algo", ["q_learning", "value_iteration"])
def test_a_table_starts_from_a_saved_one_of_its_size(algo):
    saved, fresh = trained("algo=value_iteration"), trainer(f"algo={algo}", [3, 4])
    assert fresh.start_from(saved.policy_arrays(0)) == []
    assert fresh.summary(1)["exact_return"] == saved.summary(0)["exact_return"] > 0.8
    assert trainer(f"algo={algo} env=frozen_lake_8x8").start_from(saved.policy_arrays(0))


def test_schedules_can_keep_to_a_shorter_budget():
    short = trained("algo=q_learning buffer=per episodes=300")
    longer = trainer("algo=q_learning buffer=per episodes=900 schedule_steps=300")
    longer.advance(300)
    assert digest(longer) == digest(short) and short.values.any()


@pytest.mark.parametrize(
    ("rule", "level", "expected"),
    [
        ("epsilon_greedy exploration.start=0.3", 0.3, [0.1, 0.8, 0.1]),
        ("boltzmann exploration.start_temperature=0.5", 0.5, np.array([1, 9, 4]) / 14),
    ],
)
def test_the_kernel_and_the_tensor_rule_choose_alike(rule, level, expected):
    values, stream = np.log([[1.0, 3, 2]]), np.zeros(1, np.uint64)
    explorer = trainer(f"exploration={rule}").agent.explorer
    explorer.schedule(0)
    by_tensor = explorer.choose(torch.tensor(values).float().expand(1, 20_000, 3))[0]
    by_kernel = [
        rules.choose(values, 0, None, "boltz" in rule, level, stream) for _ in range(20_000)
    ]
    for actions in (by_tensor, by_kernel):
        np.testing.assert_allclose(np.bincount(actions) / 20_000, expected, atol=0.012)


def test_ties_are_broken_at_random():
    values, stream = np.array([[1.0, 0, 1, 1]]), np.zeros(1, np.uint64)
    counts = np.bincount([rules.choose(values, 0, None, False, 0.0, stream) for _ in range(3000)])
    np.testing.assert_allclose(counts / 3000, [1 / 3, 0, 1 / 3, 1 / 3], atol=0.03)


def test_a_tabular_sweep_never_imports_torch_and_its_kernels_come_from_the_cache(tmp_path):
    trained("algo=q_learning episodes=10")
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    words = "run -m algo=q_learning,value_iteration wandb.mode=offline"
    done = cli(words, tmp_path, NUMBA_DEBUG_CACHE="1")
    assert done.returncode == 0, done.stdout + done.stderr
    learner, planner = find_runs(tmp_path / "outputs")
    log = (learner / "run.log").read_text().splitlines()
    (loading,) = [line for line in log if "play_on_model" in line and "[cache] data" in line]
    assert "loaded" in loading and "__pycache__" not in loading
    assert len(planner.result()["policy"]) == 16
    assert Image.open(planner / "policy.png").size == (384, 384)
