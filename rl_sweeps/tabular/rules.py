"""How a table chooses actions and learns from a step, wherever the step came from."""

import math
from typing import NamedTuple

import numpy as np

from rl_sweeps.envs.episodes import count_episode
from rl_sweeps.envs.finite import Model, draw_start, draw_step
from rl_sweeps.kernels import lean_kernel
from rl_sweeps.schedules import decayed
from rl_sweeps.seeding import uniform
from rl_sweeps.tabular.replay import Replay, draw_batch, remember, set_mass

Q_LEARNING, SARSA, FIRST_VISIT, EVERY_VISIT = range(4)
STEPS, UPDATES, ERRORS = range(3)
Schedule = tuple[float, float, float, bool]  # start, end, span in episodes, exponential


class Rules(NamedTuple):
    method: int
    gamma: float
    n_step: int
    boltzmann: bool
    exploring: Schedule  # epsilon or temperature
    alpha: Schedule
    beta: Schedule
    priority_alpha: float
    priority_eps: float


class Levels(NamedTuple):
    exploring: float
    alpha: float
    beta: float


class Table(NamedTuple):
    values: np.ndarray  # [state, action]
    visits: np.ndarray  # [state, action]: returns averaged so far, for Monte Carlo
    first_seen: np.ndarray  # [state, action]: scratch, for the time of each first visit
    states: np.ndarray  # the episode so far
    actions: np.ndarray
    rewards: np.ndarray
    totals: np.ndarray  # STEPS, UPDATES and the sum of absolute ERRORS
    stream: np.ndarray


@lean_kernel
def levels_at(rules: Rules, episode: int) -> Levels:
    return Levels(
        _at(rules.exploring, episode), _at(rules.alpha, episode), _at(rules.beta, episode)
    )


@lean_kernel
def _at(schedule: Schedule, episode: int) -> float:
    return decayed(schedule[0], schedule[1], episode, schedule[2], schedule[3])


@lean_kernel
def _best(values: np.ndarray, state: int) -> float:
    best = values[np.uint64(state), 0]
    for action in range(1, values.shape[1]):
        best = max(best, values[np.uint64(state), np.uint64(action)])
    return best


@lean_kernel
def choose(
    values: np.ndarray, state: int, boltzmann: bool, level: float, stream: np.ndarray
) -> int:
    draw, count, row = uniform(stream, 0), values.shape[1], np.uint64(state)
    if not boltzmann and draw < level:
        return int(uniform(stream, 0) * count)
    best = _best(values, state)
    if boltzmann:
        total = 0.0
        for action in range(count):
            total += math.exp((values[row, action] - best) / level)
        remaining = draw * total
        for action in range(count - 1):
            remaining -= math.exp((values[row, action] - best) / level)
            if remaining < 0:
                return action
        return count - 1
    ties, chosen = 0, 0
    for action in range(count):
        is_best = values[row, np.uint64(action)] == best
        ties, chosen = ties + is_best, chosen + action * is_best
    if ties == 1:
        return chosen
    # A new table is all ties. Always taking the first would never leave the start.
    skipped = int(uniform(stream, 0) * ties)
    for action in range(count):
        skipped -= values[row, action] == best
        if skipped < 0:
            return action
    return 0


@lean_kernel
def _nudge(table: Table, state: int, action: int, target: float, rate: float) -> float:
    pair = np.uint64(state), np.uint64(action)
    error = target - table.values[pair]
    table.values[pair] += rate * error
    table.totals[UPDATES] += 1
    table.totals[ERRORS] += abs(error)
    return abs(error)


@lean_kernel
def _average_returns(table: Table, rules: Rules, length: int) -> None:
    """Monte Carlo. An episode that the time limit cut counts the rewards that it had."""
    for time in range(length - 1, -1, -1):
        table.first_seen[table.states[time], table.actions[time]] = time
    following = 0.0
    for time in range(length - 1, -1, -1):
        state, action = table.states[time], table.actions[time]
        following = table.rewards[time] + rules.gamma * following
        if rules.method == EVERY_VISIT or table.first_seen[state, action] == time:
            table.visits[state, action] += 1
            _nudge(table, state, action, following, 1 / table.visits[state, action])


@lean_kernel
def _replay(table: Table, replay: Replay, rules: Rules, levels: Levels) -> None:
    draw_batch(replay, levels.beta, table.stream)
    for item in range(len(replay.drawn)):
        slot = replay.drawn[item]
        state, action, reached = replay.moves[slot, 0], replay.moves[slot, 1], replay.moves[slot, 2]
        target = replay.targets[slot, 0] + replay.targets[slot, 1] * _best(table.values, reached)
        error = _nudge(table, state, action, target, levels.alpha * replay.weights[item])
        if len(replay.tree):
            set_mass(replay, slot, (error + rules.priority_eps) ** rules.priority_alpha)


@lean_kernel
def begin(table: Table, rules: Rules, levels: Levels, state: int) -> int:
    """Start an episode, and return its first action."""
    table.states[0] = state
    table.actions[0] = choose(table.values, state, rules.boltzmann, levels.exploring, table.stream)
    return table.actions[0]


@lean_kernel
def observe(
    table: Table,
    replay: Replay | None,
    rules: Rules,
    levels: Levels,
    length: int,
    outcome: tuple[int, float, bool, bool],
) -> int:
    """Learn from step number `length` of the episode, and return the next action."""
    reached, reward, terminated, ended = outcome
    table.states[np.uint64(length)], table.rewards[np.uint64(length - 1)] = reached, reward
    values, action = table.values, 0
    if rules.method == SARSA:  # It bootstraps from the action that it will really take.
        action = choose(values, reached, rules.boltzmann, levels.exploring, table.stream)

    if rules.method <= SARSA:
        following = values[reached, action] if rules.method == SARSA else _best(values, reached)
        # One window closes on each step, and all that are still open at the episode's end.
        oldest = length - rules.n_step
        for start in range(max(oldest, 0), length if ended else oldest + 1):
            summed, discount = 0.0, 1.0
            for time in range(start, length):
                summed += discount * table.rewards[np.uint64(time)]
                discount *= rules.gamma
            discount *= not terminated
            state, taken = table.states[np.uint64(start)], table.actions[np.uint64(start)]
            _nudge(table, state, taken, summed + discount * following, levels.alpha)
            if replay is not None:
                remember(replay, state, taken, reached, summed, discount)
                _replay(table, replay, rules, levels)
    elif ended:
        _average_returns(table, rules, length)

    if rules.method != SARSA and not ended:
        action = choose(values, reached, rules.boltzmann, levels.exploring, table.stream)
    table.actions[np.uint64(length)] = action
    return action


@lean_kernel
def play_on_model(
    model: Model,
    limit: int,
    table: Table,
    replay: Replay | None,
    rules: Rules,
    tally: np.ndarray,
    first_episode: int,
    end_episode: int,
) -> bool:
    """Train over these episodes. Says whether any hit the time limit."""
    any_cut = False
    for episode in range(first_episode, end_episode):
        levels, state = levels_at(rules, episode), draw_start(model, table.stream, 1)
        action, score, length, over = begin(table, rules, levels, state), 0.0, 0, False
        while not over and length < limit:
            state, reward, over = draw_step(model, state, action, table.stream, 1)
            score, length = score + reward, length + 1
            outcome = state, reward, over, over or length == limit
            action = observe(table, replay, rules, levels, length, outcome)
        table.totals[STEPS] += length
        count_episode(tally, score, length)
        any_cut |= not over
    return any_cut
