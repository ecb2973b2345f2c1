"""What the run loop asks of a learner, and what a saved policy offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from rl_sweeps.state import Stateful

POLICY_PICTURE = "policy.png"  # what `save_pictures` draws
Row = dict[str, Any]
Memory = dict[str, np.ndarray]  # earlier frames and recurrent state, each [env, ...]


class Evaluation(Protocol):
    """The episodes that a pack's policies played."""

    returns: np.ndarray  # [run, episode]

    def metrics(self, run: int) -> Row:
        """For a row of the curves."""

    def summary(self, run: int) -> Row:
        """For result.json."""


class Policy(Protocol):
    """A trained policy for a batch of envs. The caller keeps its memory of their episodes."""

    usual_masks: np.ndarray | None  # [state, action], from a policy that knows each state's mask

    def silence_noise(self) -> None:
        """From now on, give the same values for the same input."""

    def blank_memory(self, envs: int) -> Memory:
        """The zeros with which episodes start."""

    def look(self, arrays: list[np.ndarray], memory: Memory) -> tuple[np.ndarray, Memory]:
        """Values or logits [env, action] for each of the spec's arrays, and the next memory."""

    def choose(self, values: np.ndarray) -> np.ndarray:
        """Actions [env], as in evaluation. A masked action's value is -inf."""


class Trainer(Stateful, ABC):
    """A pack of runs that differ only in seed. Lists and arrays have one entry per run.

    A run's results depend neither on its companions nor on how `advance` is chunked.
    """

    STORED_AS: ClassVar[dict[str, str | None]] = {"budget": None}  # so that it can be raised
    budget: int  # agent steps or episodes
    progress: int  # how much of the budget is spent

    @abstractmethod
    def advance(self, until: int) -> None:
        """Train until `progress` reaches `until`, or passes it by the least that is possible."""

    @abstractmethod
    def env_steps(self) -> list[int]: ...

    @abstractmethod
    def take_metrics(self) -> list[Row]:
        """The next row of each curve, summarising what happened since the last call."""

    @abstractmethod
    def evaluate(self, episodes: int, purpose: str, check_in: Callable[[], None]) -> Evaluation:
        """Play on fresh envs seeded for `purpose`, leaving training untouched.

        `check_in` is to be called often: it raises when the run has been told to stop.
        """

    @abstractmethod
    def summary(self, run: int) -> Row:
        """For result.json: `updates`, `train_return` and whatever else this learner knows."""

    @abstractmethod
    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        """The final parameters: saved as the policy, and hashed as `weights_sha256`."""

    def save_pictures(self, run: int, folder: Path) -> None:
        """Draw whatever shows this run's final policy."""

    def diverged(self) -> list[int]:
        """The runs whose numbers are no longer finite."""
        return []

    def resumed(self) -> bool:
        """Called once every run's checkpoint is loaded. False if some episodes had to restart."""
        return True

    def start_from(self, arrays: dict[str, np.ndarray]) -> list[str]:
        """Begin every run from a saved policy. Returns the names of what did not fit."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What the user should know about how this pack trains, such as why it is not recorded."""
        return []

    def close(self) -> None:
        """Release envs and processes."""
