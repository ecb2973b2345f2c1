from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack
from helpers import trained, trainer

from rl_sweeps.tabular.blackjack import CHANCES, SHAPE, blackjack_model


class OutOfCards(Exception):
    pass


class Dealer:
    """In place of the env's generator: it deals these cards, and then stops the game."""

    def __init__(self, cards):
        self.cards = list(cards)

    def choice(self, options):
        if options is not blackjack.deck:
            return options[0]
        if not self.cards:
            raise OutOfCards
        return self.cards.pop(0)


def every_deal(env, play, cards=(), chance=1.0):
    """Each result of Gymnasium's own code, with the chance of the cards that lead to it."""
    env.np_random = Dealer(cards)
    try:
        yield play(), chance
    except OutOfCards:
        for card, each in CHANCES.items():
            yield from every_deal(env, play, (*cards, card), chance * each)


def totals(outcomes):
    found = Counter()
    for outcome, chance in outcomes:
        found[outcome] += chance
    return dict(found)


def index(observation):
    return int(np.ravel_multi_index(observation, SHAPE))


def test_the_model_deals_as_gymnasium_does():
    env = blackjack.BlackjackEnv()
    model, shows = blackjack_model(env)
    ours = totals((shows[state], model.start[state]) for state in model.start_states)
    assert ours == pytest.approx(totals(every_deal(env, lambda: index(env.reset()[0]))))


@pytest.mark.parametrize("rules", [{}, {"sab": True, "natural": True}, {"natural": True}])
@pytest.mark.parametrize("hand", [[1, 10], [1, 5, 5], [10, 5, 6], [1, 1], [9, 9], [2, 2], [1, 6]])
@pytest.mark.parametrize("shown", [1, 10])
def test_the_model_has_the_exact_odds_of_gymnasiums_code(rules, hand, shown):
    env = blackjack.BlackjackEnv(**rules)
    model, shows = blackjack_model(env)
    seen = index((blackjack.sum_hand(hand), shown, blackjack.usable_ace(hand)))
    state = np.flatnonzero(shows == seen)[-1 if blackjack.is_natural(hand) else 0]

    def play(action):
        env.player, env.dealer = (
            list(hand),
            [shown, 2 if action else env.np_random.choice(blackjack.deck)],
        )
        reached, reward, over, *_ = env.step(action)
        return None if over else index(reached), reward

    for action in (0, 1)[shown == 1 and hand != [1, 10] :]:  # An ace leads to very many deals.
        pair = 2 * state + action
        ours = totals(
            (
                (None if model.terminal[n] else shows[model.successors[n]], model.rewards[n]),
                model.probabilities[n],
            )
            for n in range(*model.offsets[pair : pair + 2])
        )
        assert ours == pytest.approx(totals(every_deal(env, lambda action=action: play(action))))


def test_a_table_learns_on_the_model_what_holds_in_the_real_game():
    learner = trained("env=blackjack algo=monte_carlo")
    exact, policy = learner.summary(0)["exact_return"], learner.policy(0)
    assert -0.1 < exact < -0.043  # Random play loses 0.39 a hand, and the best 0.0431.
    assert learner.evaluate(50_000, "x", lambda: None).returns.mean() == pytest.approx(
        exact, abs=0.015
    )
    env, total = gymnasium.make("Blackjack-v1"), 0
    for seed in range(3000):
        seen, over = env.reset(seed=seed)[0], False
        while not over:
            seen, reward, over, *_ = env.step(policy[index(seen)])
        total += reward
    assert total / 3000 == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(
    "env",
    [
        "env.id=table_envs:RichBlackjack-v0",
        "env.id=Blackjack-v1 env.wrappers=[{kind:gymnasium.wrappers:ClipReward,min_reward:10}]",
    ],
)
def test_a_changed_game_is_really_played(env):
    learner = trained(f"algo=monte_carlo env=gym {env} episodes=50")
    assert learner.summary(0)["exact_return"] is None and learner.values.max() >= 10


@pytest.mark.parametrize(("name", "value"), [("deck", [10] * 13), ("draw_card", lambda _: 10)])
def test_a_patched_game_is_really_played(name, value, monkeypatch):
    monkeypatch.setattr(blackjack, name, value)
    learner = trainer("algo=monte_carlo env=blackjack")
    assert not learner.evaluate(20, "x", lambda: None).returns.any()  # Both always hold 20.
