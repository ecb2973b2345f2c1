"""Value iteration, policy iteration and exact evaluation, on a sparse model."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rl_sweeps.envs.finite import Model
from rl_sweeps.errors import UserError

TIE = 1e-8  # values closer than this, relative to the largest, are equal at gamma 1
ENDLESS_REWARD = (
    "At gamma 1 this env pays an endless reward: a policy can collect it for ever without "
    "terminating, so values do not converge. Choose algo.gamma below 1."
)


class Solution(NamedTuple):
    policy: np.ndarray
    values: np.ndarray
    iterations: int


class Dynamics:
    """The model as matrices with a row for each pair of state and action.

    An illegal action is made a twin of its state's first legal one, so that it opens no new way.
    """

    def __init__(self, model: Model, legal: np.ndarray | None = None) -> None:
        self.states, self.actions, self.start = len(model.start), model.actions, model.start
        pairs = self.states * self.actions
        self.legal = np.ones((self.states, self.actions), bool) if legal is None else legal
        self.twins = np.where(self.legal, np.arange(self.actions), self.legal.argmax(1)[:, None])
        played = self.pairs_of(self.twins.T).T.ravel()
        rows = np.repeat(np.arange(pairs), np.diff(model.offsets))
        chances, goes_on = model.probabilities, ~model.terminal
        entries = chances[goes_on], (rows[goes_on], model.successors[goes_on])
        self.continuing = sparse.csr_array(entries, (pairs, self.states))[played]
        self.rewards = np.bincount(rows, chances * model.rewards, pairs)[played]
        self.may_end = np.bincount(rows, model.terminal, pairs)[played] > 0
        paying = goes_on & (model.rewards > 0)
        self.pays_without_ending = bool(self.legal.ravel()[rows[paying]].any())

    def backup(self, values: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
        return (rewards + gamma * (self.continuing @ values)).reshape(self.states, self.actions)

    def pairs_of(self, policy: np.ndarray) -> np.ndarray:
        return np.arange(self.states) * self.actions + policy

    def evaluate(self, policy: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
        pairs = self.pairs_of(policy)
        system = sparse.eye_array(self.states) - gamma * self.continuing[pairs]
        return np.atleast_1d(linalg.spsolve(system.tocsc(), rewards[pairs]))

    def steps_to_end(self, pairs: np.ndarray) -> np.ndarray:
        """For each of these pairs, the fewest steps in which they alone can end the episode."""
        # A graph of states, then pairs, then the end. It is searched backwards from the end.
        count = len(pairs)
        nodes, end = self.states + np.arange(count), self.states + count
        rows, successors = self.continuing[pairs].nonzero()
        ending = nodes[self.may_end[pairs]]
        sources = np.concatenate([np.full(len(ending), end), nodes, successors])
        targets = np.concatenate([ending, pairs // self.actions, nodes[rows]])
        edges = np.ones(len(sources)), (sources.astype(np.int32), targets.astype(np.int32))
        graph = sparse.csr_array(edges, (end + 1, end + 1))
        return csgraph.dijkstra(graph, indices=end, unweighted=True)[nodes]

    def ending_policy(self, allowed: np.ndarray, problem: str) -> np.ndarray:
        """A policy of allowed actions [state, action] that ends every episode."""
        steps = np.full(allowed.shape, np.inf)
        steps[allowed] = self.steps_to_end(np.flatnonzero(allowed))
        if len(stuck := np.flatnonzero(np.isinf(steps.min(1)))):
            raise UserError(f"{problem} from state {stuck[0]}. Choose algo.gamma below 1.")
        return steps.argmin(1)

    def any_ending_policy(self) -> np.ndarray:
        allowed = np.ones((self.states, self.actions), bool)
        return self.ending_policy(allowed, "At gamma 1 there is no way to terminate")


def _not_converged(limit: int) -> UserError:
    return UserError(
        f"Planning did not converge in {limit:,} iterations. "
        "Lower algo.gamma, or raise algo.max_iterations."
    )


def _improve(
    dynamics: Dynamics, policy: np.ndarray, rewards: np.ndarray, gamma: float, limit: int
) -> Solution:
    """Policy iteration. An action is replaced only by a better one, so ties cannot cycle."""
    for iteration in range(1, limit + 1):
        values = dynamics.evaluate(policy, rewards, gamma)
        choices = dynamics.backup(values, rewards, gamma)
        noise = np.abs(values).max() * (1e-11 if gamma == 1 else 1e-15 / (1 - gamma))
        gains = choices.max(1) - choices.ravel()[dynamics.pairs_of(policy)]
        improved = np.where(gains > noise, choices.argmax(1), policy)
        if gamma == 1:
            # Never ending is a strict gain only on a cycle that pays, or else by rounding.
            endless = np.isinf(dynamics.steps_to_end(dynamics.pairs_of(improved)))
            if endless.any() and dynamics.pays_without_ending:
                raise UserError(ENDLESS_REWARD)
            improved[endless] = policy[endless]
        if (improved == policy).all():
            return Solution(policy, values, iteration)
        policy = improved
    raise _not_converged(limit)


def _greedy(dynamics: Dynamics, values: np.ndarray, gamma: float, limit: int) -> np.ndarray:
    """At gamma 1 circling safely for ever ties with finishing, so take the quickest best action."""
    choices = dynamics.backup(values, dynamics.rewards, gamma)
    if gamma < 1:
        return choices.argmax(1)
    best = choices >= choices.max(1, keepdims=True) - TIE * max(1, np.abs(values).max())
    # Where finishing costs something, a tied action that can circle for ever is really better.
    circling = best & (values < -TIE)[:, None] & ~dynamics.may_end.reshape(best.shape)
    while True:
        may_leave = (dynamics.continuing @ ~circling.any(1) > 0).reshape(best.shape)
        if not (circling & may_leave).any():
            break
        circling &= ~may_leave
    best[circling.any(1)] = False
    policy = dynamics.ending_policy(best, "At gamma 1 the best policy never ends its episode")
    return _improve(dynamics, policy, np.where(best, -1.0, -np.inf).ravel(), 1 - 1e-6, limit).policy


def policy_iteration(dynamics: Dynamics, gamma: float, limit: int) -> Solution:
    first = dynamics.any_ending_policy() if gamma == 1 else np.zeros(dynamics.states, np.int64)
    solution = _improve(dynamics, first, dynamics.rewards, gamma, limit)
    return solution._replace(policy=_greedy(dynamics, solution.values, gamma, limit))


def value_iteration(dynamics: Dynamics, gamma: float, limit: int, threshold: float) -> Solution:
    if gamma == 1:  # Sweeps alone cannot tell divergence from slow convergence.
        first = dynamics.any_ending_policy()
        if dynamics.pays_without_ending:
            _improve(dynamics, first, dynamics.rewards, gamma, limit)
    values = np.zeros(dynamics.states)
    for iteration in range(1, limit + 1):
        by_action = dynamics.backup(values, dynamics.rewards, gamma).T.copy()  # long rows are fast
        previous, values = values, by_action.max(0)
        if np.abs(values - previous).max() <= threshold:
            return Solution(_greedy(dynamics, values, gamma, limit), values, iteration)
    raise _not_converged(limit)
