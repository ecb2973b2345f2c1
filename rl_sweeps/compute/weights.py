"""A network's parameters as one tensor [run, parameter]."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.state import State, Stateful

# Each run's row starts on a vector boundary, so no run is rounded differently by a scalar tail.
ALIGNMENT = 64


class Weights(Stateful):
    """Re-points the parameters into `flat`: optimising, clipping or copying is then one kernel."""

    def __init__(self, network: nn.Module, runs: int) -> None:
        self.network = network
        self._runs = runs
        self._parameters = [value for value in network.parameters() if value.requires_grad]
        self._sizes = [value.numel() // runs for value in self._parameters]
        size = -(-sum(self._sizes) // ALIGNMENT) * ALIGNMENT
        flat = torch.zeros(runs, size, device=self._parameters[0].device)
        for view, value in zip(self.views(flat), self._parameters, strict=True):
            view.copy_(value.detach())
        self.adopt(flat)

    def adopt(self, flat: Tensor) -> None:
        """Keep the parameters in this tensor from now on."""
        self.flat = flat
        for view, value in zip(self.views(flat), self._parameters, strict=True):
            value.data = view

    def views(self, flat: Tensor) -> list[Tensor]:
        """A tensor like `flat`, seen as the parameters' shapes and memory formats."""
        pieces = flat[:, : sum(self._sizes)].split(self._sizes, dim=1)
        return [
            piece.as_strided(value.shape, value.stride())
            if self._runs == 1
            else piece.as_strided(value.shape, (flat.stride(0), *value.stride()[1:]))
            for piece, value in zip(pieces, self._parameters, strict=True)
        ]

    def differentiate(self, losses: Tensor, shares: Tensor) -> tuple[Tensor, ...]:
        """The gradient of the sum of `losses * shares`, for each parameter."""
        return torch.autograd.grad(losses, self._parameters, shares, materialize_grads=True)

    def copy_from(self, other: "Weights") -> None:
        self.flat.copy_(other.flat)
        for mine, theirs in zip(self.network.buffers(), other.network.buffers(), strict=True):
            mine.copy_(theirs)

    def named(self, run: int) -> dict[str, Tensor]:
        """One run's parameters and buffers, as live views."""
        tensors = self.network.state_dict()
        return tensors if self._runs == 1 else {k: v[run : run + 1] for k, v in tensors.items()}

    def arrays(self, run: int) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy().copy() for name, value in self.named(run).items()}

    def diverged(self) -> list[int]:
        return self.flat.sum(1).isfinite().logical_not().nonzero().flatten().tolist()

    def state_dict(self, run: int) -> State:
        """Buffers, such as running means, only occur in a user's layers, and so in a lone run."""
        trained = {name for name, value in self.network.named_parameters() if value.requires_grad}
        rest = {name: value[None] for name, value in self.named(run).items() if name not in trained}
        return super().state_dict(run) | rest
