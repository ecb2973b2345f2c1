"""Normalised scores over several envs that share a protocol."""

from dataclasses import dataclass

import numpy as np

from rl_sweeps.labels import protocol
from rl_sweeps.report.references import random_and_human
from rl_sweeps.report.study import Panel, Study


@dataclass(frozen=True)
class Suite:
    envs: list[str]
    scale: str
    scores: dict[str, list[np.ndarray]]  # for each method, one array of seeds for each env
    left_out: list[str]  # methods that lack a score on some env, or whose budgets differ


def _family(panel: Panel) -> tuple[bool, str]:
    rules = protocol(panel.cells[0].settings)
    if rules["env"] != "atari":
        return False, panel.remark
    return random_and_human(panel) is not None, str(rules | {"env.game": ""})


def _normalised(panel: Panel) -> dict[str, np.ndarray]:
    scores = {c.label: values for c in panel.cells if len(values := c.values(panel.score_key))}
    everything = np.concatenate([*scores.values()])
    low, high = random_and_human(panel) or (everything.min(), everything.max())
    return {label: (values - low) / ((high - low) or 1) for label, values in scores.items()}


def suites(study: Study) -> list[Suite]:
    families: dict[tuple[bool, str], list[Panel]] = {}
    for panel in study.panels:
        if any(cell.scores(panel.score_key) for cell in panel.cells):
            families.setdefault(_family(panel), []).append(panel)
    found = []
    for (human, _), panels in families.items():
        per_env = [_normalised(panel) for panel in panels]
        budgets: dict[str, set[int | None]] = {}
        for cell in (cell for panel in panels for cell in panel.cells):
            atari = cell.settings["env"]["kind"] == "atari"  # Other envs have their own budgets.
            budgets.setdefault(cell.label, set()).add(cell.settings["steps"] if atari else None)
        scores = {
            method: [env[method] for env in per_env]
            for method in study.methods
            if all(method in env for env in per_env) and len(budgets[method]) == 1
        }
        if len(panels) > 1 and scores:
            scale = (
                "0 is random play, 1 is human"
                if human
                else "0 is an env's worst run here, 1 its best"
            )
            left_out = [method for method in budgets if method not in scores]
            found.append(Suite([panel.title for panel in panels], scale, scores, left_out))
    return found
