"""Monte Carlo, Q-learning and SARSA as runs, over a model or through Gymnasium."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np

from rl_sweeps.envs.episodes import Scoreboard, count_episode
from rl_sweeps.errors import UserError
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
    begin,
    levels_at,
    observe,
    play_on_model,
)
from rl_sweeps.tabular.table_trainer import TableTrainer
from rl_sweeps.tabular.world import World
from rl_sweeps.trainer import Row


def _compiled(kernel: Any, *examples: Any) -> Callable[..., Any]:
    """The kernel for such arguments. Finding their types anew would cost more than a step."""
    return kernel.compile(tuple(map(numba.typeof, examples)))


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
        self._compile()

    def _compile(self) -> None:
        """Now, outside the training time."""
        if self._world.model:
            self.advance(0)
            return
        table, replay, rules = self._tables[0], self._replays[0], self._rules
        levels, legal = levels_at(rules, 0), None if self.legal is None else self.legal[0, 0]
        self._levels_at = _compiled(levels_at, rules, 0)
        self._begin = _compiled(begin, table, rules, levels, 0, legal)
        outcome = 0, 0.0, False, False
        self._observe = _compiled(observe, table, replay, rules, levels, 0, outcome, legal)

    def advance(self, until: int) -> None:
        world, model = self._world, self._world.model
        for run, tally in enumerate(self.scoreboard.tallies):
            if model is None:
                for episode in range(self.progress, until):
                    count_episode(tally, *self._play_in_env(run, episode))
                continue
            play = partial(play_on_model, model, world.legal_in(model), world.shows, self._limit)
            learner = self._tables[run], self._replays[run], self._rules
            world.refuse_endless(play(*learner, tally, self.progress, until))
        self.progress = until

    def _play_in_env(self, run: int, episode: int) -> tuple[float, int]:
        """Learn from one episode, and return its score and length."""
        env, table, replay = self._envs[run], self._tables[run], self._replays[run]
        rules, levels = self._rules, self._levels_at(self._rules, episode)
        actions = np.zeros((1, 1), np.int64)
        actions[0, 0] = self._begin(table, rules, levels, *self._read(run, env.observations))
        score = 0.0
        for length in range(1, self._limit + 1):
            step = env.step(actions)
            reward, ended = step.rewards.item(), step.ended.item()
            terminated = step.terminated.item()
            score += reward
            state, legal = self._read(run, step.reached)
            outcome = state, reward, terminated, ended
            actions[0, 0] = self._observe(table, replay, rules, levels, length, outcome, legal)
            if ended:
                self.totals[run, STEPS] += length
                self._world.refuse_endless(length == self._limit and not terminated)
                return score, length
        raise UserError(f"The env played on past its own limit of {self._limit:,} steps.")

    def _read(self, run: int, frames: np.ndarray) -> tuple[int, np.ndarray | None]:
        state, legal = self._world.read(frames[0, 0])
        if self.legal is not None and legal is not None and legal.any():
            self.legal[run, state] = legal
        return state, legal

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
