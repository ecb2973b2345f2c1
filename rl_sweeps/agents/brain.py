"""An algo's network, and the rules that turn its outputs into actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from rl_sweeps.agents.actor import Actor
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams
from rl_sweeps.compute.weights import Weights
from rl_sweeps.config.algos import QOption
from rl_sweeps.config.run import RunConfig
from rl_sweeps.exploration.base import ExplorerContext
from rl_sweeps.exploration.scheduled import sample_softmax, sometimes_random
from rl_sweeps.networks.heads import ActorCriticHead
from rl_sweeps.networks.layers import LayerFactory
from rl_sweeps.networks.network import Network
from rl_sweeps.state import Stateful


class Brain(Stateful, ABC):
    """Training and every evaluation each have their own, so that they share no random stream."""

    def __init__(
        self, config: RunConfig, seeds: Sequence[int], purpose: str, hardware: Hardware
    ) -> None:
        self._config, self._seeds, self._hardware = config, seeds, hardware
        self.streams = Streams(seeds, purpose, hardware.device)
        self._prepare()
        self.weights = self.new_weights()

    def _prepare(self) -> None:
        """Build what the network's layers depend on."""

    @abstractmethod
    def _network(self, initial: Streams) -> Network: ...

    @abstractmethod
    def explore(self, outputs: Tensor) -> Tensor:
        """Training's actions, from outputs [run, env, action, atom]."""

    @abstractmethod
    def exploit(self, outputs: Tensor) -> Tensor:
        """The learned policy's actions."""

    def new_weights(self) -> Weights:
        initial = Streams(self._seeds, "weights", torch.device("cpu"))
        return Weights(self._network(initial), len(self._seeds))

    def actor(self, envs: int, *, training: bool) -> Actor:
        network = self.weights.network.train(training)
        assert isinstance(network, Network)
        choose = self.explore if training else self._evaluated
        return Actor(self._config, network, choose, envs, self._hardware, self.streams)

    def _evaluated(self, outputs: Tensor) -> Tensor:
        actions, epsilon = self.exploit(outputs), self._config.eval.epsilon
        return sometimes_random(actions, self._config.spec.actions, epsilon, self.streams)


class QBrain(Brain):
    def _prepare(self) -> None:
        config = self._config
        assert isinstance(config.algo, QOption)
        self.loss = config.algo.build_loss()
        context = ExplorerContext(self.streams, config.budget, config.spec.actions)
        self.explorer = config.exploration.build(context)

    def _network(self, initial: Streams) -> Network:
        config, layers = self._config, LayerFactory(initial, self.explorer.linear)
        return Network(config.layers, config.spec, layers, self._hardware, self.loss.atoms)

    def explore(self, outputs: Tensor) -> Tensor:
        return self.explorer.choose(self.loss.values(outputs))

    def exploit(self, outputs: Tensor) -> Tensor:
        return self.loss.values(outputs).argmax(-1)


class PolicyBrain(Brain):
    """The policy is the distribution that was optimised, so evaluation samples from it too."""

    def _network(self, initial: Streams) -> Network:
        config, layers = self._config, LayerFactory(initial)
        return Network(config.layers, config.spec, layers, self._hardware, head=ActorCriticHead)

    def explore(self, outputs: Tensor) -> Tensor:
        return sample_softmax(outputs[..., :-1, 0], self.streams)

    def exploit(self, outputs: Tensor) -> Tensor:
        return self.explore(outputs)
