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
ALWAYS_ONE: Schedule = 1.0, 1.0, 1.0, False
# A bool for each action. With None, the kernels compile to ones that never look at a mask.
Legal = np.ndarray | None


class Rules(NamedTuple):
    method: int
    gamma: float
    n_step: int
    boltzmann: bool
    exploring: Schedule  # epsilon or temperature
    alpha: Schedule
    beta: Schedule = ALWAYS_ONE
    priority_alpha: float = 0.0
    priority_eps: float = 0.0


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
def _allows(legal: Legal, action: int) -> bool:
    if legal is None:
        return True
    return legal[action]


@lean_kernel
def _row(masks: np.ndarray | None, state: int) -> Legal:
    if masks is None:
        return None
    return masks[state]


@lean_kernel
def _shown(shows: np.ndarray | None, state: int) -> int:
    if shows is None:
        return state
    return shows[state]


@lean_kernel
def _best(values: np.ndarray, state: int, legal: Legal) -> float:
    """The value of the best legal action, or 0 in a final state that allows none."""
    best, found = 0.0, False
    for action in range(values.shape[1]):
        if _allows(legal, action):
            value = values[np.uint64(state), np.uint64(action)]
            best, found = max(best, value) if found else value, True
    return best


@lean_kernel
def _any_legal(count: int, legal: Legal, draw: float) -> int:
    if legal is None:
        return int(draw * count)
    skipped = int(draw * legal.sum())
    for action in range(count):
        skipped -= legal[action]
        if skipped < 0:
            return action
    return 0


@lean_kernel
def _softmax_choice(values: np.ndarray, state: int, legal: Legal, level: float, draw: float) -> int:
    best, total, chosen = _best(values, state, legal), 0.0, 0
    for action in range(values.shape[1]):
        if _allows(legal, action):
            total += math.exp((values[np.uint64(state), action] - best) / level)
    remaining = draw * total
    for action in range(values.shape[1]):
        if _allows(legal, action):
            remaining -= math.exp((values[np.uint64(state), action] - best) / level)
            chosen = action
            if remaining < 0:
                break
    return chosen


@lean_kernel
def choose(
    values: np.ndarray, state: int, legal: Legal, boltzmann: bool, level: float, stream: np.ndarray
) -> int:
    draw, count, row = uniform(stream, 0), values.shape[1], np.uint64(state)
    if boltzmann:
        return _softmax_choice(values, state, legal, level, draw)
    if draw < level:
        return _any_legal(count, legal, uniform(stream, 0))
    best, ties, chosen = _best(values, state, legal), 0, 0
    for action in range(count):
        is_best = (values[row, np.uint64(action)] == best) & _allows(legal, action)
        ties, chosen = ties + is_best, chosen + action * is_best
    if ties == 1:
        return chosen
    # A new table is all ties. Always taking the first would never leave the start.
    skipped = int(uniform(stream, 0) * ties)
    for action in range(count):
        skipped -= (values[row, action] == best) & _allows(legal, action)
        if skipped < 0:
            return action
    return _any_legal(count, legal, 0.0)  # The values have become NaN.


@lean_kernel
def _choose(table: Table, rules: Rules, levels: Levels, state: int, legal: Legal) -> int:
    return choose(table.values, state, legal, rules.boltzmann, levels.exploring, table.stream)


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
def _replay(table: Table, replay: Replay, rules: Rules, levels: Levels, masks: Legal) -> None:
    draw_batch(replay, levels.beta, table.stream)
    for item in range(len(replay.drawn)):
        slot = replay.drawn[item]
        state, action, reached = replay.moves[slot, 0], replay.moves[slot, 1], replay.moves[slot, 2]
        following = _best(table.values, reached, _row(masks, slot))
        target = replay.targets[slot, 0] + replay.targets[slot, 1] * following
        error = _nudge(table, state, action, target, levels.alpha * replay.weights[item])
        if len(replay.tree):
            set_mass(replay, slot, (error + rules.priority_eps) ** rules.priority_alpha)


@lean_kernel
def begin(table: Table, rules: Rules, levels: Levels, state: int, legal: Legal) -> int:
    """Start an episode, and return its first action."""
    table.states[0] = state
    table.actions[0] = _choose(table, rules, levels, state, legal)
    return table.actions[0]


@lean_kernel
def observe(
    table: Table,
    replay: Replay | None,
    rules: Rules,
    levels: Levels,
    length: int,
    outcome: tuple[int, float, bool, bool],
    legal: Legal,
) -> int:
    """Learn from step number `length` of the episode, and return the next action.

    `legal` is the mask of the state that was reached.
    """
    reached, reward, terminated, ended = outcome
    table.states[np.uint64(length)], table.rewards[np.uint64(length - 1)] = reached, reward
    values, action = table.values, 0
    if rules.method == SARSA:  # It bootstraps from the action that it will really take.
        action = _choose(table, rules, levels, reached, legal)

    if rules.method <= SARSA:
        on_policy = rules.method == SARSA and _allows(legal, action)  # Final states may allow none.
        following = values[reached, action] if on_policy else _best(values, reached, legal)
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
                slot = remember(replay, state, taken, reached, summed, discount)
                if legal is None:
                    _replay(table, replay, rules, levels, None)
                else:  # A state's mask may change, so each step keeps the one that it saw.
                    for each in range(len(legal)):
                        replay.legal[slot, each] = legal[each]
                    _replay(table, replay, rules, levels, replay.legal)
    elif ended:
        _average_returns(table, rules, length)

    if rules.method != SARSA and not ended:
        action = _choose(table, rules, levels, reached, legal)
    table.actions[np.uint64(length)] = action
    return action


@lean_kernel
def play_on_model(
    model: Model,
    masks: np.ndarray | None,
    shows: np.ndarray | None,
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
        action = begin(table, rules, levels, _shown(shows, state), _row(masks, state))
        score, length, over = 0.0, 0, False
        while not over and length < limit:
            state, reward, over = draw_step(model, state, action, table.stream, 1)
            score, length = score + reward, length + 1
            outcome = _shown(shows, state), reward, over, over or length == limit
            action = observe(table, replay, rules, levels, length, outcome, _row(masks, state))
        table.totals[STEPS] += length
        count_episode(tally, score, length)
        any_cut |= not over
    return any_cut
