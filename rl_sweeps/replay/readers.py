"""From sampled slots to batches. Tensors are [run, time, item]; a transition has one moment."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rl_sweeps.config.networks import RecurrentOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.replay.ledger import ACTION, AGE, AHEAD, DISCOUNT, RETURN, TARGET
from rl_sweeps.replay.store import Store


class Batch(NamedTuple):
    actions: Tensor
    returns: Tensor  # the discounted sum of up to n rewards
    discounts: Tensor  # of the value bootstrapped from: 0 after termination
    shares: Tensor  # of the batch's loss: they sum to 1, and padding has none
    now: Callable[[nn.Module], Tensor]  # a network's outputs where the actions were taken
    ahead: Callable[[nn.Module], Tensor]  # and where their returns stop
    priorities: Callable[[Tensor], Tensor]  # one for each item, from each step's error


class TransitionReader:
    def __init__(self, store: Store, stack: int, items: int, device: torch.device) -> None:
        self.items = items
        self._store = store
        self._stack = torch.arange(1 - stack, 1, device=device)
        self._share = torch.tensor(1 / items, device=device)

    def read(self, slots: Tensor) -> Batch:
        slots = slots[:, None]
        links, targets = self._store.links(slots), self._store.targets(slots)
        now = self._store.stacks(slots, self._stack)
        ahead = self._store.stacks(links[..., TARGET], self._stack)
        return Batch(
            actions=links[..., ACTION],
            returns=targets[..., RETURN],
            discounts=targets[..., DISCOUNT],
            shares=self._share,
            now=lambda network: network(now)[0],
            ahead=lambda network: network(ahead)[0],
            priorities=lambda errors: errors[:, 0],
        )


class SequenceReader:
    """A sequence starts at the sampled step, and is padded after its episode or the write head."""

    def __init__(
        self,
        store: Store,
        stack: int,
        items: int,
        device: torch.device,
        length: int,
        burn_in: int,
        n_step: int,
    ) -> None:
        self.items, self._length = items, length
        self._store, self._burn_in = store, burn_in
        self._stack = torch.arange(1 - stack, 1, device=device)
        self._offsets = torch.arange(-burn_in, length + n_step, device=device)[:, None]

    def read(self, slots: Tensor) -> Batch:
        store, burn_in, length = self._store, self._burn_in, self._length
        window = store.later(slots[:, None], self._offsets)
        warm_up, observations = store.stacks(window, self._stack).tensor_split([burn_in], dim=1)
        learned = window[:, burn_in : burn_in + length]
        links, targets = store.links(learned), store.targets(learned)
        mask = (links[..., AHEAD] > 0).float().cumprod(1)
        ends = self._offsets[burn_in : burn_in + length] + links[..., AHEAD]

        def remembered(network: nn.Module) -> Tensor | None:
            if not burn_in:
                return None
            keep = links[:, :1, :, AGE] + self._offsets[: burn_in + 1] > 0
            with torch.no_grad():
                return network(warm_up, None, keep[:, :-1])[1] * keep[:, -1, :, None]

        def ahead(network: nn.Module) -> Tensor:
            outputs = network(observations, remembered(network))[0]
            return outputs.gather(1, ends[..., None, None].expand(*ends.shape, *outputs.shape[3:]))

        def priorities(errors: Tensor) -> Tensor:
            """R2D2's mixture (Kapturowski et al. 2019)."""
            errors = errors * mask
            return 0.9 * errors.amax(1) + 0.1 * errors.sum(1) / mask.sum(1)

        return Batch(
            actions=links[..., ACTION],
            returns=targets[..., RETURN],
            discounts=targets[..., DISCOUNT],
            shares=mask / mask.sum((1, 2), keepdim=True),
            now=lambda network: network(observations[:, :length], remembered(network))[0],
            ahead=ahead,
            priorities=priorities,
        )


def build_reader(
    config: RunConfig, store: Store, batch_size: int, device: torch.device
) -> TransitionReader | SequenceReader:
    option, stack = config.layers, config.layers.stack(config.spec)
    if not isinstance(option, RecurrentOption):
        return TransitionReader(store, stack, batch_size, device)
    shape = option.sequence_length, option.burn_in, config.buffer.n_step
    return SequenceReader(store, stack, option.sequences_per_batch(batch_size), device, *shape)
