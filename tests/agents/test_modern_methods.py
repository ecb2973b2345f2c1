"""QR-DQN, IQN, Munchausen, PQN and Impala: hand-worked values, naive twins and known answers."""

import itertools
import math

import pytest
import torch
from helpers import TINY, TINY_ATARI, digest, grid, random, toy, trained, trainer
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor
from torch.nn import functional

from rl_sweeps.agents.pqn import lambda_returns
from rl_sweeps.agents.quantiles import ImplicitQuantileLoss, QuantileLoss
from rl_sweeps.agents.update import Update
from rl_sweeps.errors import UserError

SEEDS = st.integers(0, 999)
WAITING = "algo.learning_starts=1e6"


def test_hand_worked_quantile_loss():
    """The targets are 2 and 4. At tau 1/4 the errors are 2 and 4, and at 3/4, -0.5 and 1.5."""
    given = tensor([[0.0, 2.5]]), tensor([[2.0, 6.0]]), tensor([1.0]), tensor([0.5])
    losses, errors = QuantileLoss(2, 1.0)(*given)
    assert losses.item() == errors.item() == (0.25 * (1.5 + 3.5) + 0.25 * 0.125 + 0.75 * 1) / 2


@given(SEEDS, st.sampled_from([0.5, 1.0, 3.0]), st.booleans())
def test_quantile_losses_equal_a_naive_twin(seed, kappa, implicit):
    z, z_next = random(5, seed=seed).requires_grad_(), 2 * random(5, seed=seed + 1)
    taus = random(5, seed=seed + 2).sigmoid() if implicit else (torch.arange(5) + 0.5) / 5
    expected = 0
    for i, j in itertools.product(range(5), repeat=2):
        u = 0.3 + 0.9 * z_next[j] - z[i]
        huber = u**2 / 2 if abs(u) <= kappa else kappa * (abs(u) - kappa / 2)
        expected = expected + abs(taus[i] - float(u < 0)) * huber / 5 / (kappa if implicit else 1)
    atoms = (torch.cat([z, taus]), torch.cat([z_next, 1 - taus])) if implicit else (z, z_next)
    loss = (ImplicitQuantileLoss if implicit else QuantileLoss)(5, kappa)
    found = loss(*atoms, tensor(0.3), tensor(0.9))[0]
    torch.testing.assert_close(
        *((each, torch.autograd.grad(each, z)) for each in (found, expected))
    )


def update_of(learner):
    batch = learner._parts.reader.read(learner.store, learner.sampler.sample()[0])
    return Update(batch, learner._learner)


def with_outputs(overrides, target):
    """A learner on episodes of one step that pays 1, whose target network gives these outputs."""
    learner = trained(
        f"{toy('Counting')} {TINY} {WAITING} env.max_episode_steps=1 algo.gamma=0.5 {overrides}"
    )
    learner.target.flat.zero_()
    learner.target.network.head.output.bias.data[:] = tensor(target)
    return learner


def test_the_next_action_has_the_best_mean_and_not_the_best_of_each_quantile():
    learner = with_outputs("algo=qr_dqn algo.quantiles=2", [0.0, 9, 4, 6])
    assert learner.bootstrap(update_of(learner))[1].unique(dim=2).flatten().tolist() == [4, 6]


@pytest.mark.parametrize(("clip", "bonus"), [(-9, math.log(0.25)), (-1, -1)])
def test_hand_worked_munchausen_target(clip, bonus):
    """At temperature 1 the policy is (1/4, 3/4), and the soft value log 4."""
    fields = f"bootstrap.temperature=1 bootstrap.alpha=0.5 bootstrap.clip={clip}"
    learner = with_outputs(f"variant=munchausen exploration.end=1 {fields}", [0, math.log(3)])
    update = update_of(learner)
    returns, q_next = learner.bootstrap(update)
    bonuses = tensor([bonus, math.log(0.75)])[update.actions]
    assert update.actions.unique().tolist() == [0, 1]
    torch.testing.assert_close(returns + 0.5 * q_next[..., 0], 1 + (bonuses + math.log(4)) / 2)


