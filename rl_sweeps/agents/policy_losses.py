"""Returns, advantages and the policy-gradient loss. Tensors are [run, time, env]."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.kernels import kernel

METRICS = ("loss", "value_loss", "entropy", "grad_norm")


class LossWeights(NamedTuple):
    value: float
    entropy: float


@kernel
def discounted_returns(rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """G_t = r_t + discount_t * G_{t+1}, over one episode."""
    returns, following = np.empty_like(rewards), 0.0
    for time in range(len(rewards) - 1, -1, -1):
        following = returns[time] = rewards[time] + discounts[time] * following
    return returns


def generalised_advantages(
    rewards: Tensor, discounts: Tensor, values: Tensor, last_values: Tensor, trace: float
) -> Tensor:
    """A_t = delta_t + discount_t * lambda * A_{t+1} (Schulman et al. 2016)."""
    following = torch.cat([values[:, 1:], last_values[:, None]], dim=1)
    advantages, decays = rewards + discounts * following - values, discounts * trace
    for time in reversed(range(rewards.shape[1] - 1)):
        advantages[:, time] += decays[:, time] * advantages[:, time + 1]
    return advantages


def policy_gradient_terms(
    logits: Tensor,
    values: Tensor,
    actions: Tensor,
    advantages: Tensor,
    returns: Tensor,
    weights: LossWeights,
) -> Tensor:
    """For each step: the whole loss, the critic's squared error and the policy's entropy.

    loss = -log pi(a|s) * A + value_weight * (G - V)^2 - entropy_weight * H (Mnih et al. 2016).
    """
    log_policy = logits.log_softmax(-1)
    entropy = -(logits.softmax(-1) * log_policy).sum(-1)
    surprise = -log_policy.gather(-1, actions[..., None]).squeeze(-1)
    errors = (returns - values).square()
    loss = surprise * advantages + weights.value * errors - weights.entropy * entropy
    return torch.stack([loss, errors.detach(), entropy.detach()], dim=1)
