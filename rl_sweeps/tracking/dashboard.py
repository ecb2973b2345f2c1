"""`rl-sweeps dashboard`: a W&B workspace with a sweep's curves, averaged over seeds."""

from pathlib import Path
from typing import Any

from rl_sweeps.errors import UserError
from rl_sweeps.report.load import load_runs
from rl_sweeps.tracking.client import require_login

SECTIONS = {
    "Returns": ("train_return", "eval_return", "exact_return", "episode_length"),
    "Learning": ("loss", "q_value", "td_error", "grad_norm", "value_loss", "entropy"),
    "Schedules": ("epsilon", "temperature", "noise_scale", "per_beta", "alpha"),
    "Speed": ("steps_per_second",),
}


def create_dashboard(path: Path) -> str:
    """Returns its address."""
    runs = load_runs([path])[0]
    require_login()
    import wandb
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    logged = {metric for run in runs for metric in run.curves}

    def plot(metric: str) -> Any:
        title = metric.replace("_", " ")
        averaged: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}
        return panels.LinePlot(title=title, x="env_steps", y=[metric], **averaged)

    sections = [
        workspaces.Section(
            name=name, panels=[plot(m) for m in metrics if m in logged], is_open=True
        )
        for name, metrics in SECTIONS.items()
        if logged.intersection(metrics)
    ]
    sweeps, account = sorted({run.settings["sweep"] for run in runs}), runs[0].settings["wandb"]
    selection = workspaces.RunsetSettings(
        filters=[workspaces.Config("sweep").isin(sweeps)], groupby=[workspaces.Metric("Group")]
    )
    try:
        return (
            workspaces.Workspace(
                name=", ".join(sweeps),
                entity=account["entity"] or wandb.Api().default_entity or "",
                project=account["project"],
                sections=sections,
                settings=workspaces.WorkspaceSettings(x_axis="env_steps"),
                runset_settings=selection,
            )
            .save()
            .url
        )
    except wandb.Error as error:
        raise UserError(f"W&B did not save the workspace: {error}\nSync the runs first.") from error
