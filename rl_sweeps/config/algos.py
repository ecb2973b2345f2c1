"""The `algo` group's deep Q-learners, which differ only in their loss."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from rl_sweeps.config.buffers import ReplayOption
from rl_sweeps.config.neural import ValueOption
from rl_sweeps.config.resources import check_replay
from rl_sweeps.config.task import Task

if TYPE_CHECKING:
    from torch import nn

    from rl_sweeps.agents.q_losses import QLoss
    from rl_sweeps.compute.streams import Streams
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.networks.layers import LayerFactory
    from rl_sweeps.trainer import Trainer


class QOption(ValueOption):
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
    """Agent steps between syncs of the target network."""
    target_tau: float = Field(default=1.0, gt=0, le=1)
    """The share of the online weights that each sync moves into the target. 1 is a copy."""

    def needs(self) -> dict[str, str]:
        needs = {"replay": f"{self.name} learns from replay: choose buffer=uniform or buffer=per"}
        if self.double:
            needs["selected action"] = (
                "this bootstrap selects no action, so Double has no part in it"
            )
        if self.target_tau != 1:
            needs["blended target"] = "algo.target_tau is read by target_update=blend alone"
        return super().needs() | needs

    def provides(self) -> set[str]:
        return super().provides() | {"off-policy updates", "n-step targets", "target network"}

    def check(self, config: Task, spec: "EnvSpec") -> None:
        super().check(config, spec)
        check_replay(config, spec)

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        return config.replay_slots, config.layers.batch_steps(self.batch_size)

    def build(self, config: Task, seeds: Sequence[int], threads: int) -> "Trainer":
        from rl_sweeps.agents.q_trainer import QParts, QTrainer
        from rl_sweeps.agents.seams import Blend
        from rl_sweeps.compute.separate import for_pack
        from rl_sweeps.compute.streams import Streams
        from rl_sweeps.replay.ledger import Rules

        setup, buffer = self.setup(config, seeds, threads), config.buffer
        assert isinstance(buffer, ReplayOption)
        runs, spec = Streams(seeds, "seams", setup.hardware.device), config.spec
        reward_limit = 1.0 if self.clip_rewards else math.inf

        def part(option: Any) -> Any:
            return for_pack(lambda _: option.build(), runs)

        parts = QParts(
            double=self.double,
            learning_starts=self.learning_starts,
            steps_per_update=self.steps_per_update,
            target_sync_steps=self.target_sync_steps,
            warm_up_hold_steps=self.warm_up_hold_steps,
            replay_slots=config.replay_slots,
            replay_rules=Rules(
                buffer.n_step, self.gamma, config.layers.history(spec), reward_limit
            ),
            reader=config.layers.build_reader(spec, self.batch_size, buffer.n_step, runs.device),
            make_sampler=buffer.build_sampler,
            bootstrap=part(config.bootstrap),
            target_update=part(config.target_update) or Blend(self.target_tau),
            penalty=part(config.penalty),
            hook=part(config.hook),
            metric=part(config.metric),
        )
        return QTrainer(setup, parts)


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


class QuantileOption(QOption):
    KIND = "qr_dqn"

    quantiles: int = Field(default=32, ge=1, le=1024)
    """Quantiles of each action's return: fixed ones for `qr_dqn`, drawn anew for `iqn`."""
    kappa: float = Field(default=1.0, gt=0)
    """Where the Huber penalty turns from squared to linear."""

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        frames, steps = super().steps_in_memory(config, spec)
        return frames, steps * (1 + self.quantiles**2 // 1024)  # for each pair of quantiles

    def build_loss(self) -> "QLoss":
        from rl_sweeps.agents.quantiles import QuantileLoss

        return QuantileLoss(self.quantiles, self.kappa)


class ImplicitQuantileOption(QuantileOption):
    KIND = "iqn"

    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        frames, steps = super().steps_in_memory(config, spec)
        return frames, steps + config.layers.batch_steps(self.batch_size) * self.quantiles // 4

    def build_loss(self) -> "QLoss":
        from rl_sweeps.agents.quantiles import ImplicitQuantileLoss

        return ImplicitQuantileLoss(self.quantiles, self.kappa)

    def build_head(
        self,
        head: "Callable[[int], nn.Module]",
        atoms: int,
        width: int,
        layers: "LayerFactory",
        streams: "Streams",
    ) -> "nn.Module":
        from rl_sweeps.networks.heads import ImplicitHead

        return ImplicitHead(head(1), width, atoms, layers, streams.matching(layers.initial))
