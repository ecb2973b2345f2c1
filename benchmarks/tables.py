"""Tabular learning on Blackjack, beside a plain Python loop on Gymnasium's env."""

import random
import time
from collections import defaultdict

import gymnasium

from benchmarks.training import side_by_side


def plain_loop(episodes=20_000):
    """Steps a second of Q-learning with a dict of lists, which beats numpy on rows of two."""
    env, values, steps = gymnasium.make("Blackjack-v1"), defaultdict(lambda: [0.0, 0.0]), 0
    started = time.perf_counter()
    for episode in range(episodes):
        row, over = values[env.reset()[0]], False
        while not over:
            explores = random.random() < 1 - 0.95 * episode / episodes
            action = random.randrange(2) if explores else int(row[1] > row[0])
            reached, reward, over, _, _ = env.step(action)
            row[action] += 0.1 * (reward + (0 if over else max(values[reached])) - row[action])
            row, steps = values[reached], steps + 1
    return steps / (time.perf_counter() - started)


def blackjack():
    settings = "algo=q_learning env=blackjack eval.episodes=0"
    yield side_by_side("Blackjack, Q-learning", f"{settings} episodes=3e6", plain_loop)
    yield side_by_side(
        "The same under a wrapper, so that Gymnasium plays it",
        f"{settings} episodes=2e4 env.wrappers=[gymnasium:Wrapper]",
        plain_loop,
    )
