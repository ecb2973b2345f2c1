"""All that an algo is given: the env, the budget and every other group's choice."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field, SerializeAsAny

from rl_sweeps.config import seams
from rl_sweeps.config.buffers import BufferOption, ReplayOption
from rl_sweeps.config.envs import EnvOption
from rl_sweeps.config.explorations import ExplorationOption
from rl_sweeps.config.networks import FeedForwardOption, NetworkOption
from rl_sweeps.config.option import Option, Settings
from rl_sweeps.networks.shapes import is_large_image

if TYPE_CHECKING:
    from rl_sweeps.envs.base import EnvSpec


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


class Task(Settings):
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Every random stream of a run derives from it."""
    steps: int | None = Field(default=None, ge=1, le=10**12)
    """The budget of a neural learner: agent steps, summed over its envs."""
    episodes: int | None = Field(default=None, ge=1, le=10**12)
    """The budget of a tabular learner."""
    schedule_steps: int | None = Field(default=None, ge=1, le=10**12)
    """The budget that schedules are spread over, after which they stay put. null is the run's."""
    num_envs: int = Field(default=1, ge=1, le=4096)
    """Envs in a run. It never changes the number of updates per step."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`cpu`, `cuda` or `cuda:N`. `auto` takes a GPU for large images, and otherwise the CPU."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 for large images, on hardware where that is the faster."""
    capture: bool = True
    """Record acting and updating once, and replay them wherever that gives the same result."""

    env: SerializeAsAny[EnvOption]
    network: SerializeAsAny[NetworkOption]
    buffer: SerializeAsAny[BufferOption]
    exploration: SerializeAsAny[ExplorationOption]
    bootstrap: SerializeAsAny[seams.BootstrapOption] = seams.MaxOption(name="max", kind="max")
    penalty: SerializeAsAny[seams.PenaltyOption] = seams.NoPenaltyOption(name="none", kind="none")
    target_update: SerializeAsAny[seams.TargetUpdateOption] = seams.BlendOption(
        name="blend", kind="blend"
    )
    hook: SerializeAsAny[seams.HookOption] = seams.NoHookOption(name="none", kind="none")
    metric: SerializeAsAny[seams.MetricOption] = seams.NoMetricOption(name="none", kind="none")

    eval: EvalSettings = EvalSettings()

    @property
    def parts(self) -> list[Option]:
        """The options of the agent's parts: those of every group but `env` and `algo`."""
        chosen = (getattr(self, name) for name in Task.model_fields if name != "env")
        return [option for option in chosen if isinstance(option, Option)]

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
    def horizon(self) -> int:
        """The budget over which schedules run."""
        return self.schedule_steps or self.budget

    @property
    def has_large_images(self) -> bool:
        return any(map(is_large_image, self.spec.arrays))

    @property
    def wants_gpu(self) -> bool:
        """For a neural learner. Small networks are faster on the CPU."""
        return self.has_large_images if self.device == "auto" else self.device != "cpu"

    @property
    def replay_slots(self) -> int:
        """The observations that replay needs room for: a short run never fills its buffer."""
        if not isinstance(self.buffer, ReplayOption):
            return 0
        if self.steps is None:
            return self.buffer.capacity
        # At worst every step ends an episode and stores two observations.
        return min(self.buffer.capacity, 2 * self.steps + 4096 * self.num_envs)
