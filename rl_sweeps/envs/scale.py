"""The range that a network should take as full size, from declared bounds and from play.

Bounds are believed unless play contradicts them clearly, since random play sees little of an env.
"""

import numpy as np
from gymnasium import spaces

from rl_sweeps.envs.frames import Range
from rl_sweeps.envs.spaces import Part

SMALLEST_SHARE = 1 / 16  # of a range, that the values must span for it to suit them
FURTHEST = 4  # how far from a range's middle they may lie, in half-widths
LOOSE_SHARE = 1 / 4  # Bounds that most values span less of are there for rare extremes.
PLACEHOLDER = 1e4  # a wider range is no evidence about an entry that never moved
BRIGHT = 32  # bytes that reach this are shades or memory, and smaller ones are codes
PICTURE_SIDE = 36  # grids of codes are smaller


def _suits(ends: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each entry. Both arguments are [low or high, entry]."""
    width = ends[1] - ends[0]
    spans = seen[1] - seen[0] >= SMALLEST_SHARE * width
    return spans & (np.abs(seen - ends.mean(0)).max(0) <= FURTHEST * width / 2) & (width > 0)


def _chosen(declared: np.ndarray, seen: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The first that suits: the declared range, the `unit` that changes nothing, or that seen."""
    declared = np.broadcast_to(declared.clip(-1e30, 1e30), seen.shape)
    moved, believed = seen[1] > seen[0], _suits(declared, seen)
    # An entry that never moved is judged by those that have the same bounds.
    kind = np.unique(declared, axis=1, return_inverse=True)[1].ravel()
    doubted = np.isin(kind, kind[moved & ~believed]) & ~np.isin(kind, kind[believed])
    width = declared[1] - declared[0]
    inside = (declared[0] <= seen[0]) & (seen[0] <= declared[1])
    believed |= ~moved & inside & (width > 0) & (width < np.where(doubted, 100, PLACEHOLDER))
    resting = np.maximum(1, np.abs(seen[0])) * unit
    ends = np.where(moved, np.where(_suits(unit, seen), unit, seen), resting)
    return np.where(believed, declared, ends)


def _is_loose(declared: np.ndarray, values: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Whether bounds would shrink values of an ordinary size, as a lander's do its speeds."""
    most, width = np.quantile(values.astype(float), [0.05, 0.95], 0), declared[1] - declared[0]
    ordinary = _suits(unit, most) & (np.abs(values).max(0) <= FURTHEST**2)
    return ordinary & (width > 2) & (most[1] - most[0] < LOOSE_SHARE * width)


def _vector(part: Part, seen: np.ndarray, values: np.ndarray) -> np.ndarray:
    declared, unit = part.declared(), np.array([[-1.0], [1.0]])
    if part.dtype == "uint8" and seen.max() >= BRIGHT:
        return declared  # A byte that has hardly moved may yet jump anywhere.
    sizes = [spaces.flatdim(leaf.space) for leaf in part.leaves]
    in_box = np.repeat([isinstance(leaf.space, spaces.Box) for leaf in part.leaves], sizes)
    # Flags and one-hot entries stay 0 and 1: as -1, the many that are off would drown the rest.
    flags = (declared == [[0], [1]]).all(0) & (~in_box | (part.dtype == "uint8"))
    ends = np.where(flags | _is_loose(declared, values, unit), unit, _chosen(declared, seen, unit))
    # Bounds are real if play reaches the further one, as a cosine or a full battery does at rest.
    reached = np.isclose(np.abs(seen).max(0), np.abs(declared).max(0), rtol=0.01, atol=0)
    return np.where(reached & ~flags & (declared[0] < declared[1]), declared, ends)


def _image(part: Part, seen: np.ndarray) -> np.ndarray:
    declared, largest = part.declared(), seen.max()
    if part.dtype != "uint8":
        from_zero = (seen[0] > 0) & (2 * seen[0] < seen[1])
        seen = np.array([np.where(from_zero, 0, seen[0]), seen[1]])
        return _chosen(declared, seen, np.array([[0.0], [1.0]]))
    if largest > declared[1, 0]:
        declared[1] = 255 if largest >= BRIGHT else largest
    is_picture = largest >= BRIGHT or (min(part.shape[1:]) >= PICTURE_SIDE and largest > 16)
    if is_picture or declared[1, 0] < BRIGHT or not largest:
        return declared
    return np.array([np.zeros_like(seen[1]), np.where(seen[1] > 0, seen[1], largest)])


def usual_range(part: Part, values: np.ndarray) -> Range | None:
    """`values` holds this part of each frame that play showed."""
    if part.observation == "discrete" or not len(values):
        return part.bounds()
    axes = (0, 2, 3) if part.observation == "image" else 0
    seen = np.array([values.min(axes), values.max(axes)], np.float64)
    ends = _image(part, seen) if part.observation == "image" else _vector(part, seen, values)
    if part.observation == "image" and (ends == ends[:, :1]).all():
        ends = ends[:, :1]
    return tuple(ends[0].tolist()), tuple(ends[1].tolist())
