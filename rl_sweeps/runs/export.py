"""A saved policy as a model file that needs nothing of this package."""

import io
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.compute.layers import plain_torch
from rl_sweeps.envs.codec import MASK
from rl_sweeps.envs.spaces import ARRAYS, Leaf, Part, choices
from rl_sweeps.errors import UserError
from rl_sweeps.runs.folder import RunFolder, atomic_file
from rl_sweeps.runs.playback import load_policy
from rl_sweeps.runs.policy import SavedPolicy
from rl_sweeps.tabular.policy import TablePolicy

EXAMPLE_ENVS = 3  # Torch would take a batch of 1 to be always 1.


def _example(leaf: Leaf) -> np.ndarray:
    space = leaf.space
    if isinstance(space, ARRAYS):
        return np.zeros((EXAMPLE_ENVS, *space.shape), space.dtype)
    if not (starts := [start for start, _ in choices(space)]):
        raise UserError(f"No tensor can hold {space}. Wrap the env so that it gives a Box.")
    shape = len(starts) if space.shape is None else space.shape
    return np.stack([np.reshape(starts, shape)] * EXAMPLE_ENVS)


def _offsets(space: Any, values: Tensor) -> list[tuple[Tensor, int]]:
    """Each discrete entry counted from 0, and how many choices it has."""
    entries = values.reshape(values.shape[0], -1).unbind(1)
    return [(e - start, count) for e, (start, count) in zip(entries, choices(space), strict=True)]


def _encode(part: Part, values: list[Tensor]) -> Tensor:
    """What `envs.writers` does to one observation, as tensor operations on a batch."""
    if part.observation == "discrete":
        index: Any = 0
        for offset, count in _offsets(part.leaves[0].space, values[0]):
            index = index * count + offset
        return index
    pieces = []
    for leaf, value in zip(part.leaves, values, strict=True):
        if isinstance(leaf.space, ARRAYS):
            pieces.append((value.movedim(-1, -3) if part.channels_last else value).flatten())
        else:
            pieces += [at[:, None] == torch.arange(n) for at, n in _offsets(leaf.space, value)]
    rows = [
        piece.to(getattr(torch, part.dtype)).reshape(values[0].shape[0], -1) for piece in pieces
    ]
    return torch.cat(rows, dim=1).reshape(-1, *part.shape)


def _as_array(action: Any) -> np.ndarray:
    """A Dict's or a Tuple's entries are laid side by side."""
    if not isinstance(action, dict | tuple):
        return np.asarray(action, np.int64)
    entries = action.values() if isinstance(action, dict) else action
    return np.concatenate([_as_array(entry).ravel() for entry in entries])


class Table(nn.Module):
    def __init__(self, values: np.ndarray) -> None:
        super().__init__()
        self.table = nn.Buffer(torch.tensor(values))

    def forward(self, states: Tensor) -> list[Tensor]:
        return [self.table[states]]


class Standalone(nn.Module):
    """From observations, any mask and any memory, to actions, values and the next memory."""

    def __init__(self, policy: SavedPolicy) -> None:
        super().__init__()
        learned, codec = policy.learned, policy.codec
        self.learned: Any = Table(learned.values) if isinstance(learned, TablePolicy) else learned
        self.actions = nn.Buffer(torch.tensor(np.stack([*map(_as_array, policy.actions)])))
        self._parts, self._masked = codec.parts, codec.masked
        memory = learned.blank_memory(EXAMPLE_ENVS)
        leaves = [leaf for part in codec.parts for leaf in part.leaves]
        examples = {f"observation.{leaf.name}".rstrip("."): _example(leaf) for leaf in leaves}
        if codec.masked:
            examples[MASK] = np.ones((EXAMPLE_ENVS, codec.action.count), bool)
        self.examples = examples | memory
        self.output_names = ["action", "values", *(f"next_{name}" for name in memory)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = iter(inputs)
        arrays = [_encode(part, [next(given) for _ in part.leaves]) for part in self._parts]
        legal = next(given) if self._masked else None
        values, *memory = self.learned(*arrays, *given)
        if legal is not None:
            values = values.masked_fill(~legal, -torch.inf)
        return self.actions[values.argmax(-1)], values, *memory


def _serialised(model: Standalone, suffix: str) -> bytes:
    inputs = tuple(map(torch.tensor, model.examples.values()))
    shapes = {"inputs": ({0: torch.export.Dim("env")},) * len(inputs)}
    program = torch.export.export(model, inputs, dynamic_shapes=shapes)
    if suffix == ".pt2":
        torch.export.save(program, file := io.BytesIO())
        return file.getvalue()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns of absent torchvision.
    names: Any = {"input_names": list(model.examples), "output_names": model.output_names}
    converted = torch.onnx.export(program, dynamic_shapes=shapes, verbose=False, **names)
    assert converted is not None
    return converted.model_proto.SerializeToString()


def export(folder: RunFolder, path: Path) -> str:
    """Write the greedy policy, and return a description of the model's inputs and outputs."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise UserError(f"Cannot export to {path}: end the name with .onnx or .pt2.")
    if suffix == ".onnx" and not find_spec("onnxscript"):
        raise UserError("ONNX needs two more packages: pip install 'rl-sweeps[export]'")
    model = Standalone(load_policy(folder, greedy=True)).eval().requires_grad_(False)
    for parameter in model.parameters():  # They are views of one flat tensor.
        parameter.data = parameter.data.clone()
    try:
        with plain_torch(), warnings.catch_warnings(action="ignore"):  # about torch's internals
            contents = _serialised(model, suffix)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0]}"
        raise UserError(
            f"Torch cannot export this network. A part of your own must use tensor operations "
            f"alone, and must not branch on a tensor's values or on the batch's size. {cause}"
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        file.write(contents)
    inputs = [
        f"{name} {array.dtype}[{', '.join(['env', *map(str, array.shape[1:])])}]"
        for name, array in model.examples.items()
    ]
    return f"Model: {path}\nInputs: {', '.join(inputs)}\nOutputs: {', '.join(model.output_names)}"
