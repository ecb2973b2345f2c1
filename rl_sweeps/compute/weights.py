"""A network's parameters as one tensor [run, parameter], and by their stored names."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from rl_sweeps.compute.separate import Separate
from rl_sweeps.errors import Unpackable, UserError
from rl_sweeps.state import State, Stateful, stored_name

# Each run's row starts on a vector boundary, so no run is rounded differently by a scalar tail.
ALIGNMENT = 64


class _Entry(NamedTuple):
    """A parameter or a buffer. It is looked up each time, since a module may replace a buffer."""

    name: str
    holder: dict[str, Any]
    key: str
    run: int | None  # None where the first axis is the run
    is_saved: bool

    @property
    def tensor(self) -> Tensor:
        return self.holder[self.key]

    def share(self, tensor: Tensor, run: int) -> Tensor:
        return tensor if self.run is not None else tensor[run : run + 1]


def _entries(module: nn.Module, run: int, prefix: str = "", own: bool = False) -> Iterator[_Entry]:
    if isinstance(module, Separate):
        yield from _entries(module.runs[run], run, prefix, own=True)
        return
    for holder in (module._parameters, module._buffers):
        for key in (key for key, value in holder.items() if value is not None):
            is_saved = key not in module._non_persistent_buffers_set
            name = f"{prefix}{stored_name(module, key)}"
            yield _Entry(name, holder, key, run if own else None, is_saved)
    for key, child in module._modules.items():
        if child is not None:
            yield from _entries(child, run, f"{prefix}{stored_name(module, key)}.", own)


class _WeightedSum(torch.autograd.Function):
    """Only its gradient is worked out. Handing `grad` the shares would make it import sympy."""

    @staticmethod
    def forward(context: Any, losses: Tensor, shares: Tensor) -> Tensor:
        context.shares = shares.expand_as(losses)
        return losses.new_empty(())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor, None]:
        return context.shares, None


class Weights(Stateful):
    """Re-points the parameters into `flat`: optimising, clipping or copying is then one kernel."""

    def __init__(self, network: nn.Module, runs: int) -> None:
        self.network = network
        self._entries = [list(_entries(network, run)) for run in range(runs)]
        self._starts: dict[str, int] = {}
        self._trained: list[_Entry] = []
        layouts = [self._place(entries, run) for run, entries in enumerate(self._entries)]
        if any(layout != layouts[0] for layout in layouts):
            raise Unpackable("their networks differ in shape")
        self._parameters = [entry.tensor for entry in self._trained]
        self._untrained = [
            entry
            for run, entries in enumerate(self._entries)
            for entry in entries
            if not entry.tensor.requires_grad and (entry.run is not None or run == 0)
        ]
        size = -(-sum(size for _, size in layouts[0]) // ALIGNMENT) * ALIGNMENT
        flat = torch.zeros(runs, size, device=self._parameters[0].device)
        for view, value in zip(self.views(flat), self._parameters, strict=True):
            view.copy_(value.detach())
        self.adopt(flat)

    def _place(self, entries: list[_Entry], run: int) -> list[tuple[str, int]]:
        start, layout, seen = 0, [], set()
        for entry in entries:
            if entry.tensor.requires_grad and id(entry.tensor) not in seen:  # Weights may be tied.
                seen.add(id(entry.tensor))
                layout.append((entry.name, entry.share(entry.tensor, run).numel()))
                self._starts[entry.name], start = start, start + layout[-1][1]
                self._trained += [entry] * (entry.run is not None or run == 0)
        return layout

    def adopt(self, flat: Tensor) -> None:
        """Keep the parameters in this tensor from now on."""
        self.flat = flat
        for view, value in zip(self.views(flat), self._parameters, strict=True):
            value.data = view

    def views(self, flat: Tensor) -> list[Tensor]:
        """A tensor like `flat`, seen as the parameters' shapes and memory formats."""
        views = []
        for entry, value in zip(self._trained, self._parameters, strict=True):
            strides = value.stride()
            if entry.run is None:
                strides = (flat.stride(0), *strides[1:])
            first = flat[entry.run or 0, self._starts[entry.name] :]
            views.append(first.as_strided(value.shape, strides))
        return views

    def by_name(self, flat: Tensor, run: int) -> dict[str, Tensor]:
        """One run's row of a tensor like `flat`, as a live view for each trained parameter."""
        return {
            entry.name: entry.share(view, run)
            for entry, view in zip(self._trained, self.views(flat), strict=True)
            if entry.run in (None, run)
        }

    def named(self, run: int) -> dict[str, Tensor]:
        """One run's parameters and buffers, as live views."""
        entries = (entry for entry in self._entries[run] if entry.is_saved)
        return {entry.name: entry.share(entry.tensor.detach(), run) for entry in entries}

    def only(self, run: int) -> "RunWeights":
        return RunWeights(self, run)

    def differentiate(self, losses: Tensor, shares: Tensor) -> tuple[Tensor, ...]:
        """The gradient of the sum of `losses * shares`, for each parameter."""
        home = self.flat.untyped_storage().data_ptr()
        if any(each.untyped_storage().data_ptr() != home for each in self._parameters):
            raise UserError(
                "A parameter's `.data` was replaced, which the optimiser would miss. "
                "Change its values in place, as with `parameter.data.copy_(new)`."
            )
        total = _WeightedSum.apply(losses, shares)
        return torch.autograd.grad(total, self._parameters, materialize_grads=True)

    def copy_from(self, other: Self) -> None:
        self.flat.copy_(other.flat)
        self.copy_untrained_from(other)

    def copy_untrained_from(self, other: Self) -> None:
        """Frozen parameters, and buffers such as running means."""
        for mine, theirs in zip(self._untrained, other._untrained, strict=True):
            mine.tensor.copy_(theirs.tensor)

    def arrays(self, run: int) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy().copy() for name, value in self.named(run).items()}

    def load(self, arrays: Mapping[str, np.ndarray], run: int) -> list[str]:
        """Take what fits of a saved policy, and return the names of the rest."""
        live = self.named(run)
        fitting = [
            name for name in live if name in arrays and arrays[name].shape == live[name].shape
        ]
        for name in fitting:
            live[name].copy_(torch.from_numpy(arrays[name]))
        return [name for name in {**live, **arrays} if name not in fitting]

    def diverged(self) -> list[int]:
        return self.flat.sum(1).isfinite().logical_not().nonzero().flatten().tolist()

    def state_dict(self, run: int) -> State:
        return {name: value[None] for name, value in self.named(run).items()}

    def load_state_dict(self, run: int, state: State) -> None:
        for name, value in self.state_dict(run).items():
            if name in state and state[name].shape != value.shape:
                raise UserError(f"The checkpoint's {name} has another shape than this code's.")


class RunWeights:
    """One run's weights, as a user's part sees them. Every tensor is live."""

    def __init__(self, pack: Weights, run: int) -> None:
        self._pack, self._run = pack, run
        self.flat = pack.flat[run : run + 1]
        self.parameters = pack.by_name(pack.flat, run)

    def write_back(self) -> None:
        """A part may have assigned new tensors in place of the live ones."""
        live = RunWeights(self._pack, self._run)
        given = self.parameters | {"": self.flat}
        for name, tensor in (live.parameters | {"": live.flat}).items():
            if given[name].data_ptr() != tensor.data_ptr():
                tensor.copy_(given[name])


class Moment(Stateful):
    """A number for each parameter, held like the weights and stored by their names."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self.flat = torch.zeros_like(weights.flat)

    def by_name(self, run: int) -> dict[str, Tensor]:
        return self._weights.by_name(self.flat, run)

    def state_dict(self, run: int) -> State:
        return {name: value[None] for name, value in self.by_name(run).items()}
