"""Operations that share a loop must not notice it."""

import torch
from helpers import captured, random
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_sweeps.compute import chains

SIDE = 18  # a vector and a bit
VIEWS = [
    lambda values: values,
    lambda values: values,
    lambda values: values.T,
    lambda values: values[3:4].expand(SIDE, SIDE),
    lambda values: values[:, 5:6].expand(SIDE, SIDE),
]
OPERATIONS = [
    lambda a, b: a * b,
    lambda a, b: a - b,
    lambda a, b: a.add_(b.abs()),
    lambda a, b: a.copy_(b * 0.7),
    lambda a, b: torch.where(a < b, a, -b),
    lambda a, b: (a.double() * 0.1 + b).float(),
    lambda a, b: torch.cat([a[:9] * 3, b[9:]]),
    lambda a, b: a.sin() + b,
]
RECENT = st.integers(-3, -1)
LINES = st.tuples(st.sampled_from(OPERATIONS), RECENT, RECENT, st.sampled_from(VIEWS))


@settings(max_examples=30)
@given(st.lists(LINES, min_size=2, max_size=8))
def test_any_program_gives_the_same_bits_recorded(lines):
    def program(state):
        values = list(state)
        for operation, first, second, view in lines:
            values.append(operation(values[first], view(values[second])))
        state[0].copy_(values[-1].clamp(-2, 2))

    ours, plain = ([random(SIDE, SIDE, seed=seed) for seed in range(3)] for _ in range(2))
    replay = captured(lambda: program(ours))
    for _ in range(5):
        replay()
        program(plain)
    assert replay.is_replayed, replay.refusal
    torch.testing.assert_close(ours, plain, atol=0, rtol=0, equal_nan=True)


def test_a_chain_is_one_loop_that_stores_only_what_is_read_later(monkeypatch):
    loops, compiled = [], chains.compiled
    monkeypatch.setattr(chains, "compiled", lambda loop: loops.append(loop) or compiled(loop))
    weight, row = random(SIDE, SIDE), random(SIDE)
    replay = captured(lambda: weight.add_((row[:, None] * row * weight).abs()))
    for _ in range(3):
        replay()
    assert [(len(loop.steps), len(loop.stored)) for loop in loops] == [(4, 1)]
