"""What a neural learner asks of an exploration rule."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor, nn

from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.layers import Linear
from rl_sweeps.state import Stateful


@dataclass(frozen=True)
class ExplorerContext:
    streams: Streams  # the only source of randomness; its device is the learner's
    budget: int  # the agent steps that schedules are spread over
    actions: int

    def only(self, run: int) -> Self:
        return replace(self, streams=self.streams.only(run))


class Explorer(Stateful):
    """Greedy, with plain layers. A rule overrides what it changes."""

    def __init__(self, context: ExplorerContext) -> None:
        self._context = context

    def choose(self, values: Tensor) -> Tensor:
        """Actions [run, env] from action values [run, env, action].

        An illegal action's value is minus infinity. If one is chosen all the same, a legal one is
        drawn uniformly in its place.
        """
        return values.argmax(-1)

    def schedule(self, env_steps: int) -> None:
        """Called before each `choose`, to refill any tensor that changes with time."""

    def linear(self, inputs: int, outputs: int, initial: Streams) -> Linear:
        """A layer of the network's head."""
        return Linear(inputs, outputs, initial)

    def metrics(self, network: nn.Module, run: int) -> dict[str, float]:
        return {}
