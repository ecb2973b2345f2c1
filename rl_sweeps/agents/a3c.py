"""A3C (Mnih et al. 2016): A2C in several processes, which update shared weights without locks."""

import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch.multiprocessing
from torch import Tensor

from rl_sweeps.agents.a2c import A2CTrainer
from rl_sweeps.agents.neural_trainer import NeuralTrainer, Setup
from rl_sweeps.agents.policy_losses import METRICS
from rl_sweeps.compute.optimizers import MomentOptimizer
from rl_sweeps.envs.base import Step
from rl_sweeps.envs.episodes import count_episode
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.signals import STOP_SIGNALS
from rl_sweeps.trainer import Row


class Worker(A2CTrainer):
    """It acts and differentiates with its own copy of the weights, and descends on the shared."""

    def join(self, flat: Tensor, statistics: list[Tensor]) -> None:
        self._shared = self.agent.new_weights()
        self._shared.adopt(flat)
        self.optimizer = self._setup.make_optimizer(self._shared)
        for own, shared in zip(_statistics(self), statistics, strict=True):
            own.set_(shared)  # type: ignore[call-overload]
        self.agent.weights.copy_from(self._shared)
        self._ended: list[list[float]] = []

    def _learn_from_rollout(self) -> None:
        super()._learn_from_rollout()
        self.agent.weights.flat.copy_(self._shared.flat)

    def _step_envs(self, actions: np.ndarray) -> Step:
        before = self.scoreboard.playing[0].copy()
        step = super()._step_envs(actions)
        for env in np.flatnonzero(step.ended[0]):
            self._ended.append([before[env, 0] + step.rewards[0, env], before[env, 1] + 1])
        return step

    def work(self, start: int, until: int) -> tuple[Any, ...]:
        """The updates made, their metrics' sums, the episodes that ended and the envs' metrics."""
        self.progress, self.updates, self._ended = start, 0, []
        self.averages.totals.zero_()
        self.advance(until)
        return self.updates, self.averages.totals.tolist(), self._ended, self.envs.take_metrics(0)


def _statistics(trainer: NeuralTrainer) -> list[Tensor]:
    assert isinstance(trainer.optimizer, MomentOptimizer)
    return trainer.optimizer.statistics()


def _serve(pipe: Connection, make_worker: Callable[[int], Worker], seed: int, *shared: Any) -> None:
    """The pipe closes when the parent dies, however it dies, and then this process leaves."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # Signals reach every child; the parent decides.
    try:
        worker = make_worker(seed)
        worker.join(*shared)
        pipe.send(None)
        while True:
            pipe.send(worker.work(*pipe.recv()))
    except (EOFError, ConnectionError):
        return
    except Exception:
        pipe.send(traceback.format_exc())


class A3CTrainer(NeuralTrainer):
    """The parent holds the shared tensors and the scores. Workers meet only between chunks."""

    METRICS = METRICS

    def __init__(self, setup: Setup, workers: int, make_worker: Callable[[int], Worker]) -> None:
        super().__init__(setup)
        self._workers, self._make_worker = workers, make_worker
        self._reported: list[tuple[int, Row]] = []  # by the envs, each over so many episodes
        self._processes: list[Any] = []
        self._pipes: list[Connection] = []
        self._ready()

    def _start_workers(self) -> None:
        """After any checkpoint is loaded. Workers begin new episodes, with fresh seeds."""
        count, context = self._workers, torch.multiprocessing.get_context("spawn")
        flat = self.agent.weights.flat.share_memory_()
        statistics = [each.share_memory_() for each in _statistics(self)]
        for seed in derive_seeds(self._setup.seeds, f"workers at {self.progress}", count)[
            0
        ].tolist():
            ours, theirs = context.Pipe()
            process = context.Process(
                target=_serve, args=(theirs, self._make_worker, seed, flat, statistics)
            )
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

    def _advance(self, until: int) -> None:
        if not self._pipes:
            self._start_workers()
        envs, count = self._setup.num_envs, len(self._pipes)
        start, self.progress = self.progress, -(-until // envs) * envs
        for pipe in self._pipes:
            pipe.send((start // count, self.progress // count))
        for updates, totals, episodes, reported in self._replies():
            self._reported.append((len(episodes), reported))
            self.updates += updates
            self.averages.add(torch.tensor(totals))
            for score, length in episodes:
                count_episode(self.scoreboard.tallies[0], score, length)

    def take_metrics(self) -> list[Row]:
        (row,), reported, self._reported = super().take_metrics(), self._reported, []
        for name in {name for _, metrics in reported for name in metrics}:
            counts, means = zip(
                *((n, each[name]) for n, each in reported if name in each), strict=True
            )
            row[name] = float(np.average(means, weights=counts))
        return [row]

    def resumed(self) -> bool:
        return False

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        super().close()
