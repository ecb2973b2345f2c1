"""The kernel of a matrix product that skips the zeros of its left side.

The right side is copied, a tile at a time, to where the first-level cache keeps it. Each row of the
left then adds up the tile's rows that its nonzero entries pick, in vector registers. Every sum runs
in index order, so a result does not depend on the tiling or on the threads.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from rl_sweeps.compute.cpu.lanes import (
    EIGHT,
    add_scaled,
    at_least,
    load,
    load_first,
    lowest_bit,
    nonzero_bits,
    prefetch,
    scratch,
    store,
    store_transposed,
    zeros,
)
from rl_sweeps.kernels import kernel, lean_kernel, parallel_kernel

# Entry [run, row, column] is values[run * run_stride + rows[row] + columns[column]]. The last field
# says whether a tile's columns are neighbours in memory; otherwise each eight rows are.
Operand = tuple[np.ndarray, int, np.ndarray, np.ndarray, bool]
Output = tuple[Operand, Operand, float]  # where to, what is added first, and the least value
Block = tuple[int, int, int, int, int]  # run, top, height, left, width

DEPTH = 64  # the rows of a tile: one bit of an integer for each
NARROW, WIDE = 64, 96  # its columns: 8 or 12 of AVX2's 16 registers
LINE = 16  # floats in a cache line
CACHED = 2**16  # A right side of more floats is fetched a tile ahead.
ROWS_AT_ONCE, TILES_AT_ONCE = 256, 8  # their sums are about a second-level cache in size


@lean_kernel
def _start(operand: Operand, block: Block, row: int) -> int:
    """Where a row of the block begins. Unsigned indices spare numba its test for negative ones."""
    (_, run_stride, rows, columns, _), (run, top, _, left, _) = operand, block
    return run * run_stride + rows[np.uint64(top + row)] + columns[np.uint64(left)]


@lean_kernel
def _copy_rows(operand: Operand, block: Block, wanted: int, tile: np.ndarray, stride: int) -> None:
    """Only those whose bit in `wanted` is set."""
    values, width = operand[0], block[4]
    while wanted:
        row = lowest_bit(wanted)
        source = _start(operand, block, row)
        for at in range(0, width, 32):
            store(tile, row * stride + at, load_first(values, source + at, width - at, 32))
        wanted &= wanted - 1


@lean_kernel
def _copy_columns(operand: Operand, block: Block, tile: np.ndarray, stride: int) -> None:
    (values, run_stride, rows, columns, _), (run, top, height, left, width) = operand, block

    def two(column: int, row: int) -> tuple[Any, Any]:
        start = run * run_stride + rows[np.uint64(top + row)]
        first = start + columns[np.uint64(left + min(column, width - 1))]
        second = start + columns[np.uint64(left + min(column + 1, width - 1))]
        count = height - row
        return load_first(values, first, count, EIGHT), load_first(values, second, count, EIGHT)

    for at in range(0, width, EIGHT):
        for row in range(0, height, EIGHT):
            square = two(at, row) + two(at + 2, row) + two(at + 4, row) + two(at + 6, row)
            store_transposed(tile, row * stride + at, stride, square)


@lean_kernel
def _find_nonzeros(left: Operand, block: Block, turned: np.ndarray, found: np.ndarray) -> int:
    """Note each row's start and nonzero columns, in `turned` if `left` is stored by columns."""
    by_rows, height, depth, used = left[4], block[2], block[4], 0
    if not by_rows:
        _copy_columns(left, block, turned, DEPTH)
    for row in range(height):
        start = _start(left, block, row) if by_rows else row * DEPTH
        bits = nonzero_bits(load_first(left[0] if by_rows else turned, start, depth, DEPTH))
        found[row, 0], found[row, 1] = start, bits
        used |= bits
    return used


@lean_kernel
def _list_lines(operand: Operand, block: Block, lines: np.ndarray) -> int:
    """Note where each cache line of the block lies, and return their number."""
    (_, run_stride, rows, columns, by_rows), (run, top, height, left, width) = operand, block
    count = 0
    for across in range(height if by_rows else width):
        row, column = (top + across, left) if by_rows else (top, left + across)
        start = run * run_stride + rows[np.uint64(row)] + columns[np.uint64(column)]
        for along in range(0, width if by_rows else height, LINE):
            lines[np.uint64(count)], count = start + along, count + 1
    return count


