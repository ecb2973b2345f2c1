"""The actions of one run's envs, from which their past can be played again."""

import base64
import zlib
from array import array
from typing import Any

import numpy as np

QUICK_SECONDS = 20
REPLAY_SECONDS = 600  # A longer replay could use up a requeued job's time, and every later one's.


class ActionLog:
    def __init__(self, actions: int, envs: int, keeps_all: bool) -> None:
        self._envs, self._log = envs, array(np.min_scalar_type(-actions).char)
        self._seconds = 0.0  # that the envs took over them
        self.keeps_all = keeps_all  # or else only the present episodes'

    def add(self, actions: list[int], seconds: float) -> None:
        self._log.fromlist(actions)
        self._seconds += seconds

    def is_quick_to_replay(self) -> bool:
        return self.keeps_all and self._seconds < QUICK_SECONDS

    def steps(self) -> np.ndarray:
        """A copy, as [step, env]."""
        return np.array(self._log).reshape(-1, self._envs)

    def latest(self, env: int, count: int) -> list[int]:
        return self._log[len(self._log) - count * self._envs + env :: self._envs].tolist()

    def save(self, longest_episode: int) -> dict[str, Any]:
        self.keeps_all &= self._seconds < REPLAY_SECONDS
        if not self.keeps_all:
            del self._log[: len(self._log) - longest_episode * self._envs]
        actions = base64.b64encode(zlib.compress(self._log, 1)).decode()
        return {"actions": actions, "seconds": self._seconds, "keeps_all": self.keeps_all}

    def load(self, saved: dict[str, Any]) -> None:
        self._log = array(self._log.typecode, zlib.decompress(base64.b64decode(saved["actions"])))
        self._seconds, self.keeps_all = saved["seconds"], saved["keeps_all"]

    def load_episodes(self, episodes: list[list[int]]) -> None:
        """From the actions of each env's present episode."""
        longest, self.keeps_all = max(map(len, episodes)), False
        for actions in zip(*([0] * (longest - len(some)) + some for some in episodes), strict=True):
            self._log.extend(actions)
