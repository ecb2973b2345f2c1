"""An Atari game's 128 bytes of memory, under the same rules as its screen."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv

from rl_sweeps.envs.atari import FRAMES_PER_STEP, Rules
from rl_sweeps.envs.player import LOST_LIFE


class AtariRam(AtariEnv):
    def __init__(self, rules: Rules, render_mode: Any = None) -> None:
        super().__init__(
            rules.game,
            obs_type="ram",
            frameskip=FRAMES_PER_STEP,
            repeat_action_probability=rules.sticky_actions,
            full_action_space=rules.full_action_space,
            render_mode=render_mode,
        )
        self._rules = rules

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        _, info = super().reset(seed=seed)
        for _ in range(self.np_random.integers(self._rules.noop_max + 1)):
            self.ale.act(0)
        return self.ale.getRAM(), info

    def step(self, action: Any) -> tuple[np.ndarray, float, Any, bool, Any]:
        lives = self.ale.lives()
        memory, reward, over, cut, info = super().step(action)
        if over or cut:
            return memory, reward, over, cut, info
        if self._rules.flicker and self.np_random.random() < self._rules.flicker:
            memory[:] = 0
        lost = self._rules.terminal_on_life_loss and self.ale.lives() < lives
        return memory, reward, LOST_LIFE if lost else False, False, info


gymnasium.register("AtariRam-v0", f"{__name__}:AtariRam")
