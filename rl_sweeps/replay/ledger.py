"""The host's record of what each replay slot holds, and of which slots may be sampled.

Each env writes a ring in time order: position p of env e is slot p * envs + e. A slot holds one
observation and the step taken from it. An episode's final observation has a slot of its own, which
is bootstrapped from but never sampled. A step becomes ready when its n-step window closes, and
stops being ready when the write head comes for the frames that precede it.
"""

from typing import NamedTuple

import numpy as np

from rl_sweeps.kernels import kernel

# Columns of `links`. AHEAD counts the steps to the slot bootstrapped from, TARGET: 0 is not ready.
ACTION, TARGET, AHEAD, AGE = range(4)
# Columns of `targets`.
RETURN, DISCOUNT = range(2)
# Columns of `heads`: the newest slot, the final observation before it, and the windows still open.
CURRENT, REACHED, OPEN = range(3)


class Rules(NamedTuple):
    n_step: int
    gamma: float
    history: int  # frames before a step that are read with it
    reward_limit: float


class Ledger(NamedTuple):
    """The first axis of every array is the run."""

    links: np.ndarray  # [slot, 4]
    targets: np.ndarray  # [slot, 2]
    heads: np.ndarray  # [env, 3]
    ready: np.ndarray  # [slot]: the ready slots, in the first `counts` places
    places: np.ndarray  # [slot]: where each ready slot stands in `ready`
    counts: np.ndarray  # [1]
    changed_slots: np.ndarray  # [env, n_step + 4]: touched by the last write, with repeats
    changed_places: np.ndarray  # [env, n_step + 4]: likewise, in `ready`


def empty_ledger(runs: int, envs: int, slots: int, n_step: int) -> Ledger:
    def integers(*shape: int) -> np.ndarray:
        return np.zeros((runs, *shape), np.int64)

    heads = integers(envs, 3)
    heads[..., CURRENT] = heads[..., REACHED] = np.arange(envs)
    targets = np.zeros((runs, slots, 2), np.float32)
    changes = integers(envs, n_step + 4), integers(envs, n_step + 4)
    return Ledger(
        integers(slots, 4), targets, heads, integers(slots), integers(slots), integers(1), *changes
    )


@kernel
def record(
    arrays: tuple[np.ndarray, ...],
    rules: tuple[int, float, int, float],
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    stepped: bool,
) -> None:
    """Enter a step of every env or, if not `stepped`, only cut the `ended` episodes short."""
    links, targets, heads, ready, places, counts, changed_slots, changed_places = arrays
    n_step, gamma, history, reward_limit = rules
    slots, envs = links.shape[1], heads.shape[1]

    def note(run: int, env: int, column: int, slot: int, place: int) -> None:
        changed_slots[run, env, column], changed_places[run, env, column] = slot, place

    def open_next_slot(run: int, env: int, age: int, column: int) -> None:
        slot = (heads[run, env, CURRENT] + envs) % slots
        doomed, place = (slot + history * envs) % slots, 0
        if links[run, doomed, AHEAD]:
            links[run, doomed, AHEAD] = 0
            counts[run, 0] -= 1
            place, last = places[run, doomed], ready[run, counts[run, 0]]
            ready[run, place], places[run, last] = last, place
        links[run, slot, AGE], targets[run, slot, RETURN] = age, 0.0
        heads[run, env, CURRENT] = slot
        note(run, env, column, doomed, place)
        note(run, env, column + 1, slot, place)

    for run, env in np.ndindex(actions.shape):
        slot = heads[run, env, CURRENT]
        if stepped:
            links[run, slot, ACTION] = actions[run, env]
            heads[run, env, OPEN] += 1
            reward = min(max(float(rewards[run, env]), -reward_limit), reward_limit)
            for back in range(heads[run, env, OPEN]):
                targets[run, (slot - back * envs) % slots, RETURN] += gamma**back * reward
            slot = (slot + envs) % slots
        for column in range(n_step + 4):
            note(run, env, column, slot, 0)  # a harmless filler: this slot is not ready
        if stepped:
            open_next_slot(run, env, links[run, heads[run, env, CURRENT], AGE] + 1, n_step)
        heads[run, env, REACHED] = slot

        stays_open = 0 if terminated[run, env] or ended[run, env] else n_step - 1
        for ahead in range(heads[run, env, OPEN], stays_open, -1):
            start, place = (slot - ahead * envs) % slots, counts[run, 0]
            links[run, start, TARGET], links[run, start, AHEAD] = slot, ahead
            targets[run, start, DISCOUNT] = 0.0 if terminated[run, env] else gamma**ahead
            ready[run, place], places[run, start] = start, place
            counts[run, 0] += 1
            heads[run, env, OPEN] -= 1
            note(run, env, ahead - 1, start, place)
        if ended[run, env]:
            open_next_slot(run, env, 0, n_step + 2)
