"""Planning as a run: its whole budget is one task, and it takes no steps in the env."""

from collections.abc import Callable, Sequence

import numpy as np

from rl_sweeps.envs.finite import Model
from rl_sweeps.tabular.planning import Dynamics, Solution
from rl_sweeps.tabular.table_trainer import TableTrainer
from rl_sweeps.tabular.world import World
from rl_sweeps.trainer import Row


class Planner(TableTrainer):
    def __init__(
        self,
        world: World,
        seeds: Sequence[int],
        model: Model,
        gamma: float,
        solve: Callable[[Dynamics], Solution],
    ) -> None:
        super().__init__(world, seeds, budget=1)
        self._dynamics = Dynamics(model, world.legal_in(model))
        self._gamma, self._solve = gamma, solve
        self.iterations = 0
        self.actions = np.zeros((len(seeds), self._dynamics.states), np.int64)
        self.values = np.zeros(self.actions.shape)

    def advance(self, until: int) -> None:
        policy, self.values[:], self.iterations = self._solve(self._dynamics)
        self.actions[:] = self._dynamics.twins[np.arange(len(policy)), policy]
        self.progress = self.budget

    def action_values(self, run: int) -> np.ndarray:
        """Among tied actions the planned one is raised by a rounding error, so that it is best."""
        dynamics = self._dynamics
        values = dynamics.backup(self.values[run], dynamics.rewards, self._gamma)
        values.flat[dynamics.pairs_of(self.actions[run])] = np.nextafter(values.max(1), np.inf)
        return np.where(dynamics.legal, values, -np.inf)

    def policy(self, run: int) -> np.ndarray:
        return self.actions[run]

    def state_values(self, run: int) -> np.ndarray:
        return self.values[run]

    def start_from(self, arrays: dict[str, np.ndarray]) -> list[str]:
        return self._fill(arrays, policy=self.actions, state_values=self.values)

    def env_steps(self) -> list[int]:
        return [0] * len(self._seeds)

    def take_metrics(self) -> list[Row]:
        return [{"updates": self.iterations} | self.exact_metrics(0)] * len(self._seeds)

    def summary(self, run: int) -> Row:
        start_value = float(self._dynamics.start @ self.values[run])
        return {"updates": self.iterations, "start_value": start_value} | super().summary(run)
