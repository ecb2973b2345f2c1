"""Hydra's override grammar, read into the axes of a grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException

from rl_sweeps.composition.groups import ALL_GROUPS, Catalogue
from rl_sweeps.errors import UserError

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Axis:
    """One override. Its values are not listed until the grid is known to be small enough."""

    override: Override

    @property
    def key(self) -> str:
        return self.override.key_or_group

    def size(self, catalogue: Catalogue) -> int:
        value: Any = self.override.value()
        if self.override.is_range_sweep():
            return max(0, math.ceil((value.stop - value.start) / value.step)) if value.step else 0
        return len(self.values(catalogue))

    def values(self, catalogue: Catalogue) -> list[Any]:
        value = self.override.value()
        if isinstance(value, Glob):
            return value.filter(catalogue.options(self.key))
        swept = self.override.is_sweep_override()
        values = [_plain(each) for each in self.override.sweep_iterator()] if swept else [value]
        if self.key in ALL_GROUPS:
            for choice in values:
                catalogue.check(self.key, choice)
        return values


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def parse(words: Sequence[str]) -> dict[str, Axis]:
    """As in Hydra, the last override of a key wins."""
    parser, axes = OverridesParser.create(), {}
    for word in words:
        if re.search(r"=\d{1,3}(,\d{3})*,0\d\d(,\d{3})*$", word):
            raise UserError(f"In {word}, commas separate a sweep's values. Write 1_000 or 1e3.")
        try:
            (override,) = parser.parse_overrides([word])
        except HydraException as error:
            raise UserError(
                f"Cannot read the override {word}: {str(error).splitlines()[0]}\n"
                "Write key=value, and quote text that has special characters: \"key='a (b)'\"."
            ) from error
        if override.is_delete() or override.package or override.is_interval_sweep():
            raise UserError(f"{word} is not supported. Write key=value, key=null or key=a,b,c.")
        axes[override.key_or_group] = Axis(override)
    return axes


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"This grid has {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it up.")
