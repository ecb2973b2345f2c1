"""Settings of a launch as a whole, which are no part of any run."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from rl_sweeps.config.option import Settings

Word = Annotated[str, Field(pattern=r"^[^\n\r]*$", coerce_numbers_to_str=True)]
SBATCH_FIELDS = (
    *("partition", "account", "qos", "constraint", "exclude", "comment", "gres", "gpus_per_task"),
    *("cpus_per_task", "cpus_per_gpu", "mem_per_cpu", "mem_per_gpu"),
)
OUR_OPTIONS = {
    "array": "set array_parallelism to limit the jobs that run at once",
    "signal": "set signal_delay_s",
    "clusters": "export SLURM_CLUSTERS, which squeue reads too",
    "wait": "leave it out",
}


class LocalLauncher(Settings):
    kind: Literal["local"]
    cores: int | None = Field(default=None, ge=1)
    """The cores to use. null is all that this process may."""
    runs_per_gpu: int = Field(default=2, ge=1)
    """Processes that share a GPU, where its memory holds them."""


class SlurmLauncher(Settings):
    """It has the fields of Hydra's submitit plugin, so that a file written for that one works."""

    kind: Literal["slurm"]
    partition: Word | None = None
    """As for sbatch."""
    account: Word | None = None
    """As for sbatch."""
    qos: Word | None = None
    """As for sbatch."""
    constraint: Word | None = None
    """As for sbatch."""
    exclude: Word | None = None
    """As for sbatch."""
    comment: Word | None = None
    """As for sbatch."""
    name: Word | None = None
    """The jobs' name. null is the sweep's."""
    gpus_per_node: int | None = Field(default=None, ge=0)
    """For runs that can use a GPU. null is 1 for large images or `device=cuda`, otherwise 0."""
    gpus_per_task: int | None = Field(default=None, ge=0)
    """As for sbatch. It replaces `gpus_per_node`."""
    gres: Word | None = None
    """As for sbatch. If it names GPUs, it replaces `gpus_per_node`."""
    cpus_per_task: int | None = Field(default=None, ge=1)
    """null is 8 for each run with large images or a slow env, and otherwise 1 for each process."""
    cpus_per_gpu: int | None = Field(default=None, ge=1)
    """Sets the CPUs of jobs that have a GPU, unless `cpus_per_task` does."""
    mem_gb: float | None = Field(default=None, gt=0)
    """null is estimated from the job's runs."""
    mem_per_cpu: Word | None = None
    """As for sbatch, in place of `mem_gb`. Unless set, the CPUs are raised to cover the runs."""
    mem_per_gpu: Word | None = None
    """As for sbatch, in place of `mem_gb`, for jobs that have a GPU."""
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
    """Shell lines that run before the job, such as `module load cuda`. One that fails ends it."""
    srun_args: list[Word] = Field(default_factory=list)
    """More arguments for the `srun` that starts each job."""
    additional_parameters: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Word | bool | None] = (
        Field(default_factory=dict)
    )
    """Any other sbatch options. `true` gives a bare flag; `false` or null leaves the option out."""
    submitit_folder: Word | None = None
    """A folder that gets a link to each job's log, with `%j` for the job's id."""
    stderr_to_stdout: bool = True
    """Give each job one log, not two."""
    nodes: Literal[1] = 1
    """A job uses one node."""
    tasks_per_node: Literal[1] = 1
    """A job is one task, which starts its own processes."""
    detach: bool = False
    """Return once the jobs are submitted."""

    @property
    def sbatch_options(self) -> dict[str, Any]:
        """Those that the user named, spelt with underscores. A false one is to be left out."""
        named = {key: value for key in SBATCH_FIELDS if (value := getattr(self, key))}
        return named | {k.replace("-", "_"): v for k, v in self.additional_parameters.items()}

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in fields.items() if v is not None or k not in cls.model_fields}

    @field_validator("additional_parameters")
    @classmethod
    def _leaves_ours_alone(cls, options: dict[str, Any]) -> dict[str, Any]:
        for key, remedy in OUR_OPTIONS.items():
            if options.get(key):
                raise ValueError(f"the launcher could not follow jobs with --{key}; {remedy}")
        return options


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
