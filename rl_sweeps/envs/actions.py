"""An env's actions, numbered from 0, and which of those its mask allows."""

import math
from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_sweeps.envs.spaces import choices, leaves
from rl_sweeps.envs.writers import Misfit, numbers
from rl_sweeps.errors import UserError

MAX_COMBINATIONS = 4096  # each has an output of its own, and must be tried to be learned
FREE = 2  # in Gymnasium's mask for a MultiBinary: this bit may be 0 or 1


def _ranges(space: Any) -> list[tuple[int, int]]:
    return (
        [(0, 2)] * math.prod(space.shape)
        if isinstance(space, spaces.MultiBinary)
        else choices(space)
    )


def _assembled(space: Any, values: list[int]) -> Any:
    """The action that the first of these values make, which are used up."""
    if isinstance(space, spaces.Dict):
        return {key: _assembled(inner, values) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(inner, values) for inner in space)
    taken = [values.pop(0) for _ in range(math.prod(space.shape))]
    return np.array(taken, space.dtype).reshape(space.shape) if space.shape else taken[0]


def _flags(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = numbers(mask, shape)
    flags = mask.astype(bool)
    if mask.dtype != bool and np.count_nonzero(flags != mask):
        raise Misfit("holds numbers other than 0 and 1")
    return flags


def _fits(flags: Any, count: int) -> bool:
    is_row = isinstance(flags, np.ndarray | tuple | list) and len(flags) == count
    return is_row and np.isscalar(flags[0])


def _entry_flags(space: Any, mask: Any) -> list[np.ndarray]:
    """Each entry's flags, from a mask that is nested as `space.sample` takes it."""
    if mask is None:
        return [np.ones(count, bool) for leaf in leaves(space) for _, count in _ranges(leaf.space)]
    if isinstance(space, spaces.Discrete):
        return [_flags(mask, (int(space.n),))]
    if isinstance(space, spaces.MultiBinary):
        bits = numbers(mask, space.shape).ravel()
        return [np.array([bit in (0, FREE), bit in (1, FREE)]) for bit in bits]
    try:
        if isinstance(space, spaces.Dict):
            pairs = [(inner, mask[key]) for key, inner in space.items()]
        else:
            pairs = list(zip(space, mask, strict=True))
    except (LookupError, TypeError, ValueError):
        raise Misfit("does not have one mask for each entry") from None
    return [flags for pair in pairs for flags in _entry_flags(*pair)]


class Actions:
    """A compound action is one combination of its entries' choices. The last changes fastest."""

    def __init__(self, space: Any, env_name: str) -> None:
        ranges = [_ranges(leaf.space) for leaf in leaves(space)]
        if not ranges or not all(ranges):
            raise UserError(
                f"{env_name} has a continuous action space, {space}, and these methods need "
                "discrete actions. Choose another env, or add a wrapper to env.wrappers, such as "
                "{kind:gymnasium.wrappers:DiscretizeAction,bins:5}."
            )
        self.space = space
        self._starts, self._counts = zip(*(pair for some in ranges for pair in some), strict=True)
        self._single = isinstance(space, spaces.Discrete)
        self.count = math.prod(self._counts)
        if not self._single and self.count > MAX_COMBINATIONS:
            raise UserError(
                f"{env_name}'s actions, {space}, make {self.count:,} combinations, and the limit "
                f"is {MAX_COMBINATIONS:,}. Add a wrapper to env.wrappers that offers fewer."
            )

    def __call__(self, index: int) -> Any:
        if self._single:
            return index + self._starts[0]
        values = []
        for start, count in zip(self._starts[::-1], self._counts[::-1], strict=True):
            index, offset = divmod(index, count)
            values.append(start + offset)
        return _assembled(self.space, values[::-1])

    def plainly_legal(self, mask: Any) -> bytes | None:
        """A quick `legal` for the usual mask: a byte of 0 or 1 for each action, and some 1."""
        is_row = self._single and type(mask) is np.ndarray and mask.shape == self._counts
        flags = mask.tobytes() if is_row and mask.dtype.char in "?bB" else b""
        return flags if 1 in flags and not flags.strip(b"\0\1") else None

    def legal(self, mask: Any) -> np.ndarray:
        """From a flag for each action or, for compound ones, from flags for each entry."""
        counts = self._counts
        if self._single:
            return _flags(mask, counts)
        is_nested = isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
        if is_nested and len(mask) == len(counts) and all(map(_fits, mask, counts)):
            each = [_flags(flags, (count,)) for flags, count in zip(mask, counts, strict=True)]
        elif (
            isinstance(mask, dict)
            or (is_nested and isinstance(mask, tuple))
            or (isinstance(self.space, spaces.MultiBinary) and np.shape(mask) == self.space.shape)
        ):
            each = _entry_flags(self.space, mask)
        elif not is_nested and np.shape(mask) == (sum(counts),) and len(counts) > 1:
            if sum(counts) == self.count:
                raise Misfit("may be for each action or for each entry: give a tuple of masks")
            each = np.split(_flags(mask, (sum(counts),)), np.cumsum(counts[:-1]))
        else:
            return _flags(mask, counts if is_nested or np.ndim(mask) > 1 else (self.count,)).ravel()
        return reduce(np.logical_and.outer, each).ravel()
