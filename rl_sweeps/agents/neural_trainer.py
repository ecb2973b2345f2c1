"""What every neural learner shares: envs, an agent, an optimiser, scores and evaluation."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rl_sweeps.agents.agent import Agent
from rl_sweeps.agents.averages import Averages
from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.layers import compile_kernels
from rl_sweeps.compute.loose import LooseState
from rl_sweeps.compute.optimizers import Optimizer, TorchOptimizer
from rl_sweeps.compute.separate import EachRun, one_run
from rl_sweeps.compute.streams import GlobalGenerators
from rl_sweeps.compute.weights import Weights
from rl_sweeps.envs.apart import EMULATORS, Apart
from rl_sweeps.envs.base import EnvSpec, Step, VectorEnv
from rl_sweeps.envs.episodes import Episodes, Scoreboard, play_episodes
from rl_sweeps.errors import Unpackable
from rl_sweeps.networks.shapes import is_large_image
from rl_sweeps.seeding import derive_seeds
from rl_sweeps.trainer import Row, Trainer

MAX_EVAL_ENVS = 32


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What every neural learner is handed."""

    seeds: Sequence[int]
    spec: EnvSpec
    hardware: Hardware
    budget: int
    horizon: int  # the agent steps that schedules are spread over
    num_envs: int
    eval_epsilon: float
    make_envs: Callable[[np.ndarray], VectorEnv]  # from seeds [run, env]
    make_agent: Callable[[str], Agent]  # from the purpose of its random streams
    make_optimizer: Callable[[Weights], Optimizer]
    users_classes: Sequence[type] = ()


class NeuralTrainer(Trainer):
    """A subclass builds its own parts, and then calls `_ready`."""

    METRICS: tuple[str, ...]
    STORED_AS: ClassVar[dict[str, str | None]] = {"agent": "brain", "generators": "global_stream"}

    def __init__(self, setup: Setup) -> None:
        seeds, device = setup.seeds, setup.hardware.device
        self._setup, self._hardware = setup, setup.hardware
        self.budget, self.progress, self.updates = setup.budget, 0, 0
        self.loose = LooseState(setup.users_classes, device)
        self.generators = GlobalGenerators(seeds, "training", device)
        self.agent = setup.make_agent("training")
        self.actor = self.agent.actor(setup.num_envs)
        self.optimizer = setup.make_optimizer(self.agent.weights)
        self.averages = Averages(self.METRICS, len(seeds), device)
        self.is_first = np.ones((len(seeds), setup.num_envs), bool)
        self.scoreboard = Scoreboard(len(seeds), setup.num_envs)
        self.envs = setup.make_envs(derive_seeds(seeds, "envs", setup.num_envs))

    def _ready(self, **networks: Weights) -> None:
        held = vars(self) | vars(self.agent)
        parts = {n: part for n, part in held.items() if isinstance(part, EachRun | TorchOptimizer)}
        networks["online"] = self.agent.weights
        self.loose.follow(
            [
                {name: part.only(run) for name, part in parts.items()}
                | {name: one_run(weights.network, run) for name, weights in networks.items()}
                for run in range(len(self._setup.seeds))
            ]
        )
        if self._hardware.device.type == "cpu":
            with self._hardware.in_use():
                compile_kernels(self._hardware.threads, self._setup.spec.flat_colours)

    def _captured(self, function: Callable[[], Any]) -> Captured:
        return Captured(function, self._hardware, self.agent.streams)

    def advance(self, until: int) -> None:
        with self._hardware.in_use(), self.generators.in_use():
            self._advance(until)
        self._check_apart(self.generators)

    @abstractmethod
    def _advance(self, until: int) -> None: ...

    def _check_apart(self, generators: GlobalGenerators) -> None:
        """Before anything is logged or saved, so that a mixed result never gets out."""
        if len(self._setup.seeds) == 1:
            return
        if generators.were_drawn_from():
            raise Unpackable("a part draws from the global generator of torch, numpy or `random`")
        if changed := self.loose.shared_change():
            raise Unpackable(f"a part changes {changed}, which they would share")

    def _step_envs(self, actions: np.ndarray) -> Step:
        step = self.envs.step(actions)
        self.scoreboard.count(step)
        self.is_first[:] = step.ended
        return step

    def env_steps(self) -> list[int]:
        return [self.progress] * len(self._setup.seeds)

    def take_metrics(self) -> list[Row]:
        with self._hardware.in_use():  # A large sum's rounding depends on the threads.
            return [
                {"updates": self.updates}
                | self.scoreboard.take_metrics(run)
                | self.envs.take_metrics(run)
                | averages
                | self._metrics_of_parts(run)
                for run, averages in enumerate(self.averages.take(self.updates))
            ]

    def _metrics_of_parts(self, run: int) -> Row:
        return {}

    def evaluate(self, episodes: int, purpose: str, check_in: Callable[[], None]) -> Episodes:
        setup, threads = self._setup, self._hardware.threads
        count, make_envs = min(episodes, MAX_EVAL_ENVS), setup.make_envs
        if setup.spec.in_lock_step:
            count, make_envs = min(episodes, EMULATORS), partial(Apart, make_envs, threads=threads)
        generators = GlobalGenerators(setup.seeds, purpose, self._hardware.device)
        agent = setup.make_agent(purpose)
        agent.weights.copy_from(self.agent.weights)
        actor = agent.actor(count, setup.eval_epsilon)
        # Narrowing changes the draws, so it is only for runs that are never packed.
        gains = self._hardware.device.type == "cpu" and any(map(is_large_image, setup.spec.arrays))
        narrow = actor.narrow if gains else None
        with (
            closing(make_envs(derive_seeds(setup.seeds, purpose, count))) as envs,
            self._hardware.in_use(),
            generators.in_use(),
        ):
            played = play_episodes(envs, actor, episodes, check_in, setup.budget, narrow)
        self._check_apart(generators)
        return played

    def summary(self, run: int) -> Row:
        summary = {"updates": self.updates, "train_return": self.scoreboard.recent_return(run)}
        return summary | {"hardware": self._hardware.summary()}

    def notes(self) -> list[str]:
        refusals = {"Acting": self.actor.refusal} | {
            name.strip("_").capitalize(): each.refusal
            for name, each in vars(self).items()
            if isinstance(each, Captured)
        }
        notes = [
            f"{what} was not recorded, and so ran more slowly, because {why}."
            for what, why in refusals.items()
            if why
        ]
        if self._setup.users_classes and (changed := self.loose.change_within("online")):
            notes.append(
                f"{changed} changes in training, but the target network, evaluation and the saved "
                "policy get only parameters and buffers. If they need it, use `register_buffer`."
            )
        return notes

    def policy_arrays(self, run: int) -> dict[str, np.ndarray]:
        return self.agent.weights.arrays(run)

    def start_from(self, arrays: dict[str, np.ndarray]) -> list[str]:
        own = self.policy_arrays(0)  # Another game's scenery would hide this one's sprites.
        arrays = arrays | {n: own[n] for n in arrays if n in own and ".foreground." in n}
        misfits = [self.agent.weights.load(arrays, run) for run in range(len(self._setup.seeds))]
        return misfits[0]

    def diverged(self) -> list[int]:
        lost = self.averages.totals.sum(1).isfinite().logical_not().nonzero().flatten().tolist()
        return sorted({*lost, *self.agent.weights.diverged()})

    def resumed(self) -> bool:
        restarted = self.envs.restarted()
        self.is_first |= restarted
        self.scoreboard.playing[restarted] = 0
        return self.envs.exact() and self.loose.was_restored()

    def close(self) -> None:
        self.envs.close()
