"""A saved table."""

from pathlib import Path
from typing import Any

from safetensors.numpy import load_file


class TablePolicy:
    def __init__(self, path: Path) -> None:
        self._actions = load_file(path)["policy"]

    def reset(self) -> None:
        """A table remembers nothing of the episode."""

    def __call__(self, observation: Any) -> int:
        return int(self._actions[observation])
