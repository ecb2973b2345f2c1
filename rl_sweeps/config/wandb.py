"""The `wandb` settings."""

from typing import Literal

from pydantic import Field

from rl_sweeps.config.option import Settings


class WandbSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` is online when you are logged in, and offline otherwise."""
    project: str = Field(default="rl-sweeps", pattern=r"^[^/\\#?%:]{1,128}$")
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. null is your default."""
