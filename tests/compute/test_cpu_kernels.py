"""The CPU's kernels, against torch's own operations."""

import subprocess
import sys

import pytest
import torch
from helpers import TINY_ATARI, random, trained
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from rl_sweeps.compute.cpu.pixels import _shade, convolve_pixels
from rl_sweeps.compute.cpu.rectified import sparse_affine
from rl_sweeps.compute.layers import (
    affine,
    convolve,
    convolve_sprites,
    gate,
    normalize,
    plain_torch,
)

SIZES = st.sampled_from([1, 2, 7, 15, 16, 63, 64, 65, 84, 97, 120, 257, 400])


def outputs_and_gradients(affine, *tensors):
    outputs = affine(*tensors)
    return outputs, *torch.autograd.grad(outputs, tensors, random(*outputs.shape, seed=1).round())


@given(
    st.sampled_from([1, 3]), SIZES, SIZES, SIZES, st.lists(st.booleans(), min_size=4, max_size=4)
)
def test_a_sparse_layer_equals_a_dense_one_at_any_size_and_layout(
    runs, items, inputs, width, flags
):
    """On whole numbers, whose sums are exact in any order."""
    turn_inputs, turn_weight, rectified, threaded = flags
    tensors = [
        (whole.mT.contiguous().mT if turned else whole).requires_grad_()
        for whole, turned in (
            (random(runs, items, inputs).round(), turn_inputs),
            (random(runs, inputs, width, seed=2).round(), turn_weight),
            (random(runs, 1, width, seed=3).round(), False),
        )
    ]
    torch.set_num_threads(1 + threaded)
    ours = outputs_and_gradients(lambda *given: sparse_affine(*given, rectified), *tensors)
    torch.set_num_threads(1)
    activate = torch.relu if rectified else torch.clone
    theirs = outputs_and_gradients(lambda x, weight, bias: activate(x @ weight + bias), *tensors)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


def compiled_and_plain(layer, *tensors, threads=1):
    tensors = [each.requires_grad_() for each in tensors]
    torch.set_num_threads(threads)
    ours = outputs_and_gradients(layer, *tensors)
    torch.set_num_threads(1)
    with plain_torch():
        return ours, outputs_and_gradients(layer, *tensors)


@given(st.sampled_from([1, 3]), SIZES, SIZES.filter(lambda n: n > 2), st.booleans(), st.booleans())
def test_the_fused_layer_norm_equals_torchs(runs, items, width, relu, threaded):
    tensors = [random(runs, rows, width, seed=seed) for seed, rows in enumerate((items, 1, 1))]
    both = compiled_and_plain(
        lambda *given: normalize(*given, relu), *tensors, threads=1 + threaded
    )
    torch.testing.assert_close(*both, atol=2e-4, rtol=1e-4)


@given(SIZES, SIZES, st.sampled_from([0.01, 1, 30]))
def test_the_fused_lstm_gates_equal_torchs(items, width, size):
    tensors = size * random(2, items, 4 * width), random(2, items, width, seed=2)
    both = compiled_and_plain(lambda *given: torch.cat(gate(*given)), *tensors)
    torch.testing.assert_close(*both, atol=5e-6, rtol=1e-5)


def test_an_addend_for_each_item_gets_its_own_gradient():
    tensors = [random(2, *shape).round() for shape in ((5, 70), (70, 21), (5, 21))]
    torch.testing.assert_close(*compiled_and_plain(affine, *tensors), atol=0, rtol=0)


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("shape", [(32, 64, 4, 2), (64, 64, 3, 1)])
def test_a_convolution_without_a_relu_has_torchs_gradients(shape, threads):
    layer = torch.nn.Conv2d(*shape).to(memory_format=torch.channels_last)
    layer.weight.data.copy_(random(*layer.weight.shape).round())
    layer.bias.data.zero_()
    planes = random(3, shape[0], 10, 10).round().relu()
    tensors = planes, layer.weight, layer.bias
    both = compiled_and_plain(lambda given, *_: convolve(given, layer), *tensors, threads=threads)
    torch.testing.assert_close(*both, atol=0, rtol=0)


def test_a_nan_reaches_the_outputs_of_its_own_item_alone():
    inputs = random(1, 3, 70)
    inputs[0, 1, 66] = torch.nan
    outputs = sparse_affine(inputs, random(1, 70, 21), random(1, 1, 21), True)
    assert outputs.isnan().sum(-1).tolist() == [[0, 21, 0]]


