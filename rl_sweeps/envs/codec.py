"""Between an env's own observations and actions, and a learner's frames and action numbers."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rl_sweeps.envs.actions import Actions
from rl_sweeps.envs.frames import Frame
from rl_sweeps.envs.spaces import Part
from rl_sweeps.envs.writers import Misfit, writers
from rl_sweeps.errors import UserError

MASK = "action_mask"


def brief(value: Any) -> str:
    with np.printoptions(threshold=20, edgeitems=2):
        return textwrap.shorten(repr(value), 300)


@dataclass(frozen=True)
class Codec:
    env_name: str
    space_text: str  # the observation space, for messages
    parts: list[Part]
    action: Actions  # call it with an action's number
    masked: bool = False

    @cached_property
    def frame(self) -> Frame:
        arrays = [(part.shape, part.dtype) for part in self.parts]
        return Frame.holding(arrays, self.action.count if self.masked else 0)

    def arrays(self, frames: np.ndarray) -> list[np.ndarray]:
        """A view of each part in frames [..., *frame.shape], and then of any mask."""
        return [field.of(frames) for field in self.frame.fields] or [frames]

    def encode(self, observation: Any, info: dict[str, Any] | None = None) -> np.ndarray:
        """A new frame. Without a mask in `info`, every action is legal."""
        return Encoder(self)(observation, info)

    def writer(self, frame: np.ndarray) -> Callable[[Any, Any, bool], None]:
        """`write(observation, info, is_final)`, which checks them and fills this frame."""
        arrays = self.arrays(frame)
        pairs = zip(self.parts, arrays, strict=False)
        fills = [fill for part, array in pairs for fill in writers(part, array)]
        legal = arrays[-1].view(np.uint8).data if self.masked else None

        def write(observation: Any, info: Any, is_final: bool) -> None:
            try:
                for fill in fills:
                    fill(observation)
            except Misfit as misfit:
                raise UserError(
                    f"The observation {brief(observation)} does not fit {self.env_name}'s "
                    f"observation space, {self.space_text}: it {misfit}. Make the two agree."
                ) from None
            if legal is not None:
                legal[:] = self._legal(info.get(MASK), is_final)

        return write

    def _legal(self, mask: Any, is_final: bool) -> bytes:
        if mask is None:
            return b"\1" * self.action.count
        if flags := self.action.plainly_legal(mask):
            return flags
        try:
            legal = self.action.legal(mask)
            if not (is_final or np.count_nonzero(legal)):
                raise Misfit("allows no action, though the episode goes on")
        except Misfit as misfit:
            raise UserError(
                f"The action mask {brief(mask)} does not fit {self.env_name}'s action space, "
                f"{self.action.space}: it {misfit}. Correct it, or set env.action_mask=false."
            ) from None
        return legal.tobytes()


class Encoder:
    """`Codec.encode` for many observations: making a writer takes longer than using it."""

    def __init__(self, codec: Codec) -> None:
        self._codec, self._frame = codec, np.zeros(codec.frame.shape, codec.frame.dtype)
        self._write = codec.writer(self._frame)

    def __call__(self, observation: Any, info: dict[str, Any] | None = None) -> np.ndarray:
        self._write(observation, info or {}, False)
        return self._frame.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self._codec,)
