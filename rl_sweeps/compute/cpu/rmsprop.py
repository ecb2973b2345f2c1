"""Centred RMSProp in one pass over the weights, where torch's operations would take nine."""

import numpy as np
import torch
from torch import Tensor

from rl_sweeps.kernels import lean_kernel


@lean_kernel
def _descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    mean_square: np.ndarray,
    settings: tuple[float, float, float],
) -> None:
    lr, share, eps = np.float32(settings[0]), np.float32(1 - settings[1]), np.float32(settings[2])
    for index in range(len(weights)):
        slope = gradient[index]
        mean[index] = first = mean[index] + share * (slope - mean[index])
        mean_square[index] = second = mean_square[index] + share * (slope**2 - mean_square[index])
        variance = max(second - first * first, np.float32(0))
        weights[index] -= lr * slope / np.sqrt(variance + eps)


def _on_tensors(tensors: list[Tensor], lr: Tensor, decay: float, eps: float) -> None:
    weights, gradient, mean, mean_square = (tensor.numpy().reshape(-1) for tensor in tensors)
    _descend(weights, gradient, mean, mean_square, (lr.item(), decay, eps))


# As an operator of torch's, it tells a recording which tensors it changes.
_LIBRARY = torch.library.Library("rl_sweeps", "DEF")
_LIBRARY.define("centred_rmsprop_(Tensor(a!)[] tensors, Tensor lr, float decay, float eps) -> ()")
_LIBRARY.impl("centred_rmsprop_", _on_tensors, "CPU")
centred_rmsprop_ = torch.ops.rl_sweeps.centred_rmsprop_
