"""What a recording's plan may drop or overwrite, and what it may not."""

import torch
from helpers import captured, random

from rl_sweeps.compute.tape import Tape


def recorded(function):
    replay = captured(function)
    for _ in range(3):
        replay()
    assert replay.is_replayed, replay.refusal
    return replay


def test_a_chain_of_temporaries_takes_the_memory_of_two_and_spares_one_that_is_read_later():
    values, result = torch.zeros(4096), torch.zeros(4096)

    def chain():
        early = link = values.sin()
        for _ in range(20):
            link = link.cos()
        return result.add_(link * early)

    replay = recorded(chain)
    written = {kernel.keywords["out"].data_ptr() for kernel in replay._backend._kernels[:-1]}
    assert len(written) == 3
    values.copy_(random(4096))
    replay()
    replayed = result.clone()
    result.zero_()
    assert torch.equal(replayed, chain())


def test_work_that_nothing_reads_is_dropped_but_a_draw_is_not():
    values = torch.ones(4096)

    def wasteful():
        values.sin().cos()
        torch.rand(3)
        values.mul_(2)

    assert len(recorded(wasteful)._backend._kernels) == 2


def test_a_temporary_that_something_kept_stays_where_it_is():
    tape, source = Tape(), torch.ones(3)
    kept = source.sin()
    tape.note_made([kept])
    tape.add(lambda _, out: out, (source, kept), [kept], is_pure=True)
    assert [each.call.data_ptr() for each in tape.kernels()] == [kept.data_ptr()]


def test_a_result_is_made_in_its_targets_place_unless_the_target_is_still_being_read():
    source, free, read = torch.zeros(4096), torch.zeros(4096), torch.zeros(4096)

    def copying():
        first, second = source.sin(), source.cos()
        torch._foreach_copy_([free, read], [first, second.add_(read)])

    replay = recorded(copying)
    assert len(replay._backend._bound) == 4
    source.copy_(random(4096))
    replay()
    assert torch.equal(free, source.sin())
    assert torch.equal(read, source.cos() + 3)
