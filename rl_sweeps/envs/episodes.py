"""Scores of whole episodes, during training and in evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl_sweeps.envs.base import DEFAULT_TIME_LIMIT, SUCCESS, Step, VectorEnv
from rl_sweeps.kernels import kernel, lean_kernel
from rl_sweeps.state import Stateful

RECENT = 100  # episodes behind `train_return` in result.json
SHORTEST_CUT = 1000
NARROWING = 0.75  # Acting is recorded anew for fewer envs, once only this share still play.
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
class Reports:
    """Running means of what an env says of its episodes. Silence about success is a failure."""

    episodes: int = 0
    totals: dict[str, list[float]] = field(default_factory=dict)  # each metric's sum and count

    def add(self, reported: dict[str, float]) -> None:
        self.episodes += 1
        for name, value in reported.items():
            total, count = self.totals.get(name, (0.0, 0))
            self.totals[name] = [total + value, count + 1]

    def take_means(self) -> dict[str, float]:
        means = {
            name: total / episodes
            for name, (total, count) in sorted(self.totals.items())
            if (episodes := self.episodes if name == SUCCESS else count)
        }
        self.episodes, self.totals = 0, {name: [0.0, 0] for name in self.totals}
        return means


@dataclass
class Episodes:
    """What an evaluation found."""

    returns: np.ndarray  # [run, episode]
    cut: np.ndarray | None = None  # [run, episode]: ended by `step_limit`, and not by the env
    step_limit: int | None = None  # where the env has no time limit
    reported: list[dict[str, float]] | None = None  # each run's means of what the env reported

    def _scores(self, run: int) -> tuple[dict[str, Any], dict[str, float]]:
        scores: dict[str, Any] = {"eval_return": float(self.returns[run].mean())}
        if self.cut is not None:
            scores["eval_cut_episodes"] = int(self.cut[run].sum())
        return scores, self.reported[run] if self.reported else {}

    def metrics(self, run: int) -> dict[str, Any]:
        scores, reported = self._scores(run)
        return scores | {f"eval_{name}": value for name, value in reported.items()}

    def summary(self, run: int) -> dict[str, Any]:
        scores, reported = self._scores(run)
        limit = {"eval_step_limit": self.step_limit} if self.step_limit else {}
        return scores | reported | limit | {"eval_returns": self.returns[run].tolist()}


def step_limit(episodes: int, training_steps: int) -> int:
    """Where to cut the episodes of an env with no time limit: evaluation should not cost more than
    training did, and a clock may not decide, since the score would then depend on the machine.
    """
    return min(max(training_steps // max(episodes, 50), SHORTEST_CUT), DEFAULT_TIME_LIMIT)


def play_episodes(
    envs: VectorEnv,
    act: Callable[[np.ndarray, np.ndarray], np.ndarray],
    episodes: int,
    check_in: Callable[[], None],
    training_steps: int = 500_000,
    narrow: Callable[[np.ndarray], None] | None = None,
) -> Episodes:
    """Those of `act(observations, is_first)`.

    Each env plays a fixed share: taking the first episodes to end would favour short ones.
    `narrow(kept)` tells `act` that of the envs that it has been shown, only these will follow.
    """
    runs, count = envs.observations.shape[:2]
    limit = step_limit(episodes, training_steps)
    endless = envs.cut_endless(limit)
    returns, cut = np.zeros((runs, episodes)), np.zeros((runs, episodes), bool)
    reports = [Reports() for _ in range(runs)]
    playing = np.tile(np.arange(count), (runs, 1))  # the number of each env's episode
    scores, began = np.zeros(playing.shape), np.zeros(playing.shape, np.int64)
    first, moment, left = np.ones(playing.shape, bool), 0, returns.size
    actions = np.zeros(playing.shape, np.int64)
    shown: Any = slice(None)
    while left:
        check_in()
        actions[:, shown] = act(envs.observations[:, shown], first[:, shown])
        step = envs.step(actions)
        scores += step.rewards
        first, moment = step.ended, moment + 1
        for run, env in zip(*first.nonzero(), strict=True):
            if (episode := playing[run, env]) < episodes:
                returns[run, episode], left = scores[run, env], left - 1
                cut[run, episode] = (
                    moment - began[run, env] >= limit and not step.terminated[run, env]
                )
                reports[run].add(envs.reported(run, env))
                scores[run, env], began[run, env], playing[run, env] = 0, moment, episode + count
                if episode + count >= episodes:
                    envs.retire(playing >= episodes)
                    kept = playing.min(0) < episodes
                    if narrow and 0 < kept[shown].mean() <= NARROWING:
                        narrow(kept[shown])
                        shown = kept
    reported = [some.take_means() for some in reports]
    return (
        Episodes(returns, cut, limit, reported) if endless else Episodes(returns, reported=reported)
    )
