"""Optimisers of flat weights. Clipping is per run."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.compute.cpu.rmsprop import centred_rmsprop_
from rl_sweeps.compute.refill import refiller
from rl_sweeps.compute.weights import ALIGNMENT, Moment, Weights
from rl_sweeps.errors import UserError
from rl_sweeps.schedules import decayed
from rl_sweeps.state import Open, State, Stateful


@dataclass(frozen=True)
class Descent:
    lr: float
    final_lr_fraction: float = 1.0
    eps: float = 1e-8
    weight_decay: float | None = None  # None is the optimiser's own default
    max_grad_norm: float | None = None


class Optimizer(Stateful, ABC):
    def __init__(self, weights: Weights, descent: Descent) -> None:
        self._weights, self._descent = weights, descent
        self._lr = torch.tensor(descent.lr, device=weights.flat.device)
        self._set_lr = refiller(self._lr)
        self._gradient = torch.zeros_like(weights.flat)
        self._gradient_views = weights.views(self._gradient)

    def schedule(self, env_steps: int, horizon: int) -> None:
        first = self._descent.lr
        self._set_lr(
            decayed(first, first * self._descent.final_lr_fraction, env_steps, horizon, False)
        )

    def receive(self, gradients: tuple[Tensor, ...]) -> Tensor:
        """Keep the gradients, clipped, and return each run's norm from before clipping."""
        torch._foreach_copy_(self._gradient_views, gradients)
        # Torch sums each row on one thread, so long rows are cut up first.
        norms = torch.linalg.vector_norm(self._gradient.unflatten(1, (ALIGNMENT, -1)), dim=2)
        norm = torch.linalg.vector_norm(norms, dim=1, keepdim=True)
        if (limit := self._descent.max_grad_norm) is not None:
            self._gradient.div_((norm / limit).clamp_min_(1))
        return norm

    def step(self, gradients: tuple[Tensor, ...]) -> Tensor:
        norm = self.receive(gradients)
        self.descend()
        return norm

    @abstractmethod
    def descend(self) -> None:
        """Move the weights, as part of the recorded update."""

    def finish(self) -> None:
        """Called after every update, outside its recording."""

    def gradients(self, run: int) -> dict[str, Tensor]:
        return self._weights.by_name(self._gradient, run)

    @abstractmethod
    def moments(self, run: int) -> dict[str, dict[str, Tensor]]:
        """Each parameter's live statistics, by its name and then by theirs."""


class MomentOptimizer(Optimizer):
    def __init__(self, weights: Weights, descent: Descent) -> None:
        super().__init__(weights, descent)
        self.mean, self.mean_square = Moment(weights), Moment(weights)

    def moments(self, run: int) -> dict[str, dict[str, Tensor]]:
        means, squares = self.mean.by_name(run), self.mean_square.by_name(run)
        return {name: {"mean": means[name], "mean_square": squares[name]} for name in means}

    def statistics(self) -> list[Tensor]:
        """All that changes, for learners that share it between processes."""
        return [self.mean.flat, self.mean_square.flat]


class Adam(MomentOptimizer):
    """Weight decay joins the gradient, as in torch."""

    # The kernel behind torch.optim.Adam(fused=True), whose Python takes longer than it does.
    KERNEL, WEIGHT_DECAY = staticmethod(torch._fused_adam_), 0.0

    def __init__(self, weights: Weights, descent: Descent) -> None:
        super().__init__(weights, descent)
        self.steps = weights.flat.new_zeros(len(weights.flat))

    def statistics(self) -> list[Tensor]:
        return [*super().statistics(), self.steps]

    def descend(self) -> None:
        decay = self._descent.weight_decay
        self.steps.add_(1)
        self.KERNEL(
            [self._weights.flat],
            [self._gradient],
            [self.mean.flat],
            [self.mean_square.flat],
            [],
            [self.steps[0]],
            lr=self._lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.WEIGHT_DECAY if decay is None else decay,
            eps=self._descent.eps,
            amsgrad=False,
            maximize=False,
        )


