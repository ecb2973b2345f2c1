"""From sampled slots to batches. Tensors are [run, time, item]; a transition has one moment."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rl_sweeps.networks.network import Encoded, Network
from rl_sweeps.replay.ledger import ACTION, AGE, AHEAD, DISCOUNT, RETURN, TARGET
from rl_sweeps.replay.store import Store


class Batch(NamedTuple):
    obs: Tensor  # the stacked frames where the actions were taken
    actions: Tensor
    returns: Tensor  # the discounted sum of up to n rewards
    discounts: Tensor  # of the value bootstrapped from: 0 after termination
    next_obs: Tensor  # where the returns stop
    weights: Tensor  # of each step in a mean over the batch: they sum to 1, and padding has none
    encode_obs: Callable[[Network], Encoded]
    encode_next_obs: Callable[[Network], Encoded]
    priorities: Callable[[Tensor], Tensor]  # one for each item, from each step's error


class TransitionReader:
    def __init__(self, items: int, stack: int, device: torch.device) -> None:
        self.items = items
        self._stack = torch.arange(1 - stack, 1, device=device)
        self._weight = torch.tensor(1 / items, device=device)

    def read(self, store: Store, slots: Tensor) -> Batch:
        slots = slots[:, None]
        links, targets = store.links(slots), store.targets(slots)
        obs, next_obs = (store.stacks(each, self._stack) for each in (slots, links[..., TARGET]))
        return Batch(
            obs=obs,
            actions=links[..., ACTION],
            returns=targets[..., RETURN],
            discounts=targets[..., DISCOUNT],
            next_obs=next_obs,
            weights=self._weight,
            encode_obs=lambda network: network.encode(obs)[0],
            encode_next_obs=lambda network: network.encode(next_obs)[0],
            priorities=lambda errors: errors[:, 0],
        )


class SequenceReader:
    """A sequence starts at the sampled step, and is padded after its episode or the write head."""

    def __init__(
        self, items: int, stack: int, device: torch.device, length: int, burn_in: int, n_step: int
    ) -> None:
        self.items, self._length, self._burn_in = items, length, burn_in
        self._stack = torch.arange(1 - stack, 1, device=device)
        self._offsets = torch.arange(-burn_in, length + n_step, device=device)[:, None]

    def read(self, store: Store, slots: Tensor) -> Batch:
        burn_in, length = self._burn_in, self._length
        window = store.later(slots[:, None], self._offsets)
        warm_up, frames = store.stacks(window, self._stack).tensor_split([burn_in], dim=1)
        learned = window[:, burn_in : burn_in + length]
        links, targets = store.links(learned), store.targets(learned)
        mask = (links[..., AHEAD] > 0).float().cumprod(1)
        ends = self._offsets[burn_in : burn_in + length] + links[..., AHEAD]

        def remembered(network: Network) -> Tensor | None:
            if not burn_in:
                return None
            keep = links[:, :1, :, AGE] + self._offsets[: burn_in + 1] > 0
            with torch.no_grad():
                memory = network.encode(warm_up, None, keep[:, :-1])[1]
            return memory if memory is None else memory * keep[:, -1, :, None]

        def at_ends(values: Tensor) -> Tensor:
            return values.gather(1, ends[..., None].expand(*ends.shape, values.shape[3]))

        def encode_next_obs(network: Network) -> Encoded:
            features, hidden, legal = network.encode(frames, remembered(network))[0]
            return Encoded(
                at_ends(features), at_ends(hidden), legal if legal is None else at_ends(legal)
            )

        def priorities(errors: Tensor) -> Tensor:
            """R2D2's mixture (Kapturowski et al. 2019)."""
            errors = errors * mask
            return 0.9 * errors.amax(1) + 0.1 * errors.sum(1) / mask.sum(1)

        obs = frames[:, :length]
        return Batch(
            obs=obs,
            actions=links[..., ACTION],
            returns=targets[..., RETURN],
            discounts=targets[..., DISCOUNT],
            next_obs=store.stacks(links[..., TARGET], self._stack),
            weights=mask / mask.sum((1, 2), keepdim=True),
            encode_obs=lambda network: network.encode(obs, remembered(network))[0],
            encode_next_obs=encode_next_obs,
            priorities=priorities,
        )


Reader = TransitionReader | SequenceReader
