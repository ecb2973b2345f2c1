"""A3C (Mnih et al. 2016): A2C in several processes, which update shared weights without locks."""

import signal
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch.multiprocessing
from torch import Tensor

from rl_sweeps.agents.a2c import A2CTrainer
from rl_sweeps.agents.policy_trainer import PolicyTrainer
from rl_sweeps.compute.optimizers import build_optimizer
from rl_sweeps.config.policy_algos import A3COption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.envs.base import Step
from rl_sweeps.envs.episodes import count_episode
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.signals import STOP_SIGNALS


class Worker(A2CTrainer):
    """It acts and differentiates with its own copy of the weights, and descends on the shared."""

    def __init__(
        self, config: RunConfig, seed: int, flat: Tensor, moments: dict[str, Tensor]
    ) -> None:
        super().__init__(config, [seed], threads=1)
        self._shared = self.brain.new_weights()
        self._shared.adopt(flat)
        self.optimizer = build_optimizer(self._shared, self._algo)
        vars(self.optimizer).update(moments)
        self.brain.weights.copy_from(self._shared)
        self._ended: list[list[float]] = []

    def _learn(self) -> None:
        super()._learn()
        self.brain.weights.copy_from(self._shared)

    def _step_envs(self, actions: np.ndarray) -> Step:
        before = self.scoreboard.playing[0].copy()
        step = super()._step_envs(actions)
        for env in np.flatnonzero(step.ended[0]):
            self._ended.append([before[env, 0] + step.rewards[0, env], before[env, 1] + 1])
        return step

    def work(self, start: int, until: int) -> tuple[int, list[list[float]], list[list[float]]]:
        """The updates made, the sums of their metrics, and the episodes that ended."""
        self.progress, self.updates, self._ended = start, 0, []
        self.averages.totals.zero_()
        self.advance(until)
        return self.updates, self.averages.totals.tolist(), self._ended


def _serve(pipe: Connection, *arguments: Any) -> None:
    """The pipe closes when the parent dies, however it dies, and then this process leaves."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # Signals reach every child; the parent decides.
    try:
        worker = Worker(*arguments)
        pipe.send(None)
        while True:
            pipe.send(worker.work(*pipe.recv()))
    except (EOFError, ConnectionError):
        return
    except Exception:
        pipe.send(traceback.format_exc())


class A3CTrainer(PolicyTrainer):
    """The parent holds the shared tensors and the scores. Workers meet only between chunks."""

    _algo: A3COption

    def __init__(self, config: RunConfig, seeds: Sequence[int], threads: int) -> None:
        super().__init__(config, seeds, threads)
        self._processes: list[Any] = []
        self._pipes: list[Connection] = []

    def _start_workers(self) -> None:
        """After any checkpoint is loaded. Workers begin new episodes, with fresh seeds."""
        count, context = self._algo.workers, torch.multiprocessing.get_context("spawn")
        share = {"num_envs": self._config.num_envs // count, "steps": -(-self.budget // count)}
        config = self._config.model_copy(update=share)
        flat = self.brain.weights.flat.share_memory_()
        moments = {
            name: value.share_memory_()
            for name, value in vars(self.optimizer).items()
            if isinstance(value, Tensor) and not name.startswith("_")
        }
        for seed in derive_seeds(self._seeds, f"workers at {self.progress}", count)[0].tolist():
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, config, seed, flat, moments))
            process.start()
            theirs.close()
            self._processes.append(process)
            self._pipes.append(ours)
        self._replies()

    def _replies(self) -> list[Any]:
        try:
            replies = [pipe.recv() for pipe in self._pipes]
        except (EOFError, ConnectionError) as error:
            raise RuntimeError("An A3C worker process died.") from error
        for reply in replies:
            if isinstance(reply, str):
                raise RuntimeError(f"An A3C worker failed:\n{reply}")
        return replies

    def advance(self, until: int) -> None:
        if not self._pipes:
            self._start_workers()
        envs, count = self._config.num_envs, len(self._pipes)
        start, self.progress = self.progress, -(-until // envs) * envs
        for pipe in self._pipes:
            pipe.send((start // count, self.progress // count))
        for updates, totals, episodes in self._replies():
            self.updates += updates
            self.averages.add(torch.tensor(totals))
            for score, length in episodes:
                count_episode(self.scoreboard.tallies[0], score, length)

    def resumed(self) -> bool:
        return False

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        super().close()
