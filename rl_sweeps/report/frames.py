"""Runs and curves as pandas tables."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas

from rl_sweeps.report.load import load_runs
from rl_sweeps.report.study import organise


def frame(paths: Sequence[Path], curves: bool) -> pandas.DataFrame:
    """A row for each run, or for each row of its curves. Both have a column for each setting."""
    study = organise(*load_runs(paths))
    for problem in study.problems:
        warnings.warn(problem, stacklevel=3)
    runs, names = [], []
    for panel in study.panels:
        for cell in panel.cells:
            for run in cell.runs:
                runs.append(run)
                names.append(
                    {"env": panel.title, "method": cell.label, "seed": run.seed}
                    | {"status": run.status, "path": run.folder.path}
                )
    if curves:
        logged = pandas.concat({row: pandas.DataFrame(run.curves) for row, run in enumerate(runs)})
        logged = logged.rename(columns={name: f"logged {name}" for name in names[0]})
        table = logged.droplevel(1).join(pandas.DataFrame(names))
    else:
        table = pandas.DataFrame([n | run.result | n for n, run in zip(names, runs, strict=True)])
    settings = pandas.json_normalize([run.settings for run in runs], max_level=1)
    table = table.join(settings[settings.columns.difference(table.columns, sort=False)])
    return table.reset_index(drop=True)
