"""Losses for action values. The last axes of a network's outputs are [action, atom]."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from rl_sweeps.errors import UserError
from rl_sweeps.state import Stateful


def of_action(outputs: Tensor, actions: Tensor) -> Tensor:
    """The atoms [..., atom] of one action for each item."""
    index = actions[..., None, None].expand(*actions.shape, 1, outputs.shape[-1])
    return outputs.gather(-2, index).squeeze(-2)


def project(masses: Tensor, positions: Tensor, v_min: float, v_max: float) -> Tensor:
    """Share each mass between the two atoms around its position (Bellemare et al. 2017, eq. 7)."""
    last = masses.shape[-1] - 1
    # A NaN has to remain a valid index, or a diverged run would crash its pack.
    places = ((positions - v_min) * (last / (v_max - v_min))).clamp_(0, last)
    below = places.long().clamp_(0, last - 1)
    upper = masses * (places - below)
    projected = torch.zeros_like(masses).scatter_add_(-1, below, masses - upper)
    return projected.scatter_add_(-1, below + 1, upper)


class QLoss(Stateful, ABC):
    atoms = 1  # outputs for each action
    is_sampled = False  # whether each pass of the head draws other atoms

    def values(self, outputs: Tensor) -> Tensor:
        """The expected return that the atoms [..., atom] stand for."""
        return outputs.squeeze(-1)

    def mix(self, outputs: Tensor, policy: Tensor) -> Tensor:
        """The atoms [..., atom] of drawing an action from `policy` [..., action]."""
        if self.atoms > 1:
            raise UserError(
                f"This bootstrap averages over actions, so {type(self).__name__} has to define "
                "mix(outputs, policy). Or choose bootstrap=max."
            )
        return (outputs * policy[..., None]).sum(-2)

    @abstractmethod
    def __call__(
        self, q: Tensor, q_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each step's loss and the size of its error, which is its priority.

        `q` holds the atoms of the action taken, and `q_next` those to bootstrap from.
        """


class TDLoss(QLoss):
    """A penalty on R + discount * Q'(s', a') - Q(s, a) (Mnih et al. 2015)."""

    def __init__(self, penalty: Literal["huber", "mse"]) -> None:
        self._huber = penalty == "huber"

    def __call__(
        self, q: Tensor, q_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        values, targets = self.values(q), returns + discounts * self.values(q_next)
        penalty = functional.huber_loss if self._huber else functional.mse_loss
        return penalty(values, targets, reduction="none"), (targets - values.detach()).abs_()


class CategoricalLoss(QLoss):
    """C51: the cross-entropy from the projected target distribution. Its KL is the priority."""

    def __init__(self, atoms: int, v_min: float, v_max: float) -> None:
        self.atoms, self._range = atoms, (v_min, v_max)

    def support(self, like: Tensor) -> Tensor:
        """The return that each atom stands for, on the device of `like`."""
        return torch.linspace(*self._range, self.atoms, device=like.device)

    def values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support(outputs)).sum(-1)

    def mix(self, outputs: Tensor, policy: Tensor) -> Tensor:
        return (outputs.softmax(-1) * policy[..., None]).sum(-2).log_()

    def __call__(
        self, q: Tensor, q_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        positions = returns[..., None] + discounts[..., None] * self.support(q)
        target = project(q_next.softmax(-1), positions, *self._range)
        losses = -(target * q.log_softmax(-1)).sum(-1)
        entropy = -(target * target.clamp_min(1e-30).log_()).sum(-1)
        return losses, (losses.detach() - entropy).clamp_min_(0)
