"""`network.conv_init=foreground`, which takes the scenery out of what a network sees."""

import gymnasium
import numpy as np
import pytest
import torch
from helpers import TINY, TINY_ATARI, trained, trainer

from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.networks.inputs import Foreground


class Firefly(gymnasium.Env):
    """One bright pixel wanders over a coloured slope."""

    observation_space = gymnasium.spaces.Box(0, 255, (20, 20, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)
    SLOPE = (np.arange(1200) // 10).reshape(20, 20, 3).astype(np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        picture = self.SLOPE.copy()
        picture[tuple(self.np_random.integers(20, size=2))] = 255
        return picture, 0.0, False, False, {}


class Wrapping(FeedForwardOption):
    KIND = "wrapping_for_foreground"

    def build_torso(self, spec, layers):
        return torch.nn.Sequential(super().build_torso(spec, layers))


gymnasium.register("Firefly-v0", Firefly, max_episode_steps=20)


def foreground_of(learner):
    return next(each for each in learner.agent.network.modules() if isinstance(each, Foreground))


def test_the_scenery_is_the_median_and_the_rest_has_a_standard_size():
    samples = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.9, 0.7], [0.9, 0.1]]).view(4, 1, 1, 2)
    foreground = Foreground(samples, bright=1)
    assert foreground.scenery.flatten().tolist() == pytest.approx([0.9, 0.1])
    # One departure of 0.6 among eight pixels becomes one of 0.1 * sqrt(8).
    assert foreground(samples).flatten().tolist() == pytest.approx([0] * 5 + [0.08**0.5, 0, 0])
    assert not foreground(torch.zeros(1, 1, 1, 2)).any()


def test_a_screen_that_is_mostly_sprites_is_left_as_it_is():
    samples = torch.tensor([[0, 200], [0, 200], [200, 0]], dtype=torch.uint8).view(3, 1, 1, 2)
    torch.testing.assert_close(Foreground(samples, bright=255)(samples), samples / 255)


def test_a_game_that_keeps_still_gets_the_largest_gain():
    assert Foreground(torch.eye(2).repeat(3, 1, 1, 1), bright=1).gain == 8


@pytest.mark.parametrize(
    "more", ["", "network.raw_inputs=true", "network.torso=impala", f"network={__name__}:Wrapping"]
)
def test_the_convolutions_of_any_image_see_their_sprites_alone(more):
    env = f"env=gym env.id={__name__}:Firefly-v0"
    network = trainer(f"{TINY} {env} {more} network.conv_init=foreground").agent.network
    encoder = next(each for each in network.modules() if hasattr(each, "foreground"))
    frames = torch.tensor(Firefly.SLOPE).permute(2, 0, 1).repeat(1, 3, 1, 1, 1, 1)
    frames[0, 1, 0, :, 9, 9] = 255
    frames[0, 2] = 0
    empty, with_firefly, blank = encoder(network.inputs([frames]))[0]
    torch.testing.assert_close(empty, blank)
    assert (with_firefly - blank).abs().max() > 0.01


def test_weights_from_another_game_come_without_its_scenery():
    source, learner = trained(TINY_ATARI), trainer(f"{TINY_ATARI} env=pong", seeds=[1])
    scenery = foreground_of(learner).scenery.clone()
    assert scenery.median() == 87 and not scenery.equal(foreground_of(source).scenery)
    assert learner.start_from(source.policy_arrays(0)) == []
    assert learner.agent.weights.flat.equal(source.agent.weights.flat)
    assert foreground_of(learner).scenery.equal(scenery)
