"""What an env shows, and how that lies in the one array that acting and replay handle."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Range = tuple[tuple[float, ...], tuple[float, ...]]  # the low ends, and the high ends
WIDEST_TYPE_BYTES = 8
SAMPLES = 32  # enough to tell what stays from what moves


@dataclass(frozen=True)
class Observed:
    """One array of an observation, or the whole of a compound one."""

    observation: Literal["vector", "image", "discrete", "compound"]
    shape: tuple[int, ...]  # (features,), (channels, height, width), or () for the other two
    dtype: str
    states: int | None = None  # how many there are, when observations are discrete
    bounds: Range | None = None  # as declared, when all are finite
    find_range: Callable[[], Range | None] = field(default=lambda: None, compare=False, repr=False)
    # An image's SAMPLES or fewer values in seeded random play, found when they are first wanted.
    find_samples: Callable[[], np.ndarray] | None = field(default=None, compare=False, repr=False)

    @property
    def usual_range(self) -> Range | None:
        """What a network takes as full size. Finding it may take some play, so it waits till now.

        A vector's entries go from here to [-1, 1], and an image to [0, 1], by one range or by one
        for each channel. None leaves the values as they are.
        """
        return self.find_range()


def samples_of(shown: np.ndarray) -> np.ndarray:
    if not len(shown):  # The env failed at once, which its run will report.
        return np.zeros((1, *shown.shape[1:]), shown.dtype)
    return shown[:: math.ceil(len(shown) / SAMPLES)].copy()


class Field(NamedTuple):
    """Where one array lies in a frame of bytes."""

    start: int
    stop: int
    shape: tuple[int, ...]
    dtype: str

    def of(self, frames: np.ndarray) -> np.ndarray:
        """A writable view [..., *shape] into frames [..., byte]."""
        values = frames[..., self.start : self.stop].view(self.dtype)
        return values.reshape(frames.shape[:-1] + self.shape)


class Frame(NamedTuple):
    """A lone array is its own frame. Several are the fields of a frame of bytes."""

    shape: tuple[int, ...]
    dtype: str
    fields: tuple[Field, ...] = ()

    @classmethod
    def holding(cls, arrays: list[tuple[tuple[int, ...], str]], flags: int = 0) -> "Frame":
        """The arrays, by shape and type, and then a mask of so many flags."""
        arrays = [*arrays, ((flags,), "bool")] if flags else arrays
        if len(arrays) == 1:
            return cls(*arrays[0])
        fields, start = [], 0
        for shape, dtype in arrays:
            size = math.prod(shape) * np.dtype(dtype).itemsize
            fields.append(Field(start, start + size, shape, dtype))
            start += size + -size % WIDEST_TYPE_BYTES  # so that every field is aligned
        return cls((start,), "uint8", tuple(fields))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize
