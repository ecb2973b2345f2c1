"""Training that a new run can take over: one that was scored otherwise, or is shorter."""

import os
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rl_sweeps.config.run import RunConfig
from rl_sweeps.errors import UserError
from rl_sweeps.runs import folder as files
from rl_sweeps.runs.ending import without_score
from rl_sweeps.runs.folder import RunFolder, read_json, write_json

CURVES = (files.METRICS, files.LOG, files.NOTES)
PRODUCTS = (files.POLICY, files.POLICY_PICTURE, files.VIDEO)


def scored_as(config: RunConfig, **final: Any) -> RunConfig:
    """The config with another final evaluation. `epsilon` also shapes the curves, if it has any."""
    if config.eval.every_steps:
        final.pop("epsilon", None)
    return config.model_copy(update={"eval": config.eval.model_copy(update=final)})


def training_identity(config: RunConfig) -> str:
    return scored_as(config, episodes=0, epsilon=0.0, video=False).identity()


class Twins:
    """Finds the folders of a sweep that differ from a run in their final evaluation alone."""

    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep

    @cached_property
    def _scorings(self) -> list[tuple[int, float]]:
        one_of_each = {each.stem: each for each in map(RunFolder, self._sweep.glob("*-seed*"))}
        found = set()
        for folder in one_of_each.values():
            with suppress(UserError, KeyError):
                settings = folder.settings()["eval"]
                found.add((settings["episodes"], settings["epsilon"]))
        return sorted(found)

    def stems(self, config: RunConfig) -> tuple[str, list[str]]:
        """The one that differs only in `eval.video`, and all of them."""
        twins = [
            scored_as(config, episodes=episodes, epsilon=epsilon, video=video).stem()
            for episodes, epsilon in (self._scorings if config.budget > 1 else [])
            for video in (False, True)
        ]
        return scored_as(config, video=not config.eval.video).stem(), twins

    def most_advanced(self, stems: list[str], seed: int) -> RunFolder | None:
        folders = [RunFolder(self._sweep / f"{stem}-seed{seed}") for stem in stems]
        begun = [folder for folder in folders if _trained(folder) or folder.checkpoints()]
        return max(
            begun, key=lambda f: (bool(_trained(f)), max(f.checkpoints(), default=0)), default=None
        )


def _trained(folder: RunFolder) -> dict[str, Any] | None:
    return folder.result() if folder.is_finished() else read_json(folder / files.TRAINED)


def budget_of(settings: dict[str, Any]) -> int:
    return settings["steps"] or settings["episodes"] or 1


def branch(origin: RunFolder, folder: RunFolder, settings: dict[str, Any]) -> None:
    """Make the folder, whole or not at all, with the origin's training in it."""
    partial = RunFolder(folder.sweep / ".branching" / folder.path.name)
    shutil.rmtree(partial.path, ignore_errors=True)
    (partial / files.CHECKPOINTS).mkdir(parents=True)
    budget = budget_of(origin.settings())
    grows = budget_of(settings) > budget
    for progress, path in origin.checkpoints().items():  # first, so that no row is missing
        if progress <= budget or not grows:
            _link(path, partial / files.CHECKPOINTS / path.name)
    result = None if grows else _trained(origin)
    for name in CURVES + PRODUCTS * bool(result):
        if (origin / name).exists():
            shutil.copy(origin / name, partial / name)
    if result:
        write_json(partial / files.TRAINED, without_score(result))
    partial.write_config(settings)
    partial.path.rename(folder.path)
    shutil.rmtree(partial.path.parent)


def _link(source: Path, target: Path) -> None:
    """A checkpoint is never changed in place, so two runs can share its disk."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)
