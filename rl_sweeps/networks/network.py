"""Scaled inputs, a torso, a core and a head."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rl_sweeps.networks.inputs import Inputs


class Encoded(NamedTuple):
    """All but the head's work. Tensors are [run, time, item, ...]."""

    features: Tensor  # from the torso
    hidden: Tensor  # from the core
    legal: Tensor | None  # [..., action], where the env masks actions


class Network(nn.Module):
    def __init__(
        self, inputs: Inputs, torso: nn.Module, core: nn.Module, head: nn.Module, bf16: bool
    ) -> None:
        super().__init__()
        self.inputs, self.torso, self.core, self.head, self.bf16 = inputs, torso, core, head, bf16

    def forward(
        self, frames: Tensor, memory: Tensor | None = None, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Outputs [run, time, item, action, atom], the last step's memory, and the legal actions.

        `frames` is [run, time, item, stack, ...] and `memory` is [run, item, width].
        """
        encoded, memory = self.encode(frames, memory, keep)
        return self.decode(encoded.hidden), memory, encoded.legal

    def encode(
        self, frames: Tensor, memory: Tensor | None = None, keep: Tensor | None = None
    ) -> tuple[Encoded, Tensor | None]:
        arrays, legal = self.inputs.split(frames)
        features, hidden, memory = self.encode_arrays(arrays, memory, keep)
        return Encoded(features, hidden, legal), memory

    def encode_arrays(
        self, arrays: list[Tensor], memory: Tensor | None, keep: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        with self._precision(arrays[0]):
            features = self.torso(self.inputs([array.flatten(1, 2) for array in arrays]))
            features = features.unflatten(1, arrays[0].shape[1:3])
            return features, *self.core(features, memory, keep)

    def decode(self, hidden: Tensor) -> Tensor:
        with self._precision(hidden):
            return self.head(hidden.flatten(1, 2)).float().unflatten(1, hidden.shape[1:3])

    def _precision(self, like: Tensor) -> AbstractContextManager[Any]:
        return torch.autocast(like.device.type, torch.bfloat16, self.bf16, cache_enabled=False)
