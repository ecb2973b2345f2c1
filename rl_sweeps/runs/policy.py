"""A saved policy in its env's own terms: the env's observations in, and the env's actions out."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from rl_sweeps.envs.codec import MASK, Codec, Encoder
from rl_sweeps.envs.spaces import Leaf
from rl_sweeps.errors import UserError
from rl_sweeps.trainer import Memory, Policy

NO_MASK = (
    "This policy was trained with action masks, and without one it may choose an illegal action. "
    "Call it as policy(observation, info)."
)


def _batch_size(leaf: Leaf, observation: Any) -> int | None:
    """The length of an axis in front of this leaf's own, if there is one."""
    try:
        value = reduce(getitem, leaf.path, observation)
        shape = np.shape(value)
    except (LookupError, TypeError, ValueError):
        return None
    if isinstance(leaf.space, spaces.Tuple):  # Vector envs give a tuple of arrays.
        return shape[isinstance(value, tuple)] if len(shape) == 2 else None
    is_batch = leaf.space.shape is not None and len(shape) == len(leaf.space.shape) + 1
    return shape[0] if is_batch else None


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(inner, index) for key, inner in batch.items()}
    if isinstance(batch, tuple) and not isinstance(batch[0], str):
        return tuple(_row(inner, index) for inner in batch)
    return batch[index]


def _infos(info: Any, count: int) -> list[Any]:
    """One for each env, from a list of them or from a vector env's dict of arrays."""
    if info is not None and not isinstance(info, Mapping):
        return list(info)
    if not info or MASK not in info:
        return [None] * count
    given = info.get(f"_{MASK}", [True] * len(info[MASK]))
    return [{MASK: mask} if has else None for mask, has in zip(info[MASK], given, strict=True)]


def _for_encoded(codec: Codec) -> Encoder | None:
    """One that takes a state's index, a flat vector or channels first, as they are in a frame."""
    part, *others = codec.parts
    if others or (part.states and isinstance(part.leaves[0].space, spaces.Discrete)):
        return None  # A Discrete's own numbers could be mistaken for indices.
    space = spaces.Discrete(part.states) if part.states else spaces.Box(0, 1, part.shape)
    plain = part._replace(leaves=(Leaf((), space),), channels_last=False)
    return Encoder(replace(codec, parts=[plain]))


class SavedPolicy:
    """Each method takes one observation, or a batch of them as a vector env gives it."""

    def __init__(self, learned: Policy, codec: Codec, greedy: bool) -> None:
        self.learned, self.codec, self._greedy = learned, codec, greedy
        if greedy:
            learned.silence_noise()
        self._encode, self._encoded = Encoder(codec), _for_encoded(codec)
        self._memory: Memory = {}

    def reset(self, envs: Any = None) -> None:
        """Forget the episode so far: in every env, or in those that `envs` flags or numbers."""
        if envs is None:
            self._memory = {}
        for array in self._memory.values():
            array[np.asarray(envs, None if np.size(envs) else int)] = 0

    def narrow(self, kept: np.ndarray) -> None:
        """Go on with only the envs that are flagged."""
        self._memory = {name: array[kept] for name, array in self._memory.items()}

    def __call__(self, observation: Any, info: Any = None) -> Any:
        """The action to take. `info` is needed where it holds an action mask."""
        frames, is_batch = self._frames(observation, info)
        actions = [
            self.codec.action(index) for index in self.act(frames, info is not None).tolist()
        ]
        space = self.codec.action.space
        if not is_batch:
            return actions[0]
        batch: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, batch)

    def action_values(self, observation: Any, info: Any = None) -> np.ndarray:
        """A value or logit for each of `actions`, or -inf if it is masked. It remembers nothing."""
        frames, is_batch = self._frames(observation, info)
        values = self._look(frames, info is not None)[0]
        return values if is_batch else values[0]

    @property
    def actions(self) -> list[Any]:
        """All the env's actions, in the order of their values."""
        return [self.codec.action(index) for index in range(self.codec.action.count)]

    def act(self, frames: np.ndarray, has_masks: bool = True) -> np.ndarray:
        """Action numbers [env], for frames [env, ...] as a `VectorEnv` gives them."""
        values, self._memory = self._look(frames, has_masks)
        return values.argmax(-1) if self._greedy else self.learned.choose(values)

    def _look(self, frames: np.ndarray, has_masks: bool) -> tuple[np.ndarray, Memory]:
        memory = self._memory or self.learned.blank_memory(len(frames))
        if playing := {len(array) for array in memory.values()} - {len(frames)}:
            raise UserError(
                f"This policy remembers the episodes of {playing.pop()} envs, and was given "
                f"{len(frames)} observations. Call reset() before changing the batch's size."
            )
        arrays, legal = self.codec.arrays(frames), None
        if self.codec.masked:
            *arrays, legal = arrays
            if not has_masks and self.learned.usual_masks is not None:
                legal = self.learned.usual_masks[arrays[0]]
            elif not has_masks:
                warnings.warn(NO_MASK, stacklevel=2)
        values, memory = self.learned.look(arrays, memory)
        return values if legal is None else np.where(legal, values, -np.inf), memory

    def _frames(self, observation: Any, info: Any) -> tuple[np.ndarray, bool]:
        part = self.codec.parts[0]
        count = _batch_size(part.leaves[0], observation)
        if part.observation == "image" and getattr(observation, "shape", None) == part.shape:
            count = None  # It is a grey picture with its one channel, and no batch of one.
        if count is None:
            return self._frame(observation, info)[None], False
        if part.leaves[0].space.shape is not None and not part.leaves[0].path:
            observation = np.asarray(observation)
        try:
            rows = [_row(observation, index) for index in range(count)]
            pairs = list(zip(rows, _infos(info, count), strict=True))
            return np.stack([self._encode(*pair) for pair in pairs]), True
        except (IndexError, TypeError, ValueError) as error:
            raise UserError(
                f"This is a batch of {count} observations. A batch needs one or more, and each of "
                "its arrays and masks must have as many rows."
            ) from error

    def _frame(self, observation: Any, info: Any) -> np.ndarray:
        try:
            return self._encode(observation, info)
        except UserError:
            if self._encoded:
                with suppress(UserError):
                    return self._encoded(observation, info)
            raise
