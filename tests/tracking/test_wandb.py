"""The real client, in a network namespace that has only loopback."""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import wandb_stand_in
from helpers import TINY, cli, planned, rows, start, toy, train_here, wait_for
from slurm_cluster import write_program
from wandb.proto.wandb_internal_pb2 import Record
from wandb_server import KEY, serving

from rl_sweeps.runs.folder import find_runs
from rl_sweeps.tracking.mirror import WandbMirror, outcome
from rl_sweeps.tracking.naming import description

LAKE = "algo=q_learning episodes=2000 log.rows=20 eval.video=true"
BLOCK = 32768


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "server") as found:
        yield found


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
    for key in ("env_steps", "td_error", "Learning/td_error"):
        expected = [row.get(key.removeprefix("Learning/")) for row in rows(folder)]
        assert [row.get(key) for row in logged] == expected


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
        assert any(r.metric.name == "loss" and r.metric.options.hidden for r in found)
    assert groups == {f"cartpole dqn+per ({folders[0].path.parent.name})"}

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


@pytest.mark.slow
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


@pytest.mark.slow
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


def log_in(server, tmp_path, *words):
    """With wandb's own command, in a shell that has none of its variables."""
    shell = {k: v for k, v in server.anonymous.items() if k != "WANDB_BASE_URL"}
    prefix = shell.pop("prefix")
    command = [*prefix, sys.executable, "-m", "wandb", "login", *words, KEY]
    subprocess.run(command, env=os.environ | shell, cwd=tmp_path, check=True, capture_output=True)
    return shell | {"prefix": prefix}


def test_after_wandb_login_a_run_is_online_under_the_shells_names(server, tmp_path):
    shell = log_in(server, tmp_path, "--host", wandb_stand_in.ADDRESS) | {
        "WANDB_PROJECT": "thesis",
        "WANDB_NAME": "first try",
        "WANDB_RUN_GROUP": "chapter 3",
        "WANDB_NOTES": "overruled",
    }
    words = (
        "run algo=sarsa episodes=40 wandb.tags=[lake,2024] wandb.notes=mine wandb.job_type=pilot"
    )
    done = cli(words, tmp_path, **shell)
    assert done.returncode == 0 and "project thesis" in done.stdout, done.stdout + done.stderr
    (run,) = server.state()["runs"].values()
    assert [run[key] for key in ("project", "displayName", "groupName", "notes", "jobType")] == [
        *("thesis", "first try", "chapter 3", "mine", "pilot")
    ]
    (folder,) = find_runs(tmp_path / "outputs")
    assert run["tags"] == ["lake", "2024"] and folder.settings()["wandb"]["project"] == "thesis"
    assert_mirrors(run["history"], folder)


def test_a_login_to_the_default_host_is_recognised_with_no_network(server, tmp_path):
    shell = log_in(server, tmp_path, "--no-verify")
    assert "127.0.0.1" not in Path(shell["NETRC"]).read_text()
    assert "W&B: online" in cli("run algo=sarsa dry_run=true", tmp_path, **shell).stdout


def test_a_deleted_or_barred_run_holds_up_no_other(server, tmp_path):
    folders = train_here("algo=sarsa episodes=40 seed=0,1,2", tmp_path / "outputs")
    for folder, fate in zip(folders, ("deleted", "barred"), strict=False):
        (folder / "wandb").mkdir()
        (folder / "wandb/id").write_text(fate)
        (server.home / f"{fate}-{fate}").touch()
    done = cli("sync outputs", tmp_path, **server.logged_in | {"WANDB_MODE": "offline"})
    assert done.returncode == 1 and "Synced 2 runs" in done.stdout, done.stdout + done.stderr
    assert "seed0 had been deleted" in done.stdout and "seed1: " in done.stderr
    for folder in folders[::2]:
        assert_mirrors(server.state()["runs"][(folder / "wandb/id").read_text()]["history"], folder)


def test_users_metrics_reach_the_dashboard_and_trials_stay_out_of_it(server, tmp_path):
    words = "algo=sarsa episodes=40 sweep=s wandb.group=all"
    final, trial = train_here(f"{words} seed=0,1", tmp_path / "outputs")
    trial.write_config(trial.settings() | {"stage": "tuning"})
    own = {"action gap": 0.5, "probe/rank": 3, "a.b": 2, "_step": 99, "Name": 7}
    lines = [json.dumps(row | own) + "\n" for row in rows(final)]
    (final / "metrics.jsonl").write_text("".join(lines))
    for command in ("sync", "dashboard"):
        done = cli(f"{command} outputs", tmp_path, **server.logged_in)
        assert done.returncode == 0, done.stderr
    sent, marked = (server.state()["runs"][(f / "wandb/id").read_text()] for f in (final, trial))
    assert_mirrors(sent["history"], final)
    assert (marked["jobType"], marked["tags"]) == ("tuning", ["tuning"])
    assert marked["groupName"] != sent["groupName"] == "all"
    view = json.loads(server.state()["views"][0]["spec"])["section"]
    plotted = {
        metric: section["name"]
        for section in view["panelBankConfig"]["sections"]
        for panel in section["panels"]
        for metric in panel["config"]["metrics"]
    }
    assert (plotted["probe/rank"], plotted["train_return"]) == ("probe", "Returns")
    theirs = [
        key for key, section in plotted.items() if section in ("probe", "own", "Other metrics")
    ]
    assert sorted(sent["history"][0][key] for key in theirs) == sorted(own.values())
    assert all(word in json.dumps(view["runSets"]) for word in ("tuning", "method"))


@pytest.mark.parametrize(
    "axis",
    [
        "algo.lr=0.001,0.01",
        "steps=100,200",
        "eval.episodes=2,500",
        "variant=dqn,per",
        "network.hidden=[{0},1,{0}],[{0},2,{0}]".format(",".join(["1000"] * 15)),
    ],
)
def test_runs_that_differ_are_never_grouped_together(tmp_path, axis):
    one, again, other, _ = map(description, planned(f"{axis} seed=0,1", tmp_path))
    assert one["group"] == again["group"] != other["group"] and len(one["group"]) <= 128
    assert one["config"]["method"] == again["config"]["method"] != other["config"]["method"]
    assert len({one["name"], again["name"], other["name"]}) == 3


def test_sweeps_that_were_launched_apart_have_their_own_groups(tmp_path):
    (one,), (other,) = (
        planned(f"algo.lr={lr} wandb.name='{{method}}{{x}}#{{seed}}'", tmp_path) for lr in (1, 2)
    )
    assert description(one)["group"] != description(other)["group"]
    assert description(one)["name"] == "dqn{x}#0"


def test_one_process_serves_pack_after_pack_and_its_death_is_noted(server, tmp_path, monkeypatch):
    folders = train_here("algo=sarsa episodes=40 seed=0,1,2", tmp_path)
    inside = " ".join([*server.anonymous["prefix"], sys.executable])
    write_program(tmp_path / "python", f'exec {inside} "$@"')
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    mirror, processes = WandbMirror(), []
    for folder in folders:
        with mirror.following([folder], "offline", lambda: False):
            process = psutil.Process(mirror._process.pid)
            processes.append(process)
            if folder is folders[2]:
                process.kill()
    mirror.close()
    assert len(set(processes)) == 1 and not process.is_running()
    assert [len(list(f.path.glob("wandb/offline-run-*/*.wandb"))) for f in folders] == [1, 1, 0]
    assert outcome(folders[:2], Path("s")) == "offline. To upload: rl-sweeps sync s"
    assert outcome(folders, Path("s")).startswith("1 runs did not get through")
