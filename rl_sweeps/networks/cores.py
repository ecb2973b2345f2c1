"""What a network remembers between steps. Features are [run, time, item, width]."""

import torch
from torch import Tensor, nn

from rl_sweeps.compute.layers import affine, gate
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
        driven = self.from_input(features.flatten(1, 2)).unflatten(1, (steps, items))
        is_blank = memory is None
        if memory is None:
            memory = torch.zeros(runs, items, self.memory_width, device=features.device)
        hidden, cell = memory.chunk(2, dim=-1)
        outputs = []
        for step, drive in enumerate(driven.unbind(1)):
            if keep is not None:
                hidden, cell = (part * keep[:, step, :, None] for part in (hidden, cell))
            sums = drive if is_blank and not step else affine(hidden, self.from_hidden, drive)
            hidden, cell = gate(sums.float(), cell)
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), torch.cat([hidden, cell], dim=-1)
