import pytest
import torch
from helpers import random

from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import CPU, Hardware
from rl_sweeps.compute.streams import Streams

TYPES = [torch.float32, torch.float64, torch.int64, torch.bfloat16]
STREAMS = Streams([0], "test", CPU)
OPERATIONS = {
    "add": lambda a, b: a + b,
    "scaled add": lambda a, b: a.add(b, alpha=3),
    "subtract a number": lambda a, _: a - 0.1,
    "subtract from a number": lambda a, _: 2 - a,
    "broadcast product": lambda a, b: a * b[:1],
    "product with one entry": lambda a, b: a * b[0, 0],
    "in place": lambda a, b: a.double().clone().mul_(b).abs_(),
    "compare": lambda a, b: (a < b) + (a < 0.3),
    "convert": lambda a, b: a.mT.contiguous().to(b.dtype),
    "sum of all": lambda a, b: a.sum() + b.sum(0),
    "constant": lambda a, _: a * (torch.arange(7) + 1),
    "changed constant": lambda a, _: (torch.ones(5, 7) * 2).add_(a),
    "divide": lambda a, b: (a / b).nan_to_num() + a / 3,
    "bound": lambda a, b: a.clamp_min(0.3).clamp_max(b),
    "choose": lambda a, b: torch.where(a < b, a, b).masked_fill(b < 0.2, 7),
    "join": lambda a, b: torch.stack([torch.cat([a, b], -1), torch.cat([b, a], 1)], 1),
    "first best": lambda a, b: a.long().argmax(1)[:, None] + (a / b.long()).argmax(0),
    "gather": lambda a, b: a.mT.gather(0, b[:3, :4].long().abs() % 7),
    "scatter": lambda a, b: a.scatter_add(1, b[:, :1].long().abs() % 7, a[:, 2:3]),
    "five axes": lambda a, b: (
        a[:, None, :, None, None] * b.T[:2, None, :, None].expand(2, 7, 5, 60)
    ),
    "take rows": lambda a, b: a.index_select(0, b[0].long().abs() % 5),
    "take columns": lambda a, b: a.index_select(1, b[0].long().abs() % 5),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_replay_on_new_values_gives_torchs_own_bits(name):
    for types in [(left, right) for left in TYPES for right in TYPES]:
        operands = [torch.zeros(5, 7, dtype=dtype) for dtype in types]
        result = OPERATIONS[name](*operands).clone()
        replay = Captured(
            lambda o=operands, r=result: r.copy_(OPERATIONS[name](*o)), Hardware(), STREAMS
        )
        for _ in range(3):
            replay()
        for seed, operand in enumerate(operands):
            operand.copy_(9 * random(5, 7, seed=seed).double() / 7)
        replay()
        assert replay.is_replayed
        torch.testing.assert_close(
            result, OPERATIONS[name](*operands), atol=0, rtol=0, equal_nan=True
        )


def test_a_replay_refuses_an_index_that_is_out_of_range():
    values, index = torch.arange(3.0), torch.zeros(1, dtype=torch.int64)
    replay = Captured(lambda: values.add_(values.gather(0, index)), Hardware(), STREAMS)
    for _ in range(3):
        replay()
    assert len(replay._backend._kernels) == 1
    index += 3
    with pytest.raises(IndexError):
        replay()
