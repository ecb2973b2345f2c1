"""The first convolution (32 filters, 8x8, stride 4), from the pixels that change.

A stack of Atari frames is a background, plus the few pixels by which the first frame departs from
it, plus the few by which each frame departs from the one before. Convolution is linear, so it can
visit those changes alone: a change persists through the later frames, and so meets the sum of their
weights. Other images give the same result, only more slowly.

The background is one shade, or else a given scenery, which is then left out of the result.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.compute.cpu.calls import run_parallel, shares
from rl_sweeps.compute.cpu.lanes import add_scaled, at_least, load, scratch, store, zeros
from rl_sweeps.kernels import kernel, parallel_kernel

SIDE, OUT_SIDE, FILTERS = 84, 20, 32
PADDED = OUT_SIDE + 2  # a margin takes the contributions of border pixels, which saves branches
ROW = PADDED * FILTERS
LANES = 2 * FILTERS
TAPS = 2 * LANES  # a pixel reaches two rows of two neighbouring outputs
NO_SCENERY = torch.zeros(0, dtype=torch.uint8)


@kernel
def _shade(frame: np.ndarray) -> int:
    """The median of nine pixels, which is nearly always the background."""
    samples = frame.reshape(SIDE, SIDE)[14::28, 14::28]
    for shade in samples.flat:
        darker = no_lighter = 0
        for other in samples.flat:
            darker, no_lighter = darker + (other < shade), no_lighter + (other <= shade)
        if darker <= samples.size // 2 < no_lighter:
            break
    return shade


@kernel
def _is_blank(frame: np.ndarray) -> bool:
    for pixel in frame:  # noqa: SIM110 (numba has no generator expressions)
        if pixel != frame[0]:
            return False
    return True


@kernel
def _visit_changes(
    frames: np.ndarray,
    shade: int,
    scenery: np.ndarray,
    taps: np.ndarray,
    outputs: np.ndarray,
    forward: bool,
) -> None:
    """Add each change times its taps to the outputs, or times its outputs to the taps."""
    changed = np.empty(SIDE * SIDE // 4 + 1, np.uint32)
    before = scenery if len(scenery) else np.full(SIDE * SIDE, shade, np.uint8)
    for frame in range(len(frames)):
        now = scenery if len(scenery) and _is_blank(frames[frame]) else frames[frame]
        words, words_before = now.view(np.uint32), before.view(np.uint32)
        count = np.uint64(0)
        for word in range(len(words)):  # Four pixels at a time, with no branch to mispredict.
            changed[count] = word
            count += np.uint64(words[word] != words_before[word])
        for word in changed[:count]:
            y, block = np.int64(word) // (SIDE // 4), np.int64(word) % (SIDE // 4)
            new, old = np.int64(words[word]), np.int64(words_before[word])
            for row in range(2):
                output = (y // 4 + row) * ROW + block * FILTERS
                values = load(outputs, output, LANES)
                for x in range(4):
                    change = np.float32((new >> 8 * x & 255) - (old >> 8 * x & 255))
                    tap = (frame * 16 + y % 4 * 4 + x) * TAPS + row * LANES
                    if forward:
                        values = add_scaled(values, change, load(taps, tap, LANES))
                    else:
                        store(taps, tap, add_scaled(load(taps, tap, LANES), change, values))
                if forward:
                    store(outputs, output, values)
        before = now


@parallel_kernel
def _forward(
    parts: np.ndarray,
    frames: np.ndarray,
    scenery: np.ndarray,
    taps: np.ndarray,
    bias: np.ndarray,
    sums: np.ndarray,
    floor: float,
    shades: np.ndarray,
    out: np.ndarray,
) -> None:
    for part in numba.prange(len(parts)):
        padded = scratch(PADDED * ROW)
        for item in range(parts[part, 0], parts[part, 1]):
            shades[item] = 0 if len(scenery) else _shade(frames[item, 0])
            flat = add_scaled(zeros(FILTERS), shades[item], load(sums, 0, FILTERS))
            base = add_scaled(load(bias, 0, FILTERS), 1.0, flat)
            for start in range(0, len(padded), FILTERS):
                store(padded, start, base)
            _visit_changes(frames[item], shades[item], scenery, taps, padded, True)
            for y in range(OUT_SIDE):
                source, target = (y + 1) * ROW + FILTERS, (item * OUT_SIDE + y) * OUT_SIDE * FILTERS
                for at in range(0, OUT_SIDE * FILTERS, LANES):
                    store(out, target + at, at_least(load(padded, source + at, LANES), floor))


@parallel_kernel
def _backward(
    parts: np.ndarray,
    frames: np.ndarray,
    scenery: np.ndarray,
    shades: np.ndarray,
    out: np.ndarray,
    floor: float,
    out_gradient: np.ndarray,
    tap_gradients: np.ndarray,
    base_gradients: np.ndarray,
) -> None:
    for part in numba.prange(len(parts)):
        padded = scratch(PADDED * ROW)
        padded.fill(0)
        for item in range(parts[part, 0], parts[part, 1]):
            for y in range(OUT_SIDE):
                target = padded[(y + 1) * ROW + FILTERS :]
                source, active = out_gradient[item, y], out[item, y]
                for index in range(len(source)):
                    target[index] = source[index] * np.float32(active[index] > np.float32(floor))
            total = zeros(LANES)
            for start in range(0, len(padded), LANES):
                total = add_scaled(total, 1.0, load(padded, start, LANES))
            store(base_gradients, item * LANES, total)
            _visit_changes(frames[item], shades[item], scenery, tap_gradients[part], padded, False)


class _Changes(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        frames: Tensor,
        scenery: Tensor,
        taps: Tensor,
        bias: Tensor,
        sums: Tensor,
        floor: float,
    ) -> Tensor:
        items = len(frames)
        shades, out = frames.new_empty(items), torch.empty(items, OUT_SIDE, OUT_SIDE * FILTERS)
        context.parts, context.floor = np.array(shares(items, torch.get_num_threads())), floor
        run_parallel(_forward, context.parts, frames, scenery, taps, bias, sums, floor, shades, out)
        context.save_for_backward(frames, scenery, shades, out)
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        frames, scenery, shades, out = context.saved_tensors
        (items, stack, _), parts, arrived = frames.shape, context.parts, gradients[0].contiguous()
        taps, bases = torch.zeros(len(parts), stack * 16 * TAPS), torch.empty(items, 2, FILTERS)
        run_parallel(
            _backward, parts, frames, scenery, shades, out, context.floor, arrived, taps, bases
        )
        bases = bases.sum(1)
        return None, None, taps.sum(0), bases.sum(0), (bases * shades[:, None]).sum(0), None


@cache
def _tap_layout(stack: int, scale: float) -> tuple[Tensor, Tensor]:
    """Where each tap lies in channels-last weights, and the matrix that sums over later frames."""
    # [filter, far/near, y, far/near, x, frame] becomes [frame, y, x, row, column, filter].
    # In numpy, or a recording would repeat the work.
    places = np.arange(FILTERS * 64 * stack).reshape(FILTERS, 2, 4, 2, 4, stack)
    places = np.flip(places.transpose(5, 2, 4, 1, 3, 0), (3, 4)).flatten()
    later_frames = np.triu(np.full((stack, stack), scale, np.float32))
    return torch.from_numpy(places), torch.from_numpy(later_frames)


def fits(frames: Tensor, layer: nn.Conv2d) -> bool:
    form = frames.shape[2:], layer.out_channels, layer.kernel_size, layer.stride, layer.padding
    return form == ((SIDE, SIDE), FILTERS, (8, 8), (4, 4), (0, 0))


def convolve_pixels(
    frames: Tensor,
    weight: Tensor,
    bias: Any,
    scale: float,
    rectified: bool,
    scenery: Tensor = NO_SCENERY,
) -> Tensor:
    """`conv2d(frames * scale, weight, bias, stride=4)` for uint8 [item, stack, 84, 84].

    Any `scenery` [84, 84] is first subtracted from each frame, and a frame of one shade becomes 0.
    """
    places, later_frames = _tap_layout(frames.shape[1], scale)
    with torch.autocast("cpu", enabled=False):
        taps = weight.permute(0, 2, 3, 1).flatten().index_select(0, places)
        taps = later_frames @ taps.view(len(later_frames), -1)
        sums = taps[0].view(-1, FILTERS).sum(0)  # each filter's answer to one flat shade
    floor = 0.0 if rectified else -np.inf
    frames, scenery = frames.flatten(2).contiguous(), scenery.flatten()
    outputs = _Changes.apply(frames, scenery, taps.flatten(), bias, sums, floor)
    return outputs.unflatten(2, (OUT_SIDE, FILTERS)).permute(0, 3, 1, 2)
