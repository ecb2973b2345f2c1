"""The base of the `algo` group."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from rl_sweeps.config.option import Option
from rl_sweeps.config.task import Task

if TYPE_CHECKING:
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
        return any(part.follows_budget() for part in (self, *config.parts))

    def processes(self) -> int:
        """How many cores one run keeps busy at the least."""
        return 1
