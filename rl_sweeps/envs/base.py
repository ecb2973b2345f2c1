"""The protocol that every environment follows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rl_sweeps.state import Stateful

DEFAULT_TIME_LIMIT = 100_000  # for an env that has none, so that no evaluation can hang


@dataclass(frozen=True)
class Grid:
    """How to draw an env whose states are the cells of a map, row by row."""

    cells: tuple[str, ...]  # S is a start; H and G are cells in which nobody acts
    moves: tuple[tuple[int, int], ...]  # each action's direction, as (right, down)


@dataclass(frozen=True)
class EnvSpec:
    """What a learner needs to know about an environment before it exists."""

    observation: Literal["vector", "image", "discrete"]
    shape: tuple[int, ...]  # (features,), (channels, height, width), or () for a state index
    dtype: str
    actions: int
    max_episode_steps: int
    states: int | None = None  # how many there are, when observations are discrete
    has_time_limit: bool = True  # false when `max_episode_steps` is only DEFAULT_TIME_LIMIT
    grid: Grid | None = None
    has_model: bool = False  # whether the transition probabilities are published
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # when all are finite
    frame_stack: int = 1  # how many frames a network without memory sees by default
    flat_colours: bool = False  # frames are mostly background, and change little between steps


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

    def render(self) -> np.ndarray:
        """An RGB picture of the first env, if it was built with `render=True`."""
        raise NotImplementedError

    def close(self) -> None:
        """Release emulators and windows."""
