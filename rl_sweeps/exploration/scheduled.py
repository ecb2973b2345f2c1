"""Epsilon-greedy and Boltzmann exploration."""

import torch
from torch import Tensor, nn

from rl_sweeps.compute.refill import refiller
from rl_sweeps.compute.streams import Streams
from rl_sweeps.exploration.base import Explorer, ExplorerContext
from rl_sweeps.schedules import decayed


def sometimes_random(
    actions: Tensor, choices: int, epsilon: Tensor | float, streams: Streams
) -> Tensor:
    """Replace each action by a uniform one with probability epsilon."""
    whether, which = streams.uniform(2, actions.shape[1]).unbind(1)
    return torch.where(whether < epsilon, (which * choices).long(), actions)


def sample_softmax(logits: Tensor, streams: Streams) -> Tensor:
    """Draw from softmax(logits) [run, env, action] by inverting its distribution function."""
    below = logits.softmax(-1).cumsum(-1)[..., :-1]
    return (below <= streams.uniform(logits.shape[1], 1)).sum(-1)


def made_legal(actions: Tensor, legal: Tensor | None, streams: Streams) -> Tensor:
    """Replace each illegal action by a uniform legal one, so uniform draws stay uniform."""
    if legal is None:
        return actions
    drawn = streams.uniform(*legal.shape[1:]).masked_fill_(~legal, -1).argmax(-1)
    return torch.where(legal.gather(-1, actions[..., None])[..., 0], actions, drawn)


class Scheduled(Explorer):
    METRIC: str

    def __init__(
        self,
        context: ExplorerContext,
        endpoints: tuple[float, float],
        span: float,
        exponential: bool,
    ) -> None:
        super().__init__(context)
        self._endpoints, self._span, self._exponential = endpoints, span, exponential
        self._level = torch.zeros((), device=context.streams.device)
        self._set_level = refiller(self._level)
        self.level = -1.0

    def schedule(self, env_steps: int) -> None:
        self.level = decayed(*self._endpoints, env_steps, self._span, self._exponential)
        self._set_level(self.level)

    def metrics(self, network: nn.Module, run: int) -> dict[str, float]:
        return {self.METRIC: self.level}


class EpsilonGreedy(Scheduled):
    METRIC = "epsilon"

    def choose(self, values: Tensor) -> Tensor:
        greedy = values.argmax(-1)
        return sometimes_random(greedy, values.shape[-1], self._level, self._context.streams)


class Boltzmann(Scheduled):
    METRIC = "temperature"

    def choose(self, values: Tensor) -> Tensor:
        return sample_softmax(values / self._level, self._context.streams)