@lean_kernel
def _finish_short_row(totals: np.ndarray, output: Output, block: Block, row: int) -> None:
    (out, addend, floor), width = output, block[4]
    added, target, whole = _start(addend, block, row), _start(out, block, row), width & -EIGHT
    for at in range(0, WIDE, EIGHT):
        if at < whole:
            total = add_scaled(load(addend[0], added + at, EIGHT), 1.0, load(totals, at, EIGHT))
            store(out[0], target + at, at_least(total, floor))
    for at in range(whole, width):
        value = addend[0][np.uint64(added + at)] + totals[np.uint64(at)]
        out[0][np.uint64(target + at)] = np.float32(floor) if value < floor else value


def _adding(lanes: int) -> Callable[..., None]:
    @lean_kernel
    def add_products(
        values: np.ndarray,
        found: np.ndarray,
        tile: np.ndarray,
        sums: np.ndarray,
        is_first: bool,
        is_last: bool,
        output: Output,
        block: Block,
        upcoming: tuple[np.ndarray, np.ndarray],
    ) -> None:
        (out, addend, floor), width, (later, lines) = output, block[4], upcoming
        share = -(-len(lines) // len(found))
        for row in range(len(found)):
            for line in range(row * share, min(row * share + share, len(lines))):
                prefetch(later, lines[np.uint64(line)])
            start, picks = found[row, 0], found[row, 1]
            total = zeros(lanes) if is_first else load(sums, row * lanes, lanes)
            while picks:
                pick = lowest_bit(picks)
                value = values[np.uint64(start + pick)]
                total = add_scaled(total, value, load(tile, pick * lanes, lanes))
                picks &= picks - 1
            if not is_last:
                store(sums, row * lanes, total)
            elif width == lanes:
                total = add_scaled(load(addend[0], _start(addend, block, row), lanes), 1.0, total)
                store(out[0], _start(out, block, row), at_least(total, floor))
            else:
                store(sums, 0, total)
                _finish_short_row(sums, output, block, row)

    return add_products


_add_narrow, _add_wide = _adding(NARROW), _adding(WIDE)


@kernel
def multiply_region(
    region: np.ndarray,
    runs: int,
    lanes: int,
    left: Operand,
    right: Operand,
    addend: Operand,
    floor: float,
    out: Operand,
) -> None:
    """out = max(left @ right + addend, floor), between the rows and the columns of `region`.

    `addend` and `out` are stored by rows.
    """
    (top, bottom, first, last), inner = region, len(left[3])
    tile, turned = scratch(DEPTH * lanes), scratch(ROWS_AT_ONCE * DEPTH)
    all_sums = scratch(ROWS_AT_ONCE * TILES_AT_ONCE * lanes)
    all_found = np.empty((ROWS_AT_ONCE, 2), np.int64)
    values = left[0] if left[4] else turned
    lines, is_large = np.empty(DEPTH * WIDE // LINE, np.int64), len(right[0]) > CACHED

    def multiply_block(run: int, row: int, height: int, begin: int, end: int) -> None:
        found = all_found[:height]
        for step in range(0, inner, DEPTH):
            depth = min(DEPTH, inner - step)
            used = _find_nonzeros(left, (run, row, height, step, depth), turned, found)
            for column in range(begin, end, lanes):
                width, sums = min(lanes, end - column), all_sums[(column - begin) * height :]
                if right[4]:
                    _copy_rows(right, (run, step, depth, column, width), used, tile, lanes)
                elif used:
                    _copy_columns(right, (run, step, depth, column, width), tile, lanes)
                is_first, is_last = step == 0, step + depth == inner
                output, block = (out, addend, floor), (run, row, height, column, width)
                down, along = (
                    (step, column + lanes) if column + lanes < end else (step + DEPTH, begin)
                )
                following = run, down, min(DEPTH, inner - down), along, min(lanes, end - along)
                count = _list_lines(right, following, lines) if is_large and down < inner else 0
                upcoming = right[0], lines[:count]
                if lanes == WIDE:
                    _add_wide(values, found, tile, sums, is_first, is_last, output, block, upcoming)
                else:
                    _add_narrow(
                        values, found, tile, sums, is_first, is_last, output, block, upcoming
                    )

    for run in range(runs):
        for row in range(top, bottom, ROWS_AT_ONCE):
            for begin in range(first, last, TILES_AT_ONCE * lanes):
                end = min(begin + TILES_AT_ONCE * lanes, last)
                multiply_block(run, row, min(ROWS_AT_ONCE, bottom - row), begin, end)


@parallel_kernel
def multiply_regions(
    regions: np.ndarray,
    runs: int,
    lanes: int,
    left: Operand,
    right: Operand,
    addend: Operand,
    floor: float,
    out: Operand,
) -> None:
    for index in numba.prange(len(regions)):
        multiply_region(regions[index], runs, lanes, left, right, addend, floor, out)
