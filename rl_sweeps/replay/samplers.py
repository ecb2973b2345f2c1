"""Which steps an update learns from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from rl_sweeps.compute.streams import Streams
from rl_sweeps.replay.store import Store
from rl_sweeps.state import Stateful


@dataclass(frozen=True)
class SamplerContext:
    store: Store
    streams: Streams  # the only source of randomness; its device is the learner's
    items: int  # how many slots each run draws for an update
    budget: int  # the agent steps that schedules are spread over

    def only(self, run: int) -> Self:
        return replace(self, store=self.store.only(run), streams=self.streams.only(run))


class Sampler(Stateful, ABC):
    def __init__(self, context: SamplerContext) -> None:
        self._context = context

    @abstractmethod
    def sample(self) -> tuple[Tensor, Tensor]:
        """Ready slots [run, item], and the weight of each in the loss."""

    def admit(self) -> None:
        """Called after every write to the store, whose `changes()` lists what it touched."""

    def reprioritize(self, slots: Tensor, errors: Tensor) -> None:
        """Called after every update, with the size of each sampled item's error."""

    def schedule(self, env_steps: int) -> None:
        """Called before updates, to refill any tensor that changes with time."""

    def metrics(self) -> dict[str, float]:
        return {}


class UniformSampler(Sampler):
    def __init__(self, context: SamplerContext) -> None:
        super().__init__(context)
        runs = len(context.streams.generators)
        self._ones = torch.ones(runs, context.items, device=context.streams.device)

    def sample(self) -> tuple[Tensor, Tensor]:
        # float32 has too few values to cover a million slots evenly.
        fractions = self._context.streams.uniform(self._context.items, dtype=torch.float64)
        return self._context.store.ready_slots(fractions), self._ones
