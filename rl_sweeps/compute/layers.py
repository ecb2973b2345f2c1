"""The products that layers are made of. In fp32 on a CPU, they run in kernels that skip zeros."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_sweeps.compute.cpu import cells, lstm, norm, pixels, rectified
from rl_sweeps.compute.loops import in_one_call

_PLAIN = ContextVar("plain_torch", default=False)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Use torch's own operations, which can be exported, and differentiated twice."""
    token = _PLAIN.set(True)
    try:
        yield
    finally:
        _PLAIN.reset(token)


def _has_kernels(inputs: Tensor) -> bool:
    return inputs.is_cpu and not _PLAIN.get()


def _skips_zeros(inputs: Tensor) -> bool:
    is_fp32 = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_fp32 and _has_kernels(inputs)


def affine(inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool = False) -> Tensor:
    """`inputs @ weight + bias` for [run, item, n], [run, n, m] and [run, 1 or item, m]."""
    if inputs.ndim != 3 or (inputs.shape[0], inputs.shape[2]) != weight.shape[:2]:
        raise ValueError(
            f"This layer takes [{len(weight)}, item, {weight.shape[1]}], "
            f"and was given {list(inputs.shape)}."
        )
    if _skips_zeros(inputs):
        return rectified.sparse_affine(inputs, weight, bias, relu)
    outputs = torch.baddbmm(bias, inputs, weight)
    return outputs.relu_() if relu else outputs


def normalize(inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool = False) -> Tensor:
    """A LayerNorm of [run, item, width], whose parameters are [run, 1, width]."""
    if _skips_zeros(inputs):
        return norm.fused_norm(inputs, weight, bias, relu)
    outputs = torch.addcmul(bias, functional.layer_norm(inputs.float(), inputs.shape[-1:]), weight)
    return outputs.relu_() if relu else outputs


def gate(sums: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM's next hidden state and cell, from the sums of forget, admit, emit and candidate."""
    if _has_kernels(sums):
        return lstm.fused_gates(sums, cell)
    gates, candidate = sums.split([3 * cell.shape[-1], cell.shape[-1]], dim=-1)
    forget, admit, emit = gates.sigmoid().chunk(3, dim=-1)
    cell = torch.addcmul(forget * cell, admit, candidate.tanh())
    return emit * cell.tanh(), cell


def convolve_grids(planes: Tensor, weight: Tensor, bias: Tensor, relu: bool = False) -> Tensor:
    """`affine` on each 3x3 patch of [run, item, channel, y, x], as [run, item, patch, 16]."""
    if _skips_zeros(planes) and not planes.requires_grad:
        return cells.sparse_patches(planes, weight, bias, relu)
    patches = planes.unfold(3, cells.SIZE, 1).unfold(4, cells.SIZE, 1).permute(0, 1, 3, 4, 5, 6, 2)
    outputs = affine(patches.flatten(4).flatten(1, 3), weight, bias, relu)
    return outputs.unflatten(1, (planes.shape[1], -1))


def convolve(planes: Tensor, layer: nn.Conv2d, relu: bool = False) -> Tensor:
    """`layer(planes)` for planes [item, channel, y, x]."""
    if _skips_zeros(planes) and rectified.fits(planes, layer):
        return rectified.sparse_convolution(planes, layer, relu)
    planes = planes.contiguous(memory_format=torch.channels_last)
    outputs = functional.conv2d(planes, layer.weight, layer.bias, layer.stride, layer.padding)
    return outputs.relu_() if relu else outputs


def convolve_screens(screens: Tensor, layer: nn.Conv2d, relu: bool = False) -> Tensor:
    """`layer(screens / 255)` for bytes [item, stack, y, x] that are mostly one background shade."""
    if _has_kernels(screens) and pixels.fits(screens, layer):
        return pixels.convolve_pixels(screens, layer.weight, layer.bias, 1 / 255, relu)
    return convolve(screens.contiguous(memory_format=torch.channels_last) * (1 / 255), layer, relu)


def without_scenery(frames: Tensor, scenery: Tensor) -> Tensor:
    """For frames [..., channel, y, x]. A blank one, as before an episode's first, shows nothing."""
    axes = (-3, -2, -1)
    frames = frames.float()
    return (frames - scenery) * (frames.amax(axes, True) > frames.amin(axes, True))


def convolve_sprites(
    screens: Tensor, scenery: Tensor, gain: Tensor, layer: nn.Conv2d, relu: bool = False
) -> Tensor:
    """`layer(gain * without_scenery(screens))` for bytes [item, stack, y, x]."""
    if _has_kernels(screens) and pixels.fits(screens, layer):
        return pixels.convolve_pixels(screens, layer.weight * gain, layer.bias, 1, relu, scenery)
    return convolve(without_scenery(screens[:, :, None], scenery)[:, :, 0] * gain, layer, relu)


@cache
@torch.enable_grad()
def compile_kernels(threads: int, screens: bool) -> None:
    """For torch's present number of threads, so that compiling is no part of the training time."""
    weight = torch.ones(1, 2, 2, requires_grad=True)
    affine(weight, weight, weight[:, :1], relu=True).sum().backward()
    in_one_call([])
    if screens:
        weight, bias = torch.ones(pixels.FILTERS, 1, 8, 8), torch.ones(pixels.FILTERS)
        blank = torch.zeros(2, 1, pixels.SIDE, pixels.SIDE, dtype=torch.uint8)
        pixels.convolve_pixels(blank, weight, bias.requires_grad_(), 1.0, True).sum().backward()


@cache
@torch.enable_grad()
def compile_grid_kernels() -> None:
    weight, bias = torch.ones(1, cells.SIZE**2, cells.FILTERS), torch.ones(1, 1, cells.FILTERS)
    convolve_grids(torch.ones(1, 1, 1, 3, 3), weight, bias.requires_grad_(), True).sum().backward()
