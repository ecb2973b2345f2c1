"""Quantile regression: QR-DQN (Dabney et al. 2018a) and IQN (Dabney et al. 2018b)."""

import torch
from torch import Tensor

from rl_sweeps.agents.q_losses import QLoss


def quantile_huber(quantiles: Tensor, fractions: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """sum_i mean_j |tau_i - 1[u_ij < 0]| * Huber(u_ij), where u_ij = targets_j - quantiles_i.

    The slopes are worked out here, since autograd would pass over all the pairs twice as often.
    """
    errors = targets[..., None, :] - quantiles.detach()[..., None]
    clipped = errors.clamp(-kappa, kappa)
    # Huber(u) is c * (u - c / 2) for the clipped c, and its weighted slope is half of these.
    slopes = torch.addcmul(clipped, clipped.abs(), 2 * fractions[..., None] - 1)
    losses = errors.sub_(clipped, alpha=0.5).mul_(slopes).sum(-1)
    losses = losses - slopes.sum(-1) * (quantiles - quantiles.detach())
    return losses.sum(-1) / (2 * targets.shape[-1])


class QuantileLoss(QLoss):
    """The atoms are the quantiles at (i - 1/2) / N. A step's loss is its priority too."""

    def __init__(self, quantiles: int, kappa: float) -> None:
        self.atoms, self._kappa = quantiles, kappa

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def mix(self, outputs: Tensor, policy: Tensor) -> Tensor:
        """Quantile by quantile, as in Munchausen IQN."""
        return (outputs * policy[..., None]).sum(-2)

    def __call__(
        self, q: Tensor, q_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        fractions = (torch.arange(self.atoms, device=q.device) + 0.5) / self.atoms
        targets = returns[..., None] + discounts[..., None] * q_next
        losses = quantile_huber(q, fractions, targets, self._kappa)
        return losses, losses.detach()


class ImplicitQuantileLoss(QuantileLoss):
    """The atoms are those of `ImplicitHead`: sampled quantiles, and then their fractions."""

    is_sampled = True

    def values(self, outputs: Tensor) -> Tensor:
        return outputs[..., : self.atoms].mean(-1)

    def __call__(
        self, q: Tensor, q_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        quantiles, fractions = q[..., : self.atoms], q[..., self.atoms :].detach()
        targets = returns[..., None] + discounts[..., None] * q_next[..., : self.atoms]
        losses = quantile_huber(quantiles, fractions, targets, self._kappa) / self._kappa
        return losses, losses.detach()
