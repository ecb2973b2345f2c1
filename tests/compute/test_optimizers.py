import pytest
import torch
from helpers import config
from torch import nn

from rl_sweeps.compute.weights import Weights


def optimise(overrides, runs, gradients):
    module = nn.ParameterList([torch.zeros(runs, 2)])
    algo = config(f"recipe=general algo.lr=0.1 algo.max_grad_norm=null {overrides}").algo
    optimizer, norms = algo.build_optimizer(Weights(module, runs)), []
    for gradient in gradients:
        norms.append(optimizer.step((torch.tensor(gradient),)))
        optimizer.finish()
    return module[0].detach(), norms, optimizer


def test_nature_rmsprop_is_centred_with_epsilon_inside_the_root():
    weights, *_ = optimise("algo.optimizer=rmsprop algo.optimizer_eps=0.01", 1, [[[2.0, 0.0]]] * 2)
    first = 0.1 * 2 / (0.2 - 0.1**2 + 0.01) ** 0.5
    second = 0.1 * 2 / (0.39 - 0.195**2 + 0.01) ** 0.5
    assert weights[0].tolist() == pytest.approx([-first - second, 0])


@pytest.mark.parametrize(
    ("overrides", "kind", "arguments"),
    [
        ("", torch.optim.Adam, {}),
        ("algo.weight_decay=0.5", torch.optim.Adam, {"weight_decay": 0.5}),
        ("algo.optimizer=adamw", torch.optim.AdamW, {}),
        ("algo.optimizer=adamw algo.weight_decay=0.5", torch.optim.AdamW, {"weight_decay": 0.5}),
        (
            "algo.optimizer=torch.optim.RMSprop algo.optimizer_kwargs={momentum:0.5}",
            torch.optim.RMSprop,
            {"momentum": 0.5},
        ),
    ],
)
def test_an_optimiser_is_torchs(overrides, kind, arguments):
    gradients = torch.randn(5, 3, 2, generator=torch.Generator().manual_seed(0))
    expected = torch.zeros(3, 2, requires_grad=True)
    reference = kind([expected], lr=0.1, eps=0.01, foreach=False, **arguments)
    for expected.grad in gradients:
        reference.step()
    found = optimise(f"algo.optimizer_eps=0.01 {overrides}", 3, gradients.tolist())[0]
    torch.testing.assert_close(found, expected)


def test_each_run_is_clipped_by_its_own_norm():
    _, norms, optimizer = optimise("algo.max_grad_norm=1", 2, [[[3.0, 4.0], [0.3, 0.4]]])
    assert norms[0].flatten().tolist() == pytest.approx([5, 0.5])
    assert optimizer._gradient[:, :2].flatten().tolist() == pytest.approx([0.6, 0.8, 0.3, 0.4])
