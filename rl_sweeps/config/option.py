"""The base of every group's options, and how a YAML's `kind` finds its class."""

import pkgutil
from collections.abc import Callable
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rl_sweeps.errors import UserError, suggestion


class Settings(BaseModel):
    """Frozen, checked settings. A field's docstring is its entry in the config reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        ser_json_inf_nan="constants",
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _booleans_are_no_numbers(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError("it should be a number")
        return value


class Option(Settings):
    """One choice in a config group. It says what it needs, and builds the part that it names."""

    KIND: ClassVar[str | None] = None  # the short name of a built-in class
    CAPTURABLE: ClassVar[bool] = True  # False runs eagerly, even where recording looks safe

    name: str = Field(min_length=1)
    """The option's file name."""
    kind: str
    """A built-in kind, or `package.module:Class` for your own."""

    def provides(self) -> set[str]:
        """The capabilities that this option offers to the others."""
        return set()

    def needs(self) -> dict[str, str]:
        """The capabilities that this option requires, each with the reason shown without it."""
        return {}

    def follows_budget(self) -> bool:
        """Whether it has a schedule that is spread over the budget. A user's part may have."""
        return not self.built_in

    @property
    def built_in(self) -> bool:
        return ":" not in self.kind

    def own_classes(self) -> list[type]:
        """The user's classes that this option names."""
        return [] if self.built_in else [type(self)]

    @classmethod
    def family(cls) -> list[type[Self]]:
        """This class and all that derive from it."""
        return [cls, *(option for child in cls.__subclasses__() for option in child.family())]

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """The built-in classes of this group."""
        return {vars(option)["KIND"]: option for option in cls.family() if "KIND" in vars(option)}

    @classmethod
    def of_kind(cls, kind: str) -> type[Self]:
        if ":" not in kind:
            if kind not in (kinds := cls.kinds()):
                raise UserError(f"Unknown kind '{kind}'. {suggestion(kind, kinds)}")
            return kinds[kind]
        try:
            found = pkgutil.resolve_name(kind)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"Cannot import '{kind}': {error}. Install its package, or launch from its folder."
            ) from error
        return cls._from_class(kind, found)

    @classmethod
    def _from_class(cls, kind: str, found: Any) -> type[Self]:
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise UserError(f"'{kind}' must be a subclass of {cls.__module__}.{cls.__name__}.")
        return found
