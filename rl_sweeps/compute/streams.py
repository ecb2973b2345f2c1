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
        return {self.device.type: self.generators[run].get_state().numpy().tobytes().hex()}

    def load_state_dict(self, run: int, state: State) -> None:
        generator = self.generators[run]
        if self.device.type in state:
            saved = bytearray.fromhex(state[self.device.type])
            generator.set_state(torch.frombuffer(saved, dtype=torch.uint8))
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
    return {"numpy": (name, words.tobytes(), *rest), "python": python.getstate()}


class GlobalGenerators(Stateful):
    """What torch's, numpy's and Python's global generators hold while a run's code uses them."""

    def __init__(self, seeds: Sequence[int], purpose: str, device: torch.device) -> None:
        self._torch = default_generators(device)
        self._states = [self._seeded(int(seed)) for seed in derive_seeds(seeds, purpose)[:, 0]]
        self._drawn = False

    def _seeded(self, seed: int) -> State:
        fresh = {
            n: torch.Generator(each.device).manual_seed(seed) for n, each in self._torch.items()
        }
        return _torch_state(fresh) | host_state(
            np.random.RandomState(seed % 2**32), random.Random(seed)
        )

    def _exchange(self, state: State) -> State:
        earlier = _torch_state(self._torch) | host_state()
        for name, generator in self._torch.items():
            generator.set_state(torch.frombuffer(bytearray(state[name]), dtype=torch.uint8))
        name, words, *rest = state["numpy"]
        np.random.set_state((name, np.frombuffer(words, np.uint32).tolist(), *rest))
        random.setstate(state["python"])
        return earlier

    @contextmanager
    def in_use(self, run: int = 0) -> Iterator[None]:
        callers = self._exchange(before := self._states[run])
        try:
            yield
        finally:
            self._states[run] = self._exchange(callers)
            self._drawn |= self._states[run] != before

    def were_drawn_from(self) -> bool:
        return self._drawn

    def state_dict(self, run: int) -> State:
        state = self._states[run]
        name, words, *rest = state["numpy"]
        as_text = {device: state[device].hex() for device in self._torch}
        return as_text | {"numpy": [name, words.hex(), *rest], "python": state["python"]}

    def load_state_dict(self, run: int, state: State) -> None:
        restored = self._states[run]
        restored |= {device: bytes.fromhex(state[device]) for device in self._torch.keys() & state}
        if "numpy" in state:  # Format 1 had torch's alone.
            (name, words, *rest), (version, numbers, spare) = state["numpy"], state["python"]
            restored["numpy"] = name, bytes.fromhex(words), *rest
            restored["python"] = version, tuple(numbers), spare


def _torch_state(generators: dict[str, torch.Generator]) -> State:
    return {name: each.get_state().numpy().tobytes() for name, each in generators.items()}
