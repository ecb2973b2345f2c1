"""Finite MDPs whose model is published: the model as arrays, and envs that sample from it."""

from typing import NamedTuple

import numpy as np

from rl_sweeps.envs.base import EnvSpec, Step, VectorEnv
from rl_sweeps.kernels import lean_kernel
from rl_sweeps.seeding import uniform


class Model(NamedTuple):
    """Pair `state * actions + action` has the outcomes `offsets[pair] : offsets[pair + 1]`."""

    actions: int
    offsets: np.ndarray
    probabilities: np.ndarray
    cumulative: np.ndarray  # within each pair
    successors: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    start: np.ndarray  # the probability of starting in each state
    start_states: np.ndarray  # those where it is positive
    start_cumulative: np.ndarray
    legal: np.ndarray  # [state, action]

    @classmethod
    def of(cls, pairs: list[list[tuple]], start: np.ndarray, legal: np.ndarray) -> "Model":
        """From each pair's outcomes, as (probability, successor, reward, terminal)."""
        pairs = [[outcome for outcome in outcomes if outcome[0] > 0] for outcomes in pairs]
        counts = [len(outcomes) for outcomes in pairs]
        offsets = np.cumsum([0, *counts])
        columns = np.array([outcome for outcomes in pairs for outcome in outcomes], float).T
        chances, successors, rewards, terminal = columns.copy()
        totals = np.cumsum(chances)
        cumulative = totals - np.repeat((totals - chances)[offsets[:-1]], counts)
        outcomes = chances, cumulative, successors.astype(np.int64), rewards, terminal.astype(bool)
        starts = start, np.flatnonzero(start), start[start > 0].cumsum()
        return cls(legal.shape[1], offsets, *outcomes, *starts, legal)


@lean_kernel
def draw_start(model: Model, streams: np.ndarray, stream: int) -> int:
    draw, low, high = uniform(streams, stream), 0, len(model.start_states) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if model.start_cumulative[middle] <= draw else (low, middle)
    return model.start_states[low]


@lean_kernel
def draw_step(
    model: Model, state: int, action: int, streams: np.ndarray, stream: int
) -> tuple[int, float, bool]:
    """The next state, the reward and whether the episode terminated."""
    pair, draw = np.uint64(state * model.actions + action), uniform(streams, stream)
    first, last = np.uint64(model.offsets[pair]), np.uint64(model.offsets[pair + np.uint64(1)] - 1)
    outcome = first
    for index in range(first, last):  # Counting has no branch to mispredict.
        outcome += np.uint64(model.cumulative[index] <= draw)
    return model.successors[outcome], model.rewards[outcome], model.terminal[outcome]


@lean_kernel
def _step(
    model: Model,
    limit: int,
    ages: np.ndarray,
    streams: np.ndarray,
    actions: np.ndarray,
    step: Step,
) -> None:
    for run, env in np.ndindex(actions.shape):
        state, action = int(step.observations[run, env]), int(actions[run, env])
        state, reward, over = draw_step(model, state, action, streams[run], env)
        ages[run, env] += 1
        step.reached[run, env], step.rewards[run, env] = state, reward
        step.terminated[run, env], step.ended[run, env] = over, over or ages[run, env] >= limit
        if step.ended[run, env]:
            state, ages[run, env] = draw_start(model, streams[run], env), 0
        step.observations[run, env] = state


class FiniteEnvs(VectorEnv):
    def __init__(self, model: Model, spec: EnvSpec, seeds: np.ndarray) -> None:
        self._model, self._limit, self._endless = model, spec.max_episode_steps, spec.endless
        self.streams = seeds.copy()
        self.ages = np.zeros(seeds.shape, np.int64)
        self.observations = np.zeros(seeds.shape, np.int64)
        self._step = Step.around(self.observations)
        for run, env in np.ndindex(seeds.shape):
            self.observations[run, env] = draw_start(model, self.streams[run], env)

    def step(self, actions: np.ndarray) -> Step:
        _step(self._model, self._limit, self.ages, self.streams, actions, self._step)
        return self._step

    def cut_endless(self, steps: int) -> bool:
        self._limit = steps if self._endless else self._limit
        return self._endless
