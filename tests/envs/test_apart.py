import numpy as np
import pytest
from helpers import TINY_ATARI, config, train_here, trainer

from rl_sweeps.agents.actor import Actor
from rl_sweeps.envs.apart import Apart
from rl_sweeps.envs.atari import AtariEnvs
from rl_sweeps.envs.episodes import play_episodes
from rl_sweeps.runs.playback import replay
from rl_sweeps.runs.policy import SavedPolicy
from rl_sweeps.seeding import derive_seeds

SHORT_GAMES = f"{TINY_ATARI} env.max_episode_steps=10"


@pytest.fixture
def work(monkeypatch):
    """The envs that emulators have stepped, and those that a network has been shown."""
    counts = {"emulated": 0, "shown": 0}
    for owner, name, key, size in (
        (AtariEnvs, "step", "emulated", np.size),
        (Actor, "__call__", "shown", lambda frames: frames.shape[1]),
        (SavedPolicy, "act", "shown", len),
    ):
        real = getattr(owner, name)

        def counted(self, batch, *more, real=real, key=key, size=size):
            counts[key] += size(batch)
            return real(self, batch, *more)

        monkeypatch.setattr(owner, name, counted)
    return counts


def test_games_that_have_ended_cost_neither_emulator_nor_network(work, tmp_path, monkeypatch):
    for module in ("agents.neural_trainer", "runs.playback"):
        monkeypatch.setattr(f"rl_sweeps.{module}.EMULATORS", 3)
    (folder,) = train_here(f"{SHORT_GAMES} steps=2 eval.episodes=7", tmp_path)
    assert work == {"emulated": 2 + 70, "shown": 70}
    assert len(replay(folder, 8, 0)[0]) == 8
    assert work == {"emulated": 72 + 80, "shown": 70 + 80}


def test_emulators_apart_play_the_games_that_they_play_together():
    option, seeds = config("env=breakout").env, derive_seeds([0], "test", 3)

    def play(envs):
        draws, shown = np.random.default_rng(0), []

        def act(frames, is_first):
            shown.append(frames[0].sum((1, 2, 3)))
            return draws.integers(4, size=(1, 3))

        return play_episodes(envs, act, 3, lambda: None).returns.tolist(), np.array(shown)

    (apart, seen), (together, expected) = map(
        play, (Apart(option.build, seeds, 1), option.build(seeds))
    )
    assert apart == together and len(set(apart[0])) > 1
    assert (seen[:100] == expected[:100]).all() and (seen[-1] == expected[-1]).sum() == 1


def test_an_actor_that_narrows_keeps_each_envs_own_past():
    agent = trainer("network=recurrent network.frame_stack=2 steps=100").agent
    whole, narrowed = agent.actor(3, 0.0), agent.actor(3, 0.0)
    kept, shown = np.array([True, False, True]), slice(None)
    for moment, frames in enumerate(np.random.default_rng(0).random((12, 1, 3, 4), np.float32)):
        if moment == 5:
            narrowed.narrow(shown := kept)
        is_first = np.full((1, 3), moment == 0)
        whole(frames, is_first), narrowed(frames[:, shown], is_first[:, shown])
    assert narrowed.refusal is None and narrowed.stacks.equal(whole.stacks[:, kept])
    np.testing.assert_allclose(narrowed.memory, whole.memory[:, kept], atol=1e-6)
