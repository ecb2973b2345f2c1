"""Proportional prioritised replay (Schaul et al. 2016), by two levels of cumulative sums."""

import torch
from torch import Tensor

from rl_sweeps.replay.samplers import Sampler, SamplerContext
from rl_sweeps.schedules import decayed
from rl_sweeps.state import State


def _pick(masses: Tensor, fractions: Tensor) -> Tensor:
    """The index that each fraction of the total mass falls on. It never has zero mass."""
    cumulative = masses.cumsum(-1, dtype=torch.float64)
    found = torch.searchsorted(cumulative, fractions * cumulative[..., -1:], right=True)
    return found.clamp_max_(masses.shape[-1] - 1)  # a diverged run must not crash its pack


class PrioritizedSampler(Sampler):
    """A block's total is always summed afresh from its slots, so totals cannot drift."""

    def __init__(
        self,
        context: SamplerContext,
        *,
        capacity: int,
        alpha: float,
        eps: float,
        beta: float,
        beta_steps: int,
    ) -> None:
        super().__init__(context)
        runs, device = len(context.streams.generators), context.streams.device
        self._alpha, self._eps, self._first_beta, self._beta_steps = alpha, eps, beta, beta_steps
        # This width balances the pass over the blocks against the passes inside the drawn ones.
        # It ignores how much of the capacity a budget uses, so that a run can be trained on.
        self._width = 16 * max(1, round((capacity / context.items) ** 0.5 / 32))
        blocks = -(-context.store.slots // self._width)
        self._first_blocks = torch.arange(runs, device=device)[:, None] * blocks
        self._strata = torch.arange(context.items, device=device, dtype=torch.float64)
        self._beta = torch.zeros((), device=device, dtype=torch.float64)
        self._masses = torch.zeros(runs, blocks * self._width, device=device)
        self._totals = torch.zeros(runs, blocks, device=device)
        self.beta = beta
        self.slot_masses = self._masses[:, : context.store.slots]
        self.top_mass = torch.ones(runs, 1, device=device)  # what a new step gets

    def _masses_in(self, blocks: Tensor) -> Tensor:
        rows = (blocks + self._first_blocks).flatten()
        return self._masses.view(-1, self._width).index_select(0, rows).unflatten(0, blocks.shape)

    def _assign(self, slots: Tensor, masses: Tensor) -> None:
        self._masses.scatter_(1, slots, masses)
        blocks = slots.div(self._width, rounding_mode="trunc")
        self._totals.scatter_(1, blocks, self._masses_in(blocks).sum(-1))

    def admit(self) -> None:
        slots, ready = self._context.store.changes()
        self._assign(slots, ready * self.top_mass)

    def sample(self) -> tuple[Tensor, Tensor]:
        items = self._context.items
        across, within = self._context.streams.uniform(2, items, dtype=torch.float64).unbind(1)
        blocks = _pick(self._totals, (self._strata + across) / items)
        slots = _pick(self._masses_in(blocks), within[..., None])[..., 0]
        # With NaN masses the draw may fall in the padding of the last block.
        slots = slots.add(blocks, alpha=self._width).clamp_max_(self._context.store.slots - 1)
        # (N P)^-beta over the batch's largest: N and the total mass cancel.
        masses = self._masses.gather(1, slots).double()
        return slots, (masses.amin(1, keepdim=True) / masses).pow_(self._beta).float()

    def reprioritize(self, slots: Tensor, errors: Tensor) -> None:
        masses = errors.double().add_(self._eps).pow_(self._alpha).float()
        self._assign(slots, masses)
        self.top_mass.clamp_min_(masses.amax(1, keepdim=True))

    def schedule(self, env_steps: int) -> None:
        self.beta = decayed(self._first_beta, 1.0, env_steps, self._beta_steps, False)
        self._beta.fill_(self.beta)

    def metrics(self) -> dict[str, float]:
        return {"per_beta": self.beta}

    def load_state_dict(self, run: int, state: State) -> None:
        super().load_state_dict(run, state)
        self._totals[run] = self._masses[run].view(-1, self._width).sum(-1)
