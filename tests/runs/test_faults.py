"""A fault costs no more than it must, and the result says what happened."""

import pytest
from helpers import outcome, planned, rows, train_here

from rl_sweeps.cli import main
from rl_sweeps.errors import Unpackable
from rl_sweeps.sweeps import local
from rl_sweeps.sweeps.packing import Pack
from rl_sweeps.sweeps.worker import train
from rl_sweeps.tabular.learner import TabularLearner

TABLE = "algo=q_learning episodes=300 log.rows=6"


@pytest.mark.parametrize("fault", [Unpackable, RuntimeError])
def test_the_seeds_of_a_failed_pack_go_on_alone_from_their_checkpoints(
    fault, tmp_path, monkeypatch
):
    undisturbed = train_here(f"{TABLE} seed=0,1", tmp_path / "a")
    folders = planned(f"{TABLE} seed=0,1", tmp_path / "b")
    train(folders, 1, lambda: len(rows(folders[0])) >= 2)
    advance = TabularLearner.advance

    def advance_unless_packed(self, until):
        if until > 200 and len(self.env_steps()) > 1:
            raise fault("They share a counter.")
        advance(self, until)

    monkeypatch.setattr(TabularLearner, "advance", advance_unless_packed)
    assert train(folders, 1, lambda: False) == folders
    pack = Pack(tuple(folder.path for folder in folders), 1, False, 1, "cpu", False, 2)
    assert list(local.without_loners([pack])) == pack.singles()
    for folder, expected in zip(folders, undisturbed, strict=True):
        assert train([folder], 1, lambda: False) == []
        assert outcome(folder) == outcome(expected)
        assert (folder / "run.log").read_text().count("resumed from 0000000000100") == 2
        assert "They share a counter." in folder.result()["warnings"][0]


def test_a_failed_evaluation_keeps_the_training(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(TabularLearner, "evaluate", lambda *_: 1 / 0)
        (folder,) = train_here(f"{TABLE} checkpoint.keep_last=false", tmp_path / "a")
    assert (folder.result()["status"], folder.result()["cause"]) == ("failed", "error")
    train([folder], 1, lambda: False)
    assert "resumed from 0000000000300" in (folder / "run.log").read_text()
    assert outcome(folder) == outcome(*train_here(TABLE, tmp_path / "b"))


def test_a_trainers_notes_reach_the_result_and_status(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(TabularLearner, "notes", lambda _: ["It trains eagerly."])
    first, _ = train_here(f"{TABLE} seed=0,1", tmp_path)
    assert (first.result()["warnings"], first.result()["stage"]) == (
        ["It trains eagerly."],
        "final",
    )
    main(["status", str(tmp_path)])
    assert "and 1 more): It trains eagerly." in capsys.readouterr().out
