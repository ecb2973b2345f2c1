"""What tuning costs beyond its training, and how that grows with the number of trials."""

import tempfile
from pathlib import Path

from benchmarks.measure import COMMAND, compared, timed
from rl_sweeps.runs.folder import find_runs

SEARCH = (
    "run -m algo=q_learning episodes=100 eval.episodes=0 log.rows=10 tune=standard tune.seeds=1 "
    "hydra.launcher.cores=1 wandb.mode=disabled report=false"
)


def rows(counts=(250, 1000)):
    """On one core, so that all of the time that is not training is overhead."""
    for trials in counts:
        with tempfile.TemporaryDirectory() as folder:
            words = [*SEARCH.split(), f"tune.trials={trials}", f"output_dir={folder}"]
            timing = timed([*COMMAND, *words])
            (sweep,) = Path(folder).iterdir()
            training = sum(run.result()["train_seconds"] for run in find_runs(sweep))
        overhead = round(1000 * (timing.seconds - training) / trials, 1)
        yield compared(f"Tune Q-learning with {trials:,} trials", timing) | {
            "overhead per trial (ms)": overhead
        }
