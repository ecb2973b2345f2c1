"""The `algo` group: its base class and the neural learners."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rl_sweeps.config.option import Option
from rl_sweeps.config.task import Task

if TYPE_CHECKING:
    from rl_sweeps.agents.brain import Brain
    from rl_sweeps.agents.q_losses import QLoss
    from rl_sweeps.compute.device import Hardware
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.trainer import Policy, Trainer


class AlgoOption(Option):
    FAMILY: ClassVar[str]  # the section of a recipe that applies
    USES_GPU: ClassVar[bool] = False
    UNUSED: ClassVar[tuple[str, ...]] = ()  # settings in other groups that this algo never reads

    gamma: float = Field(default=0.99, ge=0, le=1)
    """The discount."""

    @abstractmethod
    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        """Make the trainer of one pack of runs, which differ only in their seeds."""

    @abstractmethod
    def load_policy(self, config: Task, path: Path) -> "Policy":
        """Open the safetensors file of `Trainer.policy_arrays`."""

    def check(self, config: Task, spec: "EnvSpec") -> None:
        """Raise `UserError` for values that are in range one by one, but cannot work together."""

    def memory_bytes(self, config: Task, spec: "EnvSpec") -> int:
        """What one run holds beyond the process's own libraries."""
        return 0

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        """The most runs that should share a process."""
        return 1

    def schedules_follow_budget(self, config: Task) -> bool:
        """Whether a longer budget would have changed the first steps too."""
        return any(part.follows_budget() for part in (self, config.exploration, config.buffer))

    def processes(self) -> int:
        """How many cores one run keeps busy at the least."""
        return 1


class NeuralOption(AlgoOption):
    USES_GPU = True
    UNUSED: ClassVar[tuple[str, ...]] = ("episodes",)

    lr: float = Field(default=2.5e-4, gt=0)
    """The learning rate."""
    final_lr_fraction: float = Field(default=1.0, ge=0, le=1)
    """The rate falls linearly to this share of `lr` at the last step."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """`rmsprop` is the Nature DQN's: centred, decay 0.95, epsilon inside the root."""
    optimizer_eps: float = Field(default=1e-8, gt=0)
    """The optimiser's epsilon."""
    max_grad_norm: float | None = Field(default=None, gt=0)
    """Clip each run's gradient to this norm."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Reported scores are always raw."""

    def needs(self) -> dict[str, str]:
        return {"layers": f"{self.name} trains a neural network, not a table"}

    def provides(self) -> set[str]:
        return {"gradients"}

    def follows_budget(self) -> bool:
        return self.final_lr_fraction != 1

    def check(self, config: Task, spec: "EnvSpec") -> None:
        from rl_sweeps.config.resources import check_neural

        check_neural(config, spec)

    def memory_bytes(self, config: Task, spec: "EnvSpec") -> int:
        from rl_sweeps.config.resources import network_bytes

        return network_bytes(config, spec, self.steps_in_memory(config, spec))

    @abstractmethod
    def build_brain(
        self, config: Task, seeds: Sequence[int], purpose: str, hardware: "Hardware"
    ) -> "Brain": ...

    @abstractmethod
    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        """How many frames a run stores, and how many steps go through the network at once."""

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        built_in = all(option.built_in for option in config.options.values())
        return 8 if built_in and config.env.packable() else 1

    def load_policy(self, config: Task, path: Path) -> "Policy":
        from rl_sweeps.agents.policy import NeuralPolicy

        return NeuralPolicy(config, path)


class QOption(NeuralOption):
    """Deep Q-learning. Subclasses choose the loss."""

    FAMILY = "deep_q"

    double: bool = False
    """The online network selects the action that the target network values."""
    batch_size: int = Field(default=32, ge=1, le=65_536)
    """Steps in each update."""
    steps_per_update: int = Field(default=4, ge=1)
    """Agent steps between updates, whatever `num_envs` is."""
    learning_starts: int = Field(default=1000, ge=0)
    """Agent steps before the first update."""
    warm_up_hold_steps: int = Field(default=0, ge=0)
    """Until then, act at random, holding each action so long on average. 0 explores as usual."""
    target_sync_steps: int = Field(default=1000, ge=1)
    """Agent steps between copies to the target network."""

    @abstractmethod
    def build_loss(self) -> "QLoss": ...

    def needs(self) -> dict[str, str]:
        return super().needs() | {
            "replay": f"{self.name} learns from replay: choose buffer=uniform or buffer=per",
            "exploration": f"{self.name} has to explore: choose an exploration other than none",
        }

    def provides(self) -> set[str]:
        return super().provides() | {"action values", "off-policy updates", "n-step targets"}

    def check(self, config: Task, spec: "EnvSpec") -> None:
        from rl_sweeps.config.resources import check_replay

        super().check(config, spec)
        check_replay(config, spec)

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        return config.replay_slots, config.layers.batch_steps(self.batch_size)

    def build_brain(
        self, config: Task, seeds: Sequence[int], purpose: str, hardware: "Hardware"
    ) -> "Brain":
        from rl_sweeps.agents.brain import QBrain

        return QBrain(config, seeds, purpose, hardware)

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.q_trainer import QTrainer

        return QTrainer(config, seeds, threads)


class DQNOption(QOption):
    KIND = "dqn"

    loss: Literal["huber", "mse"] = "huber"
    """The penalty on the TD error."""

    def build_loss(self) -> "QLoss":
        from rl_sweeps.agents.q_losses import TDLoss

        return TDLoss(self.loss)


class C51Option(QOption):
    KIND = "c51"

    atoms: int = Field(default=51, ge=2, le=1024)
    """Points in the support of the return distribution."""
    v_min: float = -10.0
    """The lowest discounted return in the support."""
    v_max: float = 10.0
    """The highest."""

    @model_validator(mode="after")
    def _support_has_width(self) -> Self:
        if self.v_min >= self.v_max:
            raise ValueError("v_min must be below v_max")
        return self

    def build_loss(self) -> "QLoss":
        from rl_sweeps.agents.q_losses import CategoricalLoss

        return CategoricalLoss(self.atoms, self.v_min, self.v_max)
