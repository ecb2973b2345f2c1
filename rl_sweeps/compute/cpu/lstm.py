"""An LSTM's gates in one pass each way, where torch's operations would take about twenty."""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from rl_sweeps.compute.cpu.calls import refuse_second_derivative, run_kernel
from rl_sweeps.kernels import lean_kernel

ONE, HALF = np.float32(1), np.float32(0.5)
SATURATED = np.float32(9)  # From here on, tanh rounds to 1.


def _tanh_fraction(depth: int = 15) -> list[tuple[np.float32, ...]]:
    """tanh(x) = x / (1 + x^2 / (3 + x^2 / (5 + ...))), as x times a ratio of polynomials in x^2."""
    upper, lower = Polynomial([1]), Polynomial([2 * depth + 1])
    for level in reversed(range(depth)):
        upper, lower = lower, (2 * level + 1) * lower + Polynomial([0, 1]) * upper
    return [tuple((each.coef[::-1] / lower.coef[0]).astype(np.float32)) for each in (upper, lower)]


UPPER, LOWER = _tanh_fraction()


@lean_kernel
def _tanh(x: Any) -> Any:
    """Plain arithmetic, so that a loop of it is vectorised, and rounds alike in every lane."""
    x = SATURATED if x > SATURATED else (-SATURATED if x < -SATURATED else x)
    square, upper, lower = x * x, np.float32(0), np.float32(0)
    for coefficient in UPPER:
        upper = upper * square + coefficient
    for coefficient in LOWER:
        lower = lower * square + coefficient
    return x * upper / lower


@lean_kernel
def _forward(
    sums: np.ndarray, before: np.ndarray, gates: np.ndarray, states: np.ndarray, seen: np.ndarray
) -> None:
    """`states` gets the new hidden state and cell, and `seen` the cell's tanh."""
    (items, width), (hidden, cell) = before.shape, (states[0], states[1])
    for item in range(items):
        for at in range(4 * width):
            slope = HALF if at < 3 * width else ONE  # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2
            gates[item, at] = slope * _tanh(slope * sums[item, at]) + (ONE - slope)
        forget, admit, _, candidate = _quarters(gates[item])
        for at in range(width):
            cell[item, at] = forget[at] * before[item, at] + admit[at] * candidate[at]
    cells, tanhs = cell.reshape(-1), seen.reshape(-1)
    for at in range(len(cells)):
        tanhs[at] = _tanh(cells[at])
    for item in range(items):
        emit = _quarters(gates[item])[2]
        for at in range(width):
            hidden[item, at] = emit[at] * seen[item, at]


@lean_kernel
def _quarters(row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    width = len(row) // 4
    return row[:width], row[width:], row[2 * width :], row[3 * width :]


@lean_kernel
def _backward(
    before: np.ndarray,
    gates: np.ndarray,
    seen: np.ndarray,
    at_hidden: np.ndarray,
    at_cell: np.ndarray,
    at_sums: np.ndarray,
    at_before: np.ndarray,
) -> None:
    """Each `at_` is the gradient there."""
    items, width = before.shape
    for item in range(items):
        forget, admit, emit, candidate = _quarters(gates[item])
        at_forget, at_admit, at_emit, at_candidate = _quarters(at_sums[item])
        total, tanh = at_before[item], seen[item]
        for at in range(width):
            through_hidden = at_hidden[item, at] * emit[at]
            total[at] = at_cell[item, at] + through_hidden * (ONE - tanh[at] * tanh[at])
            at_emit[at] = through_hidden * tanh[at] * (ONE - emit[at])
        for at in range(width):
            admitted = total[at] * admit[at]
            at_admit[at] = admitted * candidate[at] * (ONE - admit[at])
            at_candidate[at] = admitted * (ONE - candidate[at] * candidate[at])
        for at in range(width):
            total[at] *= forget[at]
            at_forget[at] = total[at] * before[item, at] * (ONE - forget[at])


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, sums: Tensor, before: Tensor) -> tuple[Tensor, ...]:
        gates, seen = torch.empty_like(sums), torch.empty_like(before)
        states = before.new_empty(2, *before.shape)
        run_kernel(_forward, sums, before, gates, states, seen)
        context.save_for_backward(before, gates, seen)
        return states.unbind()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        refuse_second_derivative()
        before, gates, seen = context.saved_tensors
        at_sums, at_before = torch.empty_like(gates), torch.empty_like(before)
        arrived = (each.contiguous() for each in gradients)
        run_kernel(_backward, before, gates, seen, *arrived, at_sums, at_before)
        return at_sums, at_before


def fused_gates(sums: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    states = _Gates.apply(*(each.flatten(0, 1).contiguous() for each in (sums, cell)))
    return states[0].view_as(cell), states[1].view_as(cell)