@pytest.mark.parametrize(("stack", "rectified"), [(1, True), (4, True), (4, False)])
def test_the_sparse_first_convolution_is_exact_for_any_pixels(stack, rectified):
    frames = (random(3, stack, 84, 84).abs() * 90).clamp(0, 255).byte()
    weight, bias = random(32, stack, 8, 8).requires_grad_(), random(32).requires_grad_()
    ours = convolve_pixels(frames, weight, bias, 1 / 255, rectified)
    theirs = functional.conv2d(frames / 255, weight, bias, stride=4)
    theirs = theirs.relu() if rectified else theirs
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    pull = random(*ours.shape) * (theirs.abs() > 1e-3)
    gradients = [torch.autograd.grad(outputs, (weight, bias), pull) for outputs in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("stack", [1, 4])
def test_the_first_convolution_leaves_out_scenery_and_blank_frames_as_torch_does(stack):
    scenery, *frames = (random(4, stack, 84, 84).abs() * 90).clamp(0, 255).byte()
    frames, layer = torch.stack(frames), torch.nn.Conv2d(stack, 32, 8, 4)
    frames[0, 0], frames[1, -1, :80] = 0, scenery[0, :80]
    pull = random(3, 32, 20, 20)

    def outputs_and_gradients():
        outputs = convolve_sprites(frames, scenery[:1], torch.tensor(0.01), layer)
        return outputs, *torch.autograd.grad(outputs, list(layer.parameters()), pull)

    with plain_torch():
        expected = outputs_and_gradients()
    torch.testing.assert_close(outputs_and_gradients(), expected, atol=2e-3, rtol=1e-4)


@given(st.lists(st.sampled_from([0, 87, 88, 255]), min_size=9, max_size=9))
def test_the_background_is_the_median_of_nine_pixels(pixels):
    frame = torch.ones(84, 84, dtype=torch.uint8)
    frame[14::28, 14::28] = torch.tensor(pixels).view(3, 3)
    assert _shade(frame.flatten().numpy()) == sorted(pixels)[4]


def test_the_kernels_leave_torchs_thread_count_alone():
    script = (
        "import torch; from rl_sweeps.compute.cpu.pixels import convolve_pixels as convolve; "
        "torch.set_num_threads(1); frames = torch.zeros(1, 1, 84, 84).byte(); "
        "convolve(frames, torch.zeros(32, 1, 8, 8), torch.zeros(32), 1, True); "
        "print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\n"


def gradients_of(learner, slots):
    weights = learner.agent.weights
    outputs = weights.network(learner._parts.reader.read(learner.store, slots).obs)[0]
    return [outputs, *weights.differentiate(outputs, random(*outputs.shape))]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "overrides", ["env=pong network=dueling", "network=recurrent", "network.layer_norm=true"]
)
def test_the_sparse_network_has_the_dense_ones_outputs_and_gradients(overrides, threads):
    learner = trained(f"{TINY_ATARI} {overrides} precision=fp32 algo.batch_size=9")
    slots = learner.sampler.sample()[0]
    torch.set_num_threads(threads)
    sparse = gradients_of(learner, slots)
    torch.set_num_threads(1)
    with plain_torch():
        plain = gradients_of(learner, slots)
    assert not torch.equal(sparse[0], plain[0])
    for ours, dense in zip(sparse, plain, strict=True):
        assert (ours - dense).norm() <= 1e-4 * dense.norm()


@pytest.mark.parametrize("shape", [(1, 3, 5), (2, 3, 7), (3, 7)])
def test_a_layer_refuses_inputs_of_another_shape(shape):
    with pytest.raises(ValueError, match=r"takes \[1, item, 7\]"):
        affine(torch.ones(shape), torch.ones(1, 7, 4), torch.ones(1, 1, 4))


def test_a_sparse_convolution_takes_planes_that_are_not_square():
    layer, planes = torch.nn.Conv2d(32, 64, 4, 2), random(2, 32, 11, 16).requires_grad_()
    ours, theirs = (
        outputs_and_gradients(lambda x, _, product=product: product(x), planes, layer.weight)
        for product in (lambda x: convolve(x, layer), layer)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
