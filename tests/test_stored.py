"""What release 0.1.0 stored still means what it meant. Never regenerate what is in stored/."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, TIMINGS, rows
from retuned import released_values
from safetensors.numpy import load_file, save_file

import rl_sweeps
from rl_sweeps import cli
from rl_sweeps.runs.folder import RunFolder

STORED = ROOT / "tests/stored/format_1"
CASES = json.loads((STORED / "cases.json").read_text())
CONF = ROOT / "examples/my_lab/conf"
CLOSE = {"rtol": 1e-3, "atol": 1e-5}  # Another CPU rounds differently, by far less than this.


@pytest.fixture
def sweep(tmp_path):
    return shutil.copytree(STORED / "sweep", tmp_path / "sweep")


def run_of(sweep, case, seed):
    return RunFolder(sweep / f"{CASES[case]['stem']}-seed{seed}")


def assert_answers_as_released(folder, case, stage):
    released, policy = np.load(STORED / f"{case}.npz"), rl_sweeps.load_policy(folder.path)
    for step, observation in enumerate(released["observations"]):
        values = policy.action_values(observation)
        np.testing.assert_allclose(values, released[f"{stage}_values"][step], **CLOSE)
        assert policy(observation) == released[f"{stage}_actions"][step]


@pytest.mark.parametrize("case", CASES)
def test_a_stored_policy_answers_as_it_did(case, sweep):
    assert_answers_as_released(run_of(sweep, case, 0), case, "finished")


@pytest.mark.parametrize("case", ["dqn", "rainbow", "six_planes", "a2c", "table_per"])
def test_a_scrambled_policy_would_be_noticed(case, sweep):
    path = run_of(sweep, case, 0) / "policy.safetensors"
    scrambled = {name: np.roll(array, 1) for name, array in load_file(path).items()}
    save_file(scrambled, path, {"format_version": "1"})
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_answers_as_released(run_of(sweep, case, 0), case, "finished")


@pytest.mark.parametrize("case", CASES)
def test_a_relaunch_finds_its_folders_and_ends_as_the_release_did(case, sweep):
    finished, stopped = run_of(sweep, case, 0), run_of(sweep, case, 1)
    result, before = finished.result(), rows(stopped)
    words = (
        *CASES[case]["overrides"].split(),
        *released_values(finished),
        "allow_code_change=true",
        f"output_dir={sweep.parent}",
    )
    found = rl_sweeps.run(*words, "seed=0", config_dir=CONF)
    assert (found.path, found.result) == (finished.path, result)
    assert rl_sweeps.run(*words, "seed=1", config_dir=CONF).path == stopped.path
    # Format 1 kept none of an env's variables, so a user's env cannot be seen to be the same.
    is_users_env = ":" in stopped.settings()["env"].get("id", "")
    assert stopped.result()["resumed_exactly"] != is_users_env

    # The timings in the first rows would be new after a start from zero.
    assert before and rows(stopped)[: len(before)] == before
    for row, released in zip(rows(stopped), CASES[case]["rows"], strict=True):
        for key in released.keys() - TIMINGS:
            np.testing.assert_allclose(row[key], released[key], err_msg=key, **CLOSE)
    assert_answers_as_released(stopped, case, "resumed")

    weights = [np.sort(array, None) for array in load_file(stopped / "policy.safetensors").values()]
    for name, array in np.load(STORED / f"{case}.npz").items():
        if name.startswith("weights/"):  # Names and layouts are free to change.
            alike = (each for each in weights if each.size == array.size)
            assert any(np.allclose(each, np.sort(array, None), **CLOSE) for each in alike), name


@pytest.mark.slow
def test_a_stored_sweep_loads_reports_and_replays(sweep):
    runs = rl_sweeps.load_sweep(sweep)
    assert runs["status"].value_counts().to_dict() == dict.fromkeys(
        ("finished", "interrupted"), len(CASES)
    )
    assert cli.main(["report", str(sweep)]) == 0
    assert "SixPlanes-v0" in (sweep / "report/index.html").read_text()
    for case in CASES:
        assert cli.main(["evaluate", str(run_of(sweep, case, 0).path), "--episodes", "1"]) == 0
