"""What every neural learner shares: envs, a brain, an optimiser, scores and evaluation."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.device import Hardware, use_threads
from rl_sweeps.compute.optimizers import build_optimizer
from rl_sweeps.compute.streams import GlobalStream
from rl_sweeps.config.algos import NeuralOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.envs.base import Step
from rl_sweeps.envs.episodes import Episodes, Scoreboard, play_episodes
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.state import Stateful
from rl_sweeps.trainer import Row, Trainer

MAX_EVAL_ENVS = 32


class Averages(Stateful):
    """Running means on the learner's device, which the host reads only when a row is due."""

    def __init__(self, names: Sequence[str], runs: int, device: torch.device) -> None:
        self._names = names
        self.totals = torch.zeros(runs, len(names), device=device)
        self.taken_at = 0

    def add(self, values: Tensor) -> None:
        self.totals.add_(values)

    def take(self, updates: int) -> list[Row]:
        count, self.taken_at = updates - self.taken_at, updates
        totals = self.totals.tolist()
        self.totals.zero_()
        return [
            {name: total / count for name, total in zip(self._names, row, strict=True) if count}
            for row in totals
        ]


class NeuralTrainer(Trainer):
    METRICS: tuple[str, ...]

    def __init__(self, config: RunConfig, seeds: Sequence[int], threads: int) -> None:
        assert isinstance(config.algo, NeuralOption)
        self._config, self._algo, self._seeds, self._threads = config, config.algo, seeds, threads
        self._hardware = hardware = Hardware.of(config)
        # Small matrices gain nothing from threads, and one thread rounds the same everywhere.
        use_threads(threads if config.spec.observation == "image" else 1)
        self.budget, self.progress, self.updates = config.budget, 0, 0
        self.global_stream = GlobalStream(seeds, hardware.device)
        self.envs = config.env.build(derive_seeds(seeds, "envs", config.num_envs), threads=threads)
        self.is_first = np.ones((len(seeds), config.num_envs), bool)
        self.scoreboard = Scoreboard(len(seeds), config.num_envs)
        self.brain = config.algo.build_brain(config, seeds, "training", hardware)
        self.actor = self.brain.actor(config.num_envs, training=True)
        self.optimizer = build_optimizer(self.brain.weights, config.algo)
        self.averages = Averages(self.METRICS, len(seeds), hardware.device)

    def _step_envs(self, actions: np.ndarray) -> Step:
        step = self.envs.step(actions)
        self.scoreboard.count(step)
        self.is_first[:] = step.ended
        return step

    def env_steps(self) -> list[int]:
        return [self.progress] * len(self._seeds)

    def take_metrics(self) -> list[Row]:
        return [
            {"updates": self.updates} | self.scoreboard.take_metrics(run) | averages
            for run, averages in enumerate(self.averages.take(self.updates))
        ]

    def evaluate(self, episodes: int, purpose: str, check_in: Callable[[], None]) -> Episodes:
        config, count = self._config, min(episodes, MAX_EVAL_ENVS)
        envs = config.env.build(derive_seeds(self._seeds, purpose, count), threads=self._threads)
        on_gpu = self._hardware.device.type == "cuda"
        try:
            with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
                brain = self._algo.build_brain(config, self._seeds, purpose, self._hardware)
                brain.weights.copy_from(self.brain.weights)
                return play_episodes(envs, brain.actor(count, training=False), episodes, check_in)
        finally:
            envs.close()

    def summary(self, run: int) -> Row:
        summary = {"updates": self.updates, "train_return": self.scoreboard.recent_return(run)}
        return summary | {"hardware": self._hardware.summary()}

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        return self.brain.weights.arrays(run)

    def diverged(self) -> list[int]:
        lost = self.averages.totals.sum(1).isfinite().logical_not().nonzero().flatten().tolist()
        return sorted({*lost, *self.brain.weights.diverged()})

    def resumed(self) -> bool:
        restarted = self.envs.restarted()
        self.is_first |= restarted
        self.scoreboard.playing[restarted] = 0
        return not restarted.any()

    def close(self) -> None:
        self.envs.close()
