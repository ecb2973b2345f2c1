import cProfile
import sys
from functools import partial

import pytest
import torch
from helpers import SEVEN, TINY, TINY_ATARI, captured, cli, digest, toy, trained, trainer

from rl_sweeps.compute import capture
from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams
from rl_sweeps.runs.folder import find_runs

VARIANTS = [f"variant={name}" for name in (*SEVEN, "combined", "rainbow")] + [
    "variant=drdqn network.burn_in=2 buffer=per buffer.n_step=2",
    "exploration=boltzmann algo.optimizer=rmsprop algo.loss=huber",
    "algo=qr_dqn bootstrap=munchausen algo.optimizer=adamw algo.target_tau=0.5",
    "algo=iqn network=dueling network.layer_norm=true",
    "env=gym env.id=odd_envs:Strict-v0",
    "env=gym env.id=odd_envs:SeeAndRead-v0",
]
DENSE_CONVOLUTIONS = (
    f"{toy('Showing')} env.kwargs.space=rgb network.torso=nature {TINY} network.frame_stack=2"
)
ACTOR_CRITIC = "algo=a2c network=recurrent steps=640 num_envs=4 env.max_episode_steps=9"
PQN = "algo=pqn steps=128 num_envs=4 algo.rollout_steps=16 env.max_episode_steps=9"
DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)]


@pytest.mark.parametrize(
    "overrides",
    [f"{TINY} {variant}" for variant in VARIANTS]
    + [
        f"{TINY_ATARI} variant=combined",
        f"{TINY_ATARI} precision=bf16",
        DENSE_CONVOLUTIONS,
        ACTOR_CRITIC,
        PQN,
    ],
)
def test_replaying_one_trace_equals_eager_execution(overrides):
    replayed, eager = trained(overrides), trained(f"{overrides} capture=false")
    assert not replayed.notes()
    assert replayed._learning.is_replayed and not eager._learning.is_replayed
    assert replayed.updates > 3
    assert digest(replayed) == digest(eager)
    assert replayed.take_metrics() == eager.take_metrics()


@pytest.mark.parametrize("device", DEVICES)
def test_each_call_has_its_effect_once_and_a_change_in_python_ends_the_replays(device):
    total, step = torch.zeros(1, device=device), 1
    add = captured(lambda: total.add_(step), device)
    for _ in range(8):
        add()
    assert add.is_replayed and total.item() == 8
    step = 100
    add()
    assert total.item() == 108 and "step" in add.refusal


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("fault", "reason"), [("wrong", "other numbers"), ("raises", "failed")])
def test_a_replay_that_disagrees_or_fails_is_undone(fault, reason, device, monkeypatch):
    total = torch.zeros(1, device=device)

    def replay(_):
        total.add_(5)
        assert fault == "wrong"

    for backend in (capture.KernelList, capture.CudaGraph):
        monkeypatch.setattr(backend, "replay", replay)
    add = captured(lambda: total.add_(1), device)
    for _ in range(8):
        add()
    assert total.item() == 8 and reason in add.refusal


def test_a_breakpoint_is_met_in_every_call(monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", partial((stops := []).append, 1))
    stop = captured(lambda: breakpoint())
    for _ in range(4):
        stop()
    assert "breakpoint" in stop.refusal and len(stops) == 4


def test_a_profiler_goes_on_after_the_recording():
    total = torch.zeros(1)
    with cProfile.Profile() as profile:
        add = captured(lambda: total.add_(1))
        for _ in range(6):
            add()
    assert add.is_replayed
    assert any(getattr(each.code, "co_name", "") == "replay" for each in profile.getstats())


def test_a_recorded_gradient_penalty_is_refused_and_not_zero():
    network, frames = trainer(TINY).agent.network, torch.ones(1, 1, 2, 1, 4, requires_grad=True)
    with pytest.raises(Exception, match="plain_torch"):
        torch.autograd.grad(network(frames)[0].sum(), frames, create_graph=True)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "overrides",
    [f"{TINY} {variant}" for variant in VARIANTS]
    + [f"{TINY_ATARI} variant={name} steps=160 precision=fp32" for name in ("combined", "drdqn")]
    + [
        f"{TINY} algo=ideas.hl_gauss:HLGauss network=ideas.residual:Residual "
        "bootstrap=ideas.advantage_learning:AdvantageLearning metric=own_parts:Gap "
        "hook=ideas.shrink_and_perturb:ShrinkAndPerturb hook.every_steps=80",
        f"{TINY} network=own_parts:Torso network.extra=BatchNorm algo.optimizer=torch.optim:RAdam",
        ACTOR_CRITIC,
        PQN,
    ],
)
def test_a_cuda_graph_equals_eager_execution(overrides):
    seeds = [0] if "space_invaders" in overrides else [0, 1]
    graphed, eager = (
        trained(f"{overrides} device=cuda capture={on}", seeds) for on in (True, False)
    )
    assert not graphed.notes() and graphed._learning.is_replayed
    torch.testing.assert_close(
        graphed.agent.weights.flat, eager.agent.weights.flat, atol=2e-4, rtol=1e-3
    )


@pytest.mark.cuda
def test_a_capture_that_cuda_refuses_leaves_the_gpu_usable():
    device = torch.device("cuda:0")
    totals, streams = torch.zeros(2, device=device), [Streams([0], "x", device) for _ in range(2)]

    def add(which):
        totals[which] += streams[which].uniform()[0] + torch.rand((), device=device) * 0
        torch.cuda.synchronize()

    refused = Captured(lambda: add(0), Hardware(device), streams[0])
    for _ in range(8):
        refused()
        add(1)
    assert "recording it failed" in refused.refusal
    assert totals[0] == totals[1]
    assert trained(f"{TINY} device=cuda")._learning.is_replayed


@pytest.mark.cuda
def test_forty_evaluations_leave_the_training_graphs_alone():
    settings = f"{TINY} steps=1600 device=cuda env.max_episode_steps=12"
    learner, used = trainer(settings), set()
    for until in range(40, 1601, 40):
        learner.advance(until)
        learner.evaluate(2, f"at {until}", lambda: None)
        used |= {stream.cuda_stream for idle in capture._IDLE_STREAMS.values() for stream in idle}
    assert learner._learning._backend._stream.cuda_stream not in used
    torch.testing.assert_close(learner.agent.weights.flat, trained(settings).agent.weights.flat)


@pytest.mark.cuda
def test_frames_that_do_not_fit_the_gpu_stay_on_the_host(monkeypatch):
    on_gpu = trained(f"{TINY} variant=combined device=cuda")
    monkeypatch.setattr("rl_sweeps.replay.store.GPU_SHARE", 0)
    on_host = trained(f"{TINY} variant=combined device=cuda")
    assert on_gpu.store.on_learner and not on_host.store.on_learner
    assert "another device" in on_host.notes()[0]
    torch.testing.assert_close(
        on_gpu.agent.weights.flat, on_host.agent.weights.flat, atol=2e-4, rtol=1e-3
    )


def test_a_kernel_that_is_first_loaded_in_a_watched_call_leaves_it_recorded(tmp_path):
    """In a process of its own, since other tests have loaded the kernels here."""
    cli(f"run {TINY} variant=recurrent buffer=per network.layer_norm=true sweep=s", tmp_path)
    (run,) = find_runs(tmp_path / "outputs/s")
    assert not run.result().get("warnings")
