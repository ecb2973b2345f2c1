import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_sweeps.compute.device import CPU
from rl_sweeps.replay.masses import Masses, MassTree

BOTH = pytest.mark.parametrize("kind", [Masses, MassTree])


def holding(kind, masses, width=16):
    held = kind(*masses.shape, width, CPU)
    held.assign(torch.arange(masses.shape[1]).expand_as(masses), masses)
    return held


def falls_on(masses, share):
    return masses.cumsum().searchsorted(share * masses.sum(), side="right")


@BOTH
@given(st.sampled_from([1, 15, 17, 128, 129, 20_000]), st.sampled_from([16, 48]), st.integers(0, 9))
def test_shares_fall_where_the_cumulative_sums_say(kind, slots, width, seed):
    generator = np.random.default_rng(seed)
    masses = generator.integers(4, size=(2, slots)) * generator.integers(2, size=(2, slots))
    masses[:, slots // 2] = 1
    shares = generator.random((2, 2, 20))
    found = holding(kind, torch.tensor(masses).float(), width).draw(*torch.tensor(shares))
    for run, item in np.ndindex(found.shape):
        across, within = shares[:, run, item]
        first = falls_on(masses[run], across) // width * width
        assert found[run, item] == first + falls_on(masses[run, first : first + width], within)


@BOTH
def test_the_ends_of_the_range_never_fall_on_a_slot_without_mass(kind):
    masses, ends = torch.zeros(1, 300), torch.tensor([[0.0, 1 - 2**-53]], dtype=torch.float64)
    masses[0, [70, 140]] = torch.tensor([0.1, 1e-3])
    assert holding(kind, masses).draw(ends, ends).tolist() == [[70, 140]]


@BOTH
@pytest.mark.parametrize("spoilt", [torch.nan, torch.inf, 0.0])
def test_a_diverged_run_still_draws_slots_that_exist(kind, spoilt):
    masses = torch.stack([torch.full((300,), spoilt), torch.ones(300)])
    found = holding(kind, masses).draw(*torch.full((2, 2, 1), 0.501, dtype=torch.float64))
    assert 0 <= found[0, 0] < 300
    assert found[1, 0] == 144 + 8


@BOTH
def test_adding_up_afresh_gives_the_same_bits_as_each_change_did(kind):
    masses = torch.rand(2, 1000, generator=torch.Generator().manual_seed(0))
    loaded = holding(kind, torch.ones(2, 1000))
    loaded.of_slots.copy_(masses)
    loaded.add_up()
    assert torch.equal(loaded._totals, holding(kind, masses)._totals)
