"""Checkpoints name things for good, whatever becomes of attributes and of layouts in memory."""

from pathlib import Path

import pytest
from helpers import TINY, TINY_ATARI, digest, trained, trainer

from rl_sweeps.errors import UserError
from rl_sweeps.networks import layers
from rl_sweeps.networks.heads import PlainHead
from rl_sweeps.runs import checkpoint

PINNED = Path(__file__).with_name("stored_names.txt")
LEARNERS = [
    f"{TINY} variant=rainbow network=dueling_recurrent network.head_hidden=[8] "
    "network.layer_norm=true",
    f"{TINY} algo=iqn env=gym env.id=odd_envs:SeeAndRead-v0",
    f"{TINY_ATARI} network.layer_norm=true",
    f"{TINY_ATARI} network.torso=impala",
    "algo=pqn",
    "algo=a2c",
    "algo=reinforce",
    "algo=q_learning buffer=per",
]


def names(state, prefix=""):
    for name, value in state.items():
        yield from names(value, f"{prefix}{name}/") if isinstance(value, dict) else [prefix + name]


def stored_names():
    return {name for overrides in LEARNERS for name in names(trainer(overrides).state_dict(0))}


def test_no_stored_name_has_changed():
    """After a rename, give the old name in `STORED_AS`. A new name needs a new format version."""
    assert sorted(stored_names()) == PINNED.read_text().split()


def saved(learner, folder):
    checkpoint.save(folder, 1, learner.state_dict(0))
    return checkpoint.Checkpoint.verified(next(folder.iterdir()))


def test_a_checkpoint_outlives_a_new_layout_and_a_renamed_attribute(tmp_path, monkeypatch):
    def renamed(self, *arguments, original=PlainHead.__init__):
        original(self, *arguments)
        self._modules = {"last": self.output, "hidden": self.hidden}

    learner = trained(TINY)
    monkeypatch.setattr(layers, "NARROW", 0)
    monkeypatch.setattr(PlainHead, "__init__", renamed)
    with pytest.raises(UserError, match=r"does not fit this code at brain\.weights\.head\.last"):
        saved(learner, tmp_path).load(trainer(TINY), 0)
    monkeypatch.setattr(PlainHead, "STORED_AS", {"last": "output"}, raising=False)
    saved(learner, tmp_path).load(later := trainer(TINY), 0)
    assert digest(later) == digest(learner)
    assert not later.agent.weights.flat.equal(learner.agent.weights.flat)
    assert all(
        each.equal(learner.optimizer.mean.by_name(0)[name])
        for name, each in later.optimizer.mean.by_name(0).items()
    )
