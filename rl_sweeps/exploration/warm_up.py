"""Random play that fills the buffer before learning starts."""

from collections.abc import Sequence

import numpy as np

from rl_sweeps.seeding import derive_seeds, uniforms
from rl_sweeps.state import Stateful


class HeldActions(Stateful):
    """Holding an action travels far, where fresh ones each step cancel out."""

    def __init__(self, seeds: Sequence[int], envs: int, choices: int, mean_steps: int) -> None:
        self._choices, self._mean_steps = choices, mean_steps
        self.streams = derive_seeds(seeds, "warm-up", envs)
        self.actions = np.zeros(self.streams.shape, np.int64)

    def __call__(self, is_first: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        changes = is_first | (uniforms(self.streams) * self._mean_steps < 1)
        if legal is None:
            legal = np.ones((*changes.shape, self._choices), bool)
        changes |= ~np.take_along_axis(legal, self.actions[..., None], -1)[..., 0]
        rank = uniforms(self.streams) * legal.sum(-1)
        np.copyto(self.actions, (legal.cumsum(-1) > rank[..., None]).argmax(-1), where=changes)
        return self.actions
