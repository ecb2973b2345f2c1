"""Parts as users write them, sound and unsound."""

import itertools
import random

import gymnasium
import numpy as np
import torch
from torch import nn

from rl_sweeps.agents.q_losses import TDLoss
from rl_sweeps.agents.seams import Bootstrap, Hook, Metric, Penalty, TargetUpdate
from rl_sweeps.config.algos import QOption
from rl_sweeps.config.explorations import ExplorationOption
from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.exploration.base import Explorer

CALLS, SEEN = 0, []


class Shifted(Bootstrap):
    """Adds to the returns a number that comes about in one of many ways."""

    tally = 0

    def __init__(self, how: str = "constant"):
        self._how, self._calls = how, 0
        self._count = itertools.count() if how == "iterator" else None
        self._generator, self._mean = np.random.default_rng(0), torch.zeros(1)
        self.calls, self.total = 0, torch.zeros(1)

    def __call__(self, update):
        returns, q_next = super().__call__(update)
        return returns + getattr(self, self._how)(update), q_next

    def constant(self, update):
        return 0.5

    def tensor_counter(self, update):
        return self.total.add_(0.1)

    def fresh_tensor(self, update):
        return torch.tensor(0.1).add_(update.returns.mean())

    def own_stream(self, update):
        return update.streams.uniform(1, 1)

    def tensor_branch(self, update):
        return torch.where(update.step > 150, 1.0, 0.0)

    def whole_mean(self, update):
        return update.target(update.obs).values.mean()

    def torch_draw(self, update):
        return torch.rand(())

    def public_counter(self, update):
        self.calls += 1
        return self.calls / 10

    def private_counter(self, update):
        self._calls += 1
        return float(self._calls > 6)

    def rebound_tensor(self, update):
        self._mean = 0.5 * self._mean + update.returns.mean()
        return self._mean

    def late_attribute(self, update):
        self.late = getattr(self, "late", 0.0) + 0.1
        return self.late

    def class_counter(self, update):
        Shifted.tally += 1
        return Shifted.tally / 10

    def module_counter(self, update):
        return _counted() / 10

    def module_list(self, update):
        SEEN.append(1)
        return len(SEEN) / 10

    def iterator(self, update):
        return next(self._count) / 10

    def python_draw(self, update):
        return random.random()

    def numpy_draw(self, update):
        return np.random.rand()

    def own_generator(self, update):
        return self._generator.random()

    def item(self, update):
        return update.target(update.obs).values.mean().item()

    def tolist(self, update):
        return update.target(update.obs).values.flatten().tolist()[0]

    def to_numpy(self, update):
        return float(update.target(update.obs).values.cpu().numpy().mean())

    def step_branch(self, update):
        return 1.0 if update.step > 150 else 0.0


def _counted():
    global CALLS
    CALLS += 1
    return CALLS


def forget():
    """As a new process would find this module."""
    global CALLS
    CALLS = Shifted.tally = 0
    SEEN.clear()


class LateRandom(Explorer):
    """Its branch is taken long after any recording or trial."""

    is_late = False

    def schedule(self, env_steps):
        if env_steps > 150:
            self.is_late = True

    def choose(self, values):
        return values.argmin(-1) if self.is_late else values.argmax(-1)


class LateRandomOption(ExplorationOption):
    def build(self, context):
        return LateRandom(context)


class Counting(nn.Module):
    calls = 0

    def forward(self, features):
        self.calls += 1
        return features * (1 + self.calls / 100)


class Centred(nn.Module):
    def forward(self, features):
        return features - features.mean()


class OverItems(nn.BatchNorm1d):
    def forward(self, features):
        return super().forward(features[0])[None]


class Torso(FeedForwardOption):
    extra: str = "Identity"
    width: int = 9
    frozen: bool = False

    def build_torso(self, spec, layers):
        first = nn.Linear(spec.shape[0], self.width).requires_grad_(not self.frozen)
        extras = {
            "Identity": nn.Identity,
            "Dropout": nn.Dropout,
            "Counting": Counting,
            "Centred": Centred,
            "BatchNorm": lambda: OverItems(self.width),
        }
        return nn.Sequential(nn.Flatten(2), first, extras[self.extra](), nn.ReLU())


class Head(FeedForwardOption):
    def build_head(self, widths, actions, atoms, layers):
        output = nn.Linear(widths[0], actions * atoms)
        return nn.Sequential(nn.Tanh(), output, nn.Unflatten(-1, (actions, atoms)))


class Conservative(Penalty):
    def __init__(self, weight: float = 1.0):
        self._weight = weight

    def __call__(self, update):
        q = update.online(update.obs)
        return self._weight * (q.values.logsumexp(-1) - q.value_of(update.actions))


class Smooth(Penalty):
    """Passes frames of its own through the network, and looks at the weights."""

    def __call__(self, update):
        moved = update.online(update.obs + 0.01).values - update.online(update.obs).values
        return moved.square().mean() + update.network.head.output.weight.square().sum()


class HeadOnly(TargetUpdate):
    def __call__(self, target, online):
        for name, parameter in target.parameters.items():
            if name.startswith("head."):
                parameter.copy_(online.parameters[name])


class Gap(Metric):
    def __init__(self, called: str = "action_gap"):
        self._called = called

    def __call__(self, update):
        values = update.online(update.obs).values
        norm = sum(each.square().sum() for each in update.gradients.values()).sqrt()
        return {self._called: values.amax(-1) - values.amin(-1), "own_norm": norm}


class Jolt(Hook):
    def __init__(self, every_steps: int = 70, in_place: bool = True):
        self.every_steps, self._in_place, self.calls = every_steps, in_place, 0

    def __call__(self, training):
        self.calls += 1
        batch, bias = training.batch(), training.network.head.output.bias
        noise = torch.randn_like(bias) + random.random() + batch.online(batch.obs).values.mean()
        if self._in_place:
            bias += noise
        else:
            bias.data = bias + noise
        return {"jolts": self.calls, "jolted_at": training.step}


class Misshapen(Bootstrap):
    def __call__(self, update):
        return update.returns, update.target(update.next_obs).values.amax(-1)


class Deaf(Bootstrap):
    def __call__(self, update):
        return update.returns, update.target(update.next_obs).of(update.actions)


class MeanLoss(TDLoss):
    def __call__(self, *arguments):
        losses, errors = super().__call__(*arguments)
        return losses.mean(), errors


class MeanDQN(QOption):
    def build_loss(self):
        return MeanLoss("mse")


class TwoHumps(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 3.0 - 5 * (self.np_random.random() < 0.25), True, False, {}


gymnasium.register("TwoHumps-v0", TwoHumps, max_episode_steps=9)
