"""From features [run, item, width] to outputs [run, item, action, atom], always in fp32."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_sweeps.compute.streams import Streams
from rl_sweeps.networks.layers import LayerFactory, Linear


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

    def forward(self, features: Tensor) -> Tensor:
        advantages = self.advantage(features)
        total, actions = advantages.sum(-2, keepdim=True), advantages.shape[-2]
        # Torch takes several times as long over a mean along this axis.
        return advantages + (self.value(features) - total * (1 / actions))


class ImplicitHead(nn.Module):
    """IQN's z(tau) = head(features * relu(W cos(pi k tau) + b)) (Dabney et al. 2018).

    Its atoms are the quantiles at freshly drawn fractions tau, followed by those fractions.
    """

    COSINES = 64

    def __init__(
        self, head: nn.Module, width: int, samples: int, layers: LayerFactory, draws: Streams
    ) -> None:
        super().__init__()
        self.embedding, self.head = Linear(self.COSINES, width, layers.initial), head
        self.samples, self.draws = samples, draws
        self.frequencies = nn.Buffer(math.pi * torch.arange(1, self.COSINES + 1), persistent=False)

    def fractions(self, items: int) -> Tensor:
        return self.draws.uniform(items, self.samples)

    def forward(self, features: Tensor) -> Tensor:
        fractions = self.fractions(features.shape[1])
        cosines = (fractions.flatten(1)[..., None] * self.frequencies).cos_()
        gates = self.embedding(cosines, relu=True).unflatten(1, fractions.shape[1:])
        quantiles = self.head((features[:, :, None] * gates).flatten(1, 2))
        quantiles = quantiles.squeeze(-1).unflatten(1, fractions.shape[1:]).mT
        return torch.cat([quantiles, fractions[:, :, None].expand_as(quantiles)], dim=-1)


class ActorCriticHead(nn.Module):
    """A logit for each action, followed by the state's value."""

    def __init__(self, widths: Sequence[int], actions: int, layers: LayerFactory) -> None:
        super().__init__()
        self.both = PlainHead(widths, actions + 1, 1, layers)
        for parameter in self.both.output.parameters():
            parameter.data[..., :actions] *= 0.01  # The first policy is nearly uniform.

    def forward(self, features: Tensor) -> Tensor:
        return self.both(features)
