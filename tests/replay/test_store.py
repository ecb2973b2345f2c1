import math

import numpy as np
import pytest
import torch
from helpers import TINY, toy, trainer
from hypothesis import given
from hypothesis import strategies as st

from rl_sweeps.envs.base import Step
from rl_sweeps.networks.network import Encoded
from rl_sweeps.replay.ledger import Rules
from rl_sweeps.replay.readers import SequenceReader, TransitionReader
from rl_sweeps.replay.store import Store

CPU = torch.device("cpu")
GAMMA = 0.5


class Shown:
    """In place of a network, so that a batch gives back the stacks that it encodes."""

    def encode(self, frames, memory=None, keep=None):
        return Encoded(frames[..., 0], frames[..., 0], None), memory


def every_ready_slot(store):
    count = int(store._ledger.counts[0, 0])
    return store.ready_slots((torch.arange(count)[None] + 0.5) / count)


class Twin:
    """Plays random episodes into a store, and keeps them whole in lists. Frames are all unique."""

    def __init__(self, envs, length, rules, seed, copies):
        self.generator, self.rules, self.length = np.random.default_rng(seed), rules, length
        self.frames = iter(range(1, 10**6))
        self.episodes = [[self.new_episode()] for _ in range(envs)]
        self.store = Store(self.newest(), envs * length, rules, CPU, shares_memory=not copies)

    def new_episode(self):
        return {"frames": [next(self.frames)], "moves": [], "ending": None}

    def newest(self):
        return np.float32([[[episodes[-1]["frames"][-1]] for episodes in self.episodes]])

    def step(self):
        shape = (1, len(self.episodes))
        actions, rewards = self.generator.integers(9, size=shape), self.generator.normal(size=shape)
        endings = self.generator.choice([None, "terminated", "cut"], shape, p=[0.75, 0.13, 0.12])
        for env, episodes in enumerate(self.episodes):
            episodes[-1]["frames"].append(next(self.frames))
            episodes[-1]["moves"].append((actions[0, env], rewards[0, env]))
        reached = self.newest()
        self.end(endings)
        step = Step(self.newest(), reached, rewards, endings == "terminated", endings.astype(bool))
        self.store.add(actions, step, torch.from_numpy(step.observations))
        if self.generator.random() < 0.05:
            endings = self.generator.choice([None, "cut"], shape)
            self.end(endings)
            self.store.restart(endings.astype(bool), self.newest())

    def end(self, endings):
        for episodes, ending in zip(self.episodes, endings[0], strict=True):
            episodes[-1]["ending"] = ending
            episodes += [self.new_episode()] if ending else []

    def transitions(self):
        """By newest frame: the stack, action, return, discount, later stack and next frame."""
        n_step, gamma, history, _ = self.rules
        found = {}
        for episodes in self.episodes:
            kept = [frame for e in episodes for frame in e["frames"]][history - self.length :]
            for episode in episodes:
                padded, moves = [0] * history + episode["frames"], episode["moves"]
                for time, (action, _) in enumerate(moves):
                    end = min(time + n_step, len(moves))
                    if padded[time + history] not in kept or (
                        end < time + n_step and not episode["ending"]
                    ):
                        continue
                    summed = sum(gamma**k * reward for k, (_, reward) in enumerate(moves[time:end]))
                    over = end == len(moves) and episode["ending"] == "terminated"
                    found[padded[time + history]] = (
                        padded[time : time + history + 1],
                        action,
                        pytest.approx(summed, abs=1e-5),
                        0 if over else gamma ** (end - time),
                        padded[end : end + history + 1],
                        padded[time + history + 1],
                    )
        return found


def entries(batch, time):
    now, ahead = batch.encode_obs(Shown()).hidden, batch.encode_next_obs(Shown()).hidden
    assert ((batch.next_obs[..., 0] == ahead).all(-1) | (batch.weights == 0)).all()
    parts = now, batch.actions, batch.returns, batch.discounts, ahead
    return list(zip(*(part[0, time].tolist() for part in parts), strict=True))


@given(
    envs=st.integers(1, 3),
    n_step=st.integers(1, 4),
    stack=st.integers(1, 4),
    spare=st.integers(0, 5),
    steps=st.integers(4, 120),
    seed=st.integers(0, 999),
    copies=st.booleans(),
)
def test_a_wrapped_ring_equals_a_naive_list(envs, n_step, stack, spare, steps, seed, copies):
    rules = Rules(n_step, GAMMA, stack - 1, math.inf)
    twin = Twin(envs, 2 * (stack + n_step + 1) + spare, rules, seed, copies)
    for _ in range(steps):
        twin.step()
    expected, slots = twin.transitions(), every_ready_slot(twin.store)
    single = entries(TransitionReader(1, stack, CPU).read(twin.store, slots), 0)
    assert sorted(single) == sorted(entry[:5] for entry in expected.values())

    batch = SequenceReader(1, stack, CPU, 5, 0, n_step).read(twin.store, slots)
    moments = [entries(batch, time) for time in range(5)]
    for item, first in enumerate(single):
        frame = first[0][-1]
        for time in range(5):
            assert (batch.weights[0, time, item] > 0) == (frame in expected)
            if frame in expected:
                assert moments[time][item] == expected[frame][:5]
                frame = expected[frame][5]
    assert batch.weights.sum() == pytest.approx(1)


def collected(overrides):
    learner = trainer(
        f"{toy('Counting')} {TINY} algo.learning_starts=1e6 buffer.capacity=999 {overrides}"
    )
    learner.advance(learner.budget)
    return entries(learner._parts.reader.read(learner.store, every_ready_slot(learner.store)), 0)


def test_a_time_limit_bootstraps_from_the_true_last_observation():
    steps = collected("env.max_episode_steps=5 steps=5 num_envs=1 algo.gamma=0.5")
    assert [(now, discount, ahead) for now, _, _, discount, ahead in steps] == [
        ([time], 0.5, [time + 1]) for time in range(5)
    ]


def test_every_step_is_stored_once_with_envs_of_unequal_length():
    steps = collected("env.kwargs.longest=7")
    assert len(steps) == 240
    assert all(ahead == [now[0] + 1] for now, *_, ahead in steps)


@pytest.mark.parametrize(
    ("ending", "discounts"),
    [("env.max_episode_steps=4", [0.125, 0.125, 0.25, 0.5]), ("env.kwargs.longest=1", [0] * 4)],
)
def test_hand_worked_three_step_targets(ending, discounts):
    steps = sorted(collected(f"{ending} steps=4 num_envs=1 algo.gamma=0.5 buffer.n_step=3"))
    returns = [1 + 2 / 2 + 3 / 4, 2 + 3 / 2 + 4 / 4, 3 + 4 / 2, 4] if discounts[0] else [1] * 4
    assert [step[2:4] for step in steps] == list(zip(returns, discounts, strict=True))


def test_a_sampled_stack_is_the_one_that_was_acted_on():
    learner, acted_on = trainer(f"{TINY} network.frame_stack=3 buffer.capacity=999"), []
    for steps in range(4, 244, 4):
        learner.advance(steps)
        acted_on += learner.actor.stacks[0].flatten(1).tolist()
    sampled = learner._parts.reader.read(learner.store, every_ready_slot(learner.store)).obs
    assert sorted(sampled[0, 0].flatten(1).tolist()) == sorted(acted_on)
