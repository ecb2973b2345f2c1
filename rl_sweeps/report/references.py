"""What is known about envs: their returns' ranges, and the Atari scores that the docs credit."""

import csv
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path

from rl_sweeps.report.study import Panel

# The published runs' rules (Machado et al. 2018).
PUBLISHED_PROTOCOL = {
    "sticky_actions": (0.25,),
    "terminal_on_life_loss": (False,),
    "noop_max": (0,),
    "full_action_space": (False,),
    "flicker": (0.0,),
    "max_episode_steps": (None, 27_000),
}
# The lowest and highest return of an episode of at most this many steps.
RETURN_RANGES: dict[str, Callable[[float], tuple[float, float]]] = {
    "CartPole": lambda steps: (0, steps),
    "Acrobot": lambda steps: (-steps, 0),
    "MountainCar": lambda steps: (-steps, 0),
    "CliffWalking": lambda steps: (-100 * steps, -13),
    "Taxi": lambda steps: (-10 * steps, 20),
    "Blackjack": lambda steps: (-1, 1),
    "FrozenLake": lambda steps: (0, 1),
    "frozen_lake": lambda steps: (0, 1),
    "pong": lambda steps: (-21, 21),
}


@cache
def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_name(name).read_text("utf-8").splitlines()))


def return_range(panel: Panel) -> tuple[float, float]:
    env = panel.cells[0].settings["env"]
    name = env.get("game") or env.get("id", env["kind"]).partition("-v")[0]
    if name not in RETURN_RANGES or env.get("wrappers"):
        return -math.inf, math.inf
    steps = max(run.result.get("max_episode_steps") or 0 for run in panel.runs)
    return RETURN_RANGES[name](steps or math.inf)


def random_and_human(panel: Panel) -> tuple[float, float] | None:
    if panel.cells[0].settings["env"]["kind"] == "atari":
        for row in _rows("atari_baselines.csv"):
            if row["game"] == panel.env:
                return float(row["random"]), float(row["human"])
    return None


def published_scores(panel: Panel) -> list[dict[str, str]]:
    """Those on this game, under this protocol, after as many steps as one of its cells."""
    env = panel.cells[0].settings["env"]
    if any(env.get(key, "") not in allowed for key, allowed in PUBLISHED_PROTOCOL.items()):
        return []
    budgets = {str(cell.settings["steps"]) for cell in panel.cells}
    rows = _rows("published_scores.csv")
    return [row for row in rows if row["game"] == panel.env and row["steps"] in budgets]
