import pytest
import torch
from helpers import config

from rl_sweeps.compute.device import CPU, Hardware, choose_device
from rl_sweeps.errors import UserError


@pytest.fixture
def gpu(monkeypatch):
    """A job that was given one GPU, as a CUDA 13 build of torch reports it."""

    def pretend(capability=(8, 9), starts=True, built=True):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        answers = {
            "is_available": starts,
            "device_count": 1,
            "get_device_capability": capability,
            "get_device_name": "Tesla",
            "get_arch_list": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100"],
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return pretend


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ({"capability": (7, 0)}, r"no kernels for the Tesla \(sm_70\).*cu126"),
        ({"capability": (12, 0)}, "Upgrade torch"),
        ({"starts": False}, "driver is older.*cu126"),
        ({"starts": False, "built": False}, "for the CPU alone"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_an_error_and_no_reason_to_take_the_cpu(
    gpu, machine, message
):
    gpu(**machine)
    with pytest.raises(UserError, match=message):
        choose_device("auto")
    assert choose_device("cpu") == CPU


def test_auto_takes_the_gpu_for_atari_and_not_for_a_small_network(gpu):
    gpu()
    chosen = [config(f"env={env}") for env in ("pong", "cartpole")]
    assert [each.algo.hardware(each, 1).device.type for each in chosen] == ["cuda", "cpu"]


def test_auto_is_fp32_on_a_cpu_where_the_kernels_skip_zeros():
    settings = config("env=pong device=cpu")
    assert not settings.algo.hardware(settings, 1).bf16


@pytest.mark.cuda
def test_fp32_convolutions_are_not_tf32():
    planes, weight = torch.randn(8, 64, 20, 20), torch.randn(64, 64, 3, 3)
    exact = torch.conv2d(planes.double(), weight.double())
    with Hardware(torch.device("cuda:0")).in_use():
        found = torch.conv2d(planes.cuda(), weight.cuda())
    assert (found.cpu() - exact).norm() / exact.norm() < 2e-5
    assert torch.backends.cudnn.allow_tf32
