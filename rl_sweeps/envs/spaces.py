"""How a Gymnasium observation space becomes a vector, an image or a state index."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_sweeps.errors import UserError

MAX_CHANNELS = 4
UNBOUNDED = 1e6  # envs often write "no bound" as the largest float


def _discrete_parts(space: spaces.Space) -> list[tuple[int, int]] | None:
    """The first value and the count of each part, if every part is discrete."""
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    parts = space.spaces if isinstance(space, spaces.Tuple) else (space,)
    found = [(int(part.start), int(part.n)) for part in parts if isinstance(part, spaces.Discrete)]
    return found if len(found) == len(parts) else None


def encoding(space: spaces.Space) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The observation fields of an `EnvSpec`, and the function that encodes an observation."""
    parts = _discrete_parts(space)
    states = math.prod(count for _, count in parts) if parts else 0
    if parts and (len(parts) == 1 or states <= 100_000):
        starts, counts = zip(*parts, strict=True)
        fields = {"observation": "discrete", "shape": (), "dtype": "int64", "states": states}
        if isinstance(space, spaces.Discrete):
            return fields, lambda value: value - starts[0]
        return fields, lambda value: np.ravel_multi_index(tuple(np.ravel(value) - starts), counts)

    if isinstance(space, spaces.Box) and _is_image(space):
        first, last = space.shape[0], space.shape[-1]
        channels_last = len(space.shape) == 3 and (last <= MAX_CHANNELS < first or last < first / 4)

        def to_planes(value: np.ndarray) -> np.ndarray:
            return np.moveaxis(value, -1, 0) if channels_last else np.array(value, ndmin=3)

        shape = to_planes(space.low).shape
        dtype = "uint8" if space.dtype == np.uint8 else "float32"
        fields = {"observation": "image", "shape": shape, "dtype": dtype}
        bounds = _bounds(space.low.min(), space.high.max())
        return fields | {"bounds": bounds, "usual_range": bounds}, to_planes

    flat = spaces.flatten_space(space) if space.is_np_flattenable else None
    if not isinstance(flat, spaces.Box):
        raise UserError(f"Observations of {space} have no fixed size. Wrap the env to give a Box.")
    fields = {"observation": "vector", "shape": flat.shape, "dtype": "float32"}
    fields["bounds"] = fields["usual_range"] = _bounds(flat.low, flat.high)
    return fields, lambda value: spaces.flatten(space, value)


def _is_image(space: spaces.Box) -> bool:
    return len(space.shape) == 3 or (len(space.shape) == 2 and space.dtype == np.uint8)


def _bounds(low: Any, high: Any) -> tuple[tuple[float, ...], ...] | None:
    both = np.array([np.ravel(low), np.ravel(high)], np.float64)
    return tuple(map(tuple, both.tolist())) if np.abs(both).max() < UNBOUNDED else None
