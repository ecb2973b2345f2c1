import itertools

import numpy as np
import pytest
import torch
from helpers import RECALL, SEVEN, TINY, TINY_ATARI, digest, toy, trained, trainer

NETWORKS = ("plain", "dueling", "recurrent", "dueling_recurrent")


@pytest.mark.parametrize("algo", ["dqn", "double_dqn", "c51"])
def test_every_combination_trains_and_each_switch_changes_the_weights(algo):
    explorations, digests = ("epsilon_greedy", "boltzmann", "noisy"), set()
    combinations = list(itertools.product(NETWORKS, ("uniform", "per"), (1, 3), explorations))
    for network, buffer, n_step, exploration in combinations:
        groups = (
            f"network={network} buffer={buffer} buffer.n_step={n_step} exploration={exploration}"
        )
        learner = trainer(f"{TINY} algo={algo} {groups} steps=120 capture=false")
        before = digest(learner)
        learner.advance(120)
        assert learner.updates == 4 and not learner.diverged() and digest(learner) != before
        digests.add(digest(learner))
    assert len(digests) == len(combinations)


def test_each_variant_and_setting_is_wired_in():
    switches = [f"variant={name}" for name in (*SEVEN, "combined", "drdqn", "rainbow")] + [
        "algo.loss=huber",
        "algo.optimizer=rmsprop",
        "algo.optimizer=adam",
        "algo.target_tau=0.5",
        "network.layer_norm=true",
        "variant=munchausen",
        "algo=qr_dqn",
        "algo=iqn",
        "algo.gamma=0.5",
        "algo.warm_up_hold_steps=5",
        "algo.max_grad_norm=0.01",
        "algo.final_lr_fraction=1",
        "exploration.schedule=exponential",
        "network=recurrent network.burn_in=3",
        "variant=rainbow algo.double=false",
    ]
    assert len({digest(trained(f"{TINY} steps=800 {each}")) for each in switches}) == len(switches)


@pytest.mark.parametrize("variant", SEVEN)
def test_every_variant_trains_on_space_invaders(variant):
    learner = trained(f"{TINY_ATARI} variant={variant}")
    assert learner.updates == 4
    assert learner.take_metrics()[0]["grad_norm"] > 0 and not learner.diverged()


@pytest.mark.parametrize(("algo", "bootstrapped"), [("dqn", 7), ("double_dqn", 5)])
def test_hand_worked_target(algo, bootstrapped):
    learner = trained(
        f"{toy('Counting')} {TINY} algo={algo} env.max_episode_steps=1 algo.gamma=0.5 "
        "algo.learning_starts=1e6 algo.loss=mse"
    )
    for weights, values in ((learner.agent.weights, [2.0, 2.0]), (learner.target, [5.0, 7.0])):
        weights.flat.zero_()
        weights.network.head.output.bias.data[:] = torch.tensor(values)
    learner._learn()  # The online network's tie selects action 0.
    error = 1 + 0.5 * bootstrapped - 2
    assert learner.averages.totals[0, :3].tolist() == pytest.approx([error**2, error, 2])


@pytest.mark.parametrize("envs", [1, 3, 8])
def test_syncs_and_updates_are_counted_in_agent_steps(envs):
    timing = "steps=2104 algo.target_sync_steps=501 algo.steps_per_update=4 algo.learning_starts=0"
    learner, events = trainer(f"{TINY} {timing} num_envs={envs} buffer.n_step=3"), []
    learner._learning = lambda: events.append("update")
    learner.target_update = lambda *_: events.append("sync")
    learner.advance(learner.budget)
    assert events.count("update") == 526
    syncs = [index for index, event in enumerate(events) if event == "sync"]
    assert syncs == [501 * k // 4 + k - 1 for k in (1, 2, 3, 4)]


@pytest.mark.parametrize(("schedule", "halfway"), [("linear", 0.52), ("exponential", 0.2)])
def test_epsilon_schedules(schedule, halfway):
    fields = f"exploration.schedule={schedule} exploration.end=0.04 exploration.decay_steps=100"
    explorer = trainer(fields).agent.explorer
    for steps, epsilon in ((0, 1), (50, halfway), (100, 0.04), (900, 0.04)):
        explorer.schedule(steps)
        assert explorer.level == pytest.approx(epsilon)


@pytest.mark.parametrize(
    "overrides",
    [f"{TINY} variant={name} algo.batch_size=64" for name in ("dqn", "rainbow", "drdqn")]
    + ["algo=a2c steps=640 env.max_episode_steps=12"],
)
def test_a_seed_trains_alike_alone_in_a_pack_and_in_any_chunks(overrides):
    pack, alone = trainer(overrides, [2, 0, 1]), trained(overrides, [0])
    for until in range(7, pack.budget + 7, 7):
        pack.advance(min(until, pack.budget))
    assert digest(pack, 1) == digest(alone)
    assert len({digest(pack, run) for run in range(3)}) == 3
    np.testing.assert_array_equal(
        *(t.evaluate(3, "x", lambda: None).returns[-1 if t is alone else 1] for t in (pack, alone))
    )


@pytest.mark.parametrize("variant", ["dqn", "rainbow"])
def test_corrupting_one_packed_seed_leaves_the_others_unchanged(variant):
    overrides = f"{TINY} variant={variant}"
    sound, corrupted = trained(overrides, [0, 1, 2]), trainer(overrides, [0, 1, 2])
    corrupted.advance(100)
    corrupted.agent.weights.flat[1] = torch.nan
    corrupted.advance(240)
    assert corrupted.diverged() == [1]
    assert [digest(corrupted, run) for run in (0, 2)] == [digest(sound, run) for run in (0, 2)]


def test_evaluation_leaves_training_untouched():
    learner = trainer(f"{TINY} variant=combined")
    learner.advance(100)
    learner.evaluate(3, "test", lambda: None)
    learner.advance(240)
    assert digest(learner) == digest(trained(f"{TINY} variant=combined"))


def test_recurrent_solves_a_recall_task_on_which_plain_stays_at_chance():
    def score(network):
        return (
            trained(f"{RECALL} network={network}").evaluate(400, "x", lambda: None).returns.mean()
        )

    assert score("recurrent") == 1
    assert 0.4 < score("plain") < 0.6
