"""The share of the torso's output units that are dormant (Sokar et al. 2023)."""

from rl_sweeps.agents.seams import Metric


class DormantUnits(Metric):
    def __init__(self, threshold: float = 0.1):
        self._threshold = threshold

    def __call__(self, update):
        activity = update.online(update.obs).features.abs().mean((0, 1, 2))
        return {"dormant_units": (activity <= self._threshold * activity.mean()).float().mean()}
