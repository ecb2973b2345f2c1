"""Tabular learning on Gymnasium envs, beside a plain Python loop on the same env."""

import random
import time
from collections import defaultdict
from functools import partial

import gymnasium

from benchmarks.measure import ours
from benchmarks.training import side_by_side

WRAPPED = "env.wrappers=[gymnasium:Wrapper]"


class Walk(gymnasium.Env):
    """A user's env that does almost no work: a windy walk between two ends."""

    observation_space, action_space = gymnasium.spaces.Discrete(21), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 10
        return self.place, {}

    def step(self, action):
        self.place += 1 if action == (self.np_random.random() < 0.6) else -1
        return self.place, float(self.place == 20), self.place in (0, 20), False, {}


gymnasium.register("Walk-v0", Walk, max_episode_steps=200)


def plain_loop(env_id, episodes, learns=True):
    """Steps a second of Q-learning with a dict of lists, which beats numpy on short rows."""
    env, steps = gymnasium.make(env_id), 0
    actions = int(env.action_space.n)
    values, started = defaultdict(lambda: [0.0] * actions), time.perf_counter()
    for episode in range(episodes):
        row, over = values[env.reset()[0]], False
        while not over:
            explores = not learns or random.random() < 1 - 0.95 * episode / episodes
            action = int(random.random() * actions) if explores else row.index(max(row))
            reached, reward, terminated, truncated, _ = env.step(action)
            if learns:
                target = reward + (0 if terminated else 0.99 * max(values[reached]))
                row[action] += 0.1 * (target - row[action])
                row = values[reached]
            over, steps = terminated or truncated, steps + 1
    return steps / (time.perf_counter() - started)


def blackjack():
    """No learner that calls the env can pass the env alone."""
    settings = "algo=q_learning eval.episodes=0 wandb.mode=disabled"
    ours(f"{settings} env=blackjack episodes=9 {WRAPPED}")  # The first run compiles the kernels.
    for work, overrides, env_id, episodes in (
        ("Blackjack, on its exact model", "env=blackjack episodes=3e6", "Blackjack-v1", 8000),
        (
            "Blackjack under a wrapper",
            f"env=blackjack episodes=8e3 {WRAPPED}",
            "Blackjack-v1",
            8000,
        ),
        ("A user's walk", "env=gym env.id=benchmarks.tables:Walk-v0 episodes=3e3", "Walk-v0", 3000),
    ):
        loop = partial(plain_loop, env_id, episodes)
        peers = {"a plain loop": loop}
        (row,) = side_by_side(f"{work}, Q-learning", f"{settings} {overrides}", peers, repeats=1)
        yield row | {"the env alone, steps/s": round(loop(learns=False))}
