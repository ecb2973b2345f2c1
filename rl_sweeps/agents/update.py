"""One update's batch, and what the networks make of it: all that a seam's part sees."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from rl_sweeps.agents.q_losses import QLoss, of_action
from rl_sweeps.compute.separate import one_run, only
from rl_sweeps.compute.streams import Streams
from rl_sweeps.errors import UserError
from rl_sweeps.networks.network import Encoded, Network
from rl_sweeps.replay.readers import Batch


def legal_values(values: Tensor, legal: Tensor | None) -> Tensor:
    return values if legal is None else values.masked_fill(~legal, -torch.inf)


def _expect(what: str, tensor: Tensor, shape: torch.Size) -> Tensor:
    """Another shape would broadcast, and train on nonsense without a word."""
    if tensor.shape != shape:
        found = [len(tensor) // shape[0], *tensor.shape[1:]]
        raise UserError(f"{what} should have the shape {[1, *shape[1:]]}, and not {found}.")
    return tensor


@dataclass
class Prediction:
    """One network's answer. Tensors are [run, time, item, ...]."""

    outputs: Tensor  # [..., action, atom]
    features: Tensor  # [..., width], from the torso
    legal: Tensor | None  # [..., action], where the env masks actions
    loss: QLoss

    @cached_property
    def values(self) -> Tensor:
        """Q [..., action]. An illegal action's is minus infinity."""
        return legal_values(self.loss.values(self.outputs), self.legal)

    def of(self, actions: Tensor) -> Tensor:
        """The atoms [..., atom] of one action for each step."""
        return of_action(self.outputs, actions)

    def value_of(self, actions: Tensor) -> Tensor:
        return self.values.gather(-1, actions[..., None]).squeeze(-1)

    def under(self, policy: Tensor) -> Tensor:
        """The atoms [..., atom] of a mixture of actions, whose probabilities are [..., action]."""
        if self.legal is not None:
            policy = policy * self.legal
            policy = policy / policy.sum(-1, keepdim=True)
        return self.loss.mix(self.outputs, policy)

    def only(self, run: int) -> "Prediction":
        fields = self.outputs, self.features, self.legal, self.loss
        return Prediction(*(only(each, run) for each in fields))


class Learner(NamedTuple):
    """What stays the same from update to update."""

    online: Network
    target: Network
    loss: QLoss
    double: bool
    step: Tensor  # agent steps so far, refilled before each update
    streams: Streams
    gradients: Callable[[int], dict[str, Tensor]]


class Update:
    """Each network passes over `obs` and `next_obs` once, however many parts ask for that."""

    losses: Tensor  # of each step; like `errors`, there once the loss has been worked out
    errors: Tensor

    def __init__(self, batch: Batch, learner: Learner) -> None:
        self.obs, self.actions, self.next_obs = batch.obs, batch.actions, batch.next_obs
        self.returns, self.discounts, self.weights = batch.returns, batch.discounts, batch.weights
        self.step, self.streams = learner.step, learner.streams
        self._batch, self._learner = batch, learner
        self._passes: dict[tuple[Network, bool, bool], tuple[Encoded, Prediction]] = {}
        self._run: int | None = None  # set where a user's part sees its own run alone

    def online(self, frames: Tensor) -> Prediction:
        return self._predict(self._learner.online, frames, torch.is_grad_enabled())

    def target(self, frames: Tensor) -> Prediction:
        return self._predict(self._learner.target, frames, gradient=False)

    def selector(self, frames: Tensor) -> Prediction:
        """What picks the action to bootstrap from: the online network if `algo.double`."""
        if self._learner.double:
            return self._predict(self._learner.online, frames, gradient=False)
        return self._predict(
            self._learner.target, frames, False, anew=self._learner.loss.is_sampled
        )

    @property
    def network(self) -> Network:
        """The online network, as this run has it."""
        return one_run(self._learner.online, self._run or 0)

    @property
    def target_network(self) -> Network:
        return one_run(self._learner.target, self._run or 0)

    @property
    def gradients(self) -> dict[str, Tensor]:
        """For a metric: this update's, after clipping, by parameter."""
        return self._learner.gradients(self._run or 0)

    def check_bootstrap(self, returns: Tensor, q_next: Tensor, q: Tensor) -> None:
        _expect("A bootstrap's returns", returns, self.returns.shape)
        _expect("A bootstrap's next outputs", q_next, q.shape)
        if self._learner.double and (self._learner.online, True, False) not in self._passes:
            raise UserError(
                "algo.double has no effect, as this bootstrap never asks the online network about "
                "next_obs. Choose its action with `update.selector`, or leave Double out."
            )

    def note_losses(self, losses: Tensor, errors: Tensor) -> None:
        self.losses = _expect("A loss's losses", losses, self.returns.shape)
        self.errors = _expect("A loss's errors", errors, self.returns.shape).detach()

    def for_each_step(self, penalty: Tensor) -> Tensor:
        if penalty.shape == self.returns.shape[:1]:
            return penalty[:, None, None].expand_as(self.returns)
        return _expect("A penalty that is not one number", penalty, self.returns.shape)

    def mean(self, values: Tensor) -> Tensor:
        """For each run. Where there is a value for each step, padding is left out."""
        runs, values = len(self.returns), values.float()
        if values.shape[:3] != self.returns.shape:
            return values.reshape(runs, -1).mean(1)
        return (values.reshape(*self.returns.shape, -1).mean(-1) * self.weights).sum((1, 2))

    def only(self, run: int) -> Self:
        view = copy.copy(self)
        public: dict[str, Any] = {n: v for n, v in vars(self).items() if not n.startswith("_")}
        vars(view).update(only(public, run), _run=run)
        return view

    def _predict(
        self, network: Network, frames: Tensor, gradient: bool, anew: bool = False
    ) -> Prediction:
        with torch.set_grad_enabled(gradient):
            if frames is not self.obs and frames is not self.next_obs:  # such as augmented ones
                network = one_run(network, self._run or 0)
                return self._decode(network, network.encode(frames)[0], self._run)
            is_next = frames is self.next_obs
            key = network, is_next, gradient or (network, is_next, True) in self._passes
            if key not in self._passes:
                encoded = (self._batch.encode_next_obs if is_next else self._batch.encode_obs)(
                    network
                )
                if encoded.legal is not None and not is_next:  # Padding may hold any action.
                    legal = encoded.legal.scatter(-1, self._batch.actions[..., None], True)
                    encoded = encoded._replace(legal=legal)
                self._passes[key] = encoded, self._decode(network, encoded)
            encoded, prediction = self._passes[key]
            if anew:
                prediction = self._decode(network, encoded)
        return prediction if self._run is None else prediction.only(self._run)

    def _decode(self, network: Network, encoded: Encoded, run: int | None = None) -> Prediction:
        outputs = network.decode(encoded.hidden)
        loss = self._learner.loss if run is None else only(self._learner.loss, run)
        return Prediction(outputs, encoded.features, encoded.legal, loss)
