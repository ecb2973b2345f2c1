"""Centred RMSProp in one pass over the weights, where torch's operations would take nine."""

import numpy as np
from torch import Tensor

from rl_sweeps.compute.cpu.calls import run_kernel
from rl_sweeps.kernels import lean_kernel


@lean_kernel
def _descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    rate: np.ndarray,
    settings: tuple[float, float],
) -> None:
    lr, share, eps = rate[0], np.float32(1 - settings[0]), np.float32(settings[1])
    for index in range(len(weights)):
        slope = gradient[index]
        mean[index] = first = mean[index] + share * (slope - mean[index])
        mean_square[index] = second = mean_square[index] + share * (slope**2 - mean_square[index])
        variance = max(second - first * first, np.float32(0))
        weights[index] -= lr * slope / np.sqrt(variance + eps)


def centred_rmsprop_(tensors: list[Tensor], lr: Tensor, decay: float, eps: float) -> None:
    """`tensors` are the weights, their gradient, and its running mean and mean square."""
    flat = [each.view(-1) for each in (*tensors, lr)]
    run_kernel(_descend, *flat, (decay, eps), changes=tensors)
