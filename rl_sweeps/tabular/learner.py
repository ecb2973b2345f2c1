"""Monte Carlo, Q-learning and SARSA as runs, over a model or through Gymnasium."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_sweeps.envs.episodes import EPISODES, Scoreboard
from rl_sweeps.envs.gym import GymEnvs
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.state import State
from rl_sweeps.tabular.evaluation import best_legal
from rl_sweeps.tabular.replay import Replay
from rl_sweeps.tabular.rules import (
    ERRORS,
    SARSA,
    STEPS,
    UPDATES,
    Rules,
    Table,
    levels_at,
    play_on_model,
)
from rl_sweeps.tabular.stepping import actions_in_env
from rl_sweeps.tabular.table_trainer import TableTrainer
from rl_sweeps.tabular.world import World
from rl_sweeps.trainer import Row


class TabularLearner(TableTrainer):
    """It advances by whole episodes, so no episode is ever part of a checkpoint."""

    def __init__(
        self,
        world: World,
        seeds: Sequence[int],
        episodes: int,
        rules: Rules,
        replays: Sequence[Replay | None],
    ) -> None:
        super().__init__(world, seeds, episodes)
        runs, self._rules, self._replays = len(seeds), rules, replays
        self.values = np.zeros((runs, *world.table_shape))
        self.visits = np.zeros(self.values.shape, np.int64)
        # Each state's latest mask, for the policy that is drawn and saved.
        self.legal = np.ones(self.values.shape, bool) if world.spec.masked else None
        self.totals = np.zeros((runs, 3))
        self.logged_updates = np.zeros(runs)
        self.streams = derive_seeds(seeds, "table", 2)  # for the learner, and for the env
        self.scoreboard = Scoreboard(runs, 1)

        moments = self._limit + 1
        scratch = {
            "first_seen": np.zeros(world.table_shape, np.int64),
            "states": np.zeros(moments, np.int64),
            "actions": np.zeros(moments, np.int64),
            "rewards": np.zeros(moments),
        }
        rows = zip(self.values, self.visits, self.totals, self.streams, strict=True)
        self._tables = [
            Table(values, visits, totals=totals, stream=stream, **scratch)
            for values, visits, totals, stream in rows
        ]
        # The runs' episodes end at different steps, so each has an env to itself.
        env_seeds = [] if world.model else list(derive_seeds(seeds, "envs"))
        self._envs = [world.build_envs(seed[None], packed=runs > 1) for seed in env_seeds]
        self._same_source = True
        if world.model and self.legal is not None:
            self.legal[:] = world.legal_in(world.model)
        self.advance(0)  # Compile now, outside the training time.

    def advance(self, until: int) -> None:
        world, model = self._world, self._world.model
        for run, tally in enumerate(self.scoreboard.tallies):
            learner = self._tables[run], self._replays[run], self._rules
            lesson: Any = *learner, tally, self.progress, until
            if model:
                setting = model, world.legal_in(model), world.shows, self._limit
                world.refuse_endless(play_on_model(*setting, *lesson))
                continue
            env, due = self._envs[run], tally[EPISODES] + until - self.progress
            assert isinstance(env, GymEnvs)
            first, reached, *outcome = (part[0] for part in env.latest)
            env.follow(
                actions_in_env(
                    *world.views(first),
                    *world.views(reached),
                    tuple(outcome),
                    None if self.legal is None else self.legal[run],
                    0 if world.spec.has_time_limit else self._limit,
                    *lesson,
                )
            )
            world.refuse_endless(tally[EPISODES] < due)
        self.progress = until

    def policy(self, run: int) -> np.ndarray:
        return best_legal(self.values[run], None if self.legal is None else self.legal[run])

    def state_values(self, run: int) -> np.ndarray:
        return np.take_along_axis(self.values[run], self.policy(run)[:, None], 1)[:, 0]

    def action_values(self, run: int) -> np.ndarray:
        return self.values[run]

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        masks = {} if self.legal is None else {"legal": self.legal[run]}
        return super().policy_arrays(run) | masks

    def start_from(self, arrays: dict[str, np.ndarray]) -> list[str]:
        if self.legal is not None:
            self._fill(arrays, legal=self.legal)
        return self._fill(arrays, action_values=self.values)

    def env_steps(self) -> list[int]:
        return self.totals[:, STEPS].astype(int).tolist()

    def take_metrics(self) -> list[Row]:
        levels, rows = levels_at(self._rules, self.progress), []
        schedules = {"temperature" if self._rules.boltzmann else "epsilon": levels.exploring}
        if self._rules.method <= SARSA:
            schedules["alpha"] = levels.alpha
        if (replay := self._replays[0]) and len(replay.tree):
            schedules["per_beta"] = levels.beta
        for run, totals in enumerate(self.totals):
            error = totals[ERRORS] / max(1, totals[UPDATES] - self.logged_updates[run])
            self.logged_updates[run], totals[ERRORS] = totals[UPDATES], 0
            row = {"updates": int(totals[UPDATES]), "td_error": float(error)} | schedules
            row |= self.scoreboard.take_metrics(run) | self.exact_metrics(run)
            rows.append(row | (self._envs[run].take_metrics(0) if self._envs else {}))
        return rows

    def summary(self, run: int) -> Row:
        counts = {"updates": int(self.totals[run, UPDATES]), "episodes": self.progress}
        return counts | {"train_return": self.scoreboard.recent_return(run)} | super().summary(run)

    def diverged(self) -> list[int]:
        return np.flatnonzero(~np.isfinite(self.totals[:, ERRORS])).tolist()

    def state_dict(self, run: int) -> State:
        state = super().state_dict(run)
        if replay := self._replays[run]:
            state["replay"] = replay._asdict()
        if self._envs:
            state["envs"] = self._envs[run].state_dict(0)
        return state

    def load_state_dict(self, run: int, state: State) -> None:
        super().load_state_dict(run, state)
        # Some envs that earlier releases sampled as models are now stepped.
        self._same_source &= bool(self._envs) == ("envs" in state)
        if self._envs and self._same_source:
            self._envs[run].load_state_dict(0, state["envs"])

    def resumed(self) -> bool:
        return self._same_source and all(env.exact() for env in self._envs)

    def close(self) -> None:
        for env in self._envs:
            env.close()
