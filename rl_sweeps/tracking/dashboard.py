"""`rl-sweeps dashboard`: a W&B workspace with a sweep's curves, averaged over seeds."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import METRICS, RunFolder, find_runs
from rl_sweeps.tracking.account import look_up
from rl_sweeps.tracking.naming import SECTION_OF, SECTIONS, X_AXIS, is_trial, key_of


def _sections(folders: list[RunFolder]) -> dict[str, list[str]]:
    """Every number that these runs logged. A user's own goes under its prefix, if it has one."""
    logged: set[str] = set()
    for path in (folder / METRICS for folder in folders):
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError):  # It is being written, or was torn by a kill.
                logged |= {k for k, v in json.loads(line).items() if isinstance(v, int | float)}
    sections = {name: [m for m in metrics if m in logged] for name, metrics in SECTIONS.items()}
    for key in sorted(map(key_of, logged - {X_AXIS, *SECTION_OF})):
        sections.setdefault(key.rpartition("/")[0] or "Other metrics", []).append(key)
    return {name: metrics for name, metrics in sections.items() if metrics}


def create_dashboard(path: Path) -> str:
    """Returns its address."""
    every_run = {folder: folder.settings() for folder in find_runs(path)}
    runs = {folder: each for folder, each in every_run.items() if not is_trial(each)} or every_run
    account = look_up()
    account.require_login()
    import wandb
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces
    from wandb_workspaces.expr import fe_name_map

    def plot(metric: str) -> Any:
        fe_name_map.pop(metric, None)  # It would take a metric "State" for the run's own column.
        title = metric.replace("_", " ")
        averaged: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}
        return panels.LinePlot(title=title, x=X_AXIS, y=[metric], **averaged)

    sections = [
        workspaces.Section(name=name, panels=[plot(metric) for metric in metrics], is_open=True)
        for name, metrics in _sections(list(runs)).items()
    ]
    sweeps = sorted({settings["sweep"] for settings in runs.values()})
    filters = [workspaces.Config("sweep").isin(sweeps)]
    if len(runs) < len(every_run):
        filters.append(workspaces.Config("stage") != "tuning")
    # A group that the user chose may hold several methods, which must not be averaged together.
    chosen = [settings["wandb"] for settings in runs.values()]
    groups: list[Any] = [workspaces.Metric("Group")]
    if any(each.get("group") for each in chosen):
        groups = [workspaces.Config(key) for key in ("sweep", "env_name", "method")]
    try:
        return (
            workspaces.Workspace(
                name=", ".join(sweeps),
                entity=chosen[0]["entity"] or wandb.Api().default_entity or "",
                project=chosen[0]["project"] or account.project,
                sections=sections,
                settings=workspaces.WorkspaceSettings(x_axis=X_AXIS),
                runset_settings=workspaces.RunsetSettings(filters=filters, groupby=groups),
            )
            .save()
            .url
        )
    except wandb.Error as error:
        raise UserError(f"W&B did not save the workspace: {error}\nSync the runs first.") from error
