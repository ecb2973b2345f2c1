import pytest
import torch
from helpers import config
from torch import nn

from rl_sweeps.compute.optimizers import build_optimizer
from rl_sweeps.compute.weights import Weights


def optimise(overrides, runs, gradients):
    module = nn.ParameterList([torch.zeros(runs, 2)])
    algo = config(f"algo.lr=0.1 algo.max_grad_norm=null {overrides}").algo
    optimizer = build_optimizer(Weights(module, runs), algo)
    norms = [optimizer.step((torch.tensor(gradient),)) for gradient in gradients]
    return module[0].detach(), norms, optimizer


def test_nature_rmsprop_is_centred_with_epsilon_inside_the_root():
    weights, *_ = optimise("algo.optimizer=rmsprop algo.optimizer_eps=0.01", 1, [[[2.0, 0.0]]] * 2)
    first = 0.1 * 2 / (0.2 - 0.1**2 + 0.01) ** 0.5
    second = 0.1 * 2 / (0.39 - 0.195**2 + 0.01) ** 0.5
    assert weights[0].tolist() == pytest.approx([-first - second, 0])


def test_adam_is_torchs():
    gradients = torch.randn(5, 3, 2, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(3, 2, requires_grad=True)
    reference = torch.optim.Adam([expected], lr=0.1, eps=0.01, foreach=False)
    for expected.grad in gradients:
        reference.step()
    torch.testing.assert_close(
        optimise("algo.optimizer_eps=0.01", 3, gradients.tolist())[0], expected
    )


def test_each_run_is_clipped_by_its_own_norm():
    _, norms, optimizer = optimise("algo.max_grad_norm=1", 2, [[[3.0, 4.0], [0.3, 0.4]]])
    assert norms[0].flatten().tolist() == pytest.approx([5, 0.5])
    assert optimizer._gradient[:, :2].flatten().tolist() == pytest.approx([0.6, 0.8, 0.3, 0.4])
