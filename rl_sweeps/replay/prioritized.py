"""Proportional prioritised replay (Schaul et al. 2016)."""

import torch
from torch import Tensor

from rl_sweeps.compute.refill import refiller
from rl_sweeps.replay.masses import Masses, MassTree
from rl_sweeps.replay.samplers import Sampler, SamplerContext
from rl_sweeps.schedules import decayed
from rl_sweeps.state import State


class PrioritizedSampler(Sampler):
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
        width = 16 * max(1, round((capacity / context.items) ** 0.5 / 32))
        kind = MassTree if device.type == "cpu" else Masses
        self._masses = kind(runs, context.store.slots, width, device)
        self._strata = torch.arange(context.items, device=device, dtype=torch.float64)
        self._beta = torch.zeros((), device=device, dtype=torch.float64)
        self._set_beta = refiller(self._beta)
        self.beta = beta
        self.slot_masses = self._masses.of_slots
        self.top_mass = torch.ones(runs, 1, device=device)  # what a new step gets

    def admit(self) -> None:
        slots, ready = self._context.store.changes()
        self._masses.assign(slots, ready * self.top_mass)

    def sample(self) -> tuple[Tensor, Tensor]:
        items = self._context.items
        across, within = self._context.streams.uniform(2, items, dtype=torch.float64).unbind(1)
        slots = self._masses.draw((self._strata + across) / items, within)
        # (N P)^-beta over the batch's largest: N and the total mass cancel.
        masses = self.slot_masses.gather(1, slots).double()
        return slots, (masses.amin(1, keepdim=True) / masses).pow_(self._beta).float()

    def reprioritize(self, slots: Tensor, errors: Tensor) -> None:
        masses = errors.double().add_(self._eps).pow_(self._alpha).float()
        self._masses.assign(slots, masses)
        self.top_mass.clamp_min_(masses.amax(1, keepdim=True))

    def schedule(self, env_steps: int) -> None:
        self.beta = decayed(self._first_beta, 1.0, env_steps, self._beta_steps, False)
        self._set_beta(self.beta)

    def metrics(self) -> dict[str, float]:
        return {"per_beta": self.beta}

    def load_state_dict(self, run: int, state: State) -> None:
        super().load_state_dict(run, state)
        self._masses.add_up()
