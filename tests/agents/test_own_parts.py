"""Users' parts are recorded and packed where that is safe, and give the same weights either way."""

import random

import numpy as np
import own_parts
import pytest
import torch
from helpers import ROOT, TINY, digest, outcome, planned, rows, train_here, trained, trainer

from rl_sweeps.agents.q_trainer import QTrainer
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.sweeps.worker import train

IDEAS = {
    "algo": "ideas.hl_gauss:HLGauss",
    "bootstrap": "ideas.advantage_learning:AdvantageLearning",
    "hook": "ideas.shrink_and_perturb:ShrinkAndPerturb hook.every_steps=80",
    "metric": "ideas.dormant_units:DormantUnits",
    "network": "ideas.residual:Residual network.width=10",
}
ALL_IDEAS = " ".join(f"{group}={idea}" for group, idea in IDEAS.items())
MY_LAB = "env=corridor algo=absolute_dqn network=normed buffer=newest_too exploration=count_bonus"
CONF = {"config_dir": ROOT / "examples/my_lab/conf"}


def shifted(how):
    return f"bootstrap=own_parts:Shifted bootstrap.how={how}"


def torso(extra):
    return f"network=own_parts:Torso network.extra={extra}"


def afresh(overrides, seeds=(1,)):
    own_parts.forget()
    return trained(f"{TINY} {overrides}", seeds, **CONF)


@pytest.mark.parametrize(
    "overrides",
    [
        *map(shifted, ("tensor_counter", "fresh_tensor", "own_stream", "tensor_branch")),
        shifted("whole_mean"),  # Like the next two, it would mix seeds if it saw them together.
        *map(torso, ("Centred", "BatchNorm")),
        "network=own_parts:Head exploration=boltzmann algo=iqn",
        "penalty=own_parts:Conservative network=recurrent metric=own_parts:Gap",
        "penalty=own_parts:Smooth target_update=own_parts:HeadOnly",
        "hook=own_parts:Jolt exploration=noisy algo.optimizer=torch.optim:NAdam",
        ALL_IDEAS,
        MY_LAB,
    ],
)
def test_a_sound_part_is_recorded_and_packed_with_the_bits_of_a_lone_eager_run(overrides):
    pack, alone = afresh(overrides, [0, 1, 2]), afresh(f"{overrides} capture=false")
    assert pack._learning.is_replayed and not pack.notes()
    assert digest(pack, 1) == digest(alone) != digest(afresh(""))
    assert pack.take_metrics()[1] == pytest.approx(alone.take_metrics()[0])


@pytest.mark.parametrize(
    ("overrides", "reason", "packs"),
    [
        (shifted("public_counter"), "Shifted.calls", True),
        (shifted("private_counter"), "Shifted._calls", True),
        (shifted("rebound_tensor"), "Shifted._mean", True),
        (shifted("late_attribute"), "Shifted.late", True),
        (shifted("iterator"), "Shifted._count", True),
        (shifted("own_generator"), "Shifted._generator", True),
        (shifted("item"), "Shifted.item", True),
        (shifted("tolist"), "tolist()", True),
        (shifted("to_numpy"), "numpy()", True),
        (shifted("step_branch"), "Shifted.step_branch", True),
        (torso("Counting"), "Counting.calls", True),
        ("exploration=own_parts:LateRandomOption", "LateRandom.is_late", True),
        (shifted("class_counter"), "Shifted.tally", False),
        (shifted("module_counter"), "own_parts.CALLS", False),
        (shifted("module_list"), "own_parts.SEEN", False),
        (shifted("python_draw"), "`random`", False),
        (shifted("numpy_draw"), "`random`", False),
    ],
)
def test_an_unsound_part_runs_eagerly_or_alone_and_is_told_why(overrides, reason, packs):
    alone, expected = afresh(overrides), digest(afresh(f"{overrides} capture=false"))
    assert digest(alone) == expected
    assert reason in " ".join(alone.notes())
    if packs:
        assert digest(afresh(overrides, [0, 1]), 1) == expected
    else:
        with pytest.raises(Unpackable, match=reason):
            afresh(overrides, [0, 1])


@pytest.mark.parametrize("overrides", [shifted("torch_draw"), torso("Dropout")])
def test_torchs_default_generator_is_recorded_but_not_shared(overrides):
    alone = afresh(overrides)
    assert alone._learning.is_replayed
    assert digest(alone) == digest(afresh(f"{overrides} capture=false"))
    with pytest.raises(Unpackable, match="global generator"):
        afresh(overrides, [0, 1])


def test_an_edit_to_the_built_in_learner_is_checked_alike(monkeypatch):
    def edited(self, learn=QTrainer._learn):
        if self.updates > 6:
            self.agent.weights.flat.mul_(0.9)
        learn(self)

    unedited = digest(afresh(""))
    monkeypatch.setattr(QTrainer, "_learn", edited)
    learner = afresh("")
    assert digest(learner) == digest(afresh("capture=false")) != unedited
    assert "QTrainer.updates" in learner.notes()[0]


def test_training_leaves_the_callers_generators_and_threads_alone():
    def state():
        drawn = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return *drawn, torch.get_num_threads(), 5e-324 * np.float64(1)

    torch.set_num_threads(2)
    before = state()
    afresh(f"{shifted('numpy_draw')} {torso('Dropout')}").evaluate(1, "x", lambda: None)
    after = state()
    torch.set_num_threads(1)
    assert after == before


