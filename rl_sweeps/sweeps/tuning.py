"""Tune each method on seeds of its own, round by round, and then run the winners."""

import itertools
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from rl_sweeps.composition.grid import Grid
from rl_sweeps.composition.launch_wide import Launcher
from rl_sweeps.composition.ranges import TUNING_SEEDS
from rl_sweeps.composition.search import Search
from rl_sweeps.config.launch import LaunchSettings
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.sweeps import trials as ranking
from rl_sweeps.sweeps.claim import sole_launcher
from rl_sweeps.sweeps.display import console
from rl_sweeps.sweeps.launch import launch, mention_predecessors
from rl_sweeps.sweeps.plan import Plan, Run, make_plan
from rl_sweeps.sweeps.status import Status
from rl_sweeps.sweeps.tuning_record import Record, frozen_tuning

# The last plan that was launched, and what became of it: None after a dry run or when detached.
Launched = tuple[Plan, list[Status] | None]
FINAL_SCORES = ("exact_return", "eval_return", "train_return")
# Any other end, such as a kill, says nothing about a trial's settings, and the run is repeated.
VERDICTS = {"finished", "diverged", "error"}


def tune(grid: Grid, command: str) -> Launched:
    assert grid.tuning
    plan = make_plan(grid)
    mention_predecessors(plan, command)
    return _Tuner(Record(plan.path, grid.tuning), grid, command, make_plan).finish()


def resume(
    path: Path,
    settings: LaunchSettings,
    launcher: Launcher,
    plan_of: Callable[[Grid], Plan] = make_plan,
) -> Launched:
    """Finish a sweep that tunes, from what its launch froze."""
    record = Record(path.resolve(), frozen_tuning(path))
    return _Tuner(record, Grid(settings, launcher, is_sweep=True), None, plan_of).finish()


class _Tuner:
    def __init__(
        self, record: Record, grid: Grid, command: str | None, plan_of: Callable[[Grid], Plan]
    ) -> None:
        self.record, self.command, self.plan_of = record, command, plan_of
        self.settings = record.tuning.settings
        self.seeds = list(TUNING_SEEDS[: self.settings.seeds])
        place = {"output_dir": str(record.path.parent), "sweep": record.path.name}
        self._empty = replace(grid, launch=grid.launch.model_copy(update=place), tuning=None)

    def _grid(self) -> Grid:
        return replace(self._empty, configs={}, seeds={}, merged=0)

    def finish(self) -> Launched:
        final = self._final_plan()
        final.check_code()
        self.record.print_cost()
        if self._empty.launch.dry_run:
            return final, launch(final, self.command)
        # Holding the sweep between rounds lets `cancel` reach it. SLURM's jobs are reached anyway.
        with sole_launcher(final) if final.grid.launcher.kind == "local" else nullcontext():
            return self._tune_and_run()

    def _tune_and_run(self) -> Launched:
        self.record.freeze()
        ends = ranking.round_ends(self.settings)
        for number, end in enumerate(ends, 1):
            if unfinished := self._round(end, f"Tuning, round {number} of {len(ends)}"):
                return unfinished
        self.record.conclude()
        final = self._final_plan()
        return final, launch(final, self.command)

    def _final_plan(self) -> Plan:
        """Until there are winners, the ranges' first values stand in for them."""
        grid = self._grid()
        for key, search in self.record.tuning.searches.items():
            for target in search.targets:
                grid.add(target.config(self.record.best_values(key), "final"), target.seeds)
        return self.plan_of(grid)

    def _round(self, end: int, title: str) -> Launched | None:
        """Bring every search up to so many trials. Returns the launch, if that did not finish."""
        waiting = []
        for key, search in self.record.tuned.items():
            trials = self.record.trials[key]
            if len(trials) < end:
                trials += ranking.propose(
                    search.ranges, trials, end - len(trials), self.settings.minimize
                )
            waiting += [(search, trial) for trial in trials[:end] if "scores" not in trial]
        if not waiting:
            return None
        self.record.save()
        console.print(title)
        grid = self._grid()
        identities = [self._add(grid, search, trial) for search, trial in waiting]
        folders: dict[str, list[RunFolder]] = {identity: [] for identity in grid.configs}
        if grid.configs:
            plan = self.plan_of(grid)
            if unfinished := self._launch(
                plan, is_first=end == ranking.round_ends(self.settings)[0]
            ):
                return unfinished
            identity_of = {id(config): identity for identity, config in grid.configs.items()}
            for run in plan.runs:
                folders[identity_of[id(run.config)]].append(run.folder)
        envs = ([folders.get(identity, []) for identity in each] for each in identities)
        self._score(zip((trial for _, trial in waiting), envs, strict=True))
        self.record.save()
        return None

    def _launch(self, plan: Plan, *, is_first: bool) -> Launched | None:
        """Train the runs that have no verdict yet. Returns the launch, if some still have none."""

        def undecided() -> list[Run]:
            ends = [_end_of(run.folder) for run in plan.runs]
            # When every run of the first round raises, the fault lies elsewhere than in the ranges.
            verdicts = set() if is_first and set(ends) == {"error"} else VERDICTS
            return [run for run, end in zip(plan.runs, ends, strict=True) if end not in verdicts]

        if not (left := undecided()):
            return None
        again = {run.folder for run in left}
        rest = replace(
            plan, runs=[r for r in plan.runs if r.folder in again or r.folder.is_finished()]
        )
        outcomes = launch(rest, self.command)
        if outcomes is None:
            console.print("When these jobs have ended, run this command again to go on.")
        return (rest, outcomes) if outcomes is None or undecided() else None

    def _add(self, grid: Grid, search: Search, trial: ranking.Trial) -> list[str]:
        """Values that are in range one by one may not work together, which makes a bad trial."""
        try:
            configs = [target.config(trial["values"], "tuning") for target in search.targets]
            for config in configs:
                config.algo.check(config, config.spec)
        except UserError as error:
            trial["error"] = str(error)
            return [""] * len(search.targets)
        return [grid.add(config, self.seeds) for config in configs]

    def _score(self, ran: Iterable[tuple[ranking.Trial, list[list[RunFolder]]]]) -> None:
        """Each trial comes with its seeds' folders on each of its envs."""
        from rl_sweeps.report.load import is_number, read_run
        from rl_sweeps.report.scores import score

        def mean(runs: list[Any], name: str) -> float | None:
            names = FINAL_SCORES if name == "auto" else [name]
            found = ([value for run in runs if (value := score(run, n)) is not None] for n in names)
            return next((fmean(values) for values in found if values), None)

        name, recorded = self.settings.score, set[str]()
        for trial, envs in ran:
            runs = [list(map(read_run, env)) for env in envs]
            finished = [[run for run in env if run.status == "finished"] for env in runs]
            trial["scores"] = [mean(env, name) for env in finished]
            trial["areas"] = [mean(env, "auc") for env in finished]
            trial["failed"] = len(envs) * len(self.seeds) - sum(map(len, finished))
            for run in itertools.chain(*runs):
                if run.status == "finished":
                    numbers = (key for key, value in run.result.items() if is_number(value))
                    recorded.update(["auto", "auc", *run.curves, *numbers])
                else:
                    trial.setdefault("error", run.result.get("error"))
        if recorded and name.removeprefix("auc:") not in recorded:
            raise UserError(
                f"No trial has recorded tune.score={name}. {suggestion(name, recorded)} "
                f"Add sweep={self.record.path.name} to keep the trials that have run."
            )


def _end_of(folder: RunFolder) -> str | None:
    result = folder.result() or {}
    return result.get("cause" if result.get("status") == "failed" else "status")
