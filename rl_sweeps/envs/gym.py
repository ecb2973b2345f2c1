"""Any Gymnasium env with discrete actions, for a pack of runs, on one core or several."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from rl_sweeps.envs.action_log import ActionLog
from rl_sweeps.envs.base import Step, VectorEnv
from rl_sweeps.envs.described import Described
from rl_sweeps.envs.episodes import Reports
from rl_sweeps.envs.forks import Forked, Here
from rl_sweeps.envs.team import RETIRED, Team
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.state import State


def _shared_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that forked children write into too."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


class GymEnvs(VectorEnv):
    """A checkpoint holds the actions taken, and the variables that play has changed.

    To resume, the run's whole history is played again if that is quick. Otherwise each env plays
    its present episode again, and its variables are put back. If that cannot be seen to restore
    everything, the history is played after all, or past `REPLAY_SECONDS` the variables alone serve.
    """

    def __init__(
        self, env: Described, seeds: np.ndarray, threads: int, render: bool, packed: bool
    ) -> None:
        (runs, count), frame = seeds.shape, env.spec.frame
        self._env, self._seeds, self._render = env, seeds, render
        self._limit = env.spec.max_episode_steps
        self._packed = packed or runs > 1
        self._cores = min(threads, count) if env.is_slow and not env.shares_state else 1
        frames = [_shared_zeros((runs, count, *frame.shape), frame.dtype) for _ in range(2)]
        self._step = Step(
            *frames, *(_shared_zeros(seeds.shape, kind) for kind in (float, bool, bool))
        )
        self._retired: np.ndarray | None = None
        self._exact = True
        self._restarted = np.zeros(seeds.shape, bool)
        self._last_reports: dict[tuple[int, int], dict[str, float]] = {}
        self._reports = [Reports() for _ in range(runs)]
        keeps_all = not env.blueprint.self_contained
        self._logs = [ActionLog(env.spec.actions, count, keeps_all) for _ in range(runs)]
        self.observations = self._step.observations
        self.streams = seeds.copy()
        self.episode_seeds, self.checksums = np.zeros((2, *seeds.shape), np.int64)
        self._teams: dict[int, Forked | Here] = {}
        try:
            for run in range(runs):
                self._make_teams(run)
        except BaseException:
            self.close()
            raise

    def _make_teams(self, run: int) -> None:
        env, seeds = self._env, list(enumerate(self._seeds[run].tolist()))
        team = partial(Team, env.blueprint, env.codec, Step(*(part[run] for part in self._step)))
        options = {"shares_state": env.shares_state, "render": self._render}
        shares = np.array_split(np.arange(len(seeds)), self._cores)
        builds = [partial(team, dict(seeds[some[0] : some[-1] + 1]), **options) for some in shares]
        if earlier := self._teams.pop(run, None):
            earlier.close()
        forks = self._cores > 1 or env.needs_fork(self._packed)
        self._apart = forks and self._cores == 1  # whether the run has one process to itself
        self._teams[run] = Forked(builds) if forks else Here(builds)
        self._all(run, "start")

    def _all(self, run: int, method: str, *arguments: Any) -> list[Any]:
        return self._teams[run].call(method, *arguments)

    def step(self, actions: np.ndarray) -> Step:
        if self._retired is not None:
            actions = np.where(self._retired, RETIRED, actions)
        for run, chosen in enumerate(actions.tolist()):
            started = perf_counter()
            replies = self._teams[run].call("step", chosen, self._limit)
            self._logs[run].add(chosen, perf_counter() - started)
            for ended in replies:
                for env, reported in ended:
                    self._last_reports[run, env] = reported
                    self._reports[run].add(reported)
        return self._step

    @property
    def latest(self) -> Step:
        """The arrays that every step fills."""
        return self._step

    def follow(self, actions: Iterator[int]) -> None:
        """`step` a lone env by each action. Choosing them must not draw on global generators."""
        if isinstance(self._teams[0], Forked):
            for action in actions:
                self.step(np.array([[action]]))
            return
        started = perf_counter()
        ((taken, ended),) = self._all(0, "follow", actions, self._limit)
        self._logs[0].add(taken, perf_counter() - started)
        for _, reported in ended:
            self._reports[0].add(reported)

    def cut_endless(self, steps: int) -> bool:
        self._limit = steps if self._env.spec.endless else self._limit
        return self._env.spec.endless

    def retire(self, finished: np.ndarray) -> None:
        self._retired = finished

    def reported(self, run: int, env: int) -> dict[str, float]:
        return self._last_reports[run, env]

    def take_metrics(self, run: int) -> dict[str, float]:
        if not run and (self._packed or self._cores > 1):
            self._shared_changes(run)
        return self._reports[run].take_means()

    def _shared_changes(self, run: int) -> dict[str, str | None]:
        """They may come later than the survey looked, and must then touch no other run's result."""
        changes = {
            path: text for some in self._all(run, "shared_changes") for path, text in some.items()
        }
        if changes and not self._apart:
            cause = (
                f"{self._env.blueprint.name} changed {next(iter(changes))}, which its envs share"
            )
            if self._cores > 1:
                raise UserError(f"{cause}, so they must be in one process. Set env.isolate=true.")
            if self._packed:
                raise Unpackable(cause)
        return changes

    def state_dict(self, run: int) -> State:
        saved = [record for records in self._all(run, "save") for record in records]
        for values, name in self._arrays():
            values[run] = [record.pop(name) for record in saved]
        record = {
            "envs": saved,
            "shared": self._shared_changes(run),
            "log": self._logs[run].save(max(record["age"] for record in saved)),
            "reports": asdict(self._reports[run]),
        }
        return super().state_dict(run) | {"record": [record]}

    def _arrays(self) -> list[tuple[np.ndarray, str]]:
        return [
            (self.streams, "stream"),
            (self.episode_seeds, "seed"),
            (self.checksums, "checksum"),
        ]

    def load_state_dict(self, run: int, state: State) -> None:
        log = self._logs[run]
        if "record" in state:
            (record,) = state["record"]
            log.load(record["log"])
            self._reports[run] = Reports(**record["reports"])
        else:  # Format 1 kept the present episodes' actions, and no variables.
            record = {"envs": [{"age": len(some)} for some in state["actions"]]}
            log.load_episodes(state["actions"])
        saved = [
            some | {name: int(values[run, env]) for values, name in self._arrays()}
            for env, some in enumerate(record["envs"])
        ]
        if "shared" in record:
            exact = self._resume(run, saved, record["shared"])
        else:
            exact = self._replay_episodes(run, saved) and self._env.blueprint.self_contained
        self._all(run, "restart", self._restarted[run].tolist())
        log.keeps_all &= exact
        self._exact &= exact

    def _replay_episodes(self, run: int, saved: list[State]) -> bool:
        actions = [self._logs[run].latest(env, some["age"]) for env, some in enumerate(saved)]
        alike = np.concatenate(self._all(run, "replay_episodes", saved, actions, self._limit))
        self._restarted[run] = ~alike
        return bool(alike.all())

    def _resume(self, run: int, saved: list[State], shared: State) -> bool:
        log, frames = self._logs[run], self.observations[run].copy()

        def restore() -> bool:
            return all(self._all(run, "restore", saved, shared))

        def from_variables() -> tuple[bool, bool]:
            alike = self._replay_episodes(run, saved)
            seen = restore() and all(self._all(run, "sees_all")) and not self._env.hides_state
            return alike, seen

        if not log.is_quick_to_replay():
            alike, complete = from_variables()
            if alike and complete:
                return True
            if not log.keeps_all:
                if (
                    complete
                    and not self._env.blueprint.self_contained
                    and self._env.repeats_itself()
                ):
                    self._all(run, "load_players", saved)
                    self.observations[run], self._restarted[run] = frames, False
                    return True
                return False
            self._make_teams(run)
        if all(self._all(run, "replay_history", saved, log.steps(), self._limit)):
            self._restarted[run] = False
            return restore()
        from_variables()
        return False

    def restarted(self) -> np.ndarray:
        return self._restarted

    def exact(self) -> bool:
        return self._exact

    def render(self) -> np.ndarray:
        return self._all(0, "render")[0]

    def close(self) -> None:
        while self._teams:
            self._teams.popitem()[1].close()
