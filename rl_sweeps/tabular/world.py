"""Where a table's episodes come from. Kernels check no index, so every state is checked here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rl_sweeps.envs.base import EnvSpec, VectorEnv
from rl_sweeps.envs.finite import Model
from rl_sweeps.errors import UserError


def _checked(state: int, states: int) -> int:
    if not 0 <= state < states:
        raise UserError(
            f"The env reached state {state}, but it declares {states} states, counted from 0. "
            "Correct its observations or its observation space."
        )
    return state


@dataclass(frozen=True)
class World:
    spec: EnvSpec
    build_envs: Callable[..., VectorEnv]
    model: Model | None = None  # sampled in place of the envs, where it is sure to be the same
    shows: np.ndarray | None = None  # each model state's row of the table, if some look alike

    def __post_init__(self) -> None:
        if self.model:
            self.check_model(self.model)

    @property
    def table_shape(self) -> tuple[int, int]:
        assert self.spec.states is not None
        return self.spec.states, self.spec.actions

    def on_model(self, policy: np.ndarray) -> np.ndarray:
        """A table's policy, as an action for each state of the model."""
        return policy if self.shows is None else policy[self.shows]

    def legal_in(self, model: Model) -> np.ndarray | None:
        """Bools [state, action], or None if the env masks nothing."""
        return model.legal if self.spec.masked else None

    def check_model(self, model: Model) -> None:
        states, actions = (
            self.table_shape if self.shows is None else (len(self.shows), self.spec.actions)
        )
        outcomes = np.diff(model.offsets)
        if len(model.start) != states or len(outcomes) != states * actions or not outcomes.all():
            raise UserError(
                f"The env's model must have a start probability for each of its {states} states, "
                f"and an outcome for each of the {actions} actions in each."
            )
        for extreme in (model.successors.min(), model.successors.max()):
            _checked(extreme, states)

    def read(self, frame: np.ndarray) -> tuple[int, np.ndarray | None]:
        """The state in one frame, and which actions are legal if the env masks any."""
        if not self.spec.masked:
            return _checked(frame.item(), self.table_shape[0]), None
        state, legal = (field.of(frame) for field in self.spec.frame.fields)
        return _checked(state.item(), self.table_shape[0]), legal

    def refuse_endless(self, cut: bool) -> None:
        """A limit that nobody chose must not shape training, nor be waited for every episode."""
        if cut and not self.spec.has_time_limit:
            raise UserError(
                f"The policy never ends its episode: one ran for {self.spec.max_episode_steps:,} "
                "steps, and the env has no time limit. Set env.max_episode_steps."
            )
