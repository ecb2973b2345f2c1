"""What planners and tabular learners share: a policy with one action per state, and its score."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from rl_sweeps.envs.episodes import Episodes, play_episodes, step_limit
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.tabular.evaluation import best_legal, exact_return, sample_returns
from rl_sweeps.tabular.world import World
from rl_sweeps.trainer import POLICY_PICTURE, Row, Trainer

EPISODES_BETWEEN_CHECKS = 64
# What `step_limit` is told of training. The real count differs between the runs of a pack.
NOMINAL_STEPS = 500_000


class TableTrainer(Trainer):
    def __init__(self, world: World, seeds: Sequence[int], budget: int) -> None:
        self._world, self._seeds = world, seeds
        self._limit = world.spec.max_episode_steps
        self.budget, self.progress = budget, 0

    @abstractmethod
    def policy(self, run: int) -> np.ndarray: ...

    @abstractmethod
    def state_values(self, run: int) -> np.ndarray: ...

    @abstractmethod
    def action_values(self, run: int) -> np.ndarray: ...

    def _fill(self, arrays: dict[str, np.ndarray], **tables: np.ndarray) -> list[str]:
        """Copy the arrays of these names into every run's. Returns the names that did not fit."""
        fitting = [
            name for name in tables if np.shape(arrays.get(name, 0)) == tables[name].shape[1:]
        ]
        for name in fitting:
            tables[name][:] = np.nan_to_num(arrays[name], neginf=0)  # a plan's illegal actions
        return [name for name in tables if name not in fitting]

    def exact_metrics(self, run: int) -> Row:
        if self._world.model is None:
            return {}
        policy = self._world.on_model(self.policy(run))
        return {"exact_return": exact_return(self._world.model, policy, self._limit)}

    def evaluate(self, episodes: int, purpose: str, check_in: Callable[[], None]) -> Episodes:
        streams, model = derive_seeds(self._seeds, purpose), self._world.model
        if model is None:
            with closing(self._world.build_envs(streams)) as envs:
                return play_episodes(envs, self._greedy_actor(), episodes, check_in, NOMINAL_STEPS)
        endless = self._world.spec.endless
        limit = step_limit(episodes, NOMINAL_STEPS) if endless else self._limit
        returns = np.zeros((len(streams), episodes))
        cut = np.zeros(returns.shape, bool)
        for run, stream in enumerate(streams):
            policy = self._world.on_model(self.policy(run))
            for start in range(0, episodes, EPISODES_BETWEEN_CHECKS):
                check_in()
                some = run, slice(start, start + EPISODES_BETWEEN_CHECKS)
                sample_returns(model, policy, limit, stream, returns[some], cut[some])
        return Episodes(returns, cut, limit) if endless else Episodes(returns)

    def _greedy_actor(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        tables = [self.action_values(run) for run in range(len(self._seeds))]

        def act(frames: np.ndarray, is_first: np.ndarray) -> np.ndarray:
            actions = np.zeros(is_first.shape, np.int64)
            for run, table in enumerate(tables):
                state, legal = self._world.read(frames[run, 0])
                actions[run] = best_legal(table[state], legal)
            return actions

        return act

    def summary(self, run: int) -> Row:
        policy = {"policy": self.policy(run).tolist()}
        return {"exact_return": None} | self.exact_metrics(run) | policy

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        values = {"state_values": self.state_values(run), "action_values": self.action_values(run)}
        return {"policy": self.policy(run)} | values

    def save_pictures(self, run: int, folder: Path) -> None:
        if grid := self._world.spec.grid:
            from rl_sweeps.tabular.picture import draw_policy

            picture = draw_policy(grid, self.policy(run), self.state_values(run))
            picture.save(folder / POLICY_PICTURE)
