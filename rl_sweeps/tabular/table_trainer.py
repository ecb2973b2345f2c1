"""What planners and tabular learners share: a policy with one action per state, and its score."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from rl_sweeps.config.run import RunConfig
from rl_sweeps.envs.episodes import Episodes, play_episodes
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import POLICY_PICTURE
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.tabular.evaluation import exact_return, sample_returns
from rl_sweeps.trainer import Row, Trainer

EPISODES_BETWEEN_CHECKS = 64


class TablePolicy:
    def __init__(self, path: Path) -> None:
        self._actions = load_file(path)["policy"]

    def reset(self) -> None:
        """A table remembers nothing of the episode."""

    def __call__(self, observation: Any) -> int:
        return int(self._actions[observation])


class TableTrainer(Trainer):
    def __init__(self, config: RunConfig, seeds: Sequence[int]) -> None:
        self._config, self._seeds, self._spec = config, seeds, config.spec
        self._model = config.env.model() if self._spec.has_model else None
        self.budget, self.progress = config.budget, 0

    @abstractmethod
    def policy(self, run: int) -> np.ndarray: ...

    @abstractmethod
    def state_values(self, run: int) -> np.ndarray: ...

    def _refuse_endless(self, cut: bool) -> None:
        """A limit that nobody chose must not shape a result, nor be waited for every episode."""
        if cut and not self._spec.has_time_limit:
            raise UserError(
                f"The policy never ends its episode: one ran for {self._spec.max_episode_steps:,} "
                "steps, and the env has no time limit. Set env.max_episode_steps."
            )

    def exact_metrics(self, run: int) -> Row:
        if self._model is None:
            return {}
        limit = self._spec.max_episode_steps
        return {"exact_return": exact_return(self._model, self.policy(run), limit)}

    def evaluate(self, episodes: int, purpose: str, check_in: Callable[[], None]) -> Episodes:
        returns, limit = np.zeros((len(self._seeds), episodes)), self._spec.max_episode_steps
        for run, stream in enumerate(derive_seeds(self._seeds, purpose)):
            policy = self.policy(run)
            if self._model is None:
                returns[run] = self._play(policy, stream, episodes, check_in)
                continue
            for start in range(0, episodes, EPISODES_BETWEEN_CHECKS):
                check_in()
                some = returns[run, start : start + EPISODES_BETWEEN_CHECKS]
                self._refuse_endless(sample_returns(self._model, policy, limit, stream, some))
        return Episodes(returns)

    def _play(
        self, policy: np.ndarray, stream: np.ndarray, episodes: int, check_in: Callable[[], None]
    ) -> np.ndarray:
        length = 0

        def act(states: np.ndarray, is_first: np.ndarray) -> np.ndarray:
            nonlocal length
            length = 1 if is_first[0, 0] else length + 1
            self._refuse_endless(length == self._spec.max_episode_steps)
            return policy[states]

        with closing(self._config.env.build(stream[None])) as envs:
            return play_episodes(envs, act, episodes, check_in).returns[0]

    def summary(self, run: int) -> Row:
        policy = {"policy": self.policy(run).tolist()}
        return {"exact_return": None} | self.exact_metrics(run) | policy

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        return {"policy": self.policy(run), "state_values": self.state_values(run)}

    def save_pictures(self, run: int, folder: Path) -> None:
        if self._spec.grid:
            from rl_sweeps.tabular.picture import draw_policy

            picture = draw_policy(self._spec.grid, self.policy(run), self.state_values(run))
            picture.save(folder / POLICY_PICTURE)
