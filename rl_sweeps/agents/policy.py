"""A saved network, as a function of one step whose memory is handed in and handed back."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor, nn

from rl_sweeps.agents.agent import Agent
from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams
from rl_sweeps.envs.base import EnvSpec
from rl_sweeps.errors import UserError
from rl_sweeps.exploration.noisy import NoisyLinear
from rl_sweeps.exploration.scheduled import made_legal, sometimes_random
from rl_sweeps.networks.heads import ImplicitHead
from rl_sweeps.trainer import Memory


def _midpoints(count: int, items: int) -> Tensor:
    """In place of IQN's random fractions: they give the same mean, without the noise."""
    return ((torch.arange(count) + 0.5) / count).repeat(1, items, 1)


class OnArrays:
    """A function of tensors, called on numpy arrays and recorded for their present shapes."""

    def __init__(self, function: Callable[..., list[Tensor]], streams: Streams) -> None:
        self._function, self._streams = function, streams
        self._shapes: list[tuple[int, ...]] = []

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if [array.shape for array in arrays] != self._shapes:
            self._prepare(arrays)
        for buffer, array in zip(self._inputs, arrays, strict=True):
            buffer[...] = array
        with nullcontext() if self._run.is_replayed else torch.inference_mode(False):
            self._run()
        return [output.copy() for output in self._outputs]

    @torch.inference_mode(False)
    @torch.no_grad()
    def _prepare(self, arrays: Sequence[np.ndarray]) -> None:
        inputs = [torch.tensor(array) for array in arrays]
        with self._streams.rewound():
            outputs = [output.clone() for output in self._function(*inputs)]

        @torch.inference_mode(False)
        @torch.no_grad()
        def run() -> None:
            for buffer, output in zip(outputs, self._function(*inputs), strict=True):
                buffer.copy_(output)

        self._run = Captured(run, Hardware(), self._streams)
        self._inputs = [tensor.numpy() for tensor in inputs]
        self._outputs = [tensor.numpy() for tensor in outputs]
        self._shapes = [array.shape for array in arrays]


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
        self._remembered = list(self.blank_memory(1))
        self._look = OnArrays(self.forward, agent.streams)
        self._choose = OnArrays(self._evaluated, agent.streams)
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

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        """From the spec's arrays and then the memory's, to the values and then the next memory."""
        count = len(self._stacks)
        memory, stacks = dict(zip(self._remembered, inputs[count:], strict=True)), []
        for name, array in zip(self._stacks, inputs[:count], strict=True):
            stack = array[:, None]
            if name in memory:
                stack = torch.cat([memory[name], stack], dim=1)
                memory[name] = stack[:, 1:]
            stacks.append(stack[None, None])  # one run, and one moment
        state = memory["memory"][None] if self._width else None
        _, hidden, state = self.network.encode_arrays(stacks, state, None)
        if state is not None:
            memory["memory"] = state[0]
        values = self._agent.scores(self.network.decode(hidden)[:, 0], None)
        return [values[0], *memory.values()]

    def _evaluated(self, values: Tensor) -> list[Tensor]:
        scores, streams = values[None], self._agent.streams
        actions = self._agent.exploit(scores)
        actions = sometimes_random(actions, self._spec.actions, self._epsilon, streams)
        legal = scores > -torch.inf if self._spec.masked else None
        return [made_legal(actions, legal, streams)[0]]

    def look(self, arrays: list[np.ndarray], memory: Memory) -> tuple[np.ndarray, Memory]:
        values, *kept = self._look(*arrays, *memory.values())
        return values, dict(zip(memory, kept, strict=True))

    def choose(self, values: np.ndarray) -> np.ndarray:
        return self._choose(values)[0]
