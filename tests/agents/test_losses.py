import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from rl_sweeps.agents import policy_losses
from rl_sweeps.agents.q_losses import CategoricalLoss, TDLoss, project


@pytest.mark.parametrize(("penalty", "expected"), [("mse", [9, 0.25]), ("huber", [2.5, 0.125])])
def test_td_losses(penalty, expected):
    taken, following = tensor([[0.0], [1.5]]), tensor([[4.0], [9.0]])
    losses, errors = TDLoss(penalty)(taken, following, tensor([1.0, 1.0]), tensor([0.5, 0.0]))
    assert (losses.tolist(), errors.tolist()) == (expected, [3, 0.5])


def test_the_projection_splits_keeps_and_clips():
    masses = tensor([0.5, 0.3, 0.2])
    assert project(masses, tensor([-0.25, 0, 7]), -1, 1).tolist() == pytest.approx(
        [0.125, 0.675, 0.2]
    )


@given(st.lists(st.floats(-15, 15, width=32), min_size=5, max_size=5))
def test_the_projection_equals_a_naive_twin(positions):
    masses, support = [0.1, 0.4, 0.2, 0.05, 0.25], np.linspace(-10, 10, 5)
    nearness = 1 - abs(np.clip(positions, -10, 10) - support[:, None]) / 5
    found = project(tensor(masses), tensor(positions), -10, 10)
    np.testing.assert_allclose(found, nearness.clip(0) @ masses, atol=1e-6)


def test_the_categorical_loss_is_a_cross_entropy_and_its_priority_a_kl():
    loss, taken = CategoricalLoss(3, 0, 2), tensor([[0.25, 0.25, 0.5]]).log()
    losses, errors = loss(taken, tensor([[0.5, 0.5, 0]]).log(), tensor([1.0]), tensor([0.5]))
    assert loss.values(taken).item() == pytest.approx(1.25)
    assert losses.item() == pytest.approx(0.75 * math.log(4) + 0.25 * math.log(2))
    assert errors.item() == pytest.approx(0.75 * math.log(3) + 0.25 * math.log(0.5))


def test_discounted_returns():
    returns = policy_losses.discounted_returns(np.array([1.0, 2, 4]), np.array([0.5, 0.5, 0]))
    assert returns.tolist() == [3, 4, 4]


@pytest.mark.parametrize("trace", [0, 0.5, 1])
def test_advantages_stop_at_an_episodes_end(trace):
    parts = [1.0, 2, 3], [0.5, 0, 0.5], [1.0, 2, 3]
    found = policy_losses.generalised_advantages(
        *(tensor([p]) for p in parts), tensor([8.0]), trace
    )
    assert found.tolist() == [[1, 0, 4]]


@pytest.mark.parametrize(("trace", "expected"), [(1, [2.75, 3.5, 4]), (0.5, [1.625, 2.5, 4])])
def test_advantages_mix_td_errors_by_lambda(trace, expected):
    parts = [1.0, 2, 3], [0.5] * 3, [1.0, 2, 3]  # The TD errors are 1, 1.5 and 4.
    found = policy_losses.generalised_advantages(
        *(tensor([p]) for p in parts), tensor([8.0]), trace
    )
    assert found.tolist() == [expected]


def test_the_policy_gradient_loss():
    logits, weights = tensor([[0, math.log(3)]]), policy_losses.LossWeights(value=0.5, entropy=0.1)
    terms = policy_losses.policy_gradient_terms(
        logits, tensor([1.0]), tensor([0]), tensor([2.0]), tensor([4.0]), weights
    )
    entropy = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
    torch.testing.assert_close(terms, tensor([[2 * math.log(4) + 4.5 - 0.1 * entropy, 9, entropy]]))
