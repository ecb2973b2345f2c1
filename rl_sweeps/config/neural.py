"""What the neural algos share: their optimiser, their hardware, and the setup that they hand on."""

import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, field_validator

from rl_sweeps.config.algo import AlgoOption
from rl_sweeps.config.resources import check_neural, network_bytes
from rl_sweeps.config.task import Task
from rl_sweeps.errors import suggestion

if TYPE_CHECKING:
    from torch import nn

    from rl_sweeps.agents.agent import Agent
    from rl_sweeps.agents.neural_trainer import Setup
    from rl_sweeps.agents.q_losses import QLoss
    from rl_sweeps.compute.device import Hardware
    from rl_sweeps.compute.optimizers import Optimizer
    from rl_sweeps.compute.streams import Streams
    from rl_sweeps.compute.weights import Weights
    from rl_sweeps.envs.base import EnvSpec
    from rl_sweeps.networks.layers import LayerFactory
    from rl_sweeps.trainer import Policy

OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "rmsprop": "CentredRMSProp"}
MOST_IN_A_PACK = 8


class NeuralOption(AlgoOption):
    USES_GPU = True
    UNUSED: ClassVar[tuple[str, ...]] = ("episodes",)

    lr: float = Field(default=2.5e-4, gt=0)
    """The learning rate."""
    final_lr_fraction: float = Field(default=1.0, ge=0, le=1)
    """The rate falls linearly to this share of `lr` at the last step."""
    optimizer: str = "adam"
    """`adam`, `adamw`, the Nature DQN's `rmsprop`, or a class such as `torch.optim:RAdam`."""
    optimizer_eps: float = Field(default=1e-8, gt=0)
    """The optimiser's epsilon."""
    optimizer_kwargs: dict[str, Any] = Field(default_factory=dict)
    """More arguments for an optimiser that is named by its class."""
    weight_decay: float | None = Field(default=None, ge=0)
    """null is the optimiser's own default: 0.01 for `adamw`, and none for `adam` and `rmsprop`."""
    max_grad_norm: float | None = Field(default=None, gt=0)
    """Clip each run's gradient to this norm."""
    clip_rewards: bool = False
    """Learn from rewards clipped to [-1, 1]. Reported scores are always raw."""

    @field_validator("optimizer")
    @classmethod
    def _is_an_optimizer(cls, name: str) -> str:
        if name.lower() in OPTIMIZERS:
            return name.lower()
        if "." not in name and ":" not in name:
            raise ValueError(f"it is no `module:Class`. {suggestion(name, OPTIMIZERS)[:-1]}")
        from torch.optim import Optimizer

        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"it cannot be imported ({error})") from error
        if not (isinstance(found, type) and issubclass(found, Optimizer)):
            raise ValueError("it should be a subclass of torch.optim.Optimizer")
        return name if ":" in name else ":".join(name.rsplit(".", 1))

    def needs(self) -> dict[str, str]:
        needs = {"layers": f"{self.name} trains a neural network, not a table"}
        if self.optimizer_kwargs and self.optimizer in OPTIMIZERS:
            needs["optimizer class"] = (
                f"algo.optimizer={self.optimizer} takes no optimizer_kwargs: name a class, such as "
                "torch.optim:Adam"
            )
        return needs

    def provides(self) -> set[str]:
        return {"gradients"}

    def follows_budget(self) -> bool:
        return self.final_lr_fraction != 1

    def own_classes(self) -> list[type]:
        named = [] if self.optimizer in OPTIMIZERS else [pkgutil.resolve_name(self.optimizer)]
        return super().own_classes() + [c for c in named if not c.__module__.startswith("torch.")]

    def check(self, config: Task, spec: "EnvSpec") -> None:
        check_neural(config, spec, self.name)

    def memory_bytes(self, config: Task, spec: "EnvSpec") -> int:
        return network_bytes(config, spec, self.steps_in_memory(config, spec))

    @abstractmethod
    def steps_in_memory(self, config: Task, spec: "EnvSpec") -> tuple[int, int]:
        """How many frames a run stores, and how many steps go through the network at once."""

    def max_pack(self, config: Task, spec: "EnvSpec") -> int:
        return MOST_IN_A_PACK if config.env.packable() and not config.has_large_images else 1

    @abstractmethod
    def build_agent(self, config: Task, streams: "Streams", hardware: "Hardware") -> "Agent": ...

    def build_optimizer(self, weights: "Weights") -> "Optimizer":
        from rl_sweeps.compute import optimizers

        descent = optimizers.Descent(
            self.lr,
            self.final_lr_fraction,
            self.optimizer_eps,
            self.weight_decay,
            self.max_grad_norm,
        )
        if self.optimizer in OPTIMIZERS:
            return getattr(optimizers, OPTIMIZERS[self.optimizer])(weights, descent)
        kind = pkgutil.resolve_name(self.optimizer)
        return optimizers.TorchOptimizer(weights, descent, kind, self.optimizer_kwargs)

    def hardware(self, config: Task, threads: int) -> "Hardware":
        from rl_sweeps.compute.device import Hardware, choose_device, has_native_bf16

        device = choose_device(config.device if self.USES_GPU and config.wants_gpu else "cpu")
        # On a CPU, the fp32 kernels that skip zeros beat bf16 wherever they apply.
        gains = config.has_large_images and (
            device.type != "cpu" or config.layers.torso == "impala"
        )
        bf16 = config.precision == "bf16" or (
            config.precision == "auto" and gains and has_native_bf16(device)
        )
        # Small matrices gain nothing from threads, and one thread rounds the same everywhere.
        threads = threads if config.has_large_images else 1
        capture = config.capture and all(part.CAPTURABLE for part in (self, *config.parts))
        return Hardware(device, bf16, capture, threads)

    def setup(self, config: Task, seeds: Sequence[int], threads: int) -> "Setup":
        from rl_sweeps.agents.neural_trainer import Setup
        from rl_sweeps.compute.streams import Streams

        hardware = self.hardware(config, threads)
        return Setup(
            seeds=seeds,
            spec=config.spec,
            hardware=hardware,
            budget=config.budget,
            horizon=config.horizon,
            num_envs=config.num_envs,
            eval_epsilon=config.eval.epsilon,
            make_envs=partial(config.env.build, threads=threads),
            make_agent=lambda purpose: self.build_agent(
                config, Streams(seeds, purpose, hardware.device), hardware
            ),
            make_optimizer=self.build_optimizer,
            users_classes=[cls for part in (self, *config.parts) for cls in part.own_classes()],
        )

    def load_policy(self, config: Task, path: Path) -> "Policy":
        from rl_sweeps.agents.policy import NeuralPolicy
        from rl_sweeps.compute.device import CPU, Hardware
        from rl_sweeps.compute.streams import Streams

        agent = self.build_agent(config, Streams([config.seed], "policy", CPU), Hardware())
        stack = config.layers.stack(config.spec)
        return NeuralPolicy(agent, path, config.spec, stack, config.eval.epsilon)


