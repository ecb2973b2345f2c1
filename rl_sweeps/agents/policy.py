"""A saved network, as a function of one step whose memory is handed in and handed back."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from rl_sweeps.agents.agent import Agent
from rl_sweeps.compute.layers import plain_torch
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.errors import UserError
from rl_sweeps.exploration.noisy import NoisyLinear
from rl_sweeps.exploration.scheduled import made_legal, sometimes_random
from rl_sweeps.networks.heads import ImplicitHead
from rl_sweeps.trainer import Memory


def _midpoints(count: int, items: int) -> Tensor:
    """In place of IQN's random fractions: they give the same mean, without the noise."""
    return ((torch.arange(count) + 0.5) / count).repeat(1, items, 1)


class NeuralPolicy(nn.Module):
    """`forward` is `look` on tensors, and is what gets exported."""

    usual_masks: np.ndarray | None = None

    def __init__(self, agent: Agent, path: Path, spec: EnvSpec, stack: int, epsilon: float) -> None:
        super().__init__()
        # Format 1 stored no input scale, and its config gives the same one again.
        misfits = [n for n in agent.weights.load(load_file(path), 0) if not n.startswith("inputs.")]
        if misfits:
            raise UserError(
                f"{path} does not fit this code at {', '.join(misfits)}. "
                "Restore the code that trained it."
            )
        self.network = agent.network.eval()
        self._agent, self._spec, self._stack, self._epsilon = agent, spec, stack, epsilon
        self._stacks = [f"frames.{name}" for name in spec.parts] or ["frames"]
        self._width = getattr(self.network.core, "memory_width", 0)
        for head in self.network.modules():
            if isinstance(head, ImplicitHead):
                head.fractions = partial(_midpoints, head.samples)  # type: ignore[method-assign]

    def silence_noise(self) -> None:
        for layer in self.network.modules():
            if isinstance(layer, NoisyLinear):
                layer.noise_in_eval = False

    def blank_memory(self, envs: int) -> Memory:
        memory = {
            name: np.zeros((envs, self._stack - 1, *array.shape), array.dtype)
            for name, array in zip(self._stacks, self._spec.arrays, strict=True)
        }
        memory["memory"] = np.zeros((envs, self._width), np.float32)
        return {name: array for name, array in memory.items() if array.size}

    def forward(
        self, arrays: list[Tensor], memory: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        stacks, kept = [], {}
        for name, array in zip(self._stacks, arrays, strict=True):
            stack = array[:, None]
            if name in memory:
                stack = torch.cat([memory[name], stack], dim=1)
                kept[name] = stack[:, 1:]
            stacks.append(stack[None, None])  # one run, and one moment
        state = memory["memory"][None] if self._width else None
        with plain_torch():
            _, hidden, state = self.network.encode_arrays(stacks, state, None)
            values = self._agent.scores(self.network.decode(hidden)[:, 0], None)
        return values[0], kept | ({} if state is None else {"memory": state[0]})

    @torch.no_grad()
    def look(self, arrays: list[np.ndarray], memory: Memory) -> tuple[np.ndarray, Memory]:
        tensors = {name: torch.tensor(array) for name, array in memory.items()}
        values, tensors = self([torch.tensor(array) for array in arrays], tensors)
        return values.numpy(), {name: tensor.numpy() for name, tensor in tensors.items()}

    def choose(self, values: np.ndarray) -> np.ndarray:
        scores, streams = torch.tensor(values[None]), self._agent.streams
        actions = self._agent.exploit(scores)
        actions = sometimes_random(actions, self._spec.actions, self._epsilon, streams)
        legal = scores > -torch.inf if self._spec.masked else None
        return made_legal(actions, legal, streams)[0].numpy()
