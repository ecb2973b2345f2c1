"""The life of a pack of runs: resume, train, log, evaluate, save and finish."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rl_sweeps.config.run import RunConfig
from rl_sweeps.errors import UserError
from rl_sweeps.runs import checkpoint
from rl_sweeps.runs.checkpoint import Checkpoint
from rl_sweeps.runs.ending import (
    FINAL_EVALUATION,
    add_video,
    finish,
    harmless,
    keeps_checkpoint,
    saved_weights,
)
from rl_sweeps.runs.folder import CHECKPOINTS
from rl_sweeps.runs.record import Diverged, RunRecord
from rl_sweeps.state import State, Stateful, check_saveable
from rl_sweeps.trainer import Row

CHUNK_SECONDS = 0.2  # how soon a signal is noticed
PROGRESS_SECONDS = 1.0
DIVERGED = (
    "The loss became NaN or infinite by step {step:,}. "
    "Lower algo.lr, set algo.max_grad_norm, or check the env's rewards and observations."
)


class Stopped(Exception):
    """The process was told to stop."""


class Loop(Stateful):
    def __init__(
        self,
        config: RunConfig,
        records: list[RunRecord],
        threads: int,
        should_stop: Callable[[], bool],
    ) -> None:
        self._config, self._records, self._should_stop = config, records, should_stop
        self._chunk = 1
        # A last step that overshoots the budget is cut short of updates, so a longer run differs.
        self._last_whole_step = config.budget - config.budget % config.num_envs
        self._saved_at = self._shown_at = time.monotonic()
        self.threads = threads
        self.trainer = config.algo.build(config, [record.seed for record in records], threads)
        check_saveable(self.trainer, len(records))
        self.train_seconds = self.own_seconds = 0.0  # the pack's, and one run's share of them
        self.exact = True  # whether every resumption restored everything
        self.logged_progress, self.logged_seconds = 0, 0.0
        self.logged_steps = np.zeros(len(records), np.int64)

    def state_dict(self, run: int) -> State:
        return super().state_dict(run) | {"metrics_bytes": self._records[run].metrics_bytes()}

    def resume(self, checkpoints: list[Checkpoint]) -> None:
        for run, saved in enumerate(checkpoints):
            saved.load(self, run)
            self._records[run].log(f"resumed from {saved.path.name}")
        self.exact &= self.trainer.resumed()

    def start_from(self, source: Path) -> None:
        arrays = saved_weights(source)
        misfits = self.trainer.start_from(arrays)
        if arrays.keys() <= set(misfits):
            raise UserError(f"init_from={source} has no layer that fits: {', '.join(misfits)}.")
        for record in self._records if misfits else ():
            record.note(f"These did not fit init_from, and began afresh: {', '.join(misfits)}.")

    def run(self) -> None:
        try:
            while self.logged_progress < self.trainer.budget and self._alive():
                self._train_until(self._next_row())
                self._log_row()
            self._finish()
        except Stopped:
            self._save()
            for run, record in self._alive():
                record.conclude("interrupted", self.summary(run))

    def close(self) -> None:
        with harmless("Closing the envs failed", self._records):
            self.trainer.close()

    def _alive(self) -> list[tuple[int, RunRecord]]:
        return [(run, record) for run, record in enumerate(self._records) if not record.status]

    def _next_row(self) -> int:
        """Rows fall on fixed points of the budget, whatever the clock does."""
        rows, budget, done = self._config.log.rows, self.trainer.budget, self.logged_progress
        boundary = -(-(done * rows // budget + 1) * budget // rows)
        if self._config.steps and (period := self._config.eval.every_steps):
            boundary = min(boundary, (done // period + 1) * period)
        return boundary

    def _train_until(self, boundary: int) -> None:
        trainer, last = self.trainer, self._last_whole_step
        while trainer.progress < boundary and self._alive():
            self._check_in()
            before, started = trainer.progress, time.perf_counter()
            until = min(boundary, before + self._chunk)
            trainer.advance(min(until, last) if before < last else until)
            diverged = trainer.diverged()
            seconds = time.perf_counter() - started
            self.train_seconds += seconds
            self.own_seconds += seconds / len(self._records)
            # Growth is capped because the steps before learning starts are misleadingly quick.
            fitting = (trainer.progress - before) * CHUNK_SECONDS / seconds
            self._chunk = max(1, min(int(fitting), 2 * self._chunk))
            for run, record in self._alive():
                if run in diverged:
                    error = Diverged(DIVERGED.format(step=trainer.env_steps()[run]))
                    record.fail(error, self.summary(run))
            if before < last <= trainer.progress and self._saves_at_the_end():
                with harmless("The last checkpoint was not saved", self._records):
                    self._save()
            elif 0 < self._config.checkpoint.every_seconds < time.monotonic() - self._saved_at:
                self._save()

    def _saves_at_the_end(self) -> bool:
        """To be trained on later, or in case the final evaluation fails."""
        config = self._config
        return keeps_checkpoint(config) or (config.budget > 1 and config.eval.episodes > 0)

    def _check_in(self) -> None:
        if self._should_stop():
            raise Stopped
        if time.monotonic() - self._shown_at > PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            done = min(1, self.trainer.progress / self.trainer.budget)
            steps = self.trainer.env_steps()
            left = self.train_seconds * (1 - done) / done if done else None
            for run, record in self._alive():
                self._pass_notes_to(record)
                record.show({"done": done, "env_steps": steps[run], "seconds_left": left})

    def _pass_notes_to(self, record: RunRecord) -> None:
        for note in self.trainer.notes():
            record.warn(note)

    def _log_row(self) -> None:
        """Evaluation may be stopped, so it comes before anything that changes state."""
        trainer, settings = self.trainer, self._config.eval
        steps = np.array(trainer.env_steps())
        period = settings.every_steps or np.inf
        due = steps // period > self.logged_steps // period
        if due.any() and self._alive():
            purpose = f"evaluation at {trainer.progress}"
            played = trainer.evaluate(settings.periodic_episodes, purpose, self._check_in)
        rates = (steps - self.logged_steps) / max(self.train_seconds - self.logged_seconds, 1e-9)
        rows = trainer.take_metrics()
        for run, record in self._alive():
            row = {"env_steps": int(steps[run])} | rows[run]
            if due[run]:
                row |= played.metrics(run)
            timings = {"train_seconds": self.train_seconds, "steps_per_second": float(rates[run])}
            record.append(row | timings)
        self.logged_progress, self.logged_seconds = trainer.progress, self.train_seconds
        self.logged_steps[:] = steps

    def _save(self) -> None:
        for run, record in self._alive():
            started = time.monotonic()
            record.flush_metrics()
            folder = record.folder / CHECKPOINTS
            checkpoint.save(folder, self.trainer.progress, self.state_dict(run), self.threads)
            record.log(f"saved at {self.trainer.progress:,} in {time.monotonic() - started:.2f} s")
        self._saved_at = time.monotonic()

    def _finish(self) -> None:
        trainer, settings = self.trainer, self._config.eval
        digests = {
            run: record.save_policy(trainer.policy_arrays(run)) for run, record in self._alive()
        }
        if settings.episodes and digests:
            played = trainer.evaluate(settings.episodes, FINAL_EVALUATION, self._check_in)
        for run, record in self._alive():
            with harmless("No picture", [record]):
                trainer.save_pictures(run, record.folder.path)
            self._pass_notes_to(record)
            fields = self.summary(run) | {"weights_sha256": digests[run]}
            fields |= played.summary(run) if settings.episodes else {}
            finish(record, self._config, fields)
        for run in digests:
            add_video(self._records[run], self._config)

    def summary(self, run: int) -> Row:
        summary = self.trainer.summary(run)
        return summary | {
            "env_steps": self.trainer.env_steps()[run],
            "train_seconds": self.train_seconds,
            "own_seconds": self.own_seconds,
            "max_episode_steps": self._config.spec.max_episode_steps,
            "resumed_exactly": self.exact,
            "hardware": summary.get("hardware", {})
            | {"threads": self.threads, "runs_in_pack": len(self._records)},
        }
