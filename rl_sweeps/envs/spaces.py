"""How a Gymnasium observation space becomes vectors, images and state indices."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rl_sweeps.envs.frames import Range
from rl_sweeps.errors import UserError

MAX_COLOURS = 4
MAX_JOINT_STATES = 100_000
SMALLEST_GREY_SIDE = 32  # a smaller matrix of floats is more likely a table of features
UNBOUNDED = 1e6  # envs often write "no bound" as the largest float
ARRAYS = (spaces.Box, spaces.MultiBinary)


class Leaf(NamedTuple):
    """A space, and the keys that lead to its value in an observation."""

    path: tuple[Any, ...]
    space: Any

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


class Part(NamedTuple):
    """One array that a learner sees, and the leaves that fill it."""

    observation: Any  # as in `Observed`
    shape: tuple[int, ...]
    dtype: str
    leaves: tuple[Leaf, ...]
    channels_last: bool = False

    @property
    def states(self) -> int | None:
        if self.observation != "discrete":
            return None
        return math.prod(count for _, count in choices(self.leaves[0].space))

    def declared(self) -> np.ndarray:
        """The low and the high bounds: of each entry of a vector, or once for an image."""
        boxes: list[Any] = [spaces.flatten_space(leaf.space) for leaf in self.leaves]
        both = np.concatenate([np.array([box.low, box.high], np.float64) for box in boxes], axis=1)
        return np.array([[both.min()], [both.max()]]) if self.observation == "image" else both

    def bounds(self) -> Range | None:
        if self.observation == "discrete" or np.abs(both := self.declared()).max() >= UNBOUNDED:
            return None
        return tuple(both[0].tolist()), tuple(both[1].tolist())


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield Leaf(path, space)
        return
    for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from leaves(inner, (*path, key))


def choices(space: Any) -> list[tuple[int, int]]:
    """The first value and the count of each entry, if every entry is discrete."""
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    entries = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    found = [(int(one.start), int(one.n)) for one in entries if isinstance(one, spaces.Discrete)]
    return found if len(found) == len(entries) else []


def looks_channels_last(first: int, middle: int, last: int) -> bool:
    """The two sides of a picture are more alike than a side and the number of channels are."""
    if middle not in (first, last) and (first <= MAX_COLOURS) != (last <= MAX_COLOURS):
        return last <= MAX_COLOURS
    return abs(math.log(first / middle)) <= abs(math.log(last / middle))


def _is_image(space: Any) -> bool:
    if not isinstance(space, ARRAYS):
        return False
    if len(space.shape) == 2:
        return space.dtype == np.uint8 or min(space.shape) >= SMALLEST_GREY_SIDE
    return len(space.shape) in (3, 4)


def _stored_type(space: Any) -> str:
    is_bytes = isinstance(space, spaces.Box) and space.dtype in (np.uint8, np.bool_)
    return "uint8" if is_bytes or isinstance(space, spaces.MultiBinary) else "float32"


def _image(leaf: Leaf, channels_last: bool, dtype: str) -> Part:
    """A fourth axis is a stack of pictures, whose channels are laid one after another."""
    shape = leaf.space.shape
    channels_last = channels_last and len(shape) > 2
    sides = shape[-3:-1] if channels_last else shape[-2:]
    planes = math.prod(shape) // math.prod(sides)
    return Part("image", (planes, *sides), dtype, (leaf,), channels_last)


def _vector(some: list[Leaf], dtype: str) -> Part:
    size = sum(spaces.flatdim(leaf.space) for leaf in some)
    return Part("vector", (size,), dtype, tuple(some))


def _index(leaf: Leaf) -> Part | None:
    counts = [count for _, count in choices(leaf.space)]
    fits = len(counts) == 1 or (counts and math.prod(counts) <= MAX_JOINT_STATES)
    return Part("discrete", (), "int64", (leaf,)) if fits else None


def _part(leaf: Leaf, channels: str | None) -> Part:
    if not _is_image(leaf.space):
        return _index(leaf) or _vector([leaf], _stored_type(leaf.space))
    guess = len(leaf.space.shape) > 2 and looks_channels_last(*leaf.space.shape[-3:])
    return _image(leaf, channels == "last" if channels else guess, _stored_type(leaf.space))


def _has_fixed_size(space: Any) -> bool:
    kinds = (*ARRAYS, spaces.Discrete, spaces.MultiDiscrete, spaces.OneOf)
    return isinstance(space, kinds) and spaces.flatdim(space) > 0


def parts_of(space: Any, channels: str | None) -> tuple[list[Part], list[Leaf]]:
    """The parts, and the leaves that are left out. Without an image, all make one vector."""
    if whole := _index(Leaf((), space)):
        return [whole], []
    kept = [leaf for leaf in leaves(space) if _has_fixed_size(leaf.space)]
    left_out = [leaf for leaf in leaves(space) if not _has_fixed_size(leaf.space)]
    if not kept:
        raise UserError(
            f"Observations of {space} are not numbers of a fixed size. Add a wrapper to "
            "env.wrappers that turns them into a Box."
        )
    if not kept[0].path or any(_is_image(leaf.space) for leaf in kept):
        return [_part(leaf, channels) for leaf in kept], left_out
    return [_vector(kept, "float32")], left_out


def parts_in_format_1(space: Any, _: object) -> tuple[list[Part], list[Leaf]]:
    """As the runs that are stored in format 1 read their observations."""
    whole, shape = Leaf((), space), space.shape if isinstance(space, spaces.Box) else ()
    if len(shape) == 3 or (len(shape) == 2 and space.dtype == np.uint8):
        last = shape[-1] <= MAX_COLOURS < shape[0] or shape[-1] < shape[0] / 4
        return [_image(whole, last, "uint8" if space.dtype == np.uint8 else "float32")], []
    return [_index(whole) or _vector(list(leaves(space)), "float32")], []
