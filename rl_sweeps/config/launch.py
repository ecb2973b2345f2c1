"""Settings of a launch as a whole, which are no part of any run."""

from typing import Annotated, Literal

from pydantic import Field

from rl_sweeps.config.option import Settings

Word = Annotated[str, Field(pattern=r"^[^\n\r]*$", coerce_numbers_to_str=True)]


class LocalLauncher(Settings):
    kind: Literal["local"]
    cores: int | None = Field(default=None, ge=1)
    """The cores to use. null is all that this process may."""
    runs_per_gpu: int = Field(default=2, ge=1)
    """Processes that share a GPU, where its memory holds them."""


class SlurmLauncher(Settings):
    kind: Literal["slurm"]
    partition: Word | None = None
    """As for sbatch."""
    account: Word | None = None
    """As for sbatch."""
    qos: Word | None = None
    """As for sbatch."""
    constraint: Word | None = None
    """As for sbatch."""
    gpus_per_node: int | None = Field(default=None, ge=0)
    """null is 1 for image networks or `device=cuda`, and otherwise 0."""
    cpus_per_task: int | None = Field(default=None, ge=1)
    """null is 8 for each image run in the job, and otherwise 1 for each process."""
    mem_gb: float | None = Field(default=None, gt=0)
    """null is estimated from the job's runs."""
    timeout_min: int = Field(default=240, ge=1)
    """At this limit a job saves and requeues itself."""
    signal_delay_s: int = Field(default=90, ge=1)
    """How long before the limit it begins to save."""
    max_num_timeout: int = Field(default=1000, ge=0)
    """How often a job may requeue at the limit."""
    array_parallelism: int | None = Field(default=None, ge=1)
    """The most jobs that run at once."""
    runs_per_gpu: int = Field(default=1, ge=1)
    """Processes that share each of a job's GPUs."""
    setup: list[str] = Field(default_factory=list)
    """Shell lines that run before the job, such as `module load cuda`."""
    additional_parameters: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Word | bool] = Field(
        default_factory=dict
    )
    """Any other sbatch options."""
    detach: bool = False
    """Return once the jobs are submitted."""


LAUNCHERS: dict[str, type[LocalLauncher | SlurmLauncher]] = {
    "local": LocalLauncher,
    "slurm": SlurmLauncher,
}


class LaunchSettings(Settings):
    output_dir: Word = Field(default="outputs", min_length=1)
    """Runs are written under `<output_dir>/<sweep>/`."""
    sweep: Word | None = Field(default=None, pattern=r"^[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}$")
    """A folder name. null derives one from the configs and the code."""
    dry_run: bool = False
    """Print the plan and start nothing."""
    allow_code_change: bool = False
    """Continue a named sweep although its code was edited. The sweep records that."""
    report: bool = True
    """End a multirun by writing its report."""
