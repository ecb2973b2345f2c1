"""The `buffer` group."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from rl_sweeps.config.option import Option

if TYPE_CHECKING:
    from rl_sweeps.replay.samplers import Sampler, SamplerContext


class BufferOption(Option):
    n_step: int = Field(default=1, ge=1, le=256)
    """Rewards summed before bootstrapping."""

    def provides(self) -> set[str]:
        return {"compiled buffer"} if self.built_in else set()

    def needs(self) -> dict[str, str]:
        reason = "this algo has no n-step target: leave buffer.n_step at 1"
        return {"n-step targets": reason} if self.n_step > 1 else {}


class NoBufferOption(BufferOption):
    KIND = "none"


class ReplayOption(BufferOption):
    """A replay buffer. Subclasses choose the sampler."""

    capacity: int = Field(default=100_000, ge=1, le=1_000_000_000)
    """Observations kept, over all of a run's envs. An episode's final one counts too."""

    def provides(self) -> set[str]:
        return super().provides() | {"replay"}

    def needs(self) -> dict[str, str]:
        reason = "replay needs off-policy updates, which this algo lacks: choose buffer=none"
        return super().needs() | {"off-policy updates": reason}

    @abstractmethod
    def build_sampler(self, context: "SamplerContext") -> "Sampler": ...


class UniformOption(ReplayOption):
    KIND = "uniform"

    def build_sampler(self, context: "SamplerContext") -> "Sampler":
        from rl_sweeps.replay.samplers import UniformSampler

        return UniformSampler(context)


class PrioritizedOption(ReplayOption):
    KIND = "per"

    alpha: float = Field(default=0.6, ge=0, le=1)
    """A step is drawn in proportion to (|TD error| + eps) ** alpha."""
    eps: float = Field(default=1e-6, gt=0)
    """Keeps every step drawable."""
    beta: float = Field(default=0.4, ge=0, le=1)
    """The first exponent of the importance weights. It rises linearly to 1."""
    beta_steps: int | None = Field(default=None, ge=1)
    """Agent steps over which beta rises. null is the whole run."""

    def follows_budget(self) -> bool:
        return self.beta_steps is None and self.beta < 1

    def build_sampler(self, context: "SamplerContext") -> "Sampler":
        from rl_sweeps.replay.prioritized import PrioritizedSampler

        return PrioritizedSampler(
            context,
            capacity=self.capacity,
            alpha=self.alpha,
            eps=self.eps,
            beta=self.beta,
            beta_steps=self.beta_steps or context.budget,
        )
