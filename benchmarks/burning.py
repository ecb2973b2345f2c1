"""An env that keeps a core busy for 2 ms a step."""

import time

from gymnasium.envs.classic_control import CartPoleEnv


class Burning(CartPoleEnv):
    def step(self, action):
        until = time.thread_time() + 0.002
        while time.thread_time() < until:
            pass
        return super().step(action)
