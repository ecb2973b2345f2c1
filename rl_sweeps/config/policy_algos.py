"""The `algo` group's policy-gradient learners."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from rl_sweeps.config.algos import NeuralOption
from rl_sweeps.config.task import Task
from rl_sweeps.errors import UserError

if TYPE_CHECKING:
    from rl_sweeps.agents.brain import Brain
    from rl_sweeps.compute.device import Hardware
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.trainer import Trainer


class PolicyGradientOption(NeuralOption):
    FAMILY = "policy_gradient"
    UNUSED: ClassVar[tuple[str, ...]] = (
        "episodes",
        "network.sequence_length",
        "network.burn_in",
        "network.sequences",
    )

    entropy_weight: float = Field(default=0.01, ge=0)
    """The bonus for an undecided policy."""
    value_weight: float = Field(default=0.5, ge=0)
    """The weight of the critic's squared error."""
    reward_scale: float = Field(default=1.0, gt=0)
    """Rewards are multiplied by this, which keeps the critic from swamping the shared torso."""

    def build_brain(
        self, config: Task, seeds: Sequence[int], purpose: str, hardware: "Hardware"
    ) -> "Brain":
        from rl_sweeps.agents.brain import PolicyBrain

        return PolicyBrain(config, seeds, purpose, hardware)


class ReinforceOption(PolicyGradientOption):
    KIND = "reinforce"

    baseline: bool = True
    """Subtract the learned value from each return."""
    episodes_per_update: int = Field(default=1, ge=1)
    """Whole episodes in each update."""
    chunk_steps: int = Field(default=512, ge=1, le=65_536)
    """An episode passes through the network in chunks of this length, which bounds memory."""

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        return config.num_envs * min(spec.max_episode_steps, config.budget), self.chunk_steps

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        return 1  # Episodes end at different times, so runs cannot update in lock step.

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.reinforce import ReinforceTrainer

        return ReinforceTrainer(config, seeds, threads)


class A2COption(PolicyGradientOption):
    KIND = "a2c"

    rollout_steps: int = Field(default=5, ge=1, le=4096)
    """Steps of each env between updates."""
    gae_lambda: float = Field(default=1.0, ge=0, le=1)
    """1 gives n-step returns, and less gives generalised advantage estimation."""

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        steps = self.rollout_steps * config.num_envs
        return steps * config.layers.stack(spec), steps

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.a2c import A2CTrainer

        return A2CTrainer(config, seeds, threads)


class A3COption(A2COption):
    KIND = "a3c"
    USES_GPU = False
    UNUSED: ClassVar[tuple[str, ...]] = (*A2COption.UNUSED, "device")

    workers: int = Field(default=2, ge=1, le=256)
    """Processes that share the parameters, and split `num_envs` between them."""

    def check(self, config: Task, spec: "EnvSpec") -> None:
        super().check(config, spec)
        if config.num_envs % self.workers:
            raise UserError(
                f"{self.workers} workers cannot split num_envs={config.num_envs} evenly. "
                "Make num_envs a multiple of algo.workers."
            )

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        return 1

    def processes(self) -> int:
        return self.workers

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.a3c import A3CTrainer

        return A3CTrainer(config.model_copy(update={"device": "cpu"}), seeds, threads)
