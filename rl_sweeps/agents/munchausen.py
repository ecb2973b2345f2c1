"""Munchausen targets (Vieillard et al. 2020)."""

import torch
from torch import Tensor

from rl_sweeps.agents.seams import Bootstrap
from rl_sweeps.agents.update import Update


class Munchausen(Bootstrap):
    """y = R + alpha * clip(tau * log pi(a|s)) + discount * E_pi[Q'(s', .) - tau * log pi(.|s')].

    pi is the softmax of the target network's values at the temperature tau.
    """

    def __init__(self, alpha: float, temperature: float, clip: float) -> None:
        self._alpha, self._temperature, self._clip = alpha, temperature, clip

    def __call__(self, update: Update) -> tuple[Tensor, Tensor]:
        q, q_next, tau = (
            update.target(update.obs),
            update.target(update.next_obs),
            self._temperature,
        )
        log_policy = (q.values / tau).log_softmax(-1).gather(-1, update.actions[..., None])[..., 0]
        bonus = self._alpha * (tau * log_policy).clamp_min(self._clip)
        next_policy = (q_next.values / tau).softmax(-1)
        entropy = -torch.xlogy(next_policy, next_policy).sum(-1)
        return update.returns + bonus + update.discounts * tau * entropy, q_next.under(next_policy)
