import subprocess
import sys

import pytest
import torch
from helpers import TINY, TINY_ATARI, trained, trainer
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rl_sweeps.compute.streams import Streams
from rl_sweeps.exploration.noisy import NoisyLinear
from rl_sweeps.networks.cores import LSTM
from rl_sweeps.networks.layers import affine
from rl_sweeps.networks.sparse.pixels import convolve_pixels

CPU = torch.device("cpu")


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@given(st.sampled_from([1, 3]), st.sampled_from([2, 40]), st.sampled_from([4, 1100]), st.booleans())
def test_every_arrangement_is_the_same_affine_map(runs, items, width, rectified):
    inputs, weight, bias = random(runs, items, width), random(runs, width, 5), random(runs, 1, 5)
    expected = inputs @ weight + bias
    found = affine(inputs, weight, bias, rectified)
    torch.testing.assert_close(
        found, expected.relu() if rectified else expected, atol=1e-3, rtol=1e-4
    )


def test_dueling_subtracts_each_items_mean_advantage():
    head = trainer(f"{TINY} network=dueling").brain.weights.network.head
    head.value.forward = lambda _: torch.tensor([10.0, 20]).view(1, 2, 1, 1)
    head.advantage.forward = lambda _: torch.tensor([1.0, 3, 0, 8]).view(1, 2, 2, 1)
    assert head(None).flatten().tolist() == [9, 11, 16, 24]


def test_the_lstm_is_torchs():
    ours, theirs = LSTM(3, 4, Streams([0], "test", CPU)), torch.nn.LSTM(3, 4)

    def reordered(weight):
        forget, admit, emit, candidate = weight[0].T.chunk(4)
        return torch.cat([admit, forget, candidate, emit])

    theirs.weight_ih_l0.data = reordered(ours.from_input.weight)
    theirs.weight_hh_l0.data = reordered(ours.from_hidden)
    theirs.bias_ih_l0.data = reordered(ours.from_input.bias)[:, 0]
    theirs.bias_hh_l0.data.zero_()
    inputs = random(6, 2, 3)
    torch.testing.assert_close(ours(inputs[None], None, None)[0][0], theirs(inputs)[0])


@pytest.mark.parametrize("burn_in", [0, 40])
def test_the_values_trained_on_are_those_acted_on_across_resets(burn_in):
    learner = trainer(
        f"{TINY} network=recurrent num_envs=1 algo.learning_starts=1e6 env.max_episode_steps=12 "
        f"network.burn_in={burn_in} buffer.capacity=500"
    )
    acted, starts = {}, []
    for step in range(60):
        slot = int(learner.store._ledger.heads[0, 0, 0])
        starts += [slot] * bool(learner.is_first.item() or burn_in)
        acted[slot] = learner.actor.peek(learner.envs.observations, learner.is_first)[0, 0].clone()
        learner.advance(step + 1)
    batch = learner._reader.read(torch.tensor([starts]))
    unrolled = batch.now(learner.brain.weights.network)[0]
    assert len(starts) >= 5
    for time, item in batch.shares[0].nonzero().tolist():
        torch.testing.assert_close(unrolled[time, item], acted[starts[item] + time])


def test_noisy_layers_start_and_draw_as_defined():
    layer = trainer(
        "exploration=noisy exploration.sigma=0.5 network.hidden=[400,50]"
    ).brain.weights.network.head.hidden[0]
    assert (
        layer.weight_scale.unique().tolist()
        == layer.bias_scale.unique().tolist()
        == [pytest.approx(0.025)]
    )
    assert 0.049 < layer.weight.abs().max() <= 0.05
    weight, bias = (part.detach()[0] for part in layer.weight_and_bias())
    noise, leaving = (weight - layer.weight[0]) / 0.025, (bias - layer.bias[0]) / 0.025
    column = leaving.abs().argmax()
    entering = noise[:, column] / leaving[0, column]
    torch.testing.assert_close(noise, entering[:, None] * leaving, atol=1e-4, rtol=1e-4)
    assert (entering**4).mean().item() == pytest.approx(1, abs=0.2)  # f(x)^4 is x^2


