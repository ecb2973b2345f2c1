"""The global random generators, as one env sees them.

An env may draw from `np.random`, `random` or torch, or make a generator with no seed. Each env
therefore has a copy of them all, which is put in place around its calls. That is done on every
step, so the states are copied as raw memory: their `getstate` would cost more than most envs.
"""

import ctypes
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_entropy: Any = np.random.bit_generator  # its `randbits` seeds what is given no seed
_python: Any = vars(random)["_inst"]


def _fields(instance: object, built_in: type) -> memoryview:
    """The C fields of an instance of a built-in type."""
    header = object.__basicsize__
    memory = ctypes.c_char * (built_in.__basicsize__ - header)
    return memoryview(memory.from_address(id(instance) + header)).cast("B")


_PYTHON_STATE = _fields(_python, random.Random.__mro__[1])
_NUMPY_STATE = _fields(vars(np.random.mtrand)["_rand"], np.random.RandomState)


class Generators:
    """Inside `with`, the global generators are these. Outside, the process's own are untouched."""

    def __init__(self, with_torch: bool = False) -> None:
        self._numpy = np.random.MT19937(0)
        self._python, self._gauss = bytearray(_PYTHON_STATE), None
        self._torch: Any = None
        if with_torch:
            import torch

            self._torch, self._torch_state = torch.default_generator, torch.get_rng_state()

    def seed(self, seed: int) -> None:
        """Call it inside `with`. The three are one algorithm, so each takes a seed of its own."""
        random.seed(seed + 2**32)
        np.random.seed(random.getrandbits(32))
        if self._torch:
            self._torch.manual_seed(random.getrandbits(32))

    def __enter__(self) -> None:
        self._theirs = (
            np.random.get_bit_generator(),
            _NUMPY_STATE.tobytes(),  # which holds the second of a pair of normal draws
            _PYTHON_STATE.tobytes(),
            _python.gauss_next,
            _entropy.randbits,
        )
        np.random.set_bit_generator(self._numpy)
        _PYTHON_STATE[:], _python.gauss_next = self._python, self._gauss
        _entropy.randbits = random.getrandbits
        if self._torch:
            self._swap_torch()

    def __exit__(self, *_: object) -> None:
        self._python[:], self._gauss = _PYTHON_STATE, _python.gauss_next
        np.random.set_bit_generator(self._theirs[0])
        _, _NUMPY_STATE[:], _PYTHON_STATE[:], _python.gauss_next, _entropy.randbits = self._theirs
        if self._torch:
            self._swap_torch()

    def _swap_torch(self) -> None:
        state, self._torch_state = self._torch_state, self._torch.get_state()
        self._torch.set_state(state)

    @contextmanager
    def making(self, seed: int) -> Iterator[None]:
        """For importing and making an env, which is also when it would call `random.Random()`."""
        seed_of: Any = random.Random.seed

        def seed_from_ours(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed_of(generator, random.getrandbits(64) if a is None else a, version)

        with self:
            self.seed(seed)
            before = self._next_draws()
            random.Random.seed = seed_from_ours  # type: ignore[method-assign, assignment]
            try:
                self.seed(seed)
                yield
            finally:
                random.Random.seed = seed_of  # type: ignore[method-assign]
            self.drew = self._next_draws() != before

    @staticmethod
    def _next_draws() -> tuple[float, float]:
        return random.random(), np.random.random()


def reseed(generator: Any, seed: int) -> None:
    """Start a generator that an env holds on another stream."""
    if isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.state = type(generator)(seed).state
