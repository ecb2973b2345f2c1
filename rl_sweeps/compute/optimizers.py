"""Adam and the Nature DQN's RMSProp, on flat weights. Clipping is per run."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from rl_sweeps.compute.weights import ALIGNMENT, Weights
from rl_sweeps.config.algos import NeuralOption
from rl_sweeps.schedules import decayed
from rl_sweeps.state import Stateful


class Optimizer(Stateful, ABC):
    def __init__(self, weights: Weights, algo: NeuralOption) -> None:
        self._weights, self._algo = weights, algo
        self._lr = torch.tensor(algo.lr, device=weights.flat.device)
        self._gradient = torch.zeros_like(weights.flat)
        self._gradient_views = weights.views(self._gradient)
        self.mean = torch.zeros_like(weights.flat)
        self.mean_square = torch.zeros_like(weights.flat)

    def schedule(self, env_steps: int, budget: int) -> None:
        final = self._algo.lr * self._algo.final_lr_fraction
        self._lr.fill_(decayed(self._algo.lr, final, env_steps, budget, False))

    def step(self, gradients: tuple[Tensor, ...]) -> Tensor:
        """Descend, and return each run's gradient norm before clipping."""
        torch._foreach_copy_(self._gradient_views, gradients)
        # Torch sums each row on one thread, so long rows are cut up first.
        norms = torch.linalg.vector_norm(self._gradient.unflatten(1, (ALIGNMENT, -1)), dim=2)
        norm = torch.linalg.vector_norm(norms, dim=1, keepdim=True)
        if (limit := self._algo.max_grad_norm) is not None:
            self._gradient.div_((norm / limit).clamp_min_(1))
        self._descend(self._weights.flat, self._gradient)
        return norm

    @abstractmethod
    def _descend(self, flat: Tensor, gradient: Tensor) -> None: ...


class Adam(Optimizer):
    def __init__(self, weights: Weights, algo: NeuralOption) -> None:
        super().__init__(weights, algo)
        self.steps = weights.flat.new_zeros(len(weights.flat))

    def _descend(self, flat: Tensor, gradient: Tensor) -> None:
        # The kernel behind torch.optim.Adam(fused=True), whose Python takes longer than it does.
        self.steps.add_(1)
        torch._fused_adam_(
            [flat],
            [gradient],
            [self.mean],
            [self.mean_square],
            [],
            [self.steps[0]],
            lr=self._lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=self._algo.optimizer_eps,
            amsgrad=False,
            maximize=False,
        )


class CentredRMSProp(Optimizer):
    """w -= lr * g / sqrt(E[g^2] - E[g]^2 + eps). Torch's own puts eps outside the root."""

    DECAY = 0.95

    def _descend(self, flat: Tensor, gradient: Tensor) -> None:
        self.mean.lerp_(gradient, 1 - self.DECAY)
        self.mean_square.mul_(self.DECAY).addcmul_(gradient, gradient, value=1 - self.DECAY)
        variance = self.mean_square.addcmul(self.mean, self.mean, value=-1).clamp_min_(0)
        flat.addcdiv_(
            gradient.mul_(self._lr), variance.add_(self._algo.optimizer_eps).sqrt_(), value=-1
        )


def build_optimizer(weights: Weights, algo: NeuralOption) -> Optimizer:
    return {"adam": Adam, "rmsprop": CentredRMSProp}[algo.optimizer](weights, algo)
