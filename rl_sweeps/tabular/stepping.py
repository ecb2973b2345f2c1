"""A table's episodes in an env that Python steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rl_sweeps.envs.episodes import count_episode
from rl_sweeps.kernels import kernel, lean_kernel
from rl_sweeps.tabular.replay import Replay
from rl_sweeps.tabular.rules import STEPS, Legal, Rules, Table, begin, levels_at, observe


@lean_kernel
def _state(table: Table, shown: np.ndarray, legal: Legal, masks: Any) -> int:
    """The state in a frame, whose mask is noted in `masks`."""
    state = shown[0]
    if state < 0 or state >= len(table.values):
        raise IndexError("The env reached a state outside the table.")
    if legal is not None:
        for action in range(len(legal) if legal.any() else 0):
            masks[state, action] = legal[action]
    return state


@kernel
def actions_in_env(
    first: np.ndarray,
    first_legal: Legal,
    reached: np.ndarray,
    legal: Legal,
    outcome: tuple[np.ndarray, np.ndarray, np.ndarray],
    masks: np.ndarray | None,
    refused_length: int,
    table: Table,
    replay: Replay | None,
    rules: Rules,
    tally: np.ndarray,
    first_episode: int,
    end_episode: int,
) -> Iterator[int]:
    """Train over these episodes, or until one is cut at the refused length.

    It yields each action, and then finds the env's answer in the first five arguments. Resuming a
    generator is far quicker than calling a kernel with so many arrays.
    """
    rewards, terminated, ended = outcome
    for episode in range(first_episode, end_episode):
        levels, state = levels_at(rules, episode), _state(table, first, first_legal, masks)
        action = begin(table, rules, levels, state, first_legal)
        score, length, over = 0.0, 0, False
        while not over:
            yield action
            score, length, over = score + rewards[0], length + 1, ended[0]
            step = _state(table, reached, legal, masks), rewards[0], terminated[0], over
            action = observe(table, replay, rules, levels, length, step, legal)
        table.totals[STEPS] += length
        if length == refused_length and not terminated[0]:
            return
        count_episode(tally, score, length)
