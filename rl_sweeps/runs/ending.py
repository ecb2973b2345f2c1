"""What follows training: a score, a video and the result. None of it may cost the training."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from rl_sweeps.config.run import RunConfig
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.runs.folder import CHECKPOINTS, POLICY, TRAINED, VIDEO, RunFolder, read_json
from rl_sweeps.runs.record import RunRecord, explanation
from rl_sweeps.trainer import Row

FINAL_EVALUATION = "final evaluation"  # the purpose that its envs are seeded for


def keeps_checkpoint(config: RunConfig) -> bool:
    """Neither a planner nor a trial is ever trained on."""
    return config.checkpoint.keep_last and config.budget > 1 and config.stage == "final"


def without_score(result: Row) -> Row:
    scores = ("eval_", "info_", "success_rate")
    return {key: value for key, value in result.items() if not key.startswith(scores)}


def saved_weights(run: Path) -> dict[str, np.ndarray]:
    try:  # Python does the reading, so that a sweep's frozen copy can stand in.
        return safetensors.numpy.load((run / POLICY).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"Cannot read the weights of {run}: {error}") from error


@contextmanager
def harmless(loss: str, records: list[RunRecord]) -> Iterator[None]:
    """A fault in here becomes a warning."""
    try:
        yield
    except Unpackable:
        raise
    except (Exception, SystemExit) as error:
        for record in records:
            record.warn(f"{loss}: {explanation(error)}")


def finish(record: RunRecord, config: RunConfig, fields: Row) -> None:
    record.conclude("finished", fields)
    (record.folder / TRAINED).unlink(missing_ok=True)
    reached = [progress for progress in record.folder.checkpoints() if progress <= config.budget]
    drop_checkpoints(record.folder, max(reached, default=0) if keeps_checkpoint(config) else 0)


def add_video(record: RunRecord, config: RunConfig) -> None:
    """After every result is written, since a renderer may take its process down."""
    if config.eval.video and not (record.folder / VIDEO).exists():
        from rl_sweeps.runs.playback import replay

        warnings = len(record.warnings)
        with harmless("No video", [record]):
            replay(record.folder, episodes=1, seed=0, video=record.folder / VIDEO)
        if len(record.warnings) > warnings:
            record.conclude("finished", record.folder.result() or {})


def drop_checkpoints(folder: RunFolder, but: int = 0) -> int:
    """Returns the bytes that they took."""
    kept = folder.checkpoints().get(but)
    sizes = {path: path.stat().st_size for path in (folder / CHECKPOINTS).glob("*") if path != kept}
    for path in sizes:
        path.unlink()
    with suppress(OSError):
        (folder / CHECKPOINTS).rmdir()
    return sum(sizes.values())


def finish_trained(record: RunRecord, config: RunConfig, check_in: Callable[[], None]) -> None:
    """For a run that has the policy and the result of an earlier training."""
    fields = read_json(record.folder / TRAINED) or {}
    if config.eval.episodes and "eval_return" not in fields:
        threads = fields["hardware"]["threads"]  # They decide the rounding.
        with closing(config.algo.build(config, [record.seed], threads)) as trainer:
            if misfits := trainer.start_from(saved_weights(record.folder.path)):
                raise UserError(f"The saved policy does not fit this code at {', '.join(misfits)}.")
            fields |= trainer.evaluate(config.eval.episodes, FINAL_EVALUATION, check_in).summary(0)
    for warning in fields["warnings"]:
        record.warn(warning)
    finish(record, config, fields)
    add_video(record, config)
