"""What a periodic hook sees of one run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from rl_sweeps.agents.update import Update
from rl_sweeps.compute.streams import Streams
from rl_sweeps.errors import UserError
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


def call_hook(hook: Any, training: Training) -> Mapping[str, float]:
    """What it gives to be logged. A change that training would not follow is refused."""
    before = _structure(training)
    logged = hook(training) or {}
    if changed := sorted(name for name, _ in before ^ _structure(training)):
        raise UserError(
            f"{type(hook).__name__} replaced, froze or added {changed[0]}, which training would "
            "miss. Change values in place, as with `parameter.copy_(new)`, and remove any forward "
            "hook before returning."
        )
    if not isinstance(logged, Mapping):
        raise UserError(f"{type(hook).__name__} has to return numbers by name, or None.")
    return logged


def _structure(training: Training) -> set[tuple[str, Any]]:
    found: set[tuple[str, Any]] = set()
    for side in ("network", "target_network"):
        network = getattr(training, side)
        for name, each in network.named_parameters(side):
            found.add((name, (each.data_ptr(), each.requires_grad)))
        for name, layer in network.named_modules(prefix=side):
            found.add((name, layer))
            for key in (*layer._forward_hooks, *layer._forward_pre_hooks):
                found.add((f"a forward hook on {name}", key))
            if type(layer).__module__.startswith("rl_sweeps."):  # It is only a view of the pack's.
                held = vars(layer) | layer._buffers | {"training": None}
                found |= {(f"{name}.{key}", id(value)) for key, value in held.items()}
    return found