@pytest.mark.parametrize("algo", ["dqn", "qr_dqn", "c51"])
def test_munchausen_equals_a_naive_twin(algo):
    learner = trained(f"{TINY} algo={algo} bootstrap=munchausen bootstrap.temperature=0.1")
    update, loss = update_of(learner), learner.agent.loss
    returns, q_next = learner.bootstrap(update)
    for item in range(16):
        now, later = (
            update.target(each).values[0, 0, item] for each in (update.obs, update.next_obs)
        )
        soft_now, soft_later = (0.1 * (each / 0.1).logsumexp(0) for each in (now, later))
        bonus = 0.9 * (now[update.actions[0, 0, item]] - soft_now).clamp(-1, 0)
        discount = update.discounts[0, 0, item]
        found = returns[0, 0, item] + discount * loss.values(q_next[0, 0, item])
        expected = update.returns[0, 0, item] + bonus + discount * soft_later
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_iqn_embeds_its_fractions_as_defined_and_draws_three_sets_of_them():
    learner = trained(f"{TINY} {WAITING} algo=iqn algo.quantiles=3")
    update, head = update_of(learner), learner.agent.network.head
    online = update.online(update.obs)
    quantiles, taus = online.outputs[0, 0, 5].chunk(2, dim=-1)
    for sample, tau in enumerate(taus[0]):
        cosines = tensor([math.cos(math.pi * k * tau.item()) for k in range(1, 65)])
        gate = (cosines @ head.embedding.weight[0] + head.embedding.bias[0, 0]).relu()
        expected = head.head((online.features[0, 0, 5] * gate)[None, None]).flatten()
        torch.testing.assert_close(quantiles[:, sample], expected, atol=1e-5, rtol=1e-4)
    passes = online, update.target(update.next_obs), update.selector(update.next_obs)
    assert len({each.outputs[..., 3:].sum().item() for each in passes}) == 3
    assert passes[1].features is passes[2].features


@pytest.mark.parametrize("algo", ["qr_dqn", "iqn"])
def test_they_recover_the_quantiles_of_a_two_humped_reward(algo):
    """It is -2 one time in four, and otherwise 3."""
    sizes = "steps=4000 algo.batch_size=32 algo.steps_per_update=4 buffer.capacity=9999"
    fit = "network.hidden=[64,32] algo.lr=3e-3 algo.quantiles=8 algo.kappa=0.05"
    learner = trained(f"{TINY} env=gym env.id=own_parts:TwoHumps-v0 algo={algo} {sizes} {fit}")
    update = update_of(learner)
    atoms = update.online(update.obs).outputs.detach()[0, 0, :, 0]
    quantiles, taus = (
        atoms.chunk(2, -1) if algo == "iqn" else (atoms[0], (torch.arange(8) + 0.5) / 8)
    )
    assert quantiles[taus < 0.2].mean() == pytest.approx(-2, abs=0.25)
    assert quantiles[taus > 0.3].mean() == pytest.approx(3, abs=0.25)


def test_hand_worked_lambda_returns():
    rewards, discounts, values = tensor([[1.0, 1, 1]]), tensor([[0.5] * 3]), tensor([[7.0, 2, 4]])
    found = lambda_returns(rewards, discounts, values, tensor([8.0]), 0.5)
    assert found.tolist() == [[2.3125, 3.25, 5]]


@given(SEEDS, st.floats(0, 1))
def test_lambda_returns_equal_a_naive_twin(seed, trace):
    rewards, values, ends = random(3, 7, seed=seed)
    discounts, expected = 0.9 * (ends < 0.7), [values[6]]
    for time in reversed(range(6)):
        mixed = (1 - trace) * values[time + 1] + trace * expected[0]
        expected.insert(0, rewards[time] + discounts[time] * mixed)
    found = lambda_returns(
        *(each[None, :6] for each in (rewards, discounts, values)), values[6:], trace
    )
    torch.testing.assert_close(found[0], torch.stack(expected[:6]))


