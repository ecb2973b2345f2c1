"""A saved neural policy, for one env at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from rl_sweeps.agents.agent import Agent
from rl_sweeps.errors import UserError


class NeuralPolicy:
    def __init__(self, agent: Agent, path: Path, epsilon: float) -> None:
        # Format 1 stored no input scale, and its config gives the same one again.
        misfits = [n for n in agent.weights.load(load_file(path), 0) if not n.startswith("inputs.")]
        if misfits:
            raise UserError(
                f"{path} does not fit this code at {', '.join(misfits)}. "
                "Restore the code that trained it."
            )
        self._agent, self._actor = agent, agent.actor(1, epsilon)
        self._is_first = np.ones((1, 1), bool)

    def reset(self) -> None:
        self._is_first[:] = True

    def __call__(self, observation: Any) -> int:
        action = self._actor(np.asarray(observation)[None, None], self._is_first)
        self._is_first[:] = False
        return int(action[0, 0])
