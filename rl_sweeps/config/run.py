"""The whole configuration of one run."""

import hashlib
import json
import re
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

# Options are found as subclasses, so these are imported for their definitions alone.
from rl_sweeps.config import policy_algos, tabular_algos  # noqa: F401
from rl_sweeps.config.algos import AlgoOption
from rl_sweeps.config.buffers import BufferOption, ReplayOption
from rl_sweeps.config.envs import EnvOption
from rl_sweeps.config.explorations import ExplorationOption
from rl_sweeps.config.networks import FeedForwardOption, NetworkOption
from rl_sweeps.config.option import Option, Settings
from rl_sweeps.labels import env_label, method_name

if TYPE_CHECKING:
    from rl_sweeps.envs.base import EnvSpec

GROUPS: dict[str, type[Option]] = {
    "env": EnvOption,
    "algo": AlgoOption,
    "network": NetworkOption,
    "buffer": BufferOption,
    "exploration": ExplorationOption,
}
OVERLAYS = ("recipe", "variant", "experiment")
# Where and how a run is executed or labelled. Changing these continues the same run.
OPERATIONAL = ("device", "capture", "checkpoint", "wandb", "sweep", *OVERLAYS)


class EvalSettings(Settings):
    episodes: int = Field(default=30, ge=0, le=1_000_000)
    """Episodes played by the final weights, on separate envs. 0 turns this off."""
    every_steps: int = Field(default=0, ge=0)
    """Agent steps between evaluations along the way. 0 turns them off."""
    periodic_episodes: int = Field(default=10, ge=1, le=1_000_000)
    """Episodes in each of those."""
    epsilon: float = Field(default=0.0, ge=0, le=1)
    """The chance of a random action while evaluating."""
    video: bool = False
    """Record one episode of the final policy."""


class LogSettings(Settings):
    rows: int = Field(default=200, ge=1, le=100_000)
    """Rows of `metrics.jsonl`, spread evenly over the budget."""


class CheckpointSettings(Settings):
    every_seconds: float = Field(default=600, ge=0)
    """Seconds between saves. 0 saves only when the run is told to stop."""


class WandbSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` is online when you are logged in, and offline otherwise."""
    project: str = Field(default="rl-sweeps", pattern=r"^[^/\\#?%:]{1,128}$")
    """The W&B project."""
    entity: str | None = None
    """The W&B team or user. null is your default."""


class RunConfig(Settings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Every random stream of a run derives from it."""
    steps: int | None = Field(default=None, ge=1, le=10**12)
    """The budget of a neural learner: agent steps, summed over its envs."""
    episodes: int | None = Field(default=None, ge=1, le=10**12)
    """The budget of a tabular learner."""
    num_envs: int = Field(default=1, ge=1, le=4096)
    """Envs in a run. It never changes the number of updates per step."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 for image networks on hardware that has it natively."""
    capture: bool = True
    """Record acting and updating once, then replay them. Turn it off to use a debugger."""

    env: SerializeAsAny[EnvOption]
    algo: SerializeAsAny[AlgoOption]
    network: SerializeAsAny[NetworkOption]
    buffer: SerializeAsAny[BufferOption]
    exploration: SerializeAsAny[ExplorationOption]

    eval: EvalSettings = EvalSettings()
    log: LogSettings = LogSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    wandb: WandbSettings = WandbSettings()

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

    @property
    def spec(self) -> "EnvSpec":
        return self.env.spec

    @property
    def layers(self) -> FeedForwardOption:
        """`network`, where a neural learner has made sure that it is no table."""
        assert isinstance(self.network, FeedForwardOption)
        return self.network

    @property
    def budget(self) -> int:
        """Steps or episodes, whichever the algo counts. A planner has a single task."""
        return self.steps or self.episodes or 1

    @property
    def replay_slots(self) -> int:
        """The observations that replay needs room for: a short run never fills its buffer."""
        if not isinstance(self.buffer, ReplayOption):
            return 0
        if self.steps is None:
            return self.buffer.capacity
        # At worst every step ends an episode and stores two observations.
        return min(self.buffer.capacity, 2 * self.steps + 4096 * self.num_envs)

    def identity(self) -> str:
        """A digest that is equal for configs that train alike, whatever their seeds.

        Defaults are left out, so that a release which adds a setting renames no run's folder.
        """
        unhashed = {"seed", *OPERATIONAL}
        settings = self.model_dump(mode="json", exclude=unhashed, exclude_defaults=True)
        for group in GROUPS:
            del settings[group]["name"]
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]

    def stem(self) -> str:
        """The start of the folder name of each of this config's seeds."""
        settings = self.model_dump()
        return f"{slug(f'{env_label(settings)}-{method_name(settings)}')}-{self.identity()}"


def slug(text: str) -> str:
    """The text as a short name that is safe in any path or shell."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:100]
