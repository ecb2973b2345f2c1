"""Functions that check an observation against its space, and write it into a frame.

They run on every step, so each is built once for its place in the frame, and tries the usual case
first. A value that does not fit raises `Misfit`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_sweeps.envs.spaces import ARRAYS, Leaf, Part, choices

Writer = Callable[[Any], None]
FLOAT32 = np.dtype(np.float32)
MOST_KNOWN = 2**14
FEW = 16  # Python sums so many entries sooner than numpy starts to


class Misfit(Exception):
    """The message finishes the sentence "The value ..."."""


def numbers(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The value as an array of this shape. Axes of length 1 may come and go, and no others."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise Misfit("is ragged") from None
    if array.dtype.kind not in "biuf":
        raise Misfit("is not made of numbers")
    if array.shape != shape and array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise Misfit(f"has the shape {array.shape}, and not {shape}")
    return array.reshape(shape)


def _offset(value: Any, start: int, count: int) -> int:
    if type(value) is not int:
        value = int(value) if isinstance(value, np.integer) else numbers(value, ()).item()
    if not start <= value < start + count or value % 1:
        raise Misfit(f"holds {value}, which is no whole number from {start} to {start + count - 1}")
    return int(value - start)


def _offsets(space: Any) -> Callable[[Any], list[int]]:
    """How far each entry of a discrete value is from its first choice."""
    ranges = choices(space)
    if isinstance(space, spaces.Discrete):
        return lambda value: [_offset(value, *ranges[0])]

    def offsets(value: Any) -> list[int]:
        if type(value) is not tuple or len(value) != len(ranges):
            shape = (len(ranges),) if space.shape is None else space.shape
            value = numbers(value, shape).ravel().tolist()
        return [_offset(entry, *ends) for entry, ends in zip(value, ranges, strict=True)]

    return offsets


def _index_writer(space: Any, target: np.ndarray) -> Writer:
    ranges, offsets, slot = choices(space), _offsets(space), target.reshape(1).data
    known: dict[Any, int] = {}  # Looking a value up is quicker than checking it again.

    def write(value: Any) -> None:
        try:
            slot[0] = known[value]
        except (KeyError, TypeError) as error:
            index = 0
            for offset, (_, count) in zip(offsets(value), ranges, strict=True):
                index = index * count + offset
            slot[0] = index
            if type(error) is KeyError and len(known) < MOST_KNOWN:
                known[value] = index

    return write


def _one_hot_writer(space: Any, target: np.ndarray) -> Writer:
    offsets, starts = _offsets(space), np.cumsum([0, *(count for _, count in choices(space))])[:-1]

    def write(value: Any) -> None:
        hot = starts + offsets(value)
        target[:] = 0
        target[hot] = 1

    return write


def _array_writer(space: Any, flat: np.ndarray, target: np.ndarray) -> Writer:
    """`target` is a view of `flat` in the space's shape. A Box's bounds may be overstepped."""
    shape, binary = target.shape, isinstance(space, spaces.MultiBinary)
    zeros, entries = np.zeros_like(flat), flat.data

    def take(value: Any) -> np.ndarray:
        if type(value) is not np.ndarray or value.shape != shape or value.dtype.kind not in "biuf":
            value = numbers(value, shape)
        target[...] = value
        return value

    def write_floats(value: Any) -> None:
        if type(value) is np.ndarray and value.dtype is FLOAT32 and value.shape == shape:
            target[...] = value
        else:
            take(value)
        # Both are quicker than np.isfinite. Only NaN and infinity survive the zeros.
        if not math.isfinite(sum(entries) if len(entries) <= FEW else flat.dot(zeros)):
            raise Misfit("is NaN or infinite somewhere")

    def write_bytes(value: Any) -> None:
        if (value := take(value)).dtype.char not in "?B" and (target != value).any():
            raise Misfit("holds numbers that are not whole ones from 0 to 255")

    def write_flags(value: Any) -> None:
        if (value := take(value)).dtype.char != "?" and np.count_nonzero(value * (value != 1)):
            raise Misfit("holds numbers other than 0 and 1")

    return write_flags if binary else write_floats if flat.dtype == FLOAT32 else write_bytes


def _flat_writer(space: Any, target: np.ndarray) -> Writer:
    if isinstance(space, ARRAYS):
        return _array_writer(space, target, target.reshape(space.shape))
    if choices(space):
        return _one_hot_writer(space, target)

    def write(value: Any) -> None:
        if value not in space:
            raise Misfit("is outside it")
        target[:] = spaces.flatten(space, value)

    return write


def _following(leaf: Leaf, write: Writer) -> Writer:
    def follow(value: Any) -> None:
        try:
            for key in leaf.path:
                value = value[key]
        except (LookupError, TypeError):
            raise Misfit(f"has no entry '{leaf.name}'") from None
        try:
            write(value)
        except Misfit as misfit:
            raise Misfit(f"has an entry '{leaf.name}' that {misfit}") from None

    return follow if leaf.path else write


def writers(part: Part, target: np.ndarray) -> list[Writer]:
    """Each takes the whole observation, and together they fill this part's array."""
    leaf, flat = part.leaves[0], target.reshape(-1)
    if part.observation == "discrete":
        return [_following(leaf, _index_writer(leaf.space, target))]
    if part.observation == "image":
        shape = leaf.space.shape
        if part.channels_last:
            planes = flat.reshape(*shape[:-3], shape[-1], *shape[-3:-1])
            return [_following(leaf, _array_writer(leaf.space, flat, np.moveaxis(planes, -3, -1)))]
        return [_following(leaf, _flat_writer(leaf.space, flat))]
    ends = np.cumsum([spaces.flatdim(leaf.space) for leaf in part.leaves])
    pieces = zip(part.leaves, np.split(flat, ends[:-1]), strict=True)
    return [_following(leaf, _flat_writer(leaf.space, piece)) for leaf, piece in pieces]
