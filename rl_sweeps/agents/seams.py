"""The steps of the Q learner's update that an idea can replace. docs/extending.md teaches them.

A user's subclass is written for one run: the first axis of every tensor that it sees has length 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor

from rl_sweeps.agents.hooks import Training
from rl_sweeps.agents.update import Update
from rl_sweeps.compute.weights import RunWeights, Weights
from rl_sweeps.state import Stateful


class Bootstrap(Stateful):
    """What the loss aims at: `returns + discounts * next outputs`. This one takes the maximum."""

    def __call__(self, update: Update) -> tuple[Tensor, Tensor]:
        """The returns [run, time, item], and the outputs [run, time, item, atom] that follow."""
        q_next = update.target(update.next_obs)
        best_actions = update.selector(update.next_obs).values.argmax(-1)
        return update.returns, q_next.of(best_actions)


class Penalty(Stateful, ABC):
    """An extra term of the loss."""

    @abstractmethod
    def __call__(self, update: Update) -> Tensor:
        """A term for each step [run, time, item], or one number for the batch."""


class Metric(Stateful, ABC):
    """Numbers to log. It is called after the gradient is known, and before the weights move."""

    @abstractmethod
    def __call__(self, update: Update) -> Mapping[str, Tensor]:
        """Tensors by name. Each one's mean over a row's updates is logged."""


class TargetUpdate(Stateful, ABC):
    """What a target sync does to the trained parameters. Buffers are always copied."""

    @abstractmethod
    def __call__(self, target: Weights | RunWeights, online: Weights | RunWeights) -> None:
        """Change `target` in place."""


class Blend(TargetUpdate):
    """target += tau * (online - target). At 1, that is a copy."""

    def __init__(self, tau: float) -> None:
        self._tau = tau

    def __call__(self, target: Weights | RunWeights, online: Weights | RunWeights) -> None:
        target.flat.lerp_(online.flat, self._tau)


class Hook(Stateful, ABC):
    """Work between updates, in ordinary Python, once learning has started."""

    every_steps: int  # agent steps between calls

    @abstractmethod
    def __call__(self, training: Training) -> Mapping[str, float] | None:
        """Numbers that it returns are logged in the next row."""
