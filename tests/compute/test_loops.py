"""Compiled loops against torch itself, on awkward values, sizes and layouts."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_map_only

from rl_sweeps.compute.chains import fused
from rl_sweeps.compute.fusion import instructions
from rl_sweeps.compute.tape import Bound

aten = torch.ops.aten
FLOATS = [torch.float32, torch.float64]
NUMBERS = [*FLOATS, torch.int64]
ANY = [*NUMBERS, torch.uint8, torch.bool]
AWKWARD = [torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1.0, -1.0, 1e-40, 3e38]
LAYOUTS = {
    "plain": lambda values: values,
    "by columns": lambda values: values.mT.contiguous().mT,
    "with gaps": lambda values: values.repeat_interleave(2, -1)[..., ::2],
    "one row": lambda values: values[:1].expand_as(values),
    "one column": lambda values: values[:, :1].expand_as(values),
}


def among(size, like):
    return like.double().nan_to_num(0, 0, 0).clamp(-99, 99).long() % size


# Each has the types that it is tried with, and its arguments from three tensors.
CASES = {
    **dict.fromkeys(
        ("add", "sub", "mul", "div", "lt", "ge", "eq", "ne"), (NUMBERS, lambda a, b, _: (a, b))
    ),
    **dict.fromkeys(("abs", "neg"), (NUMBERS, lambda a, *_: (a,))),
    **dict.fromkeys(
        ("clamp_min", "clamp_max", "gt", "le", "div by"), (NUMBERS, lambda a, *_: (a, 0.3))
    ),
    "clamp": (NUMBERS, lambda a, *_: (a, -1, 2)),
    "mul by a mask": (ANY, lambda a, b, _: (a, b)),
    "copysign": (FLOATS, lambda a, b, _: (a, b)),
    "remainder": ([torch.int64], lambda a, *_: (a, 7)),
    "where": (ANY, lambda a, b, c: (c.bool(), a, b.to(a.dtype))),
    "masked_fill": (NUMBERS, lambda a, b, _: (a, b.bool(), 7)),
    "copy": (ANY, lambda a, b, _: (torch.empty(a.shape, dtype=torch.float32), b)),
    "cat": (ANY, lambda *tensors: (list(tensors), 1)),
    "argmax": (NUMBERS, lambda a, *_: (a, 0)),
    "sum": (FLOATS, lambda a, *_: (a, [0])),
    "sum of rows": (FLOATS, lambda a, *_: (a.mT, [1])),
    "gather": (NUMBERS, lambda a, b, _: (a, 1, among(a.shape[1], b))),
    "index_select": (NUMBERS, lambda a, b, _: (a, 0, among(len(a), b[0]))),
    "scatter_add": (NUMBERS, lambda a, b, c: (a, 1, among(a.shape[1], b), c.to(a.dtype))),
    "huber_loss": ([torch.float32], lambda a, b, _: (a, b, 0)),
    "huber_loss_backward": ([torch.float32], lambda *tensors: (*tensors, 0, 1.0)),
    "mse_loss": ([torch.float32], lambda a, b, _: (a, b, 0)),
    "mse_loss_backward": ([torch.float32], lambda *tensors: (*tensors, 0)),
}


def operand(draw, shape, types):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    values = 3 * torch.randn(shape, generator=generator, dtype=torch.float64)
    dtype = draw(st.sampled_from(types))
    if dtype.is_floating_point:
        awkward = torch.tensor(AWKWARD)[torch.randint(len(AWKWARD), shape, generator=generator)]
        values = values.where(torch.rand(shape, generator=generator) < 0.7, awkward)
    else:
        values = values.long()
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](values.to(dtype))


def bits(values):
    """With every NaN alike, and the two zeros apart."""
    return [repr(value) for value in values.flatten().tolist()]


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=10)
@given(data=st.data(), rows=st.integers(1, 4), columns=st.sampled_from([1, 3, 16, 37]))
def test_a_loop_gives_torchs_own_bits(case, data, rows, columns):
    name, (types, arrange) = case.split()[0], CASES[case]
    arguments = arrange(*(operand(data.draw, (rows, columns), types) for _ in range(3)))
    expected = getattr(aten, name)(*arguments)
    result = torch.ones_like(expected)
    loops = instructions(name, arguments, {}, [result])
    (call,) = fused([Bound(loops, set())])
    call()
    assert bits(result) == bits(expected)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("add", (1.0, 1.0), {"alpha": 3}),
        ("div", (1.0, 1.0), {"rounding_mode": "floor"}),
        ("remainder", (1.0, 1.0), {}),
        ("huber_loss", (1.0, 1.0, 0, 2), {}),
        ("mse_loss", (1.0, 1.0), {}),
        ("mul", (1.0, torch.ones(3, dtype=torch.float64)), {}),  # as when it works in place
    ],
)
def test_an_operation_that_a_loop_could_get_wrong_is_left_to_torch(name, arguments, options):
    tensors = tree_map_only(float, lambda value: torch.full((3,), value), arguments)
    assert instructions(name, tensors, options, [torch.zeros(3)]) is None
