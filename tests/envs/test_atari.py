import ale_py
import numpy as np
import pytest
from ale_py import roms
from env_helpers import built, played, resumed
from helpers import TINY_ATARI, config, trainer

from rl_sweeps.envs.episodes import Scoreboard
from rl_sweeps.seeding import derive_seeds

FIRE = np.array([[1]])


def build(overrides="", envs=1, **options):
    option = config(f"env=space_invaders {overrides}").env
    return option.build(derive_seeds([0], "test", envs), **options)


@pytest.mark.parametrize("life_loss", [False, True])
def test_the_logged_score_is_the_raw_emulators_over_a_whole_game(life_loss):
    envs = build(f"env.sticky_actions=0 env.terminal_on_life_loss={life_loss}")
    board, cuts = Scoreboard(1, 1), 0
    while not board.tallies[0, 0]:
        step = envs.step(FIRE)
        board.count(step)
        cuts += step.terminated.item()

    emulator = ale_py.ALEInterface()
    emulator.setFloat("repeat_action_probability", 0)
    emulator.loadROM(str(roms.get_rom_path("space_invaders")))
    emulator.reset_game()
    score = frames = 0
    while not emulator.game_over():
        score, frames = score + emulator.act(ale_py.Action.FIRE), frames + 1

    logged = board.take_metrics(0)
    assert logged["train_return"] == score > 100
    assert logged["episode_length"] == pytest.approx(frames / 4, abs=1)
    assert cuts == (3 if life_loss else 1)


def test_a_step_is_four_frames():
    envs = build()
    numbers = [envs._emulators.step(FIRE[0])[-1]["episode_frame_number"][0] for _ in range(5)]
    assert np.diff(numbers).tolist() == [4] * 4


def test_sticky_actions_are_the_default():
    def last_frames(overrides):
        envs = build(overrides, envs=3)
        for step in range(100):
            envs.step(np.full((1, 3), 2 + step // 3 % 2))
        return len(np.unique(envs.observations[0], axis=0))

    assert last_frames("env.sticky_actions=0") == 1 < last_frames("")


def test_a_time_limit_reports_the_true_last_frame():
    limited, free = build("env.max_episode_steps=60"), build()
    for _ in range(60):
        step, expected = limited.step(FIRE), free.step(FIRE)
    assert (step.ended.item(), step.terminated.item()) == (True, False)
    # ALE takes no maximum over two frames at an episode's end, so a blinking shot may be missing.
    assert (step.reached != expected.reached).sum() < 30 < (step.reached != step.observations).sum()


def test_flicker_blanks_its_share_of_frames():
    envs = build("env.flicker=0.5")
    assert 70 < sum(not envs.step(FIRE).observations.any() for _ in range(200)) < 130


def test_replay_takes_at_most_7200_bytes_a_step():
    learner = trainer(f"{TINY_ATARI} buffer=per steps=1e6 buffer.capacity=1e5")
    tensors = [learner.store._frames, *learner.sampler._masses._tree()[:2]]
    size = sum(part.nbytes for part in (*tensors, *learner.store._ledger))
    assert 7056 < size / learner.store.slots <= 7200


def test_rewards_are_clipped_for_the_learner_alone():
    learner = trainer(f"{TINY_ATARI} steps=600 algo.learning_starts=600 buffer.capacity=1000")
    learner.advance(600)
    assert learner.store._ledger.targets[..., 0].max() == 1
    assert learner.scoreboard.playing[..., 0].max() >= 5 * 2


@pytest.mark.parametrize(("format_1", "drawn"), [(False, {0, 1}), (True, {0})])
def test_noop_max_is_the_most_that_is_drawn(format_1, drawn):
    def first_frames(overrides):
        emulators = build(overrides)._emulators
        return {emulators.reset()[1]["episode_frame_number"][0] for _ in range(12)}

    (least,) = first_frames("")
    assert {n - least for n in first_frames(f"env.noop_max=1 env.format_1={format_1}")} == drawn


def test_ram_is_the_emulators_memory_and_follows_the_same_rules(tmp_path):
    option = config(
        "env=breakout env.observation=ram env.sticky_actions=0 env.terminal_on_life_loss=true"
    ).env
    assert (option.spec.shape, option.spec.dtype) == ((128,), "uint8")
    assert option.spec.usual_range == ((0,) * 128, (255,) * 128)
    envs, emulator = built(option, envs=1), ale_py.ALEInterface()
    emulator.setFloat("repeat_action_probability", 0)
    emulator.loadROM(str(roms.get_rom_path("breakout")))
    emulator.reset_game()
    cuts = 0
    while not emulator.game_over():
        step = envs.step(FIRE)
        for _ in range(4):
            emulator.act(ale_py.Action.FIRE)
        assert (step.reached[0, 0] == emulator.getRAM()).all()
        cuts += step.terminated.item()
    assert (cuts, step.ended.item()) == (5, True)
    played(envs, 9)
    assert resumed(envs, option, tmp_path).exact()


def test_a_resumption_that_shows_other_frames_is_not_called_exact(tmp_path):
    option = config("env=space_invaders").env
    envs = built(option)
    played(envs, 5)
    assert resumed(envs, option, tmp_path).exact()
    envs.observations[0, 1, 0, 0, 0] += 1
    assert not resumed(envs, option, tmp_path).exact()