def resumed(overrides, folder):
    """Stopped twice, each time with the user's module as a new process would find it."""
    settings = f"{TINY} {overrides} eval.episodes=2 log.rows=6"
    own_parts.forget()
    (expected,) = train_here(settings, folder / "a")
    (run,) = planned(settings, folder / "b")
    for row in (2, 4, 99):
        own_parts.forget()
        train([run], 1, lambda row=row: len(rows(run)) >= row)
    assert (run / "run.log").read_text().count("resumed from") == 2
    return run, expected


@pytest.mark.parametrize(
    "overrides",
    [
        ALL_IDEAS,
        f"{shifted('private_counter')} {torso('Counting')} hook=own_parts:Jolt",
        f"{shifted('module_counter')} {torso('BatchNorm')} algo.optimizer=torch.optim:RAdam",
        f"{shifted('numpy_draw')} {torso('Dropout')} metric=own_parts:Gap",
        *map(shifted, ("rebound_tensor", "late_attribute", "own_generator", "module_list")),
    ],
)
def test_users_parts_resume_bit_for_bit(overrides, tmp_path):
    run, expected = resumed(overrides, tmp_path)
    assert outcome(run) == outcome(expected)
    assert run.result()["resumed_exactly"]


def test_state_that_cannot_be_saved_is_owned_up_to(tmp_path):
    run, _ = resumed(shifted("iterator"), tmp_path)
    assert run.is_finished() and run.result()["resumed_exactly"] is False


def test_metrics_and_hooks_reach_the_rows():
    parts = "metric=own_parts:Gap hook=own_parts:Jolt penalty=own_parts:Conservative"
    (row,) = afresh(parts).take_metrics()
    assert row["own_norm"] == pytest.approx(row["grad_norm"], rel=1e-5)
    assert row["action_gap"] > 0 and row["penalty"] > 0
    assert (row["jolts"], row["jolted_at"]) == (3, 210)
    assert digest(afresh("metric=own_parts:Gap")) == digest(afresh(""))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("bootstrap=own_parts:Misshapen", r"shape \[1, 1, 16, 1\], and not \[1, 1, 16\]"),
        ("bootstrap=own_parts:Deaf algo.double=true", "algo.double has no effect"),
        ("algo=own_parts:MeanDQN", "losses should have the shape"),
        ("metric=own_parts:Gap metric.called=loss", "cannot be called 'loss'"),
        ("hook=own_parts:Jolt hook.in_place=false", "in place"),
        ("hook=own_parts:Jolt hook.every_steps=0", "every_steps"),
        ("hook=own_parts:Gap", "subclass of rl_sweeps.agents.seams.Hook"),
        ("bootstrap=munchausen algo.double=true", "Double has no part"),
        ("target_update=own_parts:HeadOnly algo.target_tau=0.5", "target_update=blend alone"),
        ("algo.optimizer=adamv", "Did you mean 'adam"),
        ("algo.optimizer=torch.optim:SGD algo.optimizer_kwargs={beta:1}", "optimizer_kwargs"),
    ],
)
def test_a_part_that_would_go_wrong_silently_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        afresh(overrides)


def test_frozen_parameters_reach_the_target_and_evaluation():
    learner = trainer(f"{TINY} network=own_parts:Torso network.frozen=true")
    learner.agent.weights.named(0)["torso.1.weight"].fill_(7)
    learner.advance(100)
    assert learner.target.named(0)["torso.1.weight"].unique().tolist() == [7]
    scored = learner._setup.make_agent("evaluation").weights
    scored.copy_from(learner.agent.weights)
    assert scored.named(0)["torso.1.weight"].unique().tolist() == [7]


@pytest.mark.parametrize(("raw", "expected"), [(False, [2, 2, 20, 2]), (True, [1, 1, 1, 1])])
def test_a_users_torso_gets_the_inputs_that_its_baseline_gets(raw, expected):
    network, seen = trainer(f"network=own_parts:Torso network.raw_inputs={raw}").agent.network, []
    network.torso.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    network(torch.ones(1, 1, 1, 1, 4))
    assert seen[0].flatten().tolist() == pytest.approx(expected)


def test_a_soft_target_moves_by_its_share():
    learner = trained(f"{TINY} steps=96 algo.target_tau=0.25 algo.lr=0.1")
    learner.budget, first = 100, learner.target.flat.clone()
    learner.advance(100)
    expected = first + 0.25 * (learner.agent.weights.flat - first)
    assert learner.syncs == 1 and not torch.equal(expected, first)
    torch.testing.assert_close(learner.target.flat, expected)


def test_hl_gauss_spreads_its_target_over_the_bins():
    from ideas.hl_gauss import HLGaussLoss

    loss, logits = HLGaussLoss(3, 0, 2, 0.5), torch.tensor([[0.2, 0.5, 0.3]]).log()
    losses, errors = loss(logits, logits, torch.ones(1), torch.zeros(1))
    masses = np.array([0.157305, 0.682689, 0.157305]) / 0.997300  # within 1 and 3 sigma
    assert losses.item() == pytest.approx(-masses @ np.log([0.2, 0.5, 0.3]), rel=1e-4)
    assert errors.item() == pytest.approx(0.1)
