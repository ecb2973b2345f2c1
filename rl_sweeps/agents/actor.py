"""Acting: the frames that each env has just shown, and what the network remembers of the rest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.capture import captured
from rl_sweeps.compute.device import Hardware, upload
from rl_sweeps.compute.streams import Streams
from rl_sweeps.config.run import RunConfig
from rl_sweeps.networks.network import Network
from rl_sweeps.state import Stateful

Chooser = Callable[[Tensor], Tensor]  # from outputs [run, env, action, atom] to actions


class Actor(Stateful):
    def __init__(
        self,
        config: RunConfig,
        network: Network,
        choose: Chooser,
        envs: int,
        hardware: Hardware,
        streams: Streams,
    ) -> None:
        spec, device = config.spec, hardware.device
        shape = (len(streams.generators), envs)
        self._network, self._choose = network, choose
        self._frames = torch.zeros(
            *shape, *spec.shape, dtype=getattr(torch, spec.dtype), device=device
        )
        self._continues = torch.zeros(shape, dtype=torch.bool, device=device)
        self._actions = torch.zeros(shape, dtype=torch.int64, device=device)
        self._outputs = torch.zeros(*shape, *network.head.shape, device=device)
        self._act = captured(self._advance, hardware, streams)
        self._peek = captured(lambda: self._outputs.copy_(self._look()[2]), hardware, streams)
        self.stacks = self._frames.new_zeros(*shape, config.layers.stack(spec), *spec.shape)
        self.memory = torch.zeros(*shape, network.core.memory_width, device=device)

    def __call__(self, observations: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        self.show(observations, is_first)
        return self.act()

    def show(self, observations: np.ndarray, is_first: np.ndarray) -> Tensor:
        """Upload the newest frames, and no others. The copy is valid until the next call."""
        upload(self._frames, observations)
        upload(self._continues, ~is_first)
        return self._frames

    def act(self) -> np.ndarray:
        """Actions [run, env] for the frames last shown, valid until the next call."""
        self._act()
        return self._actions.cpu().numpy()

    def peek(self, observations: np.ndarray, is_first: np.ndarray) -> Tensor:
        """The network's outputs if these came next, without remembering them."""
        self.show(observations, is_first)
        self._peek()
        return self._outputs

    @torch.no_grad()
    def _look(self) -> tuple[Tensor, Tensor, Tensor]:
        stacks = self._frames[:, :, None]
        if self.stacks.shape[2] > 1:
            continues = self._continues.view(*self._continues.shape, *[1] * (stacks.ndim - 2))
            stacks = torch.cat([self.stacks[:, :, 1:], stacks], dim=2)
            stacks[:, :, :-1].mul_(continues.to(stacks.dtype))
        outputs, memory = self._network(stacks[:, None], self.memory, self._continues[:, None])
        return stacks, memory, outputs[:, 0]

    def _advance(self) -> None:
        stacks, memory, outputs = self._look()
        self.stacks.copy_(stacks)
        self.memory.copy_(memory)
        self._actions.copy_(self._choose(outputs))
