"""Where a table's episodes come from: an env, or a model that is known to be the same."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rl_sweeps.envs.base import EnvSpec, VectorEnv
from rl_sweeps.envs.finite import Model
from rl_sweeps.errors import UserError


@dataclass(frozen=True)
class World:
    spec: EnvSpec
    build_envs: Callable[..., VectorEnv]
    model: Model | None = None  # sampled in place of the envs
    shows: np.ndarray | None = None  # each model state's row of the table, if some look alike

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

    def views(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Of a lone env's frames [1, ...]: its state [1], and its legal actions if it masks any."""
        if not self.spec.masked:
            return frames, None
        states, legal = (field.of(frames) for field in self.spec.frame.fields)
        return states, legal[0]

    def read(self, frame: np.ndarray) -> tuple[int, np.ndarray | None]:
        """The state in one frame, and which actions are legal if the env masks any."""
        states, legal = self.views(frame[None])
        if not 0 <= (state := states.item()) < self.table_shape[0]:
            raise UserError(f"The env reached state {state}, but it declares {self.spec.states}.")
        return state, legal

    def refuse_endless(self, cut: bool) -> None:
        """A limit that nobody chose must not shape training, nor be waited for every episode."""
        if cut and not self.spec.has_time_limit:
            raise UserError(
                f"The policy never ends its episode: one ran for {self.spec.max_episode_steps:,} "
                "steps, and the env has no time limit. Set env.max_episode_steps."
            )
