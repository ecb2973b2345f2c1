"""The envs of an evaluation, in which those that have played their share cost nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rl_sweeps.envs.base import Step, VectorEnv
from rl_sweeps.interpreter import allowed_cores

# Loading an emulator takes as long as 500 of its steps, but fewer would make acting inefficient.
# The number decides which games are played, so it does not follow the cores.
EMULATORS = 10


class Apart(VectorEnv):
    """Envs that could only step all together, each built as a vector env of its own."""

    def __init__(
        self, build: Callable[[np.ndarray], VectorEnv], seeds: np.ndarray, threads: int
    ) -> None:
        with ThreadPoolExecutor(threads) as pool:
            self._envs = list(pool.map(build, seeds.T[..., None]))
        self._playing = list(range(len(self._envs)))
        # Each has a thread of its own, and cores that were not allotted are to be left alone.
        self._at_once = threads + 1 if threads < allowed_cores() else len(self._envs)
        self.observations = np.concatenate([env.observations for env in self._envs], axis=1)
        self._step = Step.around(self.observations)

    def step(self, actions: np.ndarray) -> Step:
        calls = [(self._envs[env], actions[:, env : env + 1]) for env in self._playing]
        for env, action in calls[: self._at_once]:
            env.start_step(action)
        self._step.ended[:] = False
        for place, (env, action) in enumerate(calls):
            step = env.step(action)
            for later, its_action in calls[place + self._at_once :][:1]:
                later.start_step(its_action)
            for whole, part in zip(self._step, step, strict=True):
                whole[:, self._playing[place]] = part[:, 0]
        return self._step

    def retire(self, finished: np.ndarray) -> None:
        self._playing = np.flatnonzero(~finished.all(0)).tolist()

    def close(self) -> None:
        for env in self._envs:
            env.close()
