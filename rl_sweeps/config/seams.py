"""The groups that each change one step of the Q learner's update."""

import copy
import dataclasses
import inspect
import pkgutil
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import Field, create_model

from rl_sweeps.config.option import Option
from rl_sweeps.errors import UserError


class SeamOption(Option):
    """A user writes the part alone. Its constructor's arguments become the option's fields."""

    BASE: ClassVar[str]  # the class in `agents.seams` that the part derives from
    PART: ClassVar[type | None] = None  # the user's class

    def build(self) -> Any:
        """The part, or None where the seam is left empty."""
        fields = {name: value for name, value in self if name not in Option.model_fields}
        return self.PART and self.PART(**copy.deepcopy(fields))  # Runs share nothing.

    def needs(self) -> dict[str, str]:
        reason = f"{self.name} changes the update of dqn, c51, qr_dqn or iqn: choose one of those"
        return {} if self.kind in ("max", "blend", "none") else {"target network": reason}

    def follows_budget(self) -> bool:
        return False

    def own_classes(self) -> list[type]:
        return [self.PART] if self.PART else []

    @classmethod
    def _from_class(cls, kind: str, found: Any) -> type[Self]:
        base = pkgutil.resolve_name(f"rl_sweeps.agents.seams:{cls.BASE}")
        if not (isinstance(found, type) and issubclass(found, base)):
            raise UserError(f"'{kind}' must be a subclass of rl_sweeps.agents.seams.{cls.BASE}.")
        return _option_for(cls, found)


@cache
def _option_for(group: Any, part: Any) -> Any:
    fields: dict[str, Any] = {}
    declared = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    made = {
        each.name: each.default_factory() for each in declared if callable(each.default_factory)
    }
    for name, argument in inspect.signature(part, eval_str=True).parameters.items():
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        if name in Option.model_fields or name.startswith("_") or hasattr(group, name):
            raise UserError(f"{part.__name__} cannot have an argument called {name}: rename it.")
        kind = Any if argument.annotation is argument.empty else argument.annotation
        default = made.get(name, argument.default)
        fields[name] = kind, ... if default is argument.empty else default
    option = create_model(f"{part.__name__}Option", __base__=group, **fields)
    option.PART = part
    return option


class BootstrapOption(SeamOption):
    BASE = "Bootstrap"

    def provides(self) -> set[str]:
        return {"selected action"}


class MaxOption(BootstrapOption):
    KIND = "max"

    def build(self) -> Any:
        from rl_sweeps.agents.seams import Bootstrap

        return Bootstrap()


class MunchausenOption(BootstrapOption):
    KIND = "munchausen"

    alpha: float = Field(default=0.9, ge=0, le=1)
    """The weight of the taken action's log-probability."""
    temperature: float = Field(default=0.03, gt=0)
    """Of the softmax policy, in units of reward."""
    clip: float = Field(default=-1.0, le=0)
    """The least that temperature * log-probability may be, in units of reward."""

    def provides(self) -> set[str]:
        return set()

    def build(self) -> Any:
        from rl_sweeps.agents.munchausen import Munchausen

        return Munchausen(self.alpha, self.temperature, self.clip)


class PenaltyOption(SeamOption):
    BASE = "Penalty"


class NoPenaltyOption(PenaltyOption):
    KIND = "none"


class TargetUpdateOption(SeamOption):
    BASE = "TargetUpdate"


class BlendOption(TargetUpdateOption):
    """Its share is `algo.target_tau`."""

    KIND = "blend"

    def provides(self) -> set[str]:
        return {"blended target"}


class HookOption(SeamOption):
    BASE = "Hook"

    def follows_budget(self) -> bool:
        return not self.built_in  # Of the seams, only a hook is told the budget.


class NoHookOption(HookOption):
    KIND = "none"


class MetricOption(SeamOption):
    BASE = "Metric"


class NoMetricOption(MetricOption):
    KIND = "none"
