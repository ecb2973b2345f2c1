"""Scores of whole episodes, during training and in evaluation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_sweeps.envs.base import Step, VectorEnv
from rl_sweeps.kernels import kernel, lean_kernel
from rl_sweeps.state import Stateful

RECENT = 100  # episodes behind `train_return` in result.json
TALLY_SIZE = 4 + RECENT
EPISODES, NEW_EPISODES, NEW_RETURN, NEW_LENGTH, FIRST_RECENT = range(5)


@lean_kernel
def count_episode(tally: np.ndarray, score: float, length: float) -> None:
    """Add a finished episode to one run's tally."""
    tally[FIRST_RECENT + int(tally[EPISODES]) % RECENT] = score
    tally[EPISODES] += 1
    tally[NEW_EPISODES] += 1
    tally[NEW_RETURN] += score
    tally[NEW_LENGTH] += length


@kernel
def _count_step(
    tallies: np.ndarray, playing: np.ndarray, rewards: np.ndarray, ended: np.ndarray
) -> None:
    for run, env in np.ndindex(rewards.shape):
        playing[run, env, 0] += rewards[run, env]
        playing[run, env, 1] += 1
        if ended[run, env]:
            count_episode(tallies[run], playing[run, env, 0], playing[run, env, 1])
            playing[run, env] = 0


class Scoreboard(Stateful):
    """Raw returns and lengths of the training episodes."""

    def __init__(self, runs: int, envs: int) -> None:
        self.tallies = np.zeros((runs, TALLY_SIZE))
        self.playing = np.zeros((runs, envs, 2))  # the return and length so far

    def count(self, step: Step) -> None:
        _count_step(self.tallies, self.playing, step.rewards, step.ended)

    def take_metrics(self, run: int) -> dict[str, float]:
        """Means over the episodes that ended since the last call, if any did."""
        tally = self.tallies[run]
        metrics: dict[str, float] = {"episodes": int(tally[EPISODES])}
        if tally[NEW_EPISODES]:
            metrics["train_return"] = float(tally[NEW_RETURN] / tally[NEW_EPISODES])
            metrics["episode_length"] = float(tally[NEW_LENGTH] / tally[NEW_EPISODES])
        tally[NEW_EPISODES:FIRST_RECENT] = 0
        return metrics

    def recent_return(self, run: int) -> float | None:
        recent = self.tallies[run, FIRST_RECENT:][: int(self.tallies[run, EPISODES])]
        return float(recent.mean()) if len(recent) else None


@dataclass
class Episodes:
    """What an evaluation found."""

    returns: np.ndarray  # [run, episode]

    def metrics(self, run: int) -> dict[str, Any]:
        return {"eval_return": float(self.returns[run].mean())}

    def summary(self, run: int) -> dict[str, Any]:
        return self.metrics(run) | {"eval_returns": self.returns[run].tolist()}


def play_episodes(
    envs: VectorEnv,
    act: Callable[[np.ndarray, np.ndarray], np.ndarray],
    episodes: int,
    check_in: Callable[[], None],
) -> Episodes:
    """Those of `act(observations, is_first)`.

    Each env plays a fixed share: taking the first episodes to end would favour short ones.
    """
    runs, count = envs.observations.shape[:2]
    shares = np.bincount(np.arange(episodes) % count, minlength=count)
    returns = np.zeros((runs, shares.max() + 1, count))
    played = np.zeros((runs, count), np.int64)
    run_index, env_index = np.indices(played.shape)
    first = np.ones(played.shape, bool)
    while (playing := played < shares).any():
        check_in()
        step = envs.step(act(envs.observations, first))
        returns[run_index, played, env_index] += np.where(playing, step.rewards, 0)
        played += step.ended & playing
        first = step.ended
    return Episodes(returns.reshape(runs, -1)[:, :episodes])
