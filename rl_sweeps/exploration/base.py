"""What a neural learner asks of an exploration rule."""

from dataclasses import dataclass

from torch import Tensor, nn

from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.layers import Linear
from rl_sweeps.state import Stateful


@dataclass(frozen=True)
class ExplorerContext:
    streams: Streams  # the only source of randomness; its device is the learner's
    budget: int  # agent steps
    actions: int


class Explorer(Stateful):
    """Greedy, with plain layers. A rule overrides what it changes."""

    def __init__(self, context: ExplorerContext) -> None:
        self._context = context

    def choose(self, values: Tensor) -> Tensor:
        """Actions [run, env] from action values [run, env, action]."""
        return values.argmax(-1)

    def schedule(self, env_steps: int) -> None:
        """Called before each `choose`, to refill any tensor that changes with time."""

    def linear(self, inputs: int, outputs: int, initial: Streams) -> Linear:
        """A layer of the network's head."""
        return Linear(inputs, outputs, initial)

    def metrics(self, network: nn.Module, run: int) -> dict[str, float]:
        return {}
