"""The `network` group."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from rl_sweeps.config.option import Option

if TYPE_CHECKING:
    from torch import nn

    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.networks.layers import LayerFactory

Widths = list[Annotated[int, Field(ge=1, le=16_384)]]


class NetworkOption(Option):
    pass


class TableOption(NetworkOption):
    KIND = "table"

    def provides(self) -> set[str]:
        return {"table"}


class FeedForwardOption(NetworkOption):
    KIND = "feed_forward"

    hidden: Widths | None = Field(default=None, min_length=1, max_length=32)
    """Dense widths, after any convolutions. null is [120, 84], or [512] for images."""
    dueling: bool = False
    """Split the last hidden layer into value and advantage streams."""
    frame_stack: int | None = Field(default=None, ge=1, le=64)
    """Frames in an observation. null is 4 on Atari, and 1 elsewhere or when recurrent."""
    input_scale: list[Annotated[float, Field(gt=0)]] | None = None
    """Divide each entry of a vector by its own. null maps bounded vectors to [-1, 1]."""
    conv_init: Literal["fan_in", "contrast"] = "fan_in"
    """How convolutions start: as in torch, or ignoring flat colour and amplifying edges."""

    def provides(self) -> set[str]:
        return {"layers"}

    def needs(self) -> dict[str, str]:
        reason = "a dueling head splits action values, and this algo learns none"
        return {"action values": reason} if self.dueling else {}

    def widths(self, spec: "EnvSpec") -> list[int]:
        return self.hidden or ([512] if spec.observation == "image" else [120, 84])

    def stack(self, spec: "EnvSpec") -> int:
        return self.frame_stack or spec.frame_stack

    def history(self, spec: "EnvSpec") -> int:
        """How many frames before a step are read with it."""
        return self.stack(spec) - 1

    def batch_steps(self, batch_size: int) -> int:
        """How many steps one update reads."""
        return batch_size

    def build_torso(self, spec: "EnvSpec", layers: "LayerFactory") -> "nn.Module":
        """A module from raw observations [run, item, stack, *spec.shape] to [run, item, width]."""
        from rl_sweeps.networks.torsos import default_torso

        return default_torso(self, spec, layers)


class RecurrentOption(FeedForwardOption):
    """An LSTM takes the place of the last hidden layer."""

    KIND = "recurrent"

    head_hidden: Widths = Field(default_factory=list, max_length=32)
    """Dense widths after the LSTM."""
    sequence_length: int = Field(default=8, ge=1, le=1024)
    """Steps in a replayed sequence."""
    burn_in: int = Field(default=0, ge=0, le=1024)
    """Earlier steps that warm the state up, without gradient. 0 starts from a zero state."""
    sequences: int | None = Field(default=None, ge=1, le=65_536)
    """Sequences in an update. null takes enough to hold `algo.batch_size` steps."""

    def stack(self, spec: "EnvSpec") -> int:
        return self.frame_stack or 1

    def history(self, spec: "EnvSpec") -> int:
        return super().history(spec) + self.burn_in

    def sequences_per_batch(self, batch_size: int) -> int:
        return self.sequences or -(-batch_size // self.sequence_length)

    def batch_steps(self, batch_size: int) -> int:
        return self.sequences_per_batch(batch_size) * (self.sequence_length + self.burn_in)
