"""What passes between the host and a GPU, seen on torch's `meta` device, which holds no values."""

from contextlib import nullcontext

import pytest
import torch
from helpers import TINY, TINY_ATARI, toy, trainer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams
from rl_sweeps.config.neural import NeuralOption

CROSSINGS = (torch.ops.aten.copy_.default, torch.ops.aten._to_copy.default)
NO_META_KERNEL = (torch.ops.aten._fused_adam_.tensor_lr, torch.ops.aten._fused_adamw_.tensor_lr)


class Bus(TorchDispatchMode):
    """Refuses operands on two devices, as CUDA does, and notes each copy between them."""

    def __init__(self):
        super().__init__()
        self.sent, self.fetched, self.devices = [], [], set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        self.devices |= {x.device.type for x in tensors}
        if op not in CROSSINGS:
            assert len({x.device for x in tensors if x.ndim or x.is_meta}) < 2, op
            return None if op in NO_META_KERNEL else op(*args, **kwargs)
        source, target = tensors[-1], kwargs.get("device") or tensors[0].device
        if source.is_meta and target.type == "cpu":
            self.fetched.append(source)
            return torch.zeros_like(source, device="cpu")
        if source.is_cpu and target.type == "meta":
            self.sent.append(source)
        return op(*args, **kwargs)


@pytest.fixture(autouse=True)
def on_the_meta_device(monkeypatch):
    """It has no generators, autocast or memory of its own."""

    def with_host_generators(streams, seeds, purpose, device, original=Streams.__init__):
        original(streams, seeds, purpose, torch.device("cpu"))
        streams.device = device

    monkeypatch.setattr(Streams, "__init__", with_host_generators)
    monkeypatch.setattr(
        NeuralOption, "hardware", lambda *_: Hardware(torch.device("meta"), capture=False)
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**40, 2**40))


@pytest.mark.parametrize(
    "overrides",
    [
        f"{TINY_ATARI} variant=combined",
        f"{TINY} variant=rainbow",
        f"{TINY} variant=drdqn network.burn_in=2 buffer=per",
        f"{TINY} env=taxi exploration=boltzmann algo.optimizer=rmsprop algo.loss=huber",
        f"{TINY} {toy('Showing')} env.kwargs.space=rgb",
        f"{TINY} algo=iqn bootstrap=munchausen network.layer_norm=true",
        f"{TINY} algo=qr_dqn env=gym env.id=odd_envs:SeeAndRead-v0",
        f"{TINY} metric=own_parts:Gap network=ideas.residual:Residual",
        f"{TINY_ATARI} network.torso=impala",
        "algo=pqn steps=64 num_envs=2",
        "algo=a2c network=recurrent steps=64 num_envs=2",
        "algo=reinforce steps=48 num_envs=2",
    ],
)
def test_training_mixes_no_devices_and_fetches_only_the_actions(overrides):
    learner = trainer(overrides)
    with Bus() as bus:
        learner.advance(learner.budget)
    envs = learner.is_first.shape
    assert learner.updates
    assert [x.shape for x in bus.fetched] == [envs] * (learner.budget // envs[1])
    with Bus() as bus:  # One tensor on the host would keep these from becoming CUDA graphs.
        learner.actor._act()
        getattr(learner, "_learning", learner.actor._act)()
    assert bus.devices == {"meta"}


def test_each_frame_is_sent_once_and_an_update_sends_nothing():
    learner = trainer(f"{TINY_ATARI} variant=combined env.max_episode_steps=20")
    with Bus() as bus:
        learner.advance(learner.budget)
    frames = sum(x.numel() for x in bus.sent if x.dtype == torch.uint8) / 84**2
    assert frames == 2 + 96 + 4  # the envs' first frames, the steps, and the episodes that ended
    with Bus() as bus:
        learner._learning()
    assert not bus.sent and not bus.fetched


def test_the_bus_does_refuse_mixed_devices():
    with pytest.raises(AssertionError, match="index_select"), Bus():
        torch.zeros(2, device="meta").index_select(0, torch.zeros(1, dtype=torch.int64))
