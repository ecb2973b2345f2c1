"""Replay's memory: every frame once, and the ledger's tables where the learner can read them."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.envs.base import Step
from rl_sweeps.replay.ledger import AGE, AHEAD, CURRENT, REACHED, Rules, empty_ledger, record
from rl_sweeps.state import State, Stateful

GPU_SHARE = 0.8  # of the free memory, at most, goes to frames: the networks need the rest


def zeros(shape: tuple[int, ...], dtype: str, device: torch.device) -> Tensor:
    """On the host, pages take no memory until they are written."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, dtype))
    return torch.zeros(shape, dtype=getattr(torch, dtype), device=device)


def home_of_frames(shape: tuple[int, ...], dtype: str, device: torch.device) -> torch.device:
    """The learner's device if the frames fit there, and otherwise the host."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    fits = device.type == "cpu" or size < GPU_SHARE * torch.cuda.mem_get_info(device)[0]
    return device if fits else torch.device("cpu")


class Store(Stateful):
    """Slots are numbered within a run; `rows` numbers them across the pack."""

    def __init__(
        self,
        first: np.ndarray,
        capacity: int,
        rules: Rules,
        device: torch.device,
        *,
        shares_memory: bool = True,
    ) -> None:
        runs, envs = first.shape[:2]
        self._rules, self._envs, self._slots = rules[:], envs, capacity // envs * envs
        self._ledger = ledger = empty_ledger(runs, envs, self._slots, rules.n_step)
        self._ledger_arrays = tuple(ledger)
        self._first_rows = np.arange(runs)[:, None] * self._slots
        self._row_offsets = torch.from_numpy(self._first_rows).to(device)
        self.steps = 0

        # On the CPU these tensors are the ledger's own arrays; elsewhere, copies kept in step.
        self._copies_tables = device.type != "cpu" or not shares_memory
        self._tables = {
            name: torch.from_numpy(getattr(ledger, name)).to(device, copy=self._copies_tables)
            for name in ("links", "targets", "ready", "counts", "changed_slots")
        }
        # One last row stays blank: it pads the stacks at the start of an episode.
        shape, dtype = (runs * self._slots + 1, *first.shape[2:]), first.dtype.name
        self._frames = zeros(shape, dtype, home_of_frames(shape, dtype, device))
        self._host_frames = self._frames.numpy() if self._frames.is_cpu else None
        self.restart(np.zeros((runs, envs), bool), first)

    @property
    def envs(self) -> int:
        return self._envs

    @property
    def slots(self) -> int:
        return self._slots

    @property
    def on_learner(self) -> bool:
        return self._frames.device == self._row_offsets.device

    def only(self, run: int) -> Self:
        """For reading one run's steps. It shares the live tables."""
        view, own = copy.copy(self), slice(run, run + 1)
        view._row_offsets = self._row_offsets[own]
        by_run = ("ready", "counts", "changed_slots")  # The others are read by row.
        view._tables = self._tables | {name: self._tables[name][own] for name in by_run}
        return view

    def can_sample(self) -> bool:
        """True from the same step in every run, so that a pack stays in lock step."""
        return self.steps >= self._rules[0]

    def add(self, actions: np.ndarray, step: Step, uploaded: Tensor) -> None:
        """`uploaded` is `step.observations` on the learner's device, which need not cross again."""
        flags = step.terminated, step.ended
        record(self._ledger_arrays, self._rules, actions, step.rewards, *flags, True)
        self.steps += 1
        if np.count_nonzero(step.ended):
            self._write_frames(self._head_rows(REACHED)[step.ended], step.reached[step.ended])
        if self._copies_tables and self.on_learner:
            self._frames[self._sent(self._head_rows(CURRENT))] = uploaded
        else:
            self._write_frames(self._head_rows(CURRENT), step.observations)
        self._copy_changes()

    def restart(self, abandoned: np.ndarray, observations: np.ndarray) -> None:
        """Truncate the abandoned episodes where they stand, and begin the next ones."""
        nothing = np.zeros(abandoned.shape, np.int64), np.zeros(abandoned.shape)
        flags = np.zeros_like(abandoned), abandoned
        record(self._ledger_arrays, self._rules, *nothing, *flags, False)
        self._write_frames(self._head_rows(CURRENT), observations)
        self._copy_changes()

    def _head_rows(self, head: int) -> np.ndarray:
        return self._ledger.heads[..., head] + self._first_rows

    def _write_frames(self, rows: np.ndarray, frames: np.ndarray) -> None:
        if self._host_frames is not None:
            self._host_frames[rows] = frames
        else:
            self._frames[self._sent(rows)] = self._sent(frames)

    def _sent(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._row_offsets.device, non_blocking=True)

    def _copy_changes(self) -> None:
        if not self._copies_tables:
            return
        ledger = self._ledger
        for name in ("counts", "changed_slots"):
            self._tables[name].copy_(torch.from_numpy(getattr(ledger, name)), non_blocking=True)
        for changed, names in (
            (ledger.changed_slots, ("links", "targets")),
            (ledger.changed_places, ("ready",)),
        ):
            rows = (changed + self._first_rows[..., None]).ravel()
            sent_rows = self._sent(rows)
            for name in names:
                table = getattr(ledger, name)
                values = self._sent(table.reshape(-1, *table.shape[2:])[rows])
                self._tables[name].flatten(0, 1).index_copy_(0, sent_rows, values)

    # What follows runs inside the captured update: tensors in, tensors out.

    def rows(self, slots: Tensor) -> Tensor:
        return (slots.flatten(1) + self._row_offsets).flatten()

    def links(self, slots: Tensor) -> Tensor:
        return self._look_up("links", slots)

    def targets(self, slots: Tensor) -> Tensor:
        return self._look_up("targets", slots)

    def _look_up(self, name: str, slots: Tensor) -> Tensor:
        table = self._tables[name].flatten(0, 1)
        return table.index_select(0, self.rows(slots)).view(*slots.shape, -1)

    def ready_slots(self, fractions: Tensor) -> Tensor:
        """The ready slots at these fractions [run, item] of the way through their list."""
        return self._tables["ready"].gather(1, (fractions * self._tables["counts"]).long())

    def changes(self) -> tuple[Tensor, Tensor]:
        """The slots [run, any] that the last write touched, and which of them became ready."""
        slots = self._tables["changed_slots"].flatten(1)
        return slots, self.links(slots)[..., AHEAD] > 0

    def later(self, slots: Tensor, steps: Tensor) -> Tensor:
        """The slots so many steps on in the same env, or back for negative steps."""
        return slots.add(steps, alpha=self._envs).remainder_(self._slots)

    def stacks(self, slots: Tensor, offsets: Tensor) -> Tensor:
        """The frames at `offsets` (ending in 0) from each slot, blank before an episode's start."""
        if len(offsets) == 1:
            rows = self.rows(slots)
        else:
            exists = (self.links(slots)[..., AGE, None] + offsets >= 0).flatten()
            rows = self.rows(self.later(slots[..., None], offsets))
            rows = rows.masked_fill_(~exists, len(self._frames) - 1)
        frames = self._frames.index_select(0, rows.to(self._frames.device)).to(slots.device)
        return frames.view(*slots.shape, len(offsets), *self._frames.shape[1:])

    def state_dict(self, run: int) -> State:
        # Unused frames are left out, so that neither saving nor loading touches their pages.
        written = np.flatnonzero(self._ledger.links[run, :, AGE])
        used = min(self._slots, written[-1] + 1 + 2 * self._envs) if len(written) else self._slots
        state = {name: array[run : run + 1] for name, array in self._ledger._asdict().items()}
        frames = self._frames[run * self._slots :][:used]
        return super().state_dict(run) | state | {"frames": frames}

    def load_state_dict(self, run: int, state: State) -> None:
        super().load_state_dict(run, state)
        if self._copies_tables:
            for name, table in self._tables.items():
                table[run].copy_(torch.from_numpy(getattr(self._ledger, name)[run]))
