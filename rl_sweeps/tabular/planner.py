"""Planning as a run: its whole budget is one task, and it takes no steps in the env."""

from collections.abc import Sequence

import numpy as np

from rl_sweeps.config.run import RunConfig
from rl_sweeps.config.tabular_algos import PlannerOption, ValueIterationOption
from rl_sweeps.tabular.planning import Dynamics, policy_iteration, value_iteration
from rl_sweeps.tabular.table_trainer import TableTrainer
from rl_sweeps.trainer import Row


class Planner(TableTrainer):
    def __init__(self, config: RunConfig, seeds: Sequence[int]) -> None:
        super().__init__(config, seeds)
        assert self._model is not None
        self._dynamics = Dynamics(self._model)
        self.iterations = 0
        self.actions = np.zeros((len(seeds), self._dynamics.states), np.int64)
        self.values = np.zeros(self.actions.shape)

    def advance(self, until: int) -> None:
        algo = self._config.algo
        assert isinstance(algo, PlannerOption)
        if isinstance(algo, ValueIterationOption):
            solution = value_iteration(
                self._dynamics, algo.gamma, algo.max_iterations, algo.threshold
            )
        else:
            solution = policy_iteration(self._dynamics, algo.gamma, algo.max_iterations)
        self.actions[:], self.values[:], self.iterations = solution
        self.progress = self.budget

    def policy(self, run: int) -> np.ndarray:
        return self.actions[run]

    def state_values(self, run: int) -> np.ndarray:
        return self.values[run]

    def env_steps(self) -> list[int]:
        return [0] * len(self._seeds)

    def take_metrics(self) -> list[Row]:
        return [{"updates": self.iterations} | self.exact_metrics(0)] * len(self._seeds)

    def summary(self, run: int) -> Row:
        start_value = float(self._dynamics.start @ self.values[run])
        return {"updates": self.iterations, "start_value": start_value} | super().summary(run)
