import pytest
import torch
from helpers import SEVEN, TINY, TINY_ATARI, digest, toy, trained

from rl_sweeps.compute.capture import KernelList

VARIANTS = [f"variant={name}" for name in (*SEVEN, "combined", "rainbow")] + [
    "variant=drdqn network.burn_in=2 buffer=per buffer.n_step=2",
    "exploration=boltzmann algo.optimizer=rmsprop algo.loss=huber",
]
DENSE_CONVOLUTIONS = f"{toy('Showing')} env.kwargs.space=rgb {TINY} network.frame_stack=2"
ACTOR_CRITIC = "algo=a2c network=recurrent steps=400 num_envs=4 env.max_episode_steps=9"


@pytest.mark.parametrize(
    "overrides",
    [f"{TINY} {variant}" for variant in VARIANTS]
    + [
        f"{TINY_ATARI} variant=combined",
        f"{TINY_ATARI} precision=bf16",
        DENSE_CONVOLUTIONS,
        ACTOR_CRITIC,
    ],
)
def test_replaying_one_trace_equals_eager_execution(overrides):
    """Any state that lived in Python would be frozen by the trace, and show up here."""
    replayed, eager = trained(overrides), trained(f"{overrides} capture=false")
    assert isinstance(replayed._update, KernelList) and not isinstance(eager._update, KernelList)
    assert replayed.updates > 3
    assert digest(replayed) == digest(eager)
    assert replayed.take_metrics() == eager.take_metrics()


def test_a_trace_does_freeze_python_state():
    total, steps = torch.zeros(1), iter([1, 10, 100])
    add = KernelList(lambda: total.add_(next(steps)))
    for _ in range(3):
        add()
    assert total.item() == 3


def test_a_read_by_the_host_is_refused():
    with pytest.raises(RuntimeError, match="cannot be captured"):
        KernelList(lambda: torch.ones(1).item())()


@pytest.mark.cuda
@pytest.mark.parametrize(
    "overrides",
    [f"{TINY} {variant}" for variant in VARIANTS]
    + [f"{TINY_ATARI} variant={name} steps=160 precision=fp32" for name in ("combined", "drdqn")]
    + [ACTOR_CRITIC],
)
def test_a_cuda_graph_equals_eager_execution(overrides):
    seeds = [0] if "space_invaders" in overrides else [0, 1]
    graphed, eager = (
        trained(f"{overrides} device=cuda capture={on}", seeds) for on in (True, False)
    )
    assert graphed._update._graph is not None
    torch.testing.assert_close(
        graphed.brain.weights.flat, eager.brain.weights.flat, atol=2e-4, rtol=1e-3
    )


@pytest.mark.cuda
def test_frames_that_do_not_fit_the_gpu_stay_on_the_host(monkeypatch):
    on_gpu = trained(f"{TINY} variant=combined device=cuda")
    monkeypatch.setattr("rl_sweeps.replay.store.GPU_SHARE", 0)
    on_host = trained(f"{TINY} variant=combined device=cuda")
    assert on_gpu.store.on_learner and not on_host.store.on_learner
    torch.testing.assert_close(
        on_gpu.brain.weights.flat, on_host.brain.weights.flat, atol=2e-4, rtol=1e-3
    )
