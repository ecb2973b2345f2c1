"""What a launch asks to have tuned, and how."""

import math
from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from rl_sweeps.config.option import Settings
from rl_sweeps.errors import UserError

# Above every 32-bit seed and time stamp, and refused for any run that is not a trial.
TUNING_SEEDS = range(9_000_000_000, 9_000_001_000)
EDGE = 0.05  # the share of a range, at either end, in which a winner suggests widening it


class TuneSettings(Settings):
    trials: int = Field(default=16, ge=1)
    """Configurations tried for each method on each env."""
    seeds: int = Field(default=3, ge=1, le=len(TUNING_SEEDS))
    """Seeds for each trial. They are never those of the final runs."""
    rounds: int = Field(default=3, ge=1, le=100)
    """The first spreads half the trials evenly. Each later one searches near the best so far."""
    score: str = Field(default="auto", min_length=1)
    """`auc`, a number in `result.json`, or a metric. `auto` is the report's final score."""
    minimize: bool = False
    """The lowest score wins."""
    shared: bool = False
    """Find one winner for all envs, in place of one for each."""
    space: dict[str, Any] = Field(default_factory=dict)
    """Ranges, in sections like a recipe's. `tune=standard` fills it."""


class Range(BaseModel):
    """The values that a tuned setting may take: an interval with its ends, or some choices."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    low: int | float = 0
    high: int | float = 0
    log: bool = False
    integer: bool = False
    choices: list[Any] | None = None

    @classmethod
    def between(cls, low: float, high: float, tags: Collection[str], word: str) -> Self:
        if unknown := sorted(set(tags) - {"log", "tune"}):
            raise UserError(f"In {word}, the tag {unknown[0]} means nothing. Did you mean log?")
        if not -math.inf < low < high < math.inf:
            raise UserError(f"{word} needs two finite ends, the lower one first.")
        if "log" in tags and low <= 0:
            raise UserError(f"{word} is on a log scale, so its ends must be above 0.")
        return cls(low=low, high=high, log="log" in tags, integer=isinstance(low, int))

    def whole(self, key: str) -> Self:
        """The same interval, for a field that takes whole numbers."""
        if self.choices:
            return self
        low, high = math.ceil(self.low), math.floor(self.high)
        if low >= high:
            raise UserError(f"{key} takes whole numbers, and its range must hold two at least.")
        return type(self)(low=low, high=high, log=self.log, integer=True)

    def extremes(self) -> list[Any]:
        return self.choices or [self.low, self.high]

    def is_at_edge(self, value: Any) -> bool:
        if self.choices:
            return False
        low, at, high = map(math.log if self.log else float, (self.low, value, self.high))
        return not EDGE < (at - low) / (high - low) < 1 - EDGE

    def __str__(self) -> str:
        if self.choices:
            return f"one of {self.choices}"
        return f"{self.low:g} to {self.high:g}{' (log)' * self.log}"
