"""Replay for a table: a ring of n-step transitions, drawn uniformly or from a sum tree."""

from typing import NamedTuple

import numpy as np

from rl_sweeps.kernels import lean_kernel
from rl_sweeps.seeding import uniform

WRITTEN, TOP_MASS = range(2)


class Replay(NamedTuple):
    moves: np.ndarray  # [slot, 3]: state, action, and the state bootstrapped from
    targets: np.ndarray  # [slot, 2]: return and discount
    legal: np.ndarray  # [slot, action]: the mask of the state bootstrapped from, if there is one
    tree: np.ndarray  # node n sums nodes 2n and 2n+1, and the leaves come last; empty if uniform
    totals: np.ndarray  # WRITTEN and TOP_MASS
    drawn: np.ndarray  # the slots of the current batch
    weights: np.ndarray  # and their importance weights


def empty_replay(capacity: int, batch_size: int, prioritized: bool, mask_size: int = 0) -> Replay:
    leaves = 1 << (capacity - 1).bit_length() if prioritized else 0
    return Replay(
        np.zeros((capacity, 3), np.int64),
        np.zeros((capacity, 2)),
        np.zeros((capacity, mask_size), bool),
        np.zeros(2 * leaves),
        np.array([0.0, 1.0]),
        np.zeros(batch_size, np.int64),
        np.ones(batch_size),
    )


@lean_kernel
def set_mass(replay: Replay, slot: int, mass: float) -> None:
    """Parents are summed afresh, so they cannot drift."""
    tree, node = replay.tree, len(replay.tree) // 2 + slot
    tree[node] = mass
    replay.totals[TOP_MASS] = max(replay.totals[TOP_MASS], mass)
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@lean_kernel
def remember(
    replay: Replay, state: int, action: int, reached: int, summed: float, discount: float
) -> int:
    """Store a step, and return its slot."""
    slot = int(replay.totals[WRITTEN]) % len(replay.moves)
    replay.moves[slot, 0], replay.moves[slot, 1], replay.moves[slot, 2] = state, action, reached
    replay.targets[slot, 0], replay.targets[slot, 1] = summed, discount
    replay.totals[WRITTEN] += 1
    if len(replay.tree):
        set_mass(replay, slot, replay.totals[TOP_MASS])
    return slot


@lean_kernel
def draw_batch(replay: Replay, beta: float, stream: np.ndarray) -> None:
    tree, leaves, least = replay.tree, len(replay.tree) // 2, np.inf
    for item in range(len(replay.drawn)):
        if not leaves:
            size = min(replay.totals[WRITTEN], len(replay.moves))
            replay.drawn[item] = int(uniform(stream, 0) * size)
            continue
        node, mass = 1, uniform(stream, 0) * tree[1]
        while node < leaves:
            right = mass >= tree[2 * node] and tree[2 * node + 1] > 0
            node, mass = 2 * node + right, mass - right * tree[2 * node]
        replay.drawn[item], least = node - leaves, min(least, tree[node])
    for item in range(len(replay.drawn) if leaves else 0):
        replay.weights[item] = (least / tree[leaves + replay.drawn[item]]) ** beta
