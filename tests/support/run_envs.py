"""Envs that get in the way of a run: they fail, hang or cannot be drawn."""

import ctypes
import os
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
from gymnasium import spaces


class Coin(gymnasium.Env):
    """One step to an episode, which pays more for action 1."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action + self.np_random.random()), True, False, {}


class Unlucky(Coin):
    """A few of its episodes cannot begin."""

    def reset(self, *, seed=None, options=None):
        first = super().reset(seed=seed)
        if self.np_random.random() < 0.1:
            raise RuntimeError("bad luck")
        return first

    def step(self, action):
        return *super().step(action)[:2], False, False, {}


class Unsightly(Coin):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        raise RuntimeError("no display")


class Hanging(Coin):
    """It hangs as $HANG says once its run has a row, and first writes the file `hung`."""

    def step(self, action):
        if any(path.stat().st_size for path in Path().glob("outputs/*/*/metrics.jsonl")):
            Path("hung").write_text(str(os.getpid()))
            while os.environ["HANG"] == "compiled":  # This holds the GIL, and ignores signals.
                mutex = ctypes.create_string_buffer(64)
                list(map(ctypes.PyDLL(None).pthread_mutex_lock, [mutex, mutex]))
            while os.environ["HANG"] == "stubborn":
                with suppress(BaseException):
                    time.sleep(600)
            time.sleep(600)
        return super().step(action)


for env in (Coin, Unlucky, Unsightly, Hanging):
    gymnasium.register(f"{env.__name__}-v0", env, max_episode_steps=5)
