"""Atari games on ale-py's native vector env, as single 84x84 grey frames."""

import re
import threading
from contextlib import closing
from functools import cache, partial
from typing import NamedTuple

import ale_py
import numpy as np
from ale_py import roms
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from rl_sweeps.envs.actions import Actions
from rl_sweeps.envs.base import EnvSpec, Step, VectorEnv
from rl_sweeps.envs.codec import Codec
from rl_sweeps.envs.frames import samples_of
from rl_sweeps.envs.spaces import parts_of
from rl_sweeps.errors import UserError, suggestion
from rl_sweeps.seeding import uniforms
from rl_sweeps.state import State

FRAMES_PER_STEP = 4
TIME_LIMIT = 27_000  # 30 minutes of play
BYTES = (0.0,), (255.0,)
SAMPLED_STEPS = 384  # Some games keep still for their first seconds.
TWO_PLAYER_GAMES = {"combat", "joust", "maze_craze", "warlords"}  # ALE exits on loading these
# Loading holds the GIL and resetting does not. In turn, one thread's load meets another's reset.
_LOADING = threading.Lock()

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


class Rules(NamedTuple):
    """How a game is played. The fields are those of `env=atari`."""

    game: str
    sticky_actions: float
    terminal_on_life_loss: bool
    noop_max: int
    full_action_space: bool
    flicker: float
    reseed_steps: int
    max_episode_steps: int


@cache
def rom_name(game: str) -> str:
    """ALE's name for `ms_pacman`, `MsPacman` or `Ms. Pacman`."""
    games = {name.replace("_", ""): name for name in set(roms.get_all_rom_ids()) - TWO_PLAYER_GAMES}
    if (found := games.get(re.sub(r"[\W_]", "", game.lower()))) is None:
        raise UserError(f"Unknown Atari game '{game}'. {suggestion(game, games.values())}")
    return found


@cache
def _action_count(game: str) -> int:
    emulator = ale_py.ALEInterface()
    emulator.loadROM(str(roms.get_rom_path(game)))
    return len(emulator.getMinimalActionSet())


@cache
def _samples(game: str) -> np.ndarray:
    """Screens from random play, which are the same whatever rules a run plays by."""
    rules = Rules(game, 0.0, False, 0, False, 0.0, TIME_LIMIT, TIME_LIMIT)
    actions = np.random.default_rng(0).integers(_action_count(game), size=(SAMPLED_STEPS, 1))
    with closing(_emulators(rules, 1, 1, colour=False)) as emulator:
        emulator.reset(seed=0)
        return samples_of(np.concatenate([emulator.step(action)[0] for action in actions]))


@cache
def describe(rules: Rules) -> EnvSpec:
    return EnvSpec(
        observation="image",
        shape=(1, 84, 84),
        dtype="uint8",
        actions=18 if rules.full_action_space else _action_count(rules.game),
        max_episode_steps=rules.max_episode_steps,
        bounds=BYTES,
        find_range=lambda: BYTES,
        find_samples=partial(_samples, rules.game),
        frame_stack=4,
        flat_colours=True,
        in_lock_step=True,
    )


def screen_codec(rules: Rules) -> Codec:
    spec = describe(rules)
    screen, actions = spaces.Box(0, 255, spec.shape, np.uint8), spaces.Discrete(spec.actions)
    parts = parts_of(screen, "first")[0]
    return Codec(rules.game, repr(screen), parts, Actions(actions, rules.game))


def _emulators(rules: Rules, count: int, threads: int, colour: bool) -> AtariVectorEnv:
    return AtariVectorEnv(
        rules.game,
        count,
        num_threads=min(threads, count),
        autoreset_mode="SameStep",
        max_num_frames_per_episode=FRAMES_PER_STEP * rules.max_episode_steps,
        repeat_action_probability=rules.sticky_actions,
        full_action_space=rules.full_action_space,
        noop_max=rules.noop_max and rules.noop_max + 1,  # ALE draws below its bound.
        frameskip=FRAMES_PER_STEP,
        stack_num=1,
        grayscale=not colour,
        img_height=210 if colour else 84,
        img_width=160 if colour else 84,
        reward_clipping=False,
        use_fire_reset=False,
    )


