"""Gymnasium's Blackjack as a model, since dealing its cards takes far longer than learning does.

The deck is endless, so the dealer's hand can be dealt when the player sticks. One thing is hidden
from the player: a natural, 21 in two cards, looks like any other soft 21 and may pay more. The
model therefore has a further state for a natural against each of the dealer's cards.
"""

from collections import Counter, defaultdict
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import blackjack

from rl_sweeps.envs.finite import Model
from rl_sweeps.envs.making import Blueprint

CHANCES = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
SHAPE = 32, 11, 2  # of observations: the player's sum, the dealer's card, and a usable ace
OBSERVATIONS = int(np.prod(SHAPE))
BUST, NATURAL = 0, 22  # scores that order as hands do
Hand = tuple[int, bool]  # the sum, and whether an ace counts 11 in it


def is_blackjack(blueprint: Blueprint) -> bool:
    """Whether this is Gymnasium's own game, with no wrapper, code or card of anyone else's.

    A run that was stored in format 1 goes on through Gymnasium, as it began.
    """
    game = blackjack.BlackjackEnv
    names = "cmp draw_card draw_hand usable_ace sum_hand is_bust is_natural score"
    rules = [game.step, game.reset, *(getattr(blackjack, name, None) for name in names.split())]
    return (
        blueprint.makers == [game]
        and blueprint.self_contained
        and not (blueprint.registration.additional_wrappers or blueprint.format_1)
        and not blueprint.action_mask
        and all(getattr(rule, "__globals__", None) is vars(blackjack) for rule in rules)
        and {card: count / 13 for card, count in Counter(blackjack.deck).items()} == CHANCES
    )


def _hit(hand: Hand, card: int) -> Hand:
    hard, has_ace = hand[0] - 10 * hand[1] + card, hand[1] or card == 1
    return (hard + 10, True) if has_ace and hard <= 11 else (hard, False)


def _dealt(first: int, second: int) -> Hand:
    return _hit(_hit((0, False), first), second)


@cache
def _dealers_scores(hand: Hand) -> np.ndarray:
    """The chance of each score, for a dealer who draws to 17."""
    if hand[0] >= 17:
        return np.eye(NATURAL + 1)[hand[0] if hand[0] <= 21 else BUST]
    return np.sum([p * _dealers_scores(_hit(hand, card)) for card, p in CHANCES.items()], 0)


@cache
def _scores_behind(shown: int) -> np.ndarray:
    scores = np.zeros(NATURAL + 1)
    for card, chance in CHANCES.items():
        if (hand := _dealt(shown, card))[0] == 21:
            scores[NATURAL] += chance
        else:
            scores += chance * _dealers_scores(hand)
    return scores


def _sticking(score: int, shown: int, env: Any) -> list[tuple]:
    rewards: dict[float, float] = defaultdict(float)
    for dealers, chance in enumerate(_scores_behind(shown)):
        reward = float(np.sign(min(score, 21) - min(dealers, 21)))
        if score == NATURAL and env.sab:
            reward = float(dealers != NATURAL)
        elif score == NATURAL and env.natural:
            reward *= 1.5
        rewards[reward] += chance
    return [(chance, 0, reward, True) for reward, chance in rewards.items()]


def _index(hand: Hand, shown: int) -> int:
    return (hand[0] * SHAPE[1] + shown) * SHAPE[2] + hand[1]


def _hitting(hand: Hand, shown: int) -> list[tuple]:
    hands = [(_hit(hand, card), chance) for card, chance in CHANCES.items()]
    return [(p, _index(new, shown), -float(new[0] > 21), new[0] > 21) for new, p in hands]


def blackjack_model(env: Any) -> tuple[Model, np.ndarray]:
    """The model, and the observation that each of its states shows."""
    unreachable = [(1.0, 0, 0.0, True)]
    pairs = [unreachable] * 2 * (OBSERVATIONS + len(CHANCES))
    shows, start = np.arange(len(pairs) // 2), np.zeros(len(pairs) // 2)
    for shown in CHANCES:
        natural = OBSERVATIONS + shown - 1
        shows[natural] = _index((21, True), shown)
        hands = [(total, soft) for total in range(4, 22) for soft in {False, total >= 12}]
        places = [(_index(hand, shown), hand, hand[0]) for hand in hands]
        for state, hand, score in [*places, (natural, (21, True), NATURAL)]:
            pairs[2 * state : 2 * state + 2] = _sticking(score, shown, env), _hitting(hand, shown)
        for first, second in product(CHANCES, repeat=2):
            hand = _dealt(first, second)
            state = natural if hand[0] == 21 else _index(hand, shown)
            start[state] += CHANCES[shown] * CHANCES[first] * CHANCES[second]
    return Model.of(pairs, start, np.ones((len(start), 2), bool)), shows
