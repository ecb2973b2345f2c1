"""An algo's network, and the rules that turn its outputs into actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn

from rl_sweeps.agents.actor import Actor
from rl_sweeps.agents.q_losses import QLoss
from rl_sweeps.agents.update import legal_values
from rl_sweeps.compute.device import CPU, Hardware
from rl_sweeps.compute.separate import EachRun, only
from rl_sweeps.compute.streams import GlobalGenerators, Streams
from rl_sweeps.compute.weights import Weights
from rl_sweeps.errors import Unpackable
from rl_sweeps.exploration.base import Explorer
from rl_sweeps.exploration.scheduled import made_legal, sample_softmax, sometimes_random
from rl_sweeps.networks.blueprint import Blueprint
from rl_sweeps.networks.heads import ActorCriticHead
from rl_sweeps.networks.layers import LayerFactory, Linear
from rl_sweeps.networks.network import Network
from rl_sweeps.state import Stateful

Head = Callable[[Sequence[int], LayerFactory], nn.Module]  # from its widths
ILLEGAL_LOGIT = -1e9  # finite, so that its share of the entropy is 0 and not NaN


class Agent(Stateful, ABC):
    """Training and every evaluation each have their own, so that they share no random stream."""

    def __init__(
        self,
        blueprint: Blueprint,
        head: Head,
        streams: Streams,
        hardware: Hardware,
        exploring: Callable[[int, int, Streams], Linear] = Linear,
    ) -> None:
        self._blueprint, self._head, self._hardware = blueprint, head, hardware
        self._exploring = exploring
        self.streams = streams
        self.weights = self.new_weights()

    @property
    def network(self) -> Network:
        assert isinstance(self.weights.network, Network)
        return self.weights.network

    @abstractmethod
    def scores(self, outputs: Tensor, legal: Tensor | None) -> Tensor:
        """Action values or logits [..., action], from outputs [..., action, atom]."""

    @abstractmethod
    def state_values(self, outputs: Tensor, legal: Tensor | None) -> Tensor: ...

    @abstractmethod
    def explore(self, scores: Tensor) -> Tensor:
        """Training's actions [run, env]."""

    @abstractmethod
    def exploit(self, scores: Tensor) -> Tensor:
        """The learned policy's actions."""

    def new_network(self, seeds: Sequence[int], purpose: str = "") -> Network:
        """With no purpose, it has the weights that these seeds start from."""
        initial = Streams(seeds, f"weights{purpose}", CPU)
        generators = GlobalGenerators(seeds, f"global{purpose}", CPU)
        layers = LayerFactory(initial, self._exploring, generators=generators)
        return self._blueprint.build(layers, self._head, self._hardware)

    def new_weights(self) -> Weights:
        return Weights(self.new_network(self.streams.seeds), len(self.streams.seeds))

    def actor(self, envs: int, epsilon: float | None = None) -> Actor:
        """For training or, given its chance of a random action, for evaluation."""
        self.network.train(epsilon is None)
        choose = self.explore if epsilon is None else partial(self._evaluated, epsilon)
        return Actor(
            self._blueprint,
            self.network,
            partial(self._act, choose),
            envs,
            self._hardware,
            self.streams,
        )

    def _evaluated(self, epsilon: float, scores: Tensor) -> Tensor:
        return sometimes_random(self.exploit(scores), scores.shape[-1], epsilon, self.streams)

    def _act(
        self, choose: Callable[[Tensor], Tensor], outputs: Tensor, legal: Tensor | None
    ) -> Tensor:
        return made_legal(choose(self.scores(outputs, legal)), legal, self.streams)


class QAgent(Agent):
    def __init__(
        self,
        blueprint: Blueprint,
        head: Head,
        streams: Streams,
        hardware: Hardware,
        loss: QLoss,
        explorer: Explorer,
    ) -> None:
        self.loss, self.explorer = loss, explorer
        first = only(explorer, 0)
        own_layers = isinstance(explorer, EachRun) and type(first).linear is not Explorer.linear
        if own_layers and len(streams.seeds) > 1:
            raise Unpackable(f"{type(first).__name__} makes layers of its own")
        super().__init__(blueprint, head, streams, hardware, first.linear)

    def scores(self, outputs: Tensor, legal: Tensor | None) -> Tensor:
        return legal_values(self.loss.values(outputs), legal)

    def state_values(self, outputs: Tensor, legal: Tensor | None) -> Tensor:
        return self.scores(outputs, legal).amax(-1)

    def explore(self, scores: Tensor) -> Tensor:
        return self.explorer.choose(scores)

    def exploit(self, scores: Tensor) -> Tensor:
        return scores.argmax(-1)

    def exploration_metrics(self, run: int) -> dict[str, float]:
        if isinstance(self.explorer, EachRun):
            return self.explorer.only(run).metrics(only(self.network, run), 0)
        return self.explorer.metrics(self.network, run)


class PolicyAgent(Agent):
    """The policy is the distribution that was optimised, so evaluation samples from it too."""

    def __init__(self, blueprint: Blueprint, streams: Streams, hardware: Hardware) -> None:
        def head(widths: Sequence[int], layers: LayerFactory) -> nn.Module:
            return ActorCriticHead(widths, blueprint.spec.actions, layers)

        super().__init__(blueprint, head, streams, hardware)

    def scores(self, outputs: Tensor, legal: Tensor | None) -> Tensor:
        logits = outputs[..., :-1, 0]
        return logits if legal is None else logits.masked_fill(~legal, ILLEGAL_LOGIT)

    def state_values(self, outputs: Tensor, legal: Tensor | None) -> Tensor:
        return outputs[..., -1, 0]

    def explore(self, scores: Tensor) -> Tensor:
        return sample_softmax(scores, self.streams)

    def exploit(self, scores: Tensor) -> Tensor:
        return self.explore(scores)
