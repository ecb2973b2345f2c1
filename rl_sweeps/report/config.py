"""The file that `--config` reads, and that each report writes."""

import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from rl_sweeps.config.option import Settings
from rl_sweeps.config.validation import checked
from rl_sweeps.yaml_files import read_yaml, yaml_text

OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Words = Annotated[list[str], OneOrMore]
Inches = Annotated[float, Field(ge=1, le=30)]


class ReportConfig(Settings):
    """Methods and envs are given by the names that they have in a report without this file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    names: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """What to call each method, env or metric, or an effect such as 'steps=2 in place of 1'."""
    order: Words = Field(default_factory=list)
    """These methods and envs come first, in this order."""
    colours: dict[str, str | None] = Field(default_factory=dict)
    """Each method's colour: a name such as navy, or '#RRGGBB' in quotes."""
    baseline: str | None = None
    """The method that the others are compared with."""
    compare: list[tuple[str, str]] = Field(default_factory=list)
    """Further pairs to test, such as [[rainbow, per]]."""
    keep: dict[str, Annotated[list[Any], OneOrMore]] = Field(default_factory=dict)
    """Only these runs, such as {method: [dqn, per], env: pong, seed: [0, 1], algo.lr: 0.001}."""
    score: Words = Field(default=["auto", "auc"], min_length=1)
    """What is compared: auto (the final return), auc, auc:METRIC, last:METRIC or a result."""
    lower_is_better: Words = Field(default_factory=list)
    """The scores in which less is better."""
    score_range: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The lowest and highest return that an env can give, such as {maze: [-100, 1]}."""
    metrics: Words | None = None
    """The curves to draw. The first is also drawn as a grid of all envs."""
    x_axis: str = "env_steps"
    """What curves are drawn against: env_steps, episodes, updates or own_seconds."""
    smoothing: float = Field(default=0.025, ge=0, le=1)
    """Curves are trailing means over this share of a run."""
    band: Literal["interval", "standard_error", "deviation", "range", "none"] = "interval"
    """Around each curve: interval (95%), standard_error, deviation, range or none."""
    column_inches: Inches = 3.25
    """The width of one column of the paper, and of every figure but the grid."""
    page_inches: Inches = 6.75
    """The width of the grid, which spans both columns."""
    plot_height_inches: Inches = 1.5
    """The height of each plot, without its labels and legend."""
    grid_columns: int = Field(default=4, ge=1, le=20)
    """The most envs in a row of the grid."""
    font_points: float = Field(default=8, ge=3, le=30)
    """The size of the text in figures."""
    decimals: int | None = Field(default=None, ge=0, le=10)
    """Of every mean and interval in the tables. null chooses them for each column."""

    @field_validator("colours")
    @classmethod
    def _are_colours(cls, colours: dict[str, str | None]) -> dict[str, str | None]:
        for method, colour in colours.items():
            from matplotlib.colors import is_color_like

            if not colour or not is_color_like(colour):
                raise ValueError(f"give {method} a name such as navy, or '#RRGGBB' in quotes")
        return colours

    def called(self, name: str) -> str:
        return self.names.get(name, name)

    def as_yaml(self, command: str) -> str:
        command = " ".join(command.splitlines())
        lines = [f"# Edit this file, then remake the report with:\n#   {command}\n"]
        for name, value in self.model_dump(mode="json").items():
            about = str(type(self).model_fields[name].description)
            lines.append(textwrap.fill(about, 100, initial_indent="# ", subsequent_indent="# "))
            lines.append(yaml_text({name: value}))
        return "\n".join(lines)


def read_config(path: Path | None) -> ReportConfig:
    if path is None:
        return ReportConfig()
    # A key whose entries were all deleted is null.
    written = read_yaml(path, handwritten=True)
    given = {str(key): value for key, value in written.items() if value is not None}
    return checked(ReportConfig, given, f"{path}: ")
