"""Every Atari study, end to end at a small budget. One more runs in the SLURM tests."""

import pytest
from helpers import SMALL_STUDY, train_here

from rl_sweeps.report.write import write_report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "configs"),
    [
        ("recurrent_atari network.sequences=2", 16),
        ("atari_ablation", 28),
        ("dqn_vs_policy_gradient", 4),
    ],
)
def test_a_study_runs_to_its_report(experiment, configs, tmp_path):
    folders = train_here(f"experiment={experiment} {SMALL_STUDY}", tmp_path)
    assert len(folders) == configs
    assert all(folder.is_finished() and folder.result()["updates"] for folder in folders)
    assert f"{configs} finished" in write_report([tmp_path]).read_text()
