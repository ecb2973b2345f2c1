"""What a network remembers between steps. Features are [run, time, item, width]."""

import torch
from torch import Tensor, nn

from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.layers import Linear, initial_weight


class NoMemory(nn.Module):
    memory_width = 0

    def forward(
        self, features: Tensor, memory: Tensor | None, keep: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        return features, memory


class LSTM(nn.Module):
    """Unrolled by batched matrix products, as `nn.LSTM` has no axis for runs."""

    def __init__(self, inputs: int, width: int, initial: Streams) -> None:
        super().__init__()
        self.width, self.memory_width = width, 2 * width
        self.from_input = Linear(inputs, 4 * width, initial)
        self.from_hidden = initial_weight(width, 4 * width, initial)
        self.from_input.bias.data[..., :width] += 1  # The forget gate starts open.

    def forward(
        self, features: Tensor, memory: Tensor | None, keep: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`memory` None is zeros. It is cleared before any step where `keep` is false."""
        runs, steps, items, _ = features.shape
        # Inside the loop items are the last axis, which keeps each gate contiguous.
        driven = self.from_input(features.flatten(1, 2)).mT.unflatten(2, (steps, items))
        if memory is None:
            memory = torch.zeros(runs, items, self.memory_width, device=features.device)
        hidden, cell = memory.mT.contiguous().chunk(2, dim=1)
        from_hidden = self.from_hidden.mT.to(driven.dtype)
        outputs = []
        for step, drive in enumerate(driven.unbind(2)):
            if keep is not None:
                hidden, cell = (part * keep[:, step, None] for part in (hidden, cell))
            total = torch.baddbmm(drive, from_hidden, hidden).float()
            gates, candidate = total.split([3 * self.width, self.width], dim=1)
            forget, admit, emit = gates.sigmoid().chunk(3, dim=1)
            cell = torch.addcmul(forget * cell, admit, candidate.tanh())
            hidden = emit * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, dim=2).permute(0, 2, 3, 1), torch.cat([hidden, cell], dim=1).mT