class ValueOption(NeuralOption):
    """An algo that acts on learned action values."""

    @abstractmethod
    def build_loss(self) -> "QLoss": ...

    def needs(self) -> dict[str, str]:
        reason = f"{self.name} has to explore: choose an exploration other than none"
        return super().needs() | {"exploration": reason}

    def provides(self) -> set[str]:
        return super().provides() | {"action values"}

    def build_head(
        self,
        head: "Callable[[int], nn.Module]",
        atoms: int,
        width: int,
        layers: "LayerFactory",
        streams: "Streams",
    ) -> "nn.Module":
        """`head` makes the network option's, with so many atoms for each action."""
        return head(atoms)

    def build_agent(self, config: Task, streams: "Streams", hardware: "Hardware") -> "Agent":
        from rl_sweeps.agents.agent import QAgent
        from rl_sweeps.compute.separate import for_pack
        from rl_sweeps.exploration.base import ExplorerContext

        context = ExplorerContext(streams, config.horizon, config.spec.actions)
        loss = for_pack(lambda _: self.build_loss(), context)
        explorer = for_pack(config.exploration.build, context)

        def head(widths: Sequence[int], layers: "LayerFactory") -> "nn.Module":
            plain = partial(config.layers.head_for_pack, widths, config.spec.actions, layers)
            return self.build_head(plain, loss.atoms, widths[0], layers, streams)

        return QAgent(config.layers.blueprint(config.spec), head, streams, hardware, loss, explorer)
