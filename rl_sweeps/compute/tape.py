"""The steps of a recorded call, and the plan that gives their temporary tensors little memory.

If each temporary kept a buffer of its own, a replay would sweep through far more memory than the
processor's cache holds. So a buffer is used again as soon as its last reader has run.
"""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_leaves, tree_map_only

CACHE_LINE = 64  # bytes, to which torch aligns its own buffers


def address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _View:
    """A tensor as it stands now, without a hold on its memory."""

    def __init__(self, tensor: Tensor) -> None:
        self.buffer, self._dtype = address(tensor), tensor.dtype
        self._layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        self.start = tensor.storage_offset() * tensor.itemsize
        reach = sum((size - 1) * step for size, step in zip(*self._layout[1:], strict=True))
        self.end = self.start + (reach + 1) * tensor.itemsize

    def overlaps(self, other: Any) -> bool:
        is_near = isinstance(other, _View) and other.buffer == self.buffer
        return is_near and other.start < self.end and self.start < other.end

    def of(self, storage: UntypedStorage) -> Tensor:
        return torch.empty(0, dtype=self._dtype).set_(storage, *self._layout)


@dataclass
class _Step:
    bind: Callable[..., Any]  # from the arguments to a call that repeats the step
    arguments: tuple[Any, ...]
    touched: set[int]  # buffers, by the addresses that they had
    changed: set[int]
    is_pure: bool  # It makes new tensors from its arguments, and does nothing else.
    home: _View | None = None  # for a copy whose source could be made in the target's place


class Bound(NamedTuple):
    call: Any
    spent: set[int]  # the addresses of the temporaries that no later step reads


class Tape:
    def __init__(self) -> None:
        self._steps: list[_Step] = []
        self._buffers: dict[int, UntypedStorage] = {}  # Held, so that no address comes twice.
        self._made: set[int] = set()

    def note_made(self, tensors: Iterable[Tensor]) -> None:
        self._made |= self._hold(tensors)

    def add(
        self,
        bind: Callable[..., Any],
        arguments: Any,
        changed: list[Tensor] | None = None,
        is_pure: bool = False,
    ) -> None:
        """Unless told otherwise, the step may change any of its arguments."""
        touched = self._hold(each for each in tree_leaves(arguments) if isinstance(each, Tensor))
        views = tree_map_only(Tensor, _View, arguments)
        buffers = touched if changed is None else self._hold(changed)
        self._steps.append(_Step(bind, views, touched, buffers, is_pure))

    def add_copy(
        self, bind: Callable[[Tensor, Tensor], Any], target: Tensor, source: Tensor
    ) -> None:
        self.add(bind, (target, source), [target])
        if _could_stand_in(target, source):
            self._steps[-1].home = _View(target)

    def _hold(self, tensors: Iterable[Tensor]) -> set[int]:
        storages = {address(tensor): tensor.untyped_storage() for tensor in tensors}
        self._buffers |= storages
        return set(storages) - {0}  # Empty tensors have no memory.

    def kernels(self) -> list[Bound]:
        steps = self._without_constants(self._steps)
        sizes = self._release_temporaries()
        steps = _without_unread(steps, set(sizes))
        steps = [step for step in steps if not self._moved_home(step, steps, sizes)]
        last_uses = {buffer: index for index, step in enumerate(steps) for buffer in step.touched}
        self._buffers |= _shared_buffers(steps, sizes, last_uses)
        return [
            self._bound(
                step, {each for each in step.touched & sizes.keys() if last_uses[each] == index}
            )
            for index, step in enumerate(steps)
        ]

    def _bound(self, step: _Step, spent: set[int]) -> Bound:
        buffers = self._buffers
        tensors = tree_map_only(_View, lambda view: view.of(buffers[view.buffer]), step.arguments)
        return Bound(step.bind(*tensors), {buffers[each].data_ptr() for each in spent})

    def _without_constants(self, steps: list[_Step]) -> list[_Step]:
        """What follows from no changing input keeps the value that it has now."""
        changing = set(self._buffers) - self._made
        changing = changing.union(*(step.changed for step in steps if not step.is_pure))
        needed = []
        for step in steps:
            if not step.is_pure or step.touched & changing:
                changing |= step.changed
                needed.append(step)
        self._made &= changing
        return needed

    def _moved_home(self, copy: _Step, steps: list[_Step], sizes: dict[int, int]) -> bool:
        """Spare a copy, such as a gradient's, by making the temporary where it is wanted."""
        if not (home := copy.home) or home.buffer in self._made:
            return False
        source = copy.arguments[1].buffer
        uses = [index for index, step in enumerate(steps) if source in step.touched]
        if source not in sizes or steps[uses[-1]] is not copy:
            return False
        meanwhile = [step for step in steps[uses[0] : uses[-1]] if home.buffer in step.touched]
        if any(map(home.overlaps, tree_leaves([step.arguments for step in meanwhile]))):
            return False
        self._buffers[source] = self._buffers[home.buffer][home.start : home.end]
        del sizes[source]
        return True

    def _release_temporaries(self) -> dict[int, int]:
        """The sizes of the buffers that the call made, and that nothing else has kept."""
        sizes = {}
        for buffer in self._made:
            size, held = self._buffers[buffer].nbytes(), weakref.ref(self._buffers[buffer])
            del self._buffers[buffer]
            if (kept := held()) is None:
                sizes[buffer] = size
            else:
                self._buffers[buffer] = kept
        return sizes


def _could_stand_in(target: Tensor, source: Tensor) -> bool:
    """Whether the source is a whole buffer, laid out and aligned as the target is."""
    is_whole = source.nbytes == source.untyped_storage().nbytes()
    layouts = [(each.dtype, each.shape, each.squeeze().stride()) for each in (target, source)]
    return is_whole and layouts[0] == layouts[1] and target.data_ptr() % CACHE_LINE == 0


def _without_unread(steps: list[_Step], temporaries: set[int]) -> list[_Step]:
    unread, needed = set(temporaries), []
    for step in reversed(steps):
        if not (step.is_pure and step.changed <= unread):
            unread -= step.touched
            needed.append(step)
    return needed[::-1]


def _shared_buffers(
    steps: list[_Step], sizes: dict[int, int], last_uses: dict[int, int]
) -> dict[int, UntypedStorage]:
    """Parts of one block. Each temporary takes the first gap that is free when it is made."""
    spans: dict[int, tuple[int, int]] = {}
    live: list[int] = []
    for index, step in enumerate(steps):
        live = [buffer for buffer in live if last_uses[buffer] >= index]
        for buffer in sorted((step.touched & sizes.keys()) - spans.keys(), key=sizes.__getitem__):
            start = 0
            for begin, end in sorted(spans[each] for each in live):
                if start + sizes[buffer] <= begin:
                    break
                start = end + -end % CACHE_LINE
            spans[buffer] = start, start + sizes[buffer]
            live.append(buffer)
    block = UntypedStorage(max((end for _, end in spans.values()), default=0))
    return {buffer: block[start:end] for buffer, (start, end) in spans.items()}