class AdamW(Adam):
    """Weights shrink by lr * weight_decay, apart from the moments (Loshchilov and Hutter 2019)."""

    KERNEL, WEIGHT_DECAY = staticmethod(torch._fused_adamw_), 0.01


class CentredRMSProp(MomentOptimizer):
    """w -= lr * g / sqrt(E[g^2] - E[g]^2 + eps). Torch's own puts eps outside the root."""

    DECAY = 0.95

    def __init__(self, weights: Weights, descent: Descent) -> None:
        super().__init__(weights, descent)
        if weights.flat.is_cpu:  # Compile now, outside the training time.
            centred_rmsprop_([torch.zeros(0)] * 4, self._lr, self.DECAY, descent.eps)

    def descend(self) -> None:
        flat, gradient = self._weights.flat, self._gradient
        mean, mean_square = self.mean.flat, self.mean_square.flat
        if self._descent.weight_decay:
            gradient.add_(flat, alpha=self._descent.weight_decay)
        if flat.is_cpu:
            tensors = [flat, gradient, mean, mean_square]
            centred_rmsprop_(tensors, self._lr, self.DECAY, self._descent.eps)
            return
        mean.lerp_(gradient, 1 - self.DECAY)
        mean_square.mul_(self.DECAY).addcmul_(gradient, gradient, value=1 - self.DECAY)
        variance = mean_square.addcmul(mean, mean, value=-1).clamp_min_(0)
        flat.addcdiv_(gradient.mul_(self._lr), variance.add_(self._descent.eps).sqrt_(), value=-1)


class TorchOptimizer(Optimizer):
    """Any `torch.optim` class, one for each run. They count in Python, so they step unrecorded."""

    def __init__(
        self, weights: Weights, descent: Descent, kind: Any, arguments: dict[str, Any]
    ) -> None:
        super().__init__(weights, descent)
        accepted = inspect.signature(kind).parameters
        settings = {"lr": descent.lr} | ({"eps": descent.eps} if "eps" in accepted else {})
        if descent.weight_decay is not None:
            settings["weight_decay"] = descent.weight_decay
        self._named = [self._own_tensors(run) for run in range(len(weights.flat))]
        self._live = [(own, own.detach()) for ours in self._named for own in ours.values()]
        try:
            self._each = [kind(list(ours.values()), **settings | arguments) for ours in self._named]
        except (TypeError, ValueError) as error:
            raise UserError(
                f"Cannot make {kind.__name__}: {error}. Check algo.optimizer_kwargs."
            ) from error

    def _own_tensors(self, run: int) -> dict[str, Tensor]:
        """Without the run axis, since some optimisers treat matrices in a way of their own."""
        gradients, tensors = self.gradients(run), {}
        for name, view in self._weights.by_name(self._weights.flat, run).items():
            tensors[name] = view.squeeze(0).detach().requires_grad_()
            tensors[name].grad = gradients[name].squeeze(0)
        return tensors

    def descend(self) -> None:
        """See `finish`."""

    def finish(self) -> None:
        lr = self._lr.item()
        for optimizer in self._each:
            for group in optimizer.param_groups:
                group["lr"] = lr
            optimizer.step()
        for own, live in self._live:
            if own.data_ptr() != live.data_ptr():  # after `parameter.data = ...`
                own.data = live.copy_(own.detach())

    def only(self, run: int) -> torch.optim.Optimizer:
        return self._each[run]

    def moments(self, run: int) -> dict[str, dict[str, Any]]:
        state = self._each[run].state
        return {name: state.get(tensor, {}) for name, tensor in self._named[run].items()}

    def state_dict(self, run: int) -> State:
        return Open(
            (name, {k: v[None] if isinstance(v, Tensor) else v for k, v in statistics.items()})
            for name, statistics in self.moments(run).items()
        )

    def load_state_dict(self, run: int, state: State) -> None:
        optimizer, saved = self._each[run], self._each[run].state_dict()
        saved["state"] = {
            index: {
                k: torch.tensor(v)[0] if isinstance(v, np.ndarray) else v for k, v in each.items()
            }
            for index, each in enumerate(state[name] for name in self._named[run])
            if each
        }
        optimizer.load_state_dict(saved)
