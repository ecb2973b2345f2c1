"""The global random generators, as one env sees them.

An env may draw from `np.random`, `random` or torch, or make a generator with no seed. Each env
therefore has a copy of them all, which is put in place around its calls. That is done on every
step, so the states are copied as raw memory: their `getstate` would cost more than most envs.
"""

import ctypes
import random
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from rl_sweeps.errors import UserError

Function = TypeVar("Function", bound=Callable[..., Any])
MT19937_BYTES = 625 * 4  # its 624 words, and its place among them
_entropy: Any = np.random.bit_generator  # its `randbits` seeds what is given no seed
get_bit_generator: Any = vars(np.random)["get_bit_generator"]
_python: Any = vars(random)["_inst"]
_SEED_RANDOM = random.Random.seed
_numpy = vars(np.random.mtrand)["_rand"]


def _fields(instance: object, built_in: type) -> memoryview:
    """The C fields of an instance of a built-in type."""
    header = object.__basicsize__
    memory = ctypes.c_char * (built_in.__basicsize__ - header)
    return memoryview(memory.from_address(id(instance) + header)).cast("B")


def _spare_normal_draw() -> memoryview:
    """Where `np.random` keeps the second of a pair of normal draws, found by making a pair."""
    trial = np.random.RandomState(0)
    fields = _fields(trial, np.random.RandomState)
    before = np.array(fields)
    trial.normal()
    changed = np.flatnonzero(before != fields)
    return _fields(_numpy, type(trial))[changed[0] : changed[-1] + 1]


@lru_cache(maxsize=64)
def _numpy_state(bits: Any) -> memoryview:
    if type(bits) is not np.random.MT19937:
        raise UserError("Envs need the usual np.random. Leave out np.random.set_bit_generator.")
    return memoryview((ctypes.c_char * MT19937_BYTES).from_address(bits.ctypes.state_address)).cast(
        "B"
    )


_PYTHON_STATE, _SPARE_NORMAL = _fields(_python, random.Random.__mro__[1]), _spare_normal_draw()


def _present_states(numpy: memoryview) -> tuple[Any, ...]:
    memory = numpy.tobytes(), _SPARE_NORMAL.tobytes(), _PYTHON_STATE.tobytes()
    return memory, _python.gauss_next, _entropy.randbits


def _seed_from_global(generator: random.Random, a: Any = None, version: int = 2) -> None:
    _SEED_RANDOM(generator, random.getrandbits(64) if a is None else a, version)


def _seed_new_randoms(from_global: bool) -> None:
    """Whether `random.Random()` takes its seed from the global generator, or from the system."""
    type.__setattr__(random.Random, "seed", _seed_from_global if from_global else _SEED_RANDOM)


class Generators:
    """After `install`, the global generators are these. `put_back` returns the process's own."""

    def __init__(self, names: Container[str] = ()) -> None:
        """`names` are those in the env's code. What is dear to swap is swapped only if named."""
        self._makes_random = "Random" in names
        self._torch: Any = None
        self._states = self._marks()[0]
        if "torch" in names:
            import torch

            self._torch, self._torch_state = torch.default_generator, torch.get_rng_state()

    def install(self) -> None:
        if (leaving := _holder["installed"]) is self:
            return
        numpy = _numpy_state(get_bit_generator())
        leaving._states, _holder["installed"] = _present_states(numpy), self
        memory, _python.gauss_next, _entropy.randbits = self._states
        numpy[:], _SPARE_NORMAL[:], _PYTHON_STATE[:] = memory
        if leaving._makes_random or self._makes_random:
            _seed_new_randoms(self._makes_random)
        if leaving._torch:
            leaving._swap_torch()
        if self._torch:
            self._swap_torch()

    def _swap_torch(self) -> None:
        state, self._torch_state = self._torch_state, self._torch.get_state()
        self._torch.set_state(state)

    def seed(self, seed: int) -> None:
        """It installs them. The three are one algorithm, so each takes a seed of its own."""
        self.install()
        random.seed(seed + 2**32)
        np.random.seed(random.getrandbits(32))
        _entropy.randbits = random.getrandbits
        if self._torch:
            self._torch.manual_seed(random.getrandbits(32))
        self._seeded = self._marks()

    def drew(self) -> bool:
        """Whether anything has been drawn since `seed`. It installs them."""
        self.install()
        return self._marks() != self._seeded

    def _marks(self) -> tuple[Any, ...]:
        states = _present_states(_numpy_state(get_bit_generator()))
        return states, self._torch and self._torch.get_state().numpy().tobytes()

    def save(self) -> list[Any] | None:
        """As JSON values, or None if the seed says it all."""
        if not self.drew():
            return None
        name, key, *rest = np.random.get_state()
        torch_state = self._torch and self._torch.get_state().tolist()
        return [random.getstate(), [name, np.asarray(key).tolist(), *rest], torch_state]

    def load(self, saved: list[Any]) -> None:
        (version, words, gauss), numpy_state, torch_state = saved
        self.install()
        random.setstate((version, tuple(words), gauss))
        np.random.set_state(tuple(numpy_state))
        if self._torch:
            self._torch.set_state(self._torch_state.new_tensor(torch_state))

    @contextmanager
    def making(self, seed: int) -> Iterator[None]:
        """For importing and making an env."""
        self.seed(seed)
        _seed_new_randoms(True)
        try:
            yield
            self.drew_in_making = self.drew()
        finally:
            put_back()
            _seed_new_randoms(False)


_holder = {"installed": Generators()}
put_back = _holder["installed"].install


def putting_back(function: Function) -> Function:
    """For a function that plays envs, each of which installs its generators."""

    @wraps(function)
    def wrapped(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        finally:
            put_back()

    return cast(Function, wrapped)


def is_global(generator: object) -> bool:
    return generator is _python or generator is _numpy


def reseed(generator: Any, seed: int) -> None:
    """Start a generator that an env holds on another stream."""
    if isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.state = type(generator)(seed).state