@pytest.mark.parametrize(
    ("ending", "targets"),
    [("env.max_episode_steps=2", [1 + (8 + 6) / 4, 2 + 8 / 2]), ("env.kwargs.longest=1", [1, 1])],
)
def test_pqn_bootstraps_through_a_time_limit_and_not_through_a_termination(ending, targets):
    learner = trainer(
        f"{toy('Counting')} algo=pqn {ending} num_envs=1 algo.rollout_steps=2 algo.minibatches=1 "
        "algo.gamma=0.5 algo.q_lambda=0.5 algo.reward_scale=1"
    )
    learner.agent.weights.flat.zero_()
    learner.agent.network.head.output.bias.data[:] = tensor([3.0, 8.0])
    learner.advance(2)
    assert learner._targets.flatten().tolist() == targets


def test_impala_equals_a_naive_twin():
    network = trainer(
        f"{TINY_ATARI} network.torso=impala network.impala_width=2 precision=fp32"
    ).agent.network
    screens = (random(1, 2, 4, 1, 84, 84).abs() * 90).clamp(0, 255).byte()
    layers = (each for each in network.torso.modules() if isinstance(each, torch.nn.Conv2d))
    planes, widths = screens[0, :, :, 0] / 255, []
    for _ in range(3):
        planes = functional.max_pool2d(next(layers)(planes), 3, 2, 1)
        for _ in range(2):
            inner = next(layers)(planes.relu())
            planes = planes + next(layers)(inner.relu())
        widths.append(planes.shape[1:])
    assert widths == [(32, 42, 42), (64, 21, 21), (64, 11, 11)]
    found = network.encode(screens[:, None])[0].features[0, 0]
    torch.testing.assert_close(
        found, planes.relu().permute(0, 2, 3, 1).flatten(1), atol=1e-4, rtol=1e-4
    )


def test_minatars_convolution_is_torchs():
    learner = trainer(f"{TINY} {toy('Showing')} env.kwargs.space=rgb network.torso=minatar")
    patches, planes = learner.agent.network.torso[0], random(1, 2, 1, 3, 7, 9)
    weight = patches.filters[0].weight[0].view(3, 3, 3, 16).permute(3, 2, 0, 1)
    expected = functional.conv2d(planes[0, :, 0], weight, patches.filters[0].bias[0, 0]).relu()
    torch.testing.assert_close(patches(planes)[0], expected.permute(0, 2, 3, 1).flatten(1))


@pytest.mark.parametrize("method", ["algo=qr_dqn", "algo=iqn", "bootstrap=munchausen"])
def test_each_crosses_with_the_variants_and_trains_alike_in_a_pack(method):
    double = "" if "munchausen" in method else "algo.double=true"
    everything = f"{double} network=dueling_recurrent buffer=per buffer.n_step=3 exploration=noisy"
    switches = [*everything.split(), "network=dueling", "network=recurrent", everything]
    digests = [digest(trained(f"{TINY} {method} {each} capture=false")) for each in switches]
    assert len(set(digests)) == len(switches)
    assert digest(trained(f"{TINY} {method} {everything}", [1, 0]), 1) == digests[-1]


def test_pqn_trains_alike_in_a_pack_where_time_limits_fall_apart():
    overrides = (
        "algo=pqn exploration=noisy network=dueling steps=600 num_envs=4 env.max_episode_steps=11"
    )
    assert digest(trained(overrides, [1, 0, 2]), 1) == digest(trained(f"{overrides} capture=false"))


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("algo=pqn network=recurrent", "cannot train an LSTM"),
        ("algo=pqn buffer=per", "choose buffer=none"),
        ("algo=pqn bootstrap=munchausen", "changes the update of dqn"),
        ("algo=pqn algo.minibatches=7", "does not divide"),
        ("network.torso=impala", "is for images"),
        ("env=pong network.impala_width=2", "read by network.torso=impala alone"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_with_its_reason(overrides, reason):
    with pytest.raises(UserError, match=reason):
        grid(overrides)
