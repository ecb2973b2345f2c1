"""Monte Carlo, Q-learning and SARSA as runs, over a model or through Gymnasium."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rl_sweeps.config.buffers import PrioritizedOption
from rl_sweeps.config.explorations import BoltzmannOption, ScheduledOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.config.tabular_algos import (
    MonteCarloOption,
    QLearningOption,
    TemporalDifferenceOption,
)
from rl_sweeps.envs.episodes import Scoreboard
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.state import State
from rl_sweeps.tabular import rules
from rl_sweeps.tabular.replay import Replay, empty_replay
from rl_sweeps.tabular.rules import ERRORS, STEPS, UPDATES, Rules, Table
from rl_sweeps.tabular.table_trainer import TableTrainer
from rl_sweeps.trainer import Row


def rules_of(config: RunConfig) -> Rules:
    algo, exploration, episodes = config.algo, config.exploration, float(config.budget)
    assert isinstance(exploration, ScheduledOption)
    alpha = beta = (1.0, 1.0, episodes, False)
    if isinstance(algo, MonteCarloOption):
        method = rules.FIRST_VISIT if algo.visits == "first" else rules.EVERY_VISIT
    else:
        assert isinstance(algo, TemporalDifferenceOption)
        method = rules.Q_LEARNING if isinstance(algo, QLearningOption) else rules.SARSA
        alpha = algo.lr, algo.final_lr, episodes, algo.lr_schedule == "exponential"
    priority = 0.0, 0.0
    if isinstance(config.buffer, PrioritizedOption):
        beta = config.buffer.beta, 1.0, episodes, False
        priority = config.buffer.alpha, config.buffer.eps
    span = float(exploration.decay_span(config.budget))
    exploring = *exploration.endpoints(), span, exploration.schedule == "exponential"
    boltzmann = isinstance(exploration, BoltzmannOption)
    return Rules(
        method, algo.gamma, config.buffer.n_step, boltzmann, exploring, alpha, beta, *priority
    )


class TabularLearner(TableTrainer):
    """It advances by whole episodes, so no episode is ever part of a checkpoint."""

    def __init__(self, config: RunConfig, seeds: Sequence[int]) -> None:
        super().__init__(config, seeds)
        runs, spec = len(seeds), self._spec
        assert spec.states is not None
        self._rules = rules_of(config)
        self.values = np.zeros((runs, spec.states, spec.actions))
        self.visits = np.zeros(self.values.shape, np.int64)
        self.totals = np.zeros((runs, 3))
        self.logged_updates = np.zeros(runs)
        self.streams = derive_seeds(seeds, "table", 2)  # for the learner, and for the env
        self.scoreboard = Scoreboard(runs, 1)
        self.envs = None if self._model else config.env.build(derive_seeds(seeds, "envs"))

        moments = spec.max_episode_steps + 1
        scratch = {
            "first_seen": np.zeros(self.values.shape[1:], np.int64),
            "states": np.zeros(moments, np.int64),
            "actions": np.zeros(moments, np.int64),
            "rewards": np.zeros(moments),
        }
        rows = zip(self.values, self.visits, self.totals, self.streams, strict=True)
        self._tables = [
            Table(values, visits, totals=totals, stream=stream, **scratch)
            for values, visits, totals, stream in rows
        ]
        self._replays: list[Replay | None] = [None] * runs
        if config.replay_slots and isinstance(config.algo, QLearningOption):
            prioritized = isinstance(config.buffer, PrioritizedOption)
            sizes = config.replay_slots, config.algo.batch_size
            self._replays = [empty_replay(*sizes, prioritized) for _ in range(runs)]
        self.advance(0)  # Compile now, outside the training time.

    def advance(self, until: int) -> None:
        if self._model is None:
            for episode in range(self.progress, until):
                self._play_through_gymnasium(episode)
        else:
            play = partial(rules.play_on_model, self._model, self._spec.max_episode_steps)
            for table, replay, tally in zip(
                self._tables, self._replays, self.scoreboard.tallies, strict=True
            ):
                self._refuse_endless(play(table, replay, self._rules, tally, self.progress, until))
        self.progress = until

    def _play_through_gymnasium(self, episode: int) -> None:
        """Such an env is never packed, so this is the only run."""
        assert self.envs is not None
        table, replay = self._tables[0], self._replays[0]
        levels = rules.levels_at(self._rules, episode)
        action = rules.begin(table, self._rules, levels, self.envs.observations.item())
        length, ended = 0, False
        while not ended:
            step = self.envs.step(np.array([[action]]))
            self.scoreboard.count(step)
            length, ended = length + 1, step.ended.item()
            outcome: Any = step.reached.item(), step.rewards.item(), step.terminated.item(), ended
            action = rules.observe(table, replay, self._rules, levels, length, outcome)
        self.totals[0, STEPS] += length
        self._refuse_endless(length == self._spec.max_episode_steps and not step.terminated.item())

    def policy(self, run: int) -> np.ndarray:
        return self.values[run].argmax(1)

    def state_values(self, run: int) -> np.ndarray:
        return self.values[run].max(1)

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        return super().policy_arrays(run) | {"action_values": self.values[run]}

    def env_steps(self) -> list[int]:
        return self.totals[:, STEPS].astype(int).tolist()

    def take_metrics(self) -> list[Row]:
        levels, rows = rules.levels_at(self._rules, self.progress), []
        schedules = {"temperature" if self._rules.boltzmann else "epsilon": levels.exploring}
        if isinstance(self._config.algo, TemporalDifferenceOption):
            schedules["alpha"] = levels.alpha
        if isinstance(self._config.buffer, PrioritizedOption):
            schedules["per_beta"] = levels.beta
        for run, totals in enumerate(self.totals):
            error = totals[ERRORS] / max(1, totals[UPDATES] - self.logged_updates[run])
            self.logged_updates[run], totals[ERRORS] = totals[UPDATES], 0
            row = {"updates": int(totals[UPDATES]), "td_error": float(error)} | schedules
            rows.append(row | self.scoreboard.take_metrics(run) | self.exact_metrics(run))
        return rows

    def summary(self, run: int) -> Row:
        counts = {"updates": int(self.totals[run, UPDATES]), "episodes": self.progress}
        return counts | {"train_return": self.scoreboard.recent_return(run)} | super().summary(run)

    def diverged(self) -> list[int]:
        return np.flatnonzero(~np.isfinite(self.totals[:, ERRORS])).tolist()

    def state_dict(self, run: int) -> State:
        replay = self._replays[run]
        return super().state_dict(run) | ({"replay": replay._asdict()} if replay else {})

    def resumed(self) -> bool:
        return self.envs is None or not self.envs.restarted().any()

    def close(self) -> None:
        if self.envs:
            self.envs.close()