def test_acting_online_selector_and_target_noise_all_differ(monkeypatch):
    draws, original = [], NoisyLinear.weight_and_bias

    def noting(layer):
        weight, bias = original(layer)
        if bias.shape[-1] == 2 and layer.training:
            draws.append(tuple((bias - layer.bias).flatten().tolist()))
        return weight, bias

    monkeypatch.setattr(NoisyLinear, "weight_and_bias", noting)
    learner = trained(f"{TINY} algo=double_dqn exploration=noisy capture=false")
    assert len(draws) == len(set(draws)) == 240 // 4 + 3 * learner.updates


@pytest.mark.parametrize("noise_in_eval", [False, True])
def test_noise_in_evaluation_is_a_setting(noise_in_eval):
    learner = trainer(f"{TINY} exploration=noisy exploration.noise_in_eval={noise_in_eval}")
    actor, seen = (
        learner.brain.actor(4, training=False),
        (learner.envs.observations, learner.is_first),
    )
    assert torch.equal(actor.peek(*seen).clone(), actor.peek(*seen)) != noise_in_eval


@pytest.mark.parametrize("stack", [1, 4])
def test_the_sparse_first_convolution_is_exact_for_any_pixels(stack):
    frames = (random(3, stack, 84, 84).abs() * 90).clamp(0, 255).byte()
    weight, bias = random(32, stack, 8, 8).requires_grad_(), random(32).requires_grad_()
    ours = convolve_pixels(frames, weight, bias, 1 / 255)
    theirs = functional.conv2d(frames / 255, weight, bias, stride=4).relu()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    pull = random(*ours.shape) * (theirs > 1e-3)
    gradients = [torch.autograd.grad(outputs, (weight, bias), pull) for outputs in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4)


def test_the_kernels_leave_torchs_thread_count_alone():
    script = (
        "import torch; from rl_sweeps.networks.sparse.pixels import convolve_pixels as convolve; "
        "torch.set_num_threads(1); frames = torch.zeros(1, 1, 84, 84).byte(); "
        "convolve(frames, torch.zeros(32, 1, 8, 8), torch.zeros(32), 1); "
        "print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\n"


def gradients_of(learner, slots):
    weights = learner.brain.weights
    outputs = learner._reader.read(slots).now(weights.network)
    return [outputs, *weights.differentiate(outputs, random(*outputs.shape))]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("overrides", ["env=pong network=dueling", "network=recurrent"])
def test_the_sparse_network_has_the_dense_ones_outputs_and_gradients(overrides, threads):
    learner = trained(f"{TINY_ATARI} {overrides} precision=fp32 algo.batch_size=9")
    slots = learner.sampler.sample()[0]
    torch.set_num_threads(threads)
    sparse = gradients_of(learner, slots)
    torch.set_num_threads(1)
    modules = list(learner.brain.weights.network.modules())
    assert sum(getattr(module, "skips_zeros", False) for module in modules) >= 2
    for module in modules:
        module.skips_zeros = module.skips_background = False
    for ours, dense in zip(sparse, gradients_of(learner, slots), strict=True):
        assert (ours - dense).norm() <= 1e-4 * dense.norm()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("variant", ["dqn", "rainbow", "drdqn"])
def test_bf16_gradients_agree_with_fp32(variant, device):
    found = []
    for precision in ("fp32", "bf16"):
        sizes = "algo.learning_starts=1e6 exploration=epsilon_greedy exploration.end=1"
        learner = trained(
            f"{TINY_ATARI} variant={variant} {sizes} precision={precision} device={device}"
        )
        learner._learn()
        found.append(learner.optimizer._gradient.clone())
        assert learner.optimizer.mean.dtype == learner.actor.memory.dtype == torch.float32
    assert not torch.equal(*found)
    assert functional.cosine_similarity(*found).item() > 0.99
