"""The whole configuration of one run."""

import hashlib
import json
import re
from typing import Any, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

# Options are found as subclasses, so these are imported for their definitions alone.
from rl_sweeps.config import algos, policy_algos, seams, tabular_algos  # noqa: F401
from rl_sweeps.config.algo import AlgoOption
from rl_sweeps.config.buffers import BufferOption
from rl_sweeps.config.envs import EnvOption
from rl_sweeps.config.explorations import ExplorationOption
from rl_sweeps.config.networks import NetworkOption
from rl_sweeps.config.option import Option, Settings
from rl_sweeps.config.task import Task
from rl_sweeps.config.wandb import WandbSettings
from rl_sweeps.labels import env_label, method_name

GROUPS: dict[str, type[Option]] = {
    "env": EnvOption,
    "algo": AlgoOption,
    "network": NetworkOption,
    "buffer": BufferOption,
    "exploration": ExplorationOption,
    "bootstrap": seams.BootstrapOption,
    "penalty": seams.PenaltyOption,
    "target_update": seams.TargetUpdateOption,
    "hook": seams.HookOption,
    "metric": seams.MetricOption,
}
OVERLAYS = ("recipe", "variant", "experiment")
# Where and how a run is executed or labelled. Changing these continues the same run.
OPERATIONAL = ("device", "capture", "checkpoint", "wandb", "stage", "sweep", *OVERLAYS)


class LogSettings(Settings):
    rows: int = Field(default=200, ge=1, le=100_000)
    """Rows of `metrics.jsonl`, spread evenly over the budget."""


class CheckpointSettings(Settings):
    every_seconds: float = Field(default=600, ge=0)
    """Seconds between saves. 0 saves only when the run is told to stop."""
    keep_last: bool = True
    """Keep a finished run's last checkpoint, so that `rl-sweeps resume` can train it on."""


class RunConfig(Task):
    algo: SerializeAsAny[AlgoOption]

    log: LogSettings = LogSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    wandb: WandbSettings = Field(default_factory=WandbSettings)

    init_from: str | None = None
    """A finished run's folder, whose weights this run starts from."""

    stage: Literal["tuning", "final"] = "final"
    sweep: str | None = None
    recipe: str | None = None
    variant: str | None = None
    experiment: str | None = None

    @field_validator(*GROUPS, mode="before")
    @classmethod
    def _as_its_kind(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, dict):
            return value
        return GROUPS[str(info.field_name)].of_kind(str(value.get("kind")))(**value)

    @property
    def options(self) -> dict[str, Option]:
        return {group: getattr(self, group) for group in GROUPS}

    def identity(self) -> str:
        """A digest that is equal for configs that train alike, whatever their seeds.

        Defaults are left out, so that a release which adds a setting renames no run's folder.
        """
        unhashed = {"seed", *OPERATIONAL}
        settings = self.model_dump(mode="json", exclude=unhashed, exclude_defaults=True)
        for group in GROUPS.keys() & settings.keys():
            del settings[group]["name"]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]

    def stem(self) -> str:
        """The start of the folder name of each of this config's seeds."""
        settings = self.model_dump()
        return f"{slug(f'{env_label(settings)}-{method_name(settings)}')}-{self.identity()}"


def slug(text: str) -> str:
    """The text as a short name that is safe in any path or shell."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:100]
