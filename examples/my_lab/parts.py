"""A torso, an exploration rule, a sampler and a loss, each with the option that builds it."""

import torch
from torch import nn

from rl_sweeps.agents.q_losses import QLoss
from rl_sweeps.config.algos import QOption
from rl_sweeps.config.buffers import ReplayOption
from rl_sweeps.config.explorations import ExplorationOption
from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.exploration.base import Explorer
from rl_sweeps.replay.samplers import UniformSampler


class NormedTorso(FeedForwardOption):
    width: int

    def build_torso(self, spec, layers):
        inputs = self.stack(spec) * spec.shape[0]
        linear = nn.Linear(inputs, self.width)
        return nn.Sequential(nn.Flatten(2), linear, nn.LayerNorm(self.width), nn.ReLU())


class CountBonus(Explorer):
    def __init__(self, context, bonus):
        super().__init__(context)
        self._bonus = bonus
        # A public tensor is checkpointed. Its first axis is the run.
        self.counts = torch.ones(1, 1, context.actions, device=context.streams.device)

    def choose(self, values):
        actions = (values + self._bonus / self.counts.sqrt()).argmax(-1)
        self.counts.scatter_add_(2, actions[:, None], torch.ones_like(values[:, None, :, 0]))
        return actions


class CountBonusOption(ExplorationOption):
    CAPTURABLE = True  # All its state is in tensors, updated in place.
    bonus: float

    def build(self, context):
        return CountBonus(context, self.bonus)


class NewestToo(UniformSampler):
    """Every batch has the step that became ready last."""

    def sample(self):
        slots, weights = super().sample()
        last = torch.full_like(slots[:, :1], 1 - 1e-12, dtype=torch.float64)
        slots[:, :1] = self._context.store.ready_slots(last)
        return slots, weights


class NewestTooOption(ReplayOption):
    def build_sampler(self, context):
        return NewestToo(context)


class AbsoluteLoss(QLoss):
    def __call__(self, taken, following, returns, discounts):
        errors = (returns + discounts * self.values(following) - self.values(taken)).abs()
        return errors, errors.detach()


class AbsoluteDQN(QOption):
    def build_loss(self):
        return AbsoluteLoss()
