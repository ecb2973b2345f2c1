"""The `algo` group's learners without replay: policy gradients and PQN."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from rl_sweeps.config.neural import OPTIMIZERS, NeuralOption, ValueOption
from rl_sweeps.config.task import Task
from rl_sweeps.errors import UserError

if TYPE_CHECKING:
    from rl_sweeps.agents.a3c import Worker
    from rl_sweeps.agents.agent import Agent
    from rl_sweeps.agents.on_policy import Rewards
    from rl_sweeps.agents.policy_losses import LossWeights
    from rl_sweeps.agents.q_losses import QLoss
    from rl_sweeps.compute.device import Hardware
    from rl_sweeps.compute.streams import Streams
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.trainer import Trainer


class OnPolicyOption(NeuralOption):
    UNUSED: ClassVar[tuple[str, ...]] = (
        "episodes",
        "network.sequence_length",
        "network.burn_in",
        "network.sequences",
    )

    reward_scale: float = Field(default=1.0, gt=0)
    """Rewards are multiplied by this, which keeps values at a size that the network can follow."""

    def rewards(self) -> "Rewards":
        from rl_sweeps.agents.on_policy import Rewards

        return Rewards(self.gamma, self.clip_rewards, self.reward_scale)

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        # One run's time limit takes all of them through the network, where a user's may keep count.
        return super().max_pack(config, spec) if config.network.built_in else 1


class RolloutOption(OnPolicyOption):
    rollout_steps: int = Field(default=5, ge=1, le=4096)
    """Steps of each env in a rollout."""

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        steps = self.rollout_steps * config.num_envs
        return steps * config.layers.stack(spec), steps


class PolicyGradientOption(OnPolicyOption):
    FAMILY = "policy_gradient"

    entropy_weight: float = Field(default=0.01, ge=0)
    """The bonus for an undecided policy."""
    value_weight: float = Field(default=0.5, ge=0)
    """The weight of the critic's squared error."""

    def loss_weights(self) -> "LossWeights":
        from rl_sweeps.agents.policy_losses import LossWeights

        return LossWeights(self.value_weight, self.entropy_weight)

    def build_agent(self, config: Task, streams: "Streams", hardware: "Hardware") -> "Agent":
        from rl_sweeps.agents.agent import PolicyAgent

        return PolicyAgent(config.layers.blueprint(config.spec), streams, hardware)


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

        return ReinforceTrainer(
            self.setup(config, seeds, threads),
            self.rewards(),
            self.loss_weights(),
            baseline=self.baseline,
            episodes_per_update=self.episodes_per_update,
            chunk_steps=self.chunk_steps,
        )


class A2COption(PolicyGradientOption, RolloutOption):
    KIND = "a2c"

    gae_lambda: float = Field(default=1.0, ge=0, le=1)
    """1 gives n-step returns, and less gives generalised advantage estimation."""

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.a2c import A2CTrainer

        setup = self.setup(config, seeds, threads)
        return A2CTrainer(
            setup, self.rewards(), self.loss_weights(), self.rollout_steps, self.gae_lambda
        )


class A3COption(A2COption):
    KIND = "a3c"
    USES_GPU = False
    UNUSED: ClassVar[tuple[str, ...]] = (*A2COption.UNUSED, "device")

    workers: int = Field(default=2, ge=1, le=256)
    """Processes that share the parameters, and split `num_envs` between them."""

    def needs(self) -> dict[str, str]:
        reason = "a3c's workers share the statistics of adam, adamw or rmsprop, and of no other"
        return super().needs() | ({} if self.optimizer in OPTIMIZERS else {"shared": reason})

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

        steps, horizon = (-(-each // self.workers) for each in (config.budget, config.horizon))
        share = {
            "num_envs": config.num_envs // self.workers,
            "steps": steps,
            "schedule_steps": horizon,
        }
        make_worker = partial(self.build_worker, config.model_copy(update=share))
        return A3CTrainer(self.setup(config, seeds, threads), self.workers, make_worker)

    def build_worker(self, config: Task, seed: int) -> "Worker":
        from rl_sweeps.agents.a3c import Worker

        setup = self.setup(config, [seed], threads=1)
        return Worker(
            setup, self.rewards(), self.loss_weights(), self.rollout_steps, self.gae_lambda
        )


class PQNOption(RolloutOption, ValueOption):
    KIND = "pqn"
    FAMILY = "parallel_q"

    q_lambda: float = Field(default=0.65, ge=0, le=1)
    """0 gives one-step targets, and 1 the rollout's whole return."""
    epochs: int = Field(default=2, ge=1, le=1000)
    """Passes over each rollout."""
    minibatches: int = Field(default=4, ge=1)
    """Updates in each pass."""

    def needs(self) -> dict[str, str]:
        reason = "pqn shuffles single steps, and so cannot train an LSTM"
        return super().needs() | {"no memory": reason}

    def check(self, config: Task, spec: "EnvSpec") -> None:
        super().check(config, spec)
        if (steps := self.rollout_steps * config.num_envs) % self.minibatches:
            raise UserError(
                f"algo.minibatches={self.minibatches} does not divide a rollout's {steps} steps. "
                "Change it, num_envs or algo.rollout_steps."
            )

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        frames, steps = super().steps_in_memory(config, spec)
        return frames, steps // self.minibatches

    def build_loss(self) -> "QLoss":
        from rl_sweeps.agents.q_losses import TDLoss

        return TDLoss("mse")

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.pqn import PQNTrainer

        passes = self.q_lambda, self.epochs, self.minibatches
        return PQNTrainer(
            self.setup(config, seeds, threads), self.rewards(), self.rollout_steps, *passes
        )
