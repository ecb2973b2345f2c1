"""An env: any Gymnasium env with discrete actions will do."""

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, length=8):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # Draw from self.np_random only, and the env resumes exactly.
        self.place = int(self.np_random.integers(self.length // 2))
        return np.float32([self.place / self.length]), {}

    def step(self, action):
        self.place = max(0, self.place + (1 if action else -1))
        return np.float32([self.place / self.length]), -1.0, self.place == self.length, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=50)
