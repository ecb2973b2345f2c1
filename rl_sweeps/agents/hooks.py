"""What a periodic hook sees of one run."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from rl_sweeps.agents.update import Update
from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.network import Network


@dataclass(frozen=True)
class Training:
    """Its networks share the live weights, so a change made in place takes effect."""

    step: int  # agent steps so far
    budget: int
    network: Network
    target_network: Network
    optimizer_state: dict[str, dict[str, Tensor]]  # by parameter, and then by statistic
    streams: Streams
    fresh_network: Callable[[], Network]  # newly initialised, differently at each call
    batch: Callable[[], Update]  # drawn uniformly from replay

    def reset_optimizer(self, *parameters: str) -> None:
        """Zero the optimiser's statistics of these parameters, or of all of them."""
        for name in parameters or self.optimizer_state:
            for statistic in self.optimizer_state[name].values():
                if isinstance(statistic, Tensor):
                    statistic.zero_()
