"""The kernels behind MinAtar's speed, against torch's own operations."""

import pytest
import torch
from helpers import random
from torch.nn import functional

from rl_sweeps.compute.cpu.rmsprop import centred_rmsprop_
from rl_sweeps.compute.layers import convolve_grids, plain_torch


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("shape", [(1, 2, 4, 10, 10), (3, 5, 1, 3, 70), (2, 1, 7, 6, 3)])
def test_visiting_nonzero_cells_is_a_convolution(shape, relu):
    """On whole numbers, whose sums are exact in any order."""
    runs, items, channels = shape[:3]
    planes = random(*shape).round()
    weight = random(runs, 16, 9 * channels, seed=1).round().mT.requires_grad_()
    bias = random(runs, 1, 16, seed=2).round().requires_grad_()

    def with_gradients(outputs):
        arriving = random(*outputs.shape, seed=3).round()
        return outputs, *torch.autograd.grad(outputs, (weight, bias), arriving)

    filters = weight.view(runs, 3, 3, channels, 16).permute(0, 4, 3, 1, 2)
    each = map(functional.conv2d, planes, filters, bias[:, 0])
    expected = torch.stack(list(each)).flatten(3).mT
    expected = with_gradients(expected.relu() if relu else expected)
    ours = with_gradients(convolve_grids(planes, weight, bias, relu))
    with plain_torch():
        plain = with_gradients(convolve_grids(planes, weight, bias, relu))
    assert ours[0].shape[:2] == (runs, items)
    assert all(map(torch.equal, ours + plain, expected * 2))


def test_rmsprop_in_one_pass_follows_its_formula():
    weights, gradient, mean = (random(2, 70, seed=seed) for seed in range(3))
    square = random(2, 70, seed=3) ** 2
    first, second = 0.9 * mean + 0.1 * gradient, 0.9 * square + 0.1 * gradient**2
    moved = weights - 0.5 * gradient / ((second - first**2).clamp_min(0) + 0.01).sqrt()
    centred_rmsprop_([weights, gradient, mean, square], torch.tensor(0.5), 0.9, 0.01)
    torch.testing.assert_close((weights, mean, square), (moved, first, second))
