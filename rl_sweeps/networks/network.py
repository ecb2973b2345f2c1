"""A torso, a core and a head, chosen once from the config."""

import torch
from torch import Tensor, nn

from rl_sweeps.compute.device import Hardware
from rl_sweeps.config.networks import FeedForwardOption, RecurrentOption
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.networks.cores import LSTM, NoMemory
from rl_sweeps.networks.heads import ActorCriticHead, DuelingHead, PlainHead
from rl_sweeps.networks.layers import LayerFactory, Linear
from rl_sweeps.networks.torsos import Convolutions


class Network(nn.Module):
    def __init__(
        self,
        option: FeedForwardOption,
        spec: EnvSpec,
        layers: LayerFactory,
        hardware: Hardware,
        atoms: int = 1,
        head: type[ActorCriticHead] | None = None,
    ) -> None:
        super().__init__()
        self.bf16 = hardware.bf16
        self.torso = option.build_torso(spec, layers)
        shape = (len(layers.initial.generators), 2, option.stack(spec), *spec.shape)
        blank = torch.zeros(shape, dtype=getattr(torch, spec.dtype))
        with torch.no_grad():
            features = self.torso.eval()(blank)
        widths = [features.shape[-1], option.widths(spec)[-1]]
        self.core: LSTM | NoMemory = NoMemory()
        if isinstance(option, RecurrentOption):
            self.core = LSTM(widths[0], widths[1], layers.initial)
            widths = [widths[1], *option.head_hidden]
        head_type = head or (DuelingHead if option.dueling else PlainHead)
        self.head = head_type(widths, spec.actions, atoms, layers)
        self.to(hardware.device).train()
        if option.built_in and hardware.device.type == "cpu":
            self._use_sparse_kernels(spec)
            self._compile_kernels(blank)

    def _use_sparse_kernels(self, spec: EnvSpec) -> None:
        """They are fp32, so with bf16 only the first convolution is sparse."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.skips_zeros = not self.bf16
            elif isinstance(layer, Convolutions) and spec.flat_colours:
                layer.skips_background, layer.skips_zeros = True, not self.bf16

    @torch.enable_grad()
    def _compile_kernels(self, blank: Tensor) -> None:
        """Now, outside the training time. A built-in torso draws no random numbers."""
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            features = self.torso(blank)
        if features.requires_grad:
            torch.autograd.grad(features.sum(), list(self.torso.parameters()))

    def forward(
        self, observations: Tensor, memory: Tensor | None = None, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Outputs [run, time, item, action, atom] and the memory after the last step.

        `observations` is [run, time, item, stack, ...] and `memory` is [run, item, width].
        """
        moments = observations.shape[1:3]
        device = observations.device.type
        with torch.autocast(device, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            features = self.torso(observations.flatten(1, 2)).unflatten(1, moments)
            features, memory = self.core(features, memory, keep)
            return self.head(features.flatten(1, 2)).unflatten(1, moments), memory