class AtariEnvs(VectorEnv):
    """One run's emulators. They cannot be cloned, so a seed and the actions since stand in."""

    def __init__(self, rules: Rules, seeds: np.ndarray, threads: int, render: bool) -> None:
        count = seeds.size
        self._rules = rules
        with _LOADING:
            self._emulators = _emulators(rules, count, threads, colour=False)
        # The same seed and actions play the same game, here in colour and at full size.
        self._screen = _emulators(rules, count, threads, colour=True) if render else None
        self._logs = [bytearray() for _ in range(count)]
        self._sent, self._exact = False, True
        self.streams = seeds.copy()
        self.emulator_seeds = np.zeros(seeds.shape, np.int64)
        self.lives = np.zeros(seeds.shape, np.int64)
        self.observations = np.zeros((1, count, 1, 84, 84), np.uint8)
        self._reseed(np.ones(count, bool))

    def _reset(self, mask: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        seeds, options = self.emulator_seeds[0, mask], None if mask.all() else {"reset_mask": mask}
        if self._screen:
            self._picture = self._screen.reset(seed=seeds, options=options)[0]
        return self._emulators.reset(seed=seeds, options=options)

    def _reseed(self, mask: np.ndarray) -> None:
        self.emulator_seeds[0, mask] = uniforms(self.streams)[0, mask] * (2**31 - 1)
        frames, info = self._reset(mask)
        self.observations[0, mask], self.lives[0, mask] = frames[mask], info["lives"][mask]
        for env in np.flatnonzero(mask):
            self._logs[env].clear()

    def start_step(self, actions: np.ndarray) -> None:
        self._emulators.send(actions[0])
        self._sent = True

    def step(self, actions: np.ndarray) -> Step:
        if not self._sent:
            self.start_step(actions)
        self._sent = False
        frames, rewards, terminated, truncated, info = self._emulators.recv()
        if self._screen:
            self._picture = self._screen.step(actions[0])[0]
        for log, action in zip(self._logs, actions[0].tolist(), strict=True):
            log.append(action)

        ended = terminated | truncated
        if self._rules.terminal_on_life_loss:
            terminated = terminated | (~ended & (info["lives"] < self.lives[0]))
        self.lives[0] = info["lives"]
        if self._rules.flicker:
            frames[(uniforms(self.streams)[0] < self._rules.flicker) & ~ended] = 0
        self.observations = reached = frames[None]
        if ended.any():
            reached = reached.copy()
            reached[0, ended] = info["final_obs"][ended]
            due = ended & np.array([len(log) >= self._rules.reseed_steps for log in self._logs])
            if due.any():
                self._reseed(due)
        rewards = rewards.astype(np.float64)
        return Step(self.observations, reached, rewards[None], terminated[None], ended[None])

    def state_dict(self, run: int) -> State:
        return super().state_dict(run) | {"actions": [log.hex() for log in self._logs]}

    def load_state_dict(self, run: int, state: State) -> None:
        """Replay every log, each started so late that all of them finish together."""
        self._logs = [bytearray.fromhex(log) for log in state["actions"]]
        longest = max(map(len, self._logs))
        starts = np.array([longest - len(log) for log in self._logs])
        actions = np.array(
            [np.frombuffer(log.rjust(longest, b"\0"), np.uint8) for log in self._logs]
        )
        saved = self.observations[0]
        frames = np.zeros_like(saved)
        for moment in range(longest + 1):
            if (starting := starts == moment).any():
                frames[starting] = self._reset(starting)[0][starting]
            if moment < longest:
                frames[:] = self._emulators.step(actions[:, moment].astype(np.int64))[0]
        shown = saved.any((1, 2, 3))  # Flicker blanks the others.
        self._exact = np.array_equal(frames[shown], saved[shown])

    def exact(self) -> bool:
        return self._exact

    def render(self) -> np.ndarray:
        return self._picture[0, 0]

    def close(self) -> None:
        self._emulators.close()
