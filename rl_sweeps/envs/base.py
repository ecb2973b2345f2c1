"""The protocol that every environment follows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rl_sweeps.envs.frames import Frame, Observed
from rl_sweeps.state import Stateful

DEFAULT_TIME_LIMIT = 100_000  # for an env that has none
SUCCESS = "success_rate"  # the metric that `info["is_success"]` becomes


@dataclass(frozen=True)
class Grid:
    """How to draw an env whose states are the cells of a map, row by row."""

    cells: tuple[str, ...]  # S is a start; H and G are cells in which nobody acts
    moves: tuple[tuple[int, int], ...]  # each action's direction, as (right, down)


@dataclass(frozen=True, kw_only=True)
class EnvSpec(Observed):
    """What a learner needs to know about an environment before it exists."""

    actions: int
    max_episode_steps: int
    has_time_limit: bool = True  # false when `max_episode_steps` is only DEFAULT_TIME_LIMIT
    endless: bool = False  # whether nobody chose a limit that an evaluation could wait for
    grid: Grid | None = None
    has_model: bool = False  # whether transition probabilities are published, for planners
    runs_on_model: bool = False  # whether sampling from them is known to be the env itself
    frame_stack: int = 1  # how many frames a network without memory sees by default
    flat_colours: bool = False  # frames are mostly background, and change little between steps
    in_lock_step: bool = False  # whether a vector env of it must step even its retired envs
    parts: dict[str, Observed] = field(default_factory=dict)  # of a compound observation, by name
    masked: bool = False  # whether each frame ends with a bool for each action: true if legal

    @property
    def arrays(self) -> list[Observed]:
        return list(self.parts.values()) or [self]

    @property
    def has_images(self) -> bool:
        return any(array.observation == "image" for array in self.arrays)

    @cached_property
    def frame(self) -> Frame:
        """The layout of one entry of `VectorEnv.observations`."""
        arrays = [(array.shape, array.dtype) for array in self.arrays]
        return Frame.holding(arrays, self.actions if self.masked else 0)


class Step(NamedTuple):
    """One real transition in every env. Arrays are [run, env, ...], valid until the next step."""

    observations: np.ndarray  # to act on next: the first of a new episode where `ended`
    reached: np.ndarray  # where the action led, before any reset
    rewards: np.ndarray  # raw, float64
    terminated: np.ndarray  # nothing is to be bootstrapped past this step
    ended: np.ndarray  # the episode is over, by termination or by the time limit

    @classmethod
    def around(cls, observations: np.ndarray) -> "Step":
        """Arrays to fill on every step, starting with the env's own `observations`."""
        envs = observations.shape[:2]
        flags = np.zeros(envs, bool), np.zeros(envs, bool)
        return cls(observations, np.zeros_like(observations), np.zeros(envs), *flags)


class VectorEnv(Stateful, ABC):
    """The envs of a pack of runs, built from seeds of shape [run, env] and already reset."""

    observations: np.ndarray

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Take int64 actions [run, env]. An env whose episode ends is reset in the same step."""

    def start_step(self, actions: np.ndarray) -> None:
        """Announce the next `step`'s actions, so that threads may begin on them meanwhile."""

    def restarted(self) -> np.ndarray:
        """The envs that the last `load_state_dict` could not restore, and reset instead."""
        return np.zeros(self.observations.shape[:2], bool)

    def exact(self) -> bool:
        """Whether the envs were seen to be just as they were saved, after every load so far."""
        return True

    def cut_endless(self, steps: int) -> bool:
        """End episodes after so many steps, unless the env has a limit. Says whether it will."""
        return False

    def retire(self, finished: np.ndarray) -> None:
        """These envs [run, env] need not be stepped any more: nobody will read them."""

    def reported(self, run: int, env: int) -> dict[str, float]:
        """What an env itself said of the episode that the last step ended, by metric."""
        return {}

    def take_metrics(self, run: int) -> dict[str, float]:
        """The means of `reported` over the episodes that ended since the last call."""
        return {}

    def render(self) -> np.ndarray:
        """An RGB picture of the first env, if it was built with `render=True`."""
        raise NotImplementedError

    def close(self) -> None:
        """Release emulators and windows."""
