"""`Strict` raises on an illegal action, and never allows both its first action and its last."""

import pytest
import torch
from helpers import TINY, trained

from rl_sweeps.agents.update import Update
from rl_sweeps.compute.device import CPU
from rl_sweeps.compute.streams import Streams
from rl_sweeps.exploration.scheduled import made_legal

STRICT = "env=gym env.id=odd_envs:Strict-v0"


@pytest.mark.parametrize(
    "overrides",
    [
        f"{TINY} algo.warm_up_hold_steps=5 network.frame_stack=2",
        f"{TINY} exploration=boltzmann bootstrap=munchausen",
        f"{TINY} variant=rainbow",
        f"{TINY} exploration=own_parts:LateRandomOption",
        f"{TINY} network=recurrent bootstrap=ideas.advantage_learning:AdvantageLearning",
        "algo=pqn steps=600",
        "algo=a2c steps=600",
        "algo=reinforce steps=600",
    ],
)
def test_no_learner_takes_an_illegal_action(overrides):
    learner = trained(f"{STRICT} {overrides} eval.epsilon=0.5")
    assert learner.updates and not learner.diverged()
    assert learner.evaluate(4, "test", lambda: None).returns.min() > 0


@pytest.mark.parametrize(
    "overrides", ["algo=dqn", "algo=double_dqn", "variant=munchausen", "network=recurrent"]
)
def test_a_masked_actions_value_never_enters_a_target(overrides):
    learner = trained(f"{STRICT} {TINY} {overrides}")
    batch = learner._parts.reader.read(learner.store, learner.sampler.sample()[0])

    def targets():
        returns, q_next = learner.bootstrap(Update(batch, learner._learner))
        return returns + batch.discounts * q_next[..., 0]

    before, split = targets(), learner.agent.network.inputs.split
    for weights in (learner.agent.weights, learner.target):
        weights.network.head.output.bias.data[..., 3] += 1000
    allowed = split(batch.next_obs)[1][..., 3] | split(batch.obs)[1][..., 3]
    masked = ~allowed & (batch.weights > 0)
    assert masked.any() and torch.equal(targets()[masked], before[masked])
    assert not torch.equal(targets(), before)


def test_random_actions_are_uniform_over_the_legal_ones():
    legal = torch.tensor([True, False, True, False]).expand(1, 8000, 4)
    actions = made_legal(torch.arange(8000)[None] % 4, legal, Streams([0], "test", CPU))
    assert (actions.flatten().bincount(minlength=4) / 8000).tolist() == pytest.approx(
        [0.5, 0, 0.5, 0], abs=0.02
    )
