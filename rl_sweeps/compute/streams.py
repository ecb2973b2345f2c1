"""Random numbers, from generators that each belong to one run."""

import copy
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.seeding import derive_seeds
from rl_sweeps.state import State, Stateful


def _as_text(state: Tensor) -> str:
    return state.numpy().tobytes().hex()


def _as_state(text: str) -> Tensor:
    return torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)


class Streams(Stateful):
    """Draws have a leading run axis, and a run's draws do not depend on its companions."""

    def __init__(self, seeds: Sequence[int], purpose: str, device: torch.device) -> None:
        self.seeds, self.device = list(seeds), device
        self.generators = [
            torch.Generator(device).manual_seed(int(seed))
            for seed in derive_seeds(seeds, purpose)[:, 0]
        ]

    def only(self, run: int) -> Self:
        alone = copy.copy(self)
        alone.seeds, alone.generators = [self.seeds[run]], [self.generators[run]]
        return alone

    @property
    def streams(self) -> Self:
        """So that these serve as the context of a part that needs no other."""
        return self

    def matching(self, other: "Streams") -> Self:
        """Those of the same runs as `other`, which has all of them or one."""
        return self if other.seeds == self.seeds else self.only(self.seeds.index(other.seeds[0]))

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        draws = torch.empty(len(self.generators), *shape, dtype=dtype, device=self.device)
        for row, generator in zip(draws, self.generators, strict=True):
            row.uniform_(generator=generator)
        return draws

    def normal(self, *shape: int) -> Tensor:
        draws = torch.empty(len(self.generators), *shape, device=self.device)
        for row, generator in zip(draws, self.generators, strict=True):
            row.normal_(generator=generator)
        return draws

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """For draws that only some runs need, and that must not disturb the others."""
        states = [generator.get_state() for generator in self.generators]
        yield
        for generator, state in zip(self.generators, states, strict=True):
            generator.set_state(state)

    def state_dict(self, run: int) -> State:
        return {self.device.type: _as_text(self.generators[run].get_state())}

    def load_state_dict(self, run: int, state: State) -> None:
        generator = self.generators[run]
        if self.device.type in state:
            generator.set_state(_as_state(state[self.device.type]))
        else:  # The run moved between CPU and GPU, whose generators differ: start a new stream.
            generator.manual_seed(int(derive_seeds([generator.initial_seed()], str(state))[0, 0]))


def default_generators(device: torch.device) -> dict[str, torch.Generator]:
    """Those that torch draws from when it is given none, by their device's type."""
    if device.type != "cuda":
        return {"cpu": torch.default_generator}
    torch.cuda.init()
    return {"cpu": torch.default_generator, "cuda": torch.cuda.default_generators[device.index]}


def host_state(numpy: Any = np.random, python: Any = random) -> State:
    """Of `np.random` and `random`, as plain data."""
    name, words, *rest = numpy.get_state()
    return {"numpy": [name, words.tolist(), *rest], "python": python.getstate()}


class GlobalGenerators(Stateful):
    """What torch's, numpy's and Python's global generators hold while a run's code uses them."""

    def __init__(self, seeds: Sequence[int], purpose: str, device: torch.device) -> None:
        self._torch = default_generators(device)
        self._states = [self._seeded(int(seed)) for seed in derive_seeds(seeds, purpose)[:, 0]]
        self._drawn = False

    def _seeded(self, seed: int) -> State:
        fresh = {name: torch.Generator(each.device) for name, each in self._torch.items()}
        state = {name: _as_text(each.manual_seed(seed).get_state()) for name, each in fresh.items()}
        return state | host_state(np.random.RandomState(seed % 2**32), random.Random(seed))

    def _get(self) -> State:
        return {n: _as_text(each.get_state()) for n, each in self._torch.items()} | host_state()

    def _set(self, state: State) -> None:
        for name, generator in self._torch.items():
            generator.set_state(_as_state(state[name]))
        np.random.set_state(tuple(state["numpy"]))
        version, words, spare = state["python"]
        random.setstate((version, tuple(words), spare))

    @contextmanager
    def in_use(self, run: int = 0) -> Iterator[None]:
        callers = self._get()
        self._set(self._states[run])
        before = self._get()
        try:
            yield
        finally:
            self._states[run] = self._get()
            self._drawn |= self._states[run] != before
            self._set(callers)

    def were_drawn_from(self) -> bool:
        return self._drawn

    def state_dict(self, run: int) -> State:
        return dict(self._states[run])

    def load_state_dict(self, run: int, state: State) -> None:
        self._states[run] |= state
