"""What a neural run needs of memory, and the checks of its sizes against each other."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from rl_sweeps.config.buffers import ReplayOption
from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.config.task import Task
from rl_sweeps.errors import UserError
from rl_sweeps.networks.shapes import is_large_image

if TYPE_CHECKING:
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.envs.frames import Observed

LEDGER_BYTES = 60  # for each replay slot: links, targets, the ready list and a priority
MAX_ONE_HOT = 100_000
EMULATOR_BYTES = 1_000_000


def _image_features(image: "Observed", layers: FeedForwardOption) -> int:
    per_pixel = {"impala": layers.impala_width * 0.6, "minatar": 16}.get(layers.torso)
    return int(math.prod(image.shape[1:]) * (per_pixel or (0.5 if is_large_image(image) else 16)))


def network_bytes(config: Task, spec: "EnvSpec", sizes: tuple[int, int]) -> int:
    """Stored frames exactly; weights, optimiser and activations as a generous estimate."""
    frames, batch_steps = sizes
    sizes_in = [(array.states or math.prod(array.shape)) for array in spec.arrays]
    inputs, layers = sum(sizes_in) * config.layers.stack(spec), config.layers
    features = sum(
        _image_features(array, layers)
        if array.observation == "image"
        else size * layers.stack(spec)
        for array, size in zip(spec.arrays, sizes_in, strict=True)
    )
    widths = [features, *config.layers.widths(spec), spec.actions]
    weights = 4 * sum(left * right for left, right in pairwise(widths))  # 4: as for an LSTM
    activations = (batch_steps + config.num_envs) * (inputs + 4 * sum(widths))
    activations *= 1 + 8 * layers.impala_width * (layers.torso == "impala")
    emulators = EMULATOR_BYTES * config.num_envs * (config.env.kind == "atari")
    return frames * (spec.frame.nbytes + LEDGER_BYTES) + 32 * weights + 16 * activations + emulators


def check_neural(config: Task, spec: "EnvSpec", algo: str) -> None:
    if config.steps is None:
        raise UserError(f"{algo} needs a budget: set steps=N.")
    sizes = config.layers.input_scale
    if sizes is not None and (spec.observation, spec.shape) != ("vector", (len(sizes),)):
        raise UserError(
            f"network.input_scale has {len(sizes)} entries, and this env's observations are "
            f"{spec.observation} of shape {spec.shape}. Give one for each entry, or null."
        )
    if (states := max(array.states or 0 for array in spec.arrays)) > MAX_ONE_HOT:
        raise UserError(
            f"This env has {states:,} states, and a network takes {MAX_ONE_HOT:,} "
            "at most. Use a tabular algo, or give the env vector observations."
        )


def check_replay(config: Task, spec: "EnvSpec") -> None:
    assert isinstance(config.buffer, ReplayOption)
    least = config.num_envs * 2 * (config.layers.history(spec) + config.buffer.n_step + 2)
    if config.buffer.capacity < least:
        raise UserError(
            f"buffer.capacity={config.buffer.capacity} is too small for {config.num_envs} envs "
            f"with their stacks and n-step windows. Raise it to {least} or more."
        )
