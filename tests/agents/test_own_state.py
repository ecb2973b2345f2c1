"""However a part keeps its state, it is replayed, packed and resumed to the same weights."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from helpers import TINY, digest, trained, trainer
from torch import nn

from rl_sweeps.agents.seams import Bootstrap, Hook, Penalty, TargetUpdate
from rl_sweeps.compute.values import decoded, encoded
from rl_sweeps.config.networks import FeedForwardOption
from rl_sweeps.errors import UserError
from rl_sweeps.runs import checkpoint

SHORT = f"{TINY} steps=140 algo.steps_per_update=12 algo.target_sync_steps=30 algo.lr=0.01"


def settings(overrides):
    return f"{SHORT} {overrides.replace('@', f'{__name__}:')}"


def running_sum():
    total = 0

    def add(value):
        nonlocal total
        total = total + value
        return total

    return add


class Everywhere(Bootstrap):
    def __init__(self):
        self.counts, self.recent = SimpleNamespace(calls=0), deque(maxlen=3)
        self.sums, self.moments = (running_sum(), running_sum()), RunningMeanStd()
        self.python, self.numpy = random.Random(0), np.random.RandomState(0)
        self.history, self.mean = torch.zeros(1, 0), 0.0
        self.moving = self.fixed = torch.zeros(1)
        self.layer = nn.Linear(1, 1)
        self.optimizer = torch.optim.SGD(self.layer.parameters(), 0.1, momentum=0.9)

    def __call__(self, update):
        returns, q_next = super().__call__(update)
        q = q_next.mean().reshape(1)
        self.counts.calls += 1
        self.recent.append(q)
        self.moments.update(q_next.numpy().ravel())
        self.history = torch.cat([self.history, q[None]], 1)
        self.mean, self.moving = self.mean + q, self.moving + q
        self.layer.bias.grad = q
        self.optimizer.step()
        terms = (
            *(self.counts.calls, *self.recent, self.sums[0](q), self.sums[1](1), self.moments.var),
            *(self.python.random(), self.numpy.rand(), self.history.sum(), self.mean),
            *(self.moving, self.fixed, self.layer.bias),
        )
        return returns - 1 + sum(float(torch.as_tensor(each).sum()) for each in terms) / 20, q_next


@dataclass(slots=True)
class Slotted(Bootstrap):
    calls: int = 0
    shifts: list[float] = field(default_factory=lambda: [0.0, -5.0])

    def __call__(self, update):
        self.calls += 1
        returns, q_next = Bootstrap.__call__(self, update)
        return returns + self.shifts[self.calls > 6], q_next


class Hidden(Bootstrap):
    def __init__(self, draws: bool):
        self._draws, self._generator, self._calls = draws, torch.Generator(), torch.zeros(1)

    def __call__(self, update):
        returns, q_next = super().__call__(update)
        if self._draws:
            return returns - torch.rand(1, generator=self._generator), q_next
        self._calls.data = self._calls + 1
        return returns - 5 * (self._calls > 6), q_next


@dataclass(frozen=True)
class Polyak(TargetUpdate):
    tau: float = 0.5

    def __call__(self, target, online):
        for name, parameter in target.parameters.items():
            parameter.data = parameter.lerp(online.parameters[name], self.tau)


class Decaying(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "steps": 0})
        self.scale = 1.0

    def step(self):
        (group,) = self.param_groups
        group["steps"] += 1
        self.scale *= 0.9
        for each in group["params"]:
            each.data = each.data - group["lr"] * self.scale / group["steps"] * each.grad


class Reader(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.gru, self.lazy = how, nn.GRU(4, 4), nn.LazyLinear(4)
        self.mean = torch.zeros(4)

    def forward(self, inputs):
        if self.how == "replaces" and torch.is_grad_enabled():
            self.lazy.weight.data = self.lazy.weight.data * 0.9
        if self.how == "remembers":
            self.mean.lerp_(inputs.mean((0, 1, 2)), 0.1)
        return self.lazy(self.gru(inputs.flatten(2))[0])


class Torso(FeedForwardOption):
    how: str = "plain"

    def build_torso(self, spec, layers):
        return Reader(self.how)


class Meddling(Hook):
    def __init__(self, how: str, every_steps: int = 60):
        self.how, self.every_steps = how, every_steps

    def __call__(self, training):
        if self.how == "attribute":
            training.network.bf16 = True
        else:
            training.network.head.register_forward_hook(lambda *_: None)


class Auxiliary(Penalty):
    def __init__(self):
        self.head = nn.Linear(16, 1)

    def __call__(self, update):
        return self.head(update.online(update.obs).features).mean()


@pytest.mark.parametrize(
    "parts",
    [
        "bootstrap=@Everywhere algo.optimizer=@Decaying",
        "bootstrap=@Slotted",
        "bootstrap=@Hidden bootstrap.draws=true",
        "bootstrap=@Hidden bootstrap.draws=false",
        "network=@Torso",
    ],
)
def test_a_packed_and_resumed_run_has_the_weights_of_a_lone_eager_one(parts, tmp_path):
    expected = digest(trained(settings(f"{parts} capture=false"), [1]))
    pack, later = trainer(settings(parts), [0, 1]), trainer(settings(parts), [1])
    first = digest(later)
    pack.advance(116)
    checkpoint.save(tmp_path, 0, pack.state_dict(1))
    checkpoint.Checkpoint.verified(next(tmp_path.glob("*.zst"))).load(later, 0)
    assert later.resumed()
    for learner in (pack, later):
        learner.advance(learner.budget)
    assert digest(pack, 1) == digest(later) == expected != first


def test_a_target_update_may_assign_to_data():
    own, built_in = (
        trained(settings(f"{each} capture=false")).target.flat
        for each in ("target_update=@Polyak", "algo.target_tau=0.5")
    )
    torch.testing.assert_close(own, built_in)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ("hook=@Meddling hook.how=attribute", "network.bf16"),
        ("hook=@Meddling hook.how=listens", "a forward hook on network.head"),
        ("network=@Torso network.how=replaces", "`.data` was replaced"),
        ("penalty=@Auxiliary", "Nothing would train Auxiliary.head"),
    ],
)
def test_a_change_that_training_would_miss_is_refused(parts, message):
    with pytest.raises(UserError, match=message):
        trained(settings(f"{parts} capture=false"))


def test_what_has_no_effect_is_noted():
    parts = "network=@Torso network.how=remembers hook=@Meddling hook.how=x hook.every_steps=999"
    attribute, hook = trained(settings(f"{parts} capture=false")).notes()
    assert attribute.startswith("torso.mean changes") and "never called" in hook


def test_values_come_back_with_their_types():
    value = {
        (1, "a"): defaultdict(list, {2: [np.float32(0.1), {3}]}),
        None: (Counter("aab"), deque([torch.tensor(0.1).bfloat16()], 2), np.eye(2, dtype=bool)),
    }
    assert repr(decoded(encoded(value), torch.device("cpu"))) == repr(value)
