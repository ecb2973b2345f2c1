"""What runs and their metrics are called in W&B."""

import zlib
from typing import Any

from rl_sweeps.labels import choices
from rl_sweeps.runs.folder import RunFolder
from rl_sweeps.runs.names import name_of

LONGEST_NAME = 128
X_AXIS = "env_steps"
SECTIONS = {
    "Returns": (
        *("train_return", "eval_return", "exact_return", "episode_length"),
        *("success_rate", "eval_success_rate"),
    ),
    "Learning": ("loss", "penalty", "q_value", "td_error", "grad_norm", "value_loss", "entropy"),
    "Schedules": ("epsilon", "temperature", "noise_scale", "per_beta", "alpha"),
    "Speed": ("steps_per_second", "train_seconds", "episodes", "updates"),
}
SECTION_OF = {metric: section for section, metrics in SECTIONS.items() for metric in metrics}


def key_of(metric: str) -> str:
    """W&B keeps names that start with an underscore for itself."""
    return f"own/{metric}" if metric.startswith("_") else metric


def as_logged(row: dict[str, Any]) -> dict[str, Any]:
    """W&B makes a section of each prefix. The bare name stays, since saved dashboards plot it."""
    known = {key_of(metric): value for metric, value in row.items() if value is not None}
    return known | {f"{SECTION_OF[key]}/{key}": known[key] for key in known if key in SECTION_OF}


def is_trial(settings: dict[str, Any]) -> bool:
    return settings.get("stage") == "tuning"


def description(folder: RunFolder) -> dict[str, Any]:
    """The arguments of `wandb.init` that say which run this is."""
    settings = folder.settings()
    chosen, trial, (env, method) = settings["wandb"], is_trial(settings), name_of(folder)
    method += " (tuning)" * trial
    words = {"env": env, "method": method, "seed": settings["seed"], "sweep": settings["sweep"]}

    def filled(text: str) -> str:
        for key, value in words.items():
            text = text.replace(f"{{{key}}}", str(value))
        return text

    # A method's name tells it apart within its own sweep, and W&B shows all sweeps together.
    group = chosen.get("group") or "{env} {method} ({sweep})"
    group += " (tuning)" * (trial and "{method}" not in group)
    filters = {
        "method": method,
        "env_name": env,
        "config_id": RunFolder(folder.path.resolve()).stem,
    }
    return {
        "name": _shortened(filled(chosen.get("name") or "{env} {method} seed {seed}")),
        "group": _shortened(filled(group)),
        "job_type": "tuning" if trial else chosen.get("job_type"),
        "tags": [*(chosen.get("tags") or []), *["tuning"] * trial] or None,
        "notes": filled(chosen.get("notes") or "") or None,
        "config": {"stage": "final"} | settings | filters | choices(settings),
    }


def _shortened(name: str) -> str:
    """Names that differ still do so afterwards."""
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[:84]}...{name[-32:]} {zlib.crc32(name.encode()):08x}"
