"""The `exploration` group."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from rl_sweeps.config.option import Option

if TYPE_CHECKING:
    from rl_sweeps.exploration.base import Explorer, ExplorerContext


class ExplorationOption(Option):
    def provides(self) -> set[str]:
        return {"exploration"}

    def needs(self) -> dict[str, str]:
        reason = f"{self.name} chooses among learned action values, which this algo does not act on"
        return {"action values": f"{reason}: choose exploration=none"}

    def build(self, context: "ExplorerContext") -> "Explorer":
        """Make the rule for a neural learner."""
        raise NotImplementedError


class NoExplorationOption(ExplorationOption):
    KIND = "none"

    def provides(self) -> set[str]:
        return set()

    def needs(self) -> dict[str, str]:
        return {}


class ScheduledOption(ExplorationOption):
    """A rule with one parameter that moves from a first to a final value."""

    schedule: Literal["linear", "exponential"] = "linear"
    """The shape of the decay."""
    decay_steps: int | None = Field(default=None, ge=0)
    """Agent steps over which the decay runs. null uses `decay_fraction`."""
    decay_fraction: float = Field(default=1.0, ge=0, le=1)
    """The share of the budget (`steps` or `episodes`) over which it runs."""

    def provides(self) -> set[str]:
        return super().provides() | ({"compiled exploration"} if self.built_in else set())

    def follows_budget(self) -> bool:
        first, final = self.endpoints()
        return self.decay_steps is None and self.decay_fraction > 0 and first != final

    def endpoints(self) -> tuple[float, float]:
        raise NotImplementedError

    def decay_span(self, budget: int) -> float:
        return self.decay_fraction * budget if self.decay_steps is None else self.decay_steps

    def decay(self, budget: int) -> tuple[tuple[float, float], float, bool]:
        return self.endpoints(), self.decay_span(budget), self.schedule == "exponential"

    @model_validator(mode="after")
    def _exponential_is_positive(self) -> Self:
        if self.schedule == "exponential" and min(self.endpoints()) <= 0:
            raise ValueError("an exponential schedule never reaches 0: give positive endpoints")
        return self


class EpsilonGreedyOption(ScheduledOption):
    KIND = "epsilon_greedy"

    start: float = Field(default=1.0, ge=0, le=1)
    """The first epsilon."""
    end: float = Field(default=0.05, ge=0, le=1)
    """The final epsilon."""

    def endpoints(self) -> tuple[float, float]:
        return self.start, self.end

    def build(self, context: "ExplorerContext") -> "Explorer":
        from rl_sweeps.exploration.scheduled import EpsilonGreedy

        return EpsilonGreedy(context, *self.decay(context.budget))


class BoltzmannOption(ScheduledOption):
    KIND = "boltzmann"

    start_temperature: float = Field(default=1.0, gt=0)
    """The first temperature, in units of action value."""
    end_temperature: float = Field(default=0.01, gt=0)
    """The final temperature."""

    def endpoints(self) -> tuple[float, float]:
        return self.start_temperature, self.end_temperature

    def build(self, context: "ExplorerContext") -> "Explorer":
        from rl_sweeps.exploration.scheduled import Boltzmann

        return Boltzmann(context, *self.decay(context.budget))


class NoisyOption(ExplorationOption):
    KIND = "noisy"

    sigma: float = Field(default=0.5, gt=0)
    """The first noise scale, before division by the root of a layer's inputs."""
    noise_in_eval: bool = False
    """Keep the noise on during evaluation."""

    def needs(self) -> dict[str, str]:
        return super().needs() | {"layers": "a table has no layers to make noisy"}

    def build(self, context: "ExplorerContext") -> "Explorer":
        from rl_sweeps.exploration.noisy import Noisy

        return Noisy(context, self.sigma, self.noise_in_eval)
