"""Folders that earlier releases wrote still open, whole. Never regenerate what is in stored/."""

import shutil

import pytest
from helpers import ROOT, rows

import rl_sweeps
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.playback import replay
from rl_sweeps.sweeps.worker import train


@pytest.mark.parametrize("sweep", sorted((ROOT / "tests/stored").iterdir()), ids=lambda p: p.name)
def test_stored_runs_load_resume_and_replay(sweep, tmp_path):
    """They have no sweep.json, whose fingerprint would ask for allow_code_change."""
    copy = shutil.copytree(sweep, tmp_path / "sweep")
    assert set(rl_sweeps.load_sweep(copy)["status"]) == {"finished", "interrupted"}
    for folder in find_runs(copy):
        before = rows(folder)
        if not folder.is_finished():
            train([folder], 1, lambda: False)
            assert "resumed from" in (folder / "run.log").read_text()
        assert folder.is_finished() and folder.result()["resumed_exactly"]
        assert rows(folder)[: len(before)] == before
        assert len(replay(folder, episodes=1, seed=0)) == 1
