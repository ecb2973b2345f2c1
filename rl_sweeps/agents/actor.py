"""Acting: the frames that each env has just shown, and what the network remembers of the rest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.refill import refiller
from rl_sweeps.compute.streams import Streams
from rl_sweeps.errors import UserError
from rl_sweeps.networks.blueprint import Blueprint
from rl_sweeps.networks.network import Network
from rl_sweeps.state import Stateful

# From outputs [run, env, action, atom] and the legal actions, to something for each env.
Reading = Callable[[Tensor, Tensor | None], Tensor]


class Actor(Stateful):
    def __init__(
        self,
        blueprint: Blueprint,
        network: Network,
        choose: Reading,
        envs: int,
        hardware: Hardware,
        streams: Streams,
    ) -> None:
        frame, device, shape = blueprint.spec.frame, hardware.device, (len(streams.seeds), envs)
        self._network, self._choose, self._hardware, self._streams = (
            network,
            choose,
            hardware,
            streams,
        )
        self._kept: list[tuple[Reading, Tensor]] = []
        memory = torch.zeros(*shape, getattr(network.core, "memory_width", 0), device=device)
        dtype = getattr(torch, frame.dtype)
        self._hold(memory.new_zeros(*shape, blueprint.stack, *frame.shape, dtype=dtype), memory)

    def _hold(self, stacks: Tensor, memory: Tensor) -> None:
        self.stacks, self.memory = stacks, memory
        self._frames = stacks.new_zeros(stacks[:, :, 0].shape)
        self._continues = stacks.new_zeros(stacks.shape[:2], dtype=torch.bool)
        self._actions = stacks.new_zeros(stacks.shape[:2], dtype=torch.int64)
        self._set_frames, self._set_continues = refiller(self._frames), refiller(self._continues)
        self._host_actions = self._actions.numpy() if stacks.is_cpu else None
        self._act = Captured(self._advance, self._hardware, self._streams)

    def narrow(self, kept: np.ndarray) -> None:
        """Go on with only the envs that are flagged."""
        self._hold(self.stacks[:, kept], self.memory[:, kept])

    @property
    def refusal(self) -> str | None:
        return self._act.refusal

    def __call__(self, observations: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        self.show(observations, is_first)
        return self.act()

    def show(self, observations: np.ndarray, is_first: np.ndarray) -> Tensor:
        """Upload the newest frames, and no others. The copy is valid until the next call."""
        self._set_frames(observations)
        self._set_continues(~is_first)
        return self._frames

    def act(self) -> np.ndarray:
        """Actions [run, env] for the frames last shown, valid until the next call."""
        self._act()
        return self._actions.cpu().numpy() if self._host_actions is None else self._host_actions

    def keep(self, reading: Reading, shape: tuple[int, ...] = ()) -> Tensor:
        """A tensor [run, env, *shape] that each `act` fills with this reading of its outputs."""
        self._kept.append((reading, self.memory.new_zeros(*self._actions.shape, *shape)))
        return self._kept[-1][1]

    def peeker(
        self, reading: Reading, shape: tuple[int, ...] = ()
    ) -> Callable[[np.ndarray, np.ndarray], Tensor]:
        """A function that gives the reading if these frames came next, without remembering them."""
        result = self.memory.new_zeros(*self._actions.shape, *shape)

        @torch.no_grad()
        def read() -> None:
            result.copy_(reading(*self._look()[2:]))

        captured = Captured(read, self._hardware, self._streams)

        def peek(observations: np.ndarray, is_first: np.ndarray) -> Tensor:
            self.show(observations, is_first)
            captured()
            return result

        return peek

    def _look(self) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        stacks = self._frames[:, :, None]
        if self.stacks.shape[2] > 1:
            continues = self._continues.view(*self._continues.shape, *[1] * (stacks.ndim - 2))
            stacks = torch.cat([self.stacks[:, :, 1:], stacks], dim=2)
            stacks[:, :, :-1].mul_(continues.to(stacks.dtype))
        outputs, memory, legal = self._network(
            stacks[:, None], self.memory, self._continues[:, None]
        )
        return stacks, memory, outputs[:, 0], None if legal is None else legal[:, 0]

    @torch.no_grad()
    def _advance(self) -> None:
        stacks, memory, outputs, legal = self._look()
        self.stacks.copy_(stacks)
        self.memory.copy_(memory)
        actions = self._choose(outputs, legal)
        if actions.shape != self._actions.shape or actions.is_floating_point():
            raise UserError(
                "An exploration rule has to return whole numbers [run, env], which here is "
                f"{list(self._actions.shape)}. It returned {actions.dtype} {list(actions.shape)}."
            )
        self._actions.copy_(actions)
        for reading, kept in self._kept:
            kept.copy_(reading(outputs, legal))
