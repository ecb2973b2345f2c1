"""A mass for each run's slots, and drawing slots in proportion to them.

Slots lie in blocks. One share of the total mass picks a block, and another picks within it. Every
total is summed afresh from its parts whenever one changes, so totals cannot drift.
"""

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.cpu.calls import run_kernel
from rl_sweeps.kernels import lean_kernel

BITS = 3
CHILDREN = 2**BITS  # of a node in the tree
BELOW_ONE = 1 - 1e-12  # A share that rounded up to 1 could fall on a child with no mass.


def _pick(masses: Tensor, shares: Tensor) -> Tensor:
    cumulative = masses.cumsum(-1, dtype=torch.float64)
    found = torch.searchsorted(cumulative, shares * cumulative[..., -1:], right=True)
    return found.clamp_max_(masses.shape[-1] - 1)


class Masses:
    """In few of torch's operations, which suits a GPU."""

    def __init__(self, runs: int, slots: int, width: int, device: torch.device) -> None:
        self._width, blocks = width, -(-slots // width)
        self._first_blocks = torch.arange(runs, device=device)[:, None] * blocks
        self._masses = torch.zeros(runs, blocks * width, device=device)
        self._totals = torch.zeros(runs, blocks, device=device)
        self.of_slots = self._masses[:, :slots]

    def _in(self, blocks: Tensor) -> Tensor:
        rows = (blocks + self._first_blocks).flatten()
        return self._masses.view(-1, self._width).index_select(0, rows).unflatten(0, blocks.shape)

    def assign(self, slots: Tensor, masses: Tensor) -> None:
        self._masses.scatter_(1, slots, masses)
        blocks = slots.div(self._width, rounding_mode="trunc")
        self._totals.scatter_(1, blocks, self._in(blocks).sum(-1))

    def add_up(self) -> None:
        """After `of_slots` was written to directly."""
        slots = torch.arange(0, self.of_slots.shape[1], self._width, device=self._masses.device)
        self.assign(slots.expand(len(self._masses), -1), self._masses[:, slots])

    def draw(self, across: Tensor, within: Tensor) -> Tensor:
        """Slots [run, item] with mass. NaNs give some slot too: they must not crash the pack."""
        return self._find(across, within).clamp_max_(self.of_slots.shape[1] - 1)

    def _find(self, across: Tensor, within: Tensor) -> Tensor:
        blocks = _pick(self._totals, across)
        return _pick(self._in(blocks), within[..., None])[..., 0].add(blocks, alpha=self._width)


@lean_kernel
def _total(values: np.ndarray, first: int, count: int) -> float:
    total = 0.0
    for at in range(count):
        total += values[np.uint64(first + at)]
    return total


@lean_kernel
def _step_down(
    values: np.ndarray, count: int, nodes: np.ndarray, shares: np.ndarray, sums: np.ndarray
) -> None:
    """Move each node to the child that its share falls on, and note how far through it that is."""
    summed = -1
    for item in range(len(nodes)):
        first, child = count * nodes[item], 0
        if first != summed:  # Shares come in order, so neighbours often have one parent.
            summed, total = first, 0.0
            for at in range(count):
                total += values[np.uint64(first + at)]
                sums[at + 1] = total
        goal = min(shares[item], BELOW_ONE) * sums[count]
        for at in range(1, count):
            child += sums[at] <= goal
        nodes[item] = first + child
        shares[item] = (goal - sums[np.uint64(child)]) / values[np.uint64(first + child)]


@lean_kernel
def _descend(
    tree: tuple, across: np.ndarray, within: np.ndarray, found: np.ndarray, sums: np.ndarray
) -> None:
    """Level by level, so that the items' waits for memory overlap."""
    masses, totals, levels, width = tree
    for run in range(len(found)):
        nodes = found[run]
        nodes[:] = 0
        for start, used in levels[::-1]:
            _step_down(totals[run, start:], CHILDREN, nodes, across[run], sums)
            for item in range(len(nodes)):
                nodes[item] = min(nodes[item], used - 1)
        _step_down(masses[run], width, nodes, within[run], sums)


@lean_kernel
def _ascend(tree: tuple, slots: np.ndarray, given: np.ndarray, blocks: np.ndarray) -> None:
    masses, totals, levels, width = tree
    for run in range(len(slots)):
        for item, slot in enumerate(slots[run]):
            if not 0 <= slot < masses.shape[1]:
                raise IndexError("A slot is out of range.")
            masses[run, slot], blocks[run, item] = given[run, item], slot // width
        for block in blocks[run]:
            totals[run, block] = _total(masses[run], width * block, width)
        for level in range(1, len(levels)):
            for block in blocks[run]:
                node = block >> BITS * level
                total = _total(totals[run], levels[level - 1, 0] + CHILDREN * node, CHILDREN)
                totals[run, np.uint64(levels[level, 0] + node)] = total


class MassTree(Masses):
    """With a tree above the blocks, which a CPU walks in a kernel without reading every total."""

    def __init__(self, runs: int, slots: int, width: int, device: torch.device) -> None:
        super().__init__(runs, slots, width, device)
        levels: list[tuple[int, int]] = []
        end, used = 0, self._totals.shape[1]
        while not levels or used > 1:
            levels.append((end, used))
            used = -(-used // CHILDREN)
            end += used * CHILDREN
        self._levels = tuple(levels)  # where each starts, from the blocks up, and its nodes in use
        self._totals = torch.zeros(runs, end)

    def _tree(self) -> tuple:
        return self._masses, self._totals, np.array(self._levels), self._width

    def assign(self, slots: Tensor, masses: Tensor) -> None:
        given = slots.contiguous(), masses.contiguous(), slots.new_empty(slots.shape)
        run_kernel(_ascend, self._tree(), *given, changes=[self._masses, self._totals])

    def _find(self, across: Tensor, within: Tensor) -> Tensor:
        found = torch.empty(across.shape, dtype=torch.int64)
        sums = np.zeros(max(CHILDREN, self._width) + 1)
        run_kernel(_descend, self._tree(), across.clone(), within.clone(), found, sums)
        return found
