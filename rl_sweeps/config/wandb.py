"""The `wandb` settings."""

import os
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from rl_sweeps.config.option import Settings

VARIABLES = {
    "project": "WANDB_PROJECT",
    "entity": "WANDB_ENTITY",
    "name": "WANDB_NAME",
    "group": "WANDB_RUN_GROUP",
    "job_type": "WANDB_JOB_TYPE",
    "tags": "WANDB_TAGS",
    "notes": "WANDB_NOTES",
}
Text = Annotated[str, Field(coerce_numbers_to_str=True)]
Tag = Annotated[Text, Field(min_length=1, max_length=64)]


class WandbSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """`auto` is online when you are logged in, and offline otherwise."""
    project: Text | None = Field(default=None, pattern=r"^[^/\\#?%:]{1,128}$")
    """The W&B project. null is the one in wandb's own settings, or else `rl-sweeps`."""
    entity: Text | None = None
    """The W&B team or user. null is your default."""
    name: Text | None = None
    """Each run's name. null is `{env} {method} seed {seed}`."""
    group: Text | None = None
    """The group that W&B averages over. null is `{env} {method} ({sweep})`."""
    job_type: Tag | None = None
    """As in W&B. A tuning trial's is always `tuning`."""
    tags: tuple[Tag, ...] = ()
    """As in W&B."""
    notes: Text | None = None
    """As in W&B."""

    @model_validator(mode="before")
    @classmethod
    def _with_the_shells_variables(cls, given: Any) -> Any:
        """They are frozen with the run, so that a job or a later `sync` needs no such shell."""
        if not isinstance(given, dict):
            return given
        unset = (field for field in VARIABLES if given.get(field) is None)
        return given | {f: os.environ[VARIABLES[f]] for f in unset if os.environ.get(VARIABLES[f])}

    @field_validator("tags", mode="before")
    @classmethod
    def _may_be_one_text(cls, tags: Any) -> Any:
        if isinstance(tags, str | int | float):
            return [tag.strip() for tag in str(tags).split(",") if tag.strip()]
        return tags or ()
