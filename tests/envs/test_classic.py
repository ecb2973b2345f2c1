import gymnasium
import numpy as np
import pytest
from helpers import config

from rl_sweeps.seeding import derive_seeds


@pytest.mark.parametrize("name", ["cartpole", "acrobot", "mountain_car"])
def test_dynamics_match_gymnasium(name):
    option = config(f"env={name}").env
    ours, theirs = option.build(derive_seeds([0], "test")), gymnasium.make(option.id).unwrapped
    theirs.reset(seed=0)
    generator, endings = np.random.default_rng(0), 0
    for _ in range(1500):
        state = ours.states[0, 0].copy()
        theirs.state, theirs.steps_beyond_terminated = state[: 2 if "car" in name[-3:] else 4], None
        # Pushing with the motion swings the car and the acrobot all the way up.
        pump = 2 * int(state[1 if name == "mountain_car" else 3] > 0)
        random = name == "cartpole" or generator.random() < 0.1
        action = int(generator.integers(theirs.action_space.n)) if random else pump
        observation, reward, terminated, _, _ = theirs.step(action)
        step = ours.step(np.array([[action]]))
        np.testing.assert_allclose(step.reached[0, 0], observation, atol=1e-5)
        assert (step.rewards.item(), step.terminated.item()) == (reward, terminated)
        endings += terminated
    assert endings > 2


@pytest.mark.parametrize("name", ["cartpole", "acrobot", "mountain_car"])
def test_starts_match_gymnasium(name):
    option = config(f"env={name}").env
    ours = option.build(derive_seeds([0], "test", 2000)).observations[0]
    env = gymnasium.make(option.id)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(2000)])
    for summary in (np.min, np.max, np.std):
        np.testing.assert_allclose(summary(ours, 0), summary(theirs, 0), atol=3e-3)


def test_the_time_limit_truncates():
    envs = config("env=mountain_car").env.build(derive_seeds([0], "test"))
    flags = [[flag.item() for flag in envs.step(np.array([[1]]))[3:]] for _ in range(200)]
    assert flags == [[False, False]] * 199 + [[False, True]]
