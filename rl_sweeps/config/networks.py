"""The `network` group."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from rl_sweeps.config.option import Option

if TYPE_CHECKING:
    import torch
    from torch import nn

    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.networks.blueprint import Blueprint
    from rl_sweeps.networks.layers import LayerFactory
    from rl_sweeps.replay.readers import Reader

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
    """Divide each entry of a vector by its own. null brings the env's usual values to [-1, 1]."""
    conv_init: Literal["fan_in", "foreground", "contrast"] = "fan_in"
    """How convolutions start: as in torch, on what differs from the scenery, or on edges."""
    torso: Literal["auto", "nature", "impala", "minatar"] = "auto"
    """The convolutions for images. `auto` is `minatar` up to 16 cells a side, and then `nature`."""
    impala_width: int = Field(default=1, ge=1, le=16)
    """Multiplies the Impala torso's 16, 32 and 32 channels."""
    layer_norm: bool = False
    """Put a LayerNorm before every hidden ReLU."""
    raw_inputs: bool = False
    """Hand the torso observations as they are. The built-in one then scales by declared bounds."""

    def provides(self) -> set[str]:
        return {"layers"} | ({"no memory"} if not isinstance(self, RecurrentOption) else set())

    def needs(self) -> dict[str, str]:
        needs = {}
        if self.dueling or self._overrides("build_head"):
            needs["action values"] = "this head gives action values, and this algo learns none"
        if self.torso in ("impala", "minatar"):
            needs["images"] = f"network.torso={self.torso} is for images, and this env shows none"
        if self.torso == "minatar" and self.conv_init != "fan_in":
            needs["other start"] = (
                "network.torso=minatar starts as in torch: set network.conv_init=fan_in"
            )
        if self.impala_width != 1 and self.torso != "impala":
            needs["impala"] = "network.impala_width is read by network.torso=impala alone"
        return needs

    def follows_budget(self) -> bool:
        return False

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(FeedForwardOption, method)

    def widths(self, spec: "EnvSpec") -> list[int]:
        return self.hidden or ([512] if spec.has_images else [120, 84])

    def stack(self, spec: "EnvSpec") -> int:
        return self.frame_stack or spec.frame_stack

    def history(self, spec: "EnvSpec") -> int:
        """How many frames before a step are read with it."""
        return self.stack(spec) - 1

    def batch_steps(self, batch_size: int) -> int:
        """How many steps one update reads."""
        return batch_size

    def build_torso(self, spec: "EnvSpec", layers: "LayerFactory") -> "nn.Module":
        """A module from scaled observations [1, item, stack, *spec.shape] to [1, item, width]."""
        return self.blueprint(spec).torso(layers)

    def build_head(
        self, widths: Sequence[int], actions: int, atoms: int, layers: "LayerFactory"
    ) -> "nn.Module":
        """A module from [1, item, widths[0]] to [1, item, actions, atoms]."""
        from rl_sweeps.networks.heads import DuelingHead, PlainHead

        return (DuelingHead if self.dueling else PlainHead)(widths, actions, atoms, layers)

    def head_for_pack(
        self, widths: Sequence[int], actions: int, layers: "LayerFactory", atoms: int
    ) -> "nn.Module":
        build = partial(self.build_head, widths, actions, atoms)
        return layers.separately(build) if self._overrides("build_head") else build(layers)

    def blueprint(self, spec: "EnvSpec", after_lstm: Sequence[int] | None = None) -> "Blueprint":
        from rl_sweeps.networks.blueprint import Blueprint

        sizes = self.input_scale
        return Blueprint(
            spec=spec,
            stack=self.stack(spec),
            widths=self.widths(spec),
            after_lstm=after_lstm,
            images=self.torso,
            impala_width=self.impala_width,
            conv_init=self.conv_init,
            layer_norm=self.layer_norm,
            input_range=(tuple(-size for size in sizes), tuple(sizes)) if sizes else None,
            raw_inputs=self.raw_inputs,
            own_torso=partial(self.build_torso, spec) if self._overrides("build_torso") else None,
        )

    def build_reader(
        self, spec: "EnvSpec", batch_size: int, n_step: int, device: "torch.device"
    ) -> "Reader":
        from rl_sweeps.replay.readers import TransitionReader

        return TransitionReader(batch_size, self.stack(spec), device)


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

    def blueprint(self, spec: "EnvSpec", after_lstm: Sequence[int] | None = None) -> "Blueprint":
        return super().blueprint(spec, self.head_hidden)

    def build_reader(
        self, spec: "EnvSpec", batch_size: int, n_step: int, device: "torch.device"
    ) -> "Reader":
        from rl_sweeps.replay.readers import SequenceReader

        shape = self.sequence_length, self.burn_in, n_step
        return SequenceReader(
            self.sequences_per_batch(batch_size), self.stack(spec), device, *shape
        )


def as_in_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Those runs took declared bounds as their scale, and gave grids the small convolutions."""
    network, env = settings["network"], settings["env"]["kind"]
    scaled_as_today = env in ("atari", "classic", "frozen_lake") and ":" not in network["kind"]
    if network["kind"] == "table" or scaled_as_today:
        return settings
    return settings | {"network": {"raw_inputs": True, "torso": "nature"} | network}
