"""Advantage learning (Bellemare et al. 2016): widen the gap behind the best action."""

from rl_sweeps.agents.seams import Bootstrap


class AdvantageLearning(Bootstrap):
    def __init__(self, alpha: float = 0.5):
        self._alpha = alpha

    def __call__(self, update):
        returns, q_next = super().__call__(update)
        q = update.target(update.obs)
        gap = q.values.amax(-1) - q.value_of(update.actions)
        return returns - self._alpha * gap, q_next
