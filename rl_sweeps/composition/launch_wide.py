"""The settings that hold for a whole launch: where it goes, its launcher, and how it tunes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_sweeps.composition.groups import Composed
from rl_sweeps.composition.interpolation import Resolver, escaped
from rl_sweeps.composition.overrides import Deletion
from rl_sweeps.composition.tree import Tree, leaves, lookup, nested
from rl_sweeps.config.launch import LAUNCHERS, LaunchSettings, LocalLauncher, SlurmLauncher
from rl_sweeps.config.validation import checked
from rl_sweeps.errors import UserError

Launcher = LocalLauncher | SlurmLauncher
SWEEPS = "hydra.sweeper.params"
FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
READ = (*FOLDERS, SWEEPS, "hydra.launcher", "hydra.mode", "hydra.job.name", "hydra.searchpath")
# These arrange Hydra's own logs and folders, so a lab's file may keep them.
HARMLESS = (
    "hydra.help",
    "hydra.hydra_help",
    "hydra.hydra_logging",
    "hydra.job.chdir",
    "hydra.job.config",
    "hydra.job_logging",
    "hydra.output_subdir",
    "hydra.sweep.subdir",
    "hydra.verbose",
)
PLUGINS = {"BasicLauncher": "local", "LocalLauncher": "local", "SlurmLauncher": "slurm"}


def is_launch_wide(key: str) -> bool:
    return key.partition(".")[0] in ("hydra", "tune", *LaunchSettings.model_fields)


def _under(key: str, names: tuple[str, ...]) -> bool:
    return any(f"{key}.".startswith(f"{name}.") for name in names)


def in_files(composed: Composed) -> Tree:
    return {key: value for key, value in composed.settings.items() if is_launch_wide(key)}


@dataclass(frozen=True)
class LaunchWide:
    """What the files and the command say, with its interpolations still open."""

    settings: Tree
    notes: list[str]

    @classmethod
    def of(cls, composed: Composed, typed: Mapping[str, Any]) -> "LaunchWide":
        settings = nested(in_files(composed).items())
        if typed.keys() & FOLDERS and (both := typed.keys() & {"output_dir", "sweep"}):
            raise UserError(f"{both.pop()} and hydra's dir both say where runs go. Give one.")
        if typed.keys() & {"output_dir", "sweep", *FOLDERS}:  # The command outranks any file.
            typed = dict.fromkeys(FOLDERS, Deletion()) | dict(typed)
        for key, value in typed.items():
            if isinstance(value, Deletion):
                section, _, name = key.rpartition(".")
                (lookup(settings, section, {}) if section else settings).pop(name, None)
            else:
                settings = nested([*settings.items(), (key, value)])
        if not isinstance(launcher := lookup(settings, "hydra.launcher", {}), dict):
            raise UserError(f"A launcher is chosen with a slash: write hydra/launcher={launcher}.")
        notes = []
        for key, _ in leaves({"hydra": settings.get("hydra") or {}}, 3):
            if _under(key, HARMLESS):
                notes.append(
                    f"{key} has no effect here, since runs keep their own folders and logs."
                )
            elif not _under(key, READ):
                raise UserError(
                    f"{key} is not supported. Of Hydra's settings, these apply: {', '.join(READ)}. "
                    "For a sweeper's work, see tune.trials and tune=standard."
                )
        return cls(settings, notes)

    @property
    def multirun(self) -> bool:
        return str(lookup(self.settings, "hydra.mode", "")).upper() == "MULTIRUN"

    @property
    def context(self) -> Tree:
        """What a run's interpolations may refer to."""
        hydra = self.settings.get("hydra") or {}
        kept = {name: hydra[name] for name in ("run", "sweep", "job") if hydra.get(name)}
        return {"output_dir": LaunchSettings().output_dir} | self.settings | {"hydra": kept}

    def resolved(
        self, resolve: Resolver, run: Tree, is_sweep: bool
    ) -> tuple[LaunchSettings, Launcher]:
        """`run` has a run's settings, for names such as `sweep=${env.name}`."""
        launch = {k: v for k, v in self.settings.items() if k in LaunchSettings.model_fields}
        # Hydra reads the folder of its mode alone. Here the other stands in when that is not set.
        for key in FOLDERS[::-1] if is_sweep else FOLDERS:
            if place := lookup(self.settings, key, None):
                place = lookup(resolve(nested([(key, str(place))]), run, self.context), key)
                folder = Path(place).expanduser()
                folder = folder.resolve() if folder.name in ("", "..") else folder
                launch |= escaped({"output_dir": str(folder.parent), "sweep": folder.name})
                break
        launch = resolve(launch, run, self.context)
        return checked(LaunchSettings, launch), self._launcher(
            resolve, run, self.context, escaped(launch)
        )

    def _launcher(self, resolve: Resolver, *contexts: Tree) -> Launcher:
        # These stay as text, and are filled in when the sweep has a folder and its jobs go out.
        open_keys = ["hydra.sweep.dir"] + ["hydra.job.name"] * (
            not lookup(self.settings, "hydra.job.name", None)
        )
        later = escaped(nested((key, f"${{{key}}}") for key in open_keys))
        contexts = (*contexts, later)
        launcher = dict(lookup(self.settings, "hydra.launcher"))
        setup = launcher.pop("setup", None)
        launcher = resolve({"hydra": {"launcher": launcher}}, *contexts)["hydra"]["launcher"]

        def shell_line(line: Any) -> Any:
            try:
                return resolve({"setup": line}, *contexts)["setup"]
            except UserError:
                if "${oc." in str(line):
                    raise
                return line  # ${HOME} is the shell's to expand.

        if setup is not None:
            launcher["setup"] = list(map(shell_line, setup)) if isinstance(setup, list) else setup
        if target := str(launcher.pop("_target_", "")).rpartition(".")[2]:
            launcher["kind"] = PLUGINS.get(target)
        if (kind := launcher.get("kind")) not in LAUNCHERS:
            raise UserError(
                "A launcher's YAML needs `kind: local` or `kind: slurm`, or as its `_target_` "
                f"one of Hydra's {', '.join(PLUGINS)}."
            )
        return checked(LAUNCHERS[kind], launcher, f"{kind} launcher: ")
