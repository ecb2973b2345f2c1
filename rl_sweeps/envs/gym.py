"""Any Gymnasium env with discrete actions, for a pack of runs, on one core or several."""

import base64
import math
import mmap
import zlib
from array import array
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from rl_sweeps.envs.base import Step, VectorEnv
from rl_sweeps.envs.described import Described
from rl_sweeps.envs.episodes import Reports
from rl_sweeps.envs.forks import Forked, Here
from rl_sweeps.envs.team import RETIRED, Team
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.state import State

REPLAY_SECONDS = 600  # A longer replay could use up a requeued job's time, and every later one's.
QUICKEST_STEP_SECONDS = 1e-5  # what a step takes with the checks, however quick the env


def _shared_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that forked children write into too."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


class GymEnvs(VectorEnv):
    """A checkpoint holds the actions taken, and the variables that play has changed.

    To resume, each env plays its present episode again, and its variables are put back. If that
    cannot be seen to restore everything, the run's whole history is played again instead.
    """

    def __init__(
        self, env: Described, seeds: np.ndarray, threads: int, render: bool, packed: bool
    ) -> None:
        (runs, count), frame = seeds.shape, env.spec.frame
        self._env, self._seeds, self._render = env, seeds, render
        self._limit = env.spec.max_episode_steps
        self._packed = packed or runs > 1
        self._cores = min(threads, count) if env.is_slow and not env.is_isolated else 1
        frames = [_shared_zeros((runs, count, *frame.shape), frame.dtype) for _ in range(2)]
        self._step = Step(
            *frames, *(_shared_zeros(seeds.shape, kind) for kind in (float, bool, bool))
        )
        self._retired: np.ndarray | None = None
        self._exact = True
        self._restarted = np.zeros(seeds.shape, bool)
        self._last_reports: dict[tuple[int, int], dict[str, float]] = {}
        self._reports = [Reports() for _ in range(runs)]
        code = np.min_scalar_type(-env.spec.actions).char
        self._logs = [array(code) for _ in range(runs)]  # the actions, as [step, env]
        self._whole = [not env.blueprint.self_contained] * runs  # whether a log keeps all history
        self.observations = self._step.observations
        self.streams = seeds.copy()
        self.episode_seeds, self.checksums = np.zeros((2, *seeds.shape), np.int64)
        self._teams: dict[int, Forked | Here] = {}
        try:
            for run in range(runs):
                self._make_teams(run)
                self._all(run, "start")
        except BaseException:
            self.close()
            raise

    def _make_teams(self, run: int) -> None:
        env, seeds = self._env, list(enumerate(self._seeds[run].tolist()))
        team = partial(Team, env.blueprint, env.codec, Step(*(part[run] for part in self._step)))
        options = {"isolated": env.is_isolated, "render": self._render}
        shares = np.array_split(np.arange(len(seeds)), self._cores)
        builds = [partial(team, dict(seeds[some[0] : some[-1] + 1]), **options) for some in shares]
        if earlier := self._teams.pop(run, None):
            earlier.close()
        forks = env.is_isolated or self._cores > 1
        self._teams[run] = Forked(builds) if forks else Here(builds)

    def _all(self, run: int, method: str, *arguments: Any) -> list[Any]:
        return self._teams[run].call(method, *arguments)

    def step(self, actions: np.ndarray) -> Step:
        if self._retired is not None:
            actions = np.where(self._retired, RETIRED, actions)
        for run, chosen in enumerate(actions.tolist()):
            self._logs[run].fromlist(chosen)
            for ended in self._teams[run].call("step", chosen, self._limit):
                for env, reported in ended:
                    self._last_reports[run, env] = reported
                    self._reports[run].add(reported)
        return self._step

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
        if changes and not self._env.is_isolated:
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
        log, count = self._logs[run], len(saved)
        seconds = len(log) / self._cores * max(self._env.glance.step_seconds, QUICKEST_STEP_SECONDS)
        self._whole[run] &= seconds < REPLAY_SECONDS
        if not self._whole[run]:
            del log[: len(log) - count * max(record["age"] for record in saved)]
        record = {
            "envs": saved,
            "shared": self._shared_changes(run),
            "log": base64.b64encode(zlib.compress(log, 1)).decode(),
            "whole": self._whole[run],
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
        if "record" in state:
            (record,) = state["record"]
        else:
            record = self._from_format_1(state["actions"])
        saved = [
            some | {name: int(values[run, env]) for values, name in self._arrays()}
            for env, some in enumerate(record["envs"])
        ]
        log = self._logs[run] = array(
            self._logs[run].typecode, zlib.decompress(base64.b64decode(record["log"]))
        )
        self._whole[run], self._reports[run] = record["whole"], Reports(**record["reports"])
        history = np.array(log).reshape(-1, len(saved))
        exact = self._replay_episodes(run, saved, history, record["shared"])
        if not exact and record["whole"]:
            self._make_teams(run)
            exact = all(self._all(run, "replay_history", saved, history, self._limit))
            if exact:
                self._restarted[run] = False
                exact = all(self._all(run, "restore", saved, record["shared"]))
            else:
                self._replay_episodes(run, saved, history, record["shared"])
        self._all(run, "restart", self._restarted[run].tolist())
        self._whole[run] &= exact
        self._exact &= exact

    def _replay_episodes(
        self, run: int, saved: list[State], history: np.ndarray, shared: Any
    ) -> bool:
        actions = [
            history[len(history) - some["age"] :, env].tolist() for env, some in enumerate(saved)
        ]
        alike = np.concatenate(self._all(run, "replay_episodes", saved, actions, self._limit))
        self._restarted[run] = ~alike
        if shared is None:  # Format 1 kept no variables.
            return bool(alike.all()) and self._env.blueprint.self_contained
        restored = all(self._all(run, "restore", saved, shared))
        return bool(alike.all()) and restored and all(self._all(run, "sees_all"))

    def _from_format_1(self, actions: list[list[int]]) -> State:
        longest = max(map(len, actions))
        log = np.array(
            [[0] * (longest - len(some)) + some for some in actions], self._logs[0].typecode
        )
        return {
            "envs": [{"age": len(some)} for some in actions],
            "shared": None,
            "log": base64.b64encode(zlib.compress(log.T.tobytes())),
            "whole": False,
            "reports": {},
        }

    def restarted(self) -> np.ndarray:
        return self._restarted

    def exact(self) -> bool:
        return self._exact

    def render(self) -> np.ndarray:
        return self._all(0, "render")[0]

    def close(self) -> None:
        while self._teams:
            self._teams.popitem()[1].close()
