"""HL-Gauss (Farebrother et al. 2024): regress on a scalar target by classifying it into bins."""

import torch

from rl_sweeps.agents.q_losses import CategoricalLoss
from rl_sweeps.config.algos import C51Option


class HLGaussLoss(CategoricalLoss):
    def __init__(self, atoms, v_min, v_max, sigma):
        super().__init__(atoms, v_min, v_max)
        width = (v_max - v_min) / (atoms - 1)
        self._edges = torch.linspace(v_min - width / 2, v_max + width / 2, atoms + 1)
        self._limits, self._spread = (v_min, v_max), sigma * width

    def __call__(self, q, q_next, returns, discounts):
        targets = (returns + discounts * self.values(q_next)).clamp(*self._limits)
        below = torch.special.ndtr((self._edges - targets[..., None]) / self._spread)
        masses = below.diff() / (below[..., -1:] - below[..., :1])
        losses = -(masses * q.log_softmax(-1)).sum(-1)
        return losses, (targets - self.values(q)).abs()


class HLGauss(C51Option):
    sigma: float = 0.75  # in bin widths

    def build_loss(self):
        return HLGaussLoss(self.atoms, self.v_min, self.v_max, self.sigma)
