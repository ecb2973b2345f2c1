"""From features [run, item, width] to outputs [run, item, action, atom], always in fp32."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_sweeps.networks.layers import LayerFactory


class PlainHead(nn.Module):
    def __init__(
        self, widths: Sequence[int], actions: int, atoms: int, layers: LayerFactory
    ) -> None:
        super().__init__()
        self.shape = (actions, atoms)
        self.hidden = layers.dense(widths, exploring=True)
        self.output = layers.exploring(widths[-1], actions * atoms, layers.initial)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features)
        # bf16 has three digits, fewer than the gaps between action values need.
        with torch.autocast(features.device.type, enabled=False):
            return self.output(hidden.float()).contiguous().unflatten(-1, self.shape)


class DuelingHead(nn.Module):
    """V + A - mean(A) over actions (Wang et al. 2016). For C51 these are logits."""

    def __init__(
        self, widths: Sequence[int], actions: int, atoms: int, layers: LayerFactory
    ) -> None:
        super().__init__()
        self.value = PlainHead(widths, 1, atoms, layers)
        self.advantage = PlainHead(widths, actions, atoms, layers)
        self.shape = self.advantage.shape

    def forward(self, features: Tensor) -> Tensor:
        advantages = self.advantage(features)
        return advantages + (self.value(features) - advantages.mean(-2, keepdim=True))


class ActorCriticHead(nn.Module):
    """A logit for each action, followed by the state's value."""

    def __init__(
        self, widths: Sequence[int], actions: int, atoms: int, layers: LayerFactory
    ) -> None:
        super().__init__()
        self.both = PlainHead(widths, actions + 1, atoms, layers)
        self.shape = self.both.shape
        for parameter in self.both.output.parameters():
            parameter.data[..., :actions] *= 0.01  # The first policy is nearly uniform.

    def forward(self, features: Tensor) -> Tensor:
        return self.both(features)
