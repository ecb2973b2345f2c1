"""A user's config folder, classes for it to name, and an env that shows what reached it."""

import gymnasium
import numpy as np

from rl_sweeps.config.buffers import UniformOption
from rl_sweeps.config.tabular_algos import QLearningOption

GLOBAL = "# @package _global_\n"


def written(folder, files):
    for name, text in files.items():
        path = folder / (name if "." in name else f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return folder


class Recent(UniformOption):
    share: float = 0.5


class OwnQ(QLearningOption):
    pass


class Echo(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, **given):
        self.given = given

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, 0.0, True, False, {}


class Signs(gymnasium.Env):
    """Each of eight steps pays 1 for naming the sign of the product of two numbers."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 8
        return self._draw(), {}

    def _draw(self):
        self.shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.shown

    def step(self, action):
        reward = float(action == (self.shown.prod() > 0))
        self.left -= 1
        return self._draw(), reward, self.left == 0, False, {}


gymnasium.register("Echo-v0", Echo)
gymnasium.register("Signs-v0", Signs)
ECHO = "env=gym env.id=own_configs:Echo-v0 algo=sarsa"
