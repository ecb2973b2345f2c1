"""The return of a fixed policy: exactly, and in sampled episodes."""

import numpy as np

from rl_sweeps.envs.finite import Model, draw_start, draw_step
from rl_sweeps.kernels import kernel, lean_kernel


def best_legal(values: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """The best legal action for each row of values [..., action]."""
    return (values if legal is None else np.where(legal, values, -np.inf)).argmax(-1)


@kernel
def exact_return(model: Model, policy: np.ndarray, limit: int) -> float:
    """The expected undiscounted return within the time limit, by pushing the start forward."""
    total, now, later = 0.0, model.start.copy(), np.zeros_like(model.start)
    for _ in range(limit):
        playing = 0.0
        for state in range(len(now)):
            if now[state] > 1e-200:  # Less would decay into slow denormals, and counts for nothing.
                pair = state * model.actions + policy[state]
                for outcome in range(model.offsets[pair], model.offsets[pair + 1]):
                    mass = now[state] * model.probabilities[outcome]
                    total += mass * model.rewards[outcome]
                    if not model.terminal[outcome]:
                        later[model.successors[outcome]] += mass
                        playing += mass
            now[state] = 0.0
        if playing < 1e-18:
            break
        now, later = later, now
    return total


@lean_kernel
def sample_returns(
    model: Model,
    policy: np.ndarray,
    limit: int,
    stream: np.ndarray,
    returns: np.ndarray,
    cut: np.ndarray,
) -> None:
    """Add an episode's rewards to each entry of `returns`, and note whether it hit the limit."""
    for episode in range(len(returns)):
        state, over, length = draw_start(model, stream, 0), False, 0
        while not over and length < limit:
            state, reward, over = draw_step(model, state, policy[state], stream, 0)
            returns[episode] += reward
            length += 1
        cut[episode] = not over
