"""A saved table."""

import numpy as np

from rl_sweeps.trainer import Memory


class TablePolicy:
    def __init__(self, values: np.ndarray, masks: np.ndarray | None) -> None:
        self.values = values
        self.usual_masks: np.ndarray | None = np.isfinite(values) if masks is None else masks

    def silence_noise(self) -> None:
        """A table has none."""

    def blank_memory(self, envs: int) -> Memory:
        return {}

    def look(self, arrays: list[np.ndarray], memory: Memory) -> tuple[np.ndarray, Memory]:
        return self.values[arrays[0]], memory

    def choose(self, values: np.ndarray) -> np.ndarray:
        return values.argmax(-1)
