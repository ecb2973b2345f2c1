"""The real client, in a network namespace that has only loopback."""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest
import wandb_stand_in
from helpers import TINY, cli, rows, start, toy, wait_for
from wandb.proto.wandb_internal_pb2 import Record

from rl_sweeps.runs.folder import find_runs

KEY = "5ec2e7" * 6 + "abcd"
LAKE = "algo=q_learning episodes=2000 log.rows=20 eval.video=true"
BLOCK = 32768


@pytest.fixture
def server(tmp_path):
    isolate = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("this system allows no network namespace")
    home = tmp_path / "server"
    home.mkdir()
    process = subprocess.Popen([*isolate, sys.executable, wandb_stand_in.__file__, home])
    wait_for((home / "state.json").exists)
    places = {f"WANDB_{name}_DIR": str(home) for name in ("CONFIG", "CACHE", "DATA")}
    anonymous = places | {
        "prefix": [
            "nsenter",
            f"--target={process.pid}",
            "--user",
            "--net",
            "--preserve-credentials",
        ],
        "WANDB_BASE_URL": wandb_stand_in.ADDRESS,
        "WANDB_MODE": "online",
        "NETRC": str(home / "netrc"),
    }
    yield SimpleNamespace(
        anonymous=anonymous,
        logged_in=anonymous | {"WANDB_API_KEY": KEY},
        state=lambda: json.loads((home / "state.json").read_text()),
        outage=home / "down",
    )
    process.kill()
    process.wait()


def records(path):
    """A .wandb file is a 7-byte header, then a LevelDB log."""
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := BLOCK - at % BLOCK) < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def assert_mirrors(history, folder):
    """Every row, in order, once."""
    logged = [row for row in history if "train_seconds" in row]
    for key in ("env_steps", "td_error"):
        assert [row.get(key) for row in logged] == [row.get(key) for row in rows(folder)]


def test_without_a_login_runs_are_logged_offline_and_synced_later(server, tmp_path):
    done = cli(f"run -m {TINY} buffer=per seed=0,1 report=false", tmp_path, **server.anonymous)
    assert done.returncode == 0, done.stdout + done.stderr
    assert server.state()["runs"] == {}
    folders, groups = find_runs(tmp_path / "outputs"), set()
    for seed, folder in enumerate(folders):
        (file,) = folder.path.glob("wandb/offline-run-*/*.wandb")
        found = list(records(file))
        run = next(record.run for record in found if record.HasField("run"))
        config = as_dict(run.config.update)
        assert (config["seed"], config["buffer_name"], config["algo"]["batch_size"]) == (
            seed,
            "per",
            16,
        )
        assert run.display_name == f"cartpole dqn+per seed {seed}"
        groups.add(run.run_group)
        history = [as_dict(record.history.item) for record in found if record.HasField("history")]
        assert_mirrors(history, folder)
        curves = {
            "train_return",
            "episode_length",
            "loss",
            "q_value",
            "grad_norm",
            "epsilon",
            "per_beta",
        }
        assert curves | {"steps_per_second"} <= set().union(*history)
        assert any(record.metric.step_metric == "env_steps" for record in found)
    assert len(groups) == 1

    refused = cli("sync outputs", tmp_path, **server.anonymous)
    assert refused.returncode == 2 and "wandb login" in refused.stderr
    shutil.rmtree(folders[0] / "wandb")
    for _ in range(2):
        done = cli("sync outputs", tmp_path, **server.logged_in)
        assert done.stdout == "Synced 2 runs.\n", done.stderr
        assert len(server.state()["runs"]) == 2
        for folder in folders:
            run = server.state()["runs"][(folder / "wandb/id").read_text()]
            assert_mirrors(run["history"], folder)
            assert run["summary"]["eval_return"] == folder.result()["eval_return"]

    done = cli("dashboard outputs", tmp_path, **server.logged_in)
    assert f"{wandb_stand_in.ADDRESS}/lab/rl-sweeps" in done.stdout, done.stderr
    (view,) = server.state()["views"]
    assert all(
        word in view["spec"] for word in ("per_beta", "env_steps", folders[0].path.parent.name)
    )
    assert "exact_return" not in view["spec"]


def test_a_killed_run_stays_one_online_run_and_the_key_is_written_nowhere(server, tmp_path):
    (tmp_path / "stuck").touch()
    words = (
        f"run {toy('Faulty')} env.kwargs.fault=hang env.kwargs.while_exists=stuck {TINY} steps=800"
    )
    fast = {"WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL": "0.1"}
    launcher = start(words, tmp_path, **server.logged_in, **fast)
    wait_for(lambda: any(len(run["history"]) > 5 for run in server.state()["runs"].values()))
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.wait()
    (folder,) = find_runs(tmp_path / "outputs")
    assert folder.result() is None
    (tmp_path / "stuck").unlink()

    assert cli(words, tmp_path, **server.logged_in).returncode == 0
    (run,) = server.state()["runs"].values()
    assert_mirrors(run["history"], folder)
    files = [path for path in folder.path.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_an_outage_costs_nothing_that_sync_cannot_mend(server, tmp_path):
    server.outage.touch()
    done = cli(f"run {LAKE}", tmp_path, **server.logged_in)
    assert done.returncode == 0 and "did not get through" in done.stdout
    (folder,) = find_runs(tmp_path / "outputs")
    assert folder.is_finished()

    server.outage.unlink()
    assert cli("sync outputs", tmp_path, **server.logged_in).returncode == 0
    (run,) = server.state()["runs"].values()
    assert_mirrors(run["history"], folder)
    assert {"policy_map", "video"} <= set(run["history"][-1])
    assert {path[-3:] for path in server.state()["uploads"]} >= {"png", "gif"}
