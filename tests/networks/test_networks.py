import pytest
import torch
from helpers import TINY, TINY_ATARI, random, trained, trainer
from torch.nn import functional

from rl_sweeps.compute.streams import Streams
from rl_sweeps.exploration.noisy import NoisyLinear
from rl_sweeps.networks.cores import LSTM

CPU = torch.device("cpu")


def test_dueling_subtracts_each_items_mean_advantage():
    head = trainer(f"{TINY} network=dueling").agent.weights.network.head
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
    acted, starts, peek = {}, [], learner.actor.peeker(lambda outputs, _: outputs, (2, 1))
    for step in range(60):
        slot = int(learner.store._ledger.heads[0, 0, 0])
        starts += [slot] * bool(learner.is_first.item() or burn_in)
        acted[slot] = peek(learner.envs.observations, learner.is_first)[0, 0].clone()
        learner.advance(step + 1)
    batch = learner._parts.reader.read(learner.store, torch.tensor([starts]))
    network = learner.agent.network
    unrolled = network.decode(batch.encode_obs(network).hidden)[0]
    assert len(starts) >= 5
    for time, item in batch.weights[0].nonzero().tolist():
        torch.testing.assert_close(unrolled[time, item], acted[starts[item] + time])


def test_noisy_layers_start_and_draw_as_defined():
    layer = trainer(
        "exploration=noisy exploration.sigma=0.5 network.hidden=[400,50]"
    ).agent.weights.network.head.hidden[0]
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
    peek = learner.agent.actor(4, epsilon=0).peeker(learner.agent.scores, (2,))
    seen = learner.envs.observations, learner.is_first
    assert torch.equal(peek(*seen).clone(), peek(*seen)) != noise_in_eval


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
        assert learner.optimizer.mean.flat.dtype == learner.actor.memory.dtype == torch.float32
    assert not torch.equal(*found)
    assert functional.cosine_similarity(*found).item() > 0.99


@pytest.mark.parametrize("conv_init", ["contrast", "fan_in"])
def test_from_contrast_the_features_are_of_the_sprites_and_not_of_the_background(conv_init):
    learner = trainer(f"{TINY_ATARI} network.conv_init={conv_init} precision=fp32")
    frames = torch.full((1, 2, 4, 1, 84, 84), 87, dtype=torch.uint8)
    frames[0, 1, ..., 40:42, 40] = 236  # a ball
    empty, with_ball = learner.agent.weights.network.torso(frames)[0]
    assert ((with_ball - empty).norm() > empty.norm()) == (conv_init == "contrast")
