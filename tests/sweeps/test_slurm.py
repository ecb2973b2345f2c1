"""Against a real SLURM, which has no working sacct."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile

import psutil
import pytest
from helpers import (
    ROOT,
    SMALL_STUDY,
    TINY,
    cli,
    outcomes,
    rows_written,
    start,
    train_here,
    wait_for,
)

from rl_sweeps.cli import main
from rl_sweeps.runs.folder import find_runs

SCRIPT = ["bash", str(ROOT / "tests/support/slurm_cluster.sh")]
ON_SLURM = "run -m hydra/launcher=slurm"
pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def cluster():
    if (
        not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch", "ip")))
        or os.geteuid()
    ):
        pytest.skip("needs root, and slurmctld, slurmd, slurm-client, munge and iproute2")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        subprocess.run([*SCRIPT, "up", home], check=True)
        yield [*SCRIPT, "exec", home]
        subprocess.run([*SCRIPT, "down", home], check=True)


def ask(cluster, *words):
    return subprocess.run([*cluster, *words], capture_output=True, text=True, check=True).stdout


def test_a_sweep_survives_everything(cluster, tmp_path):
    overrides = f"{TINY} variant=combined steps=120000 seed=0,1 eval.episodes=3"
    words = f"{ON_SLURM} {overrides} checkpoint.every_seconds=1 sweep=s report=false"
    sweep = tmp_path / "outputs/s"

    def make_progress():
        target = rows_written(sweep) + 30
        wait_for(lambda: rows_written(sweep) > target)
        (job,) = set(json.loads((sweep / "jobs.json").read_text()).values())
        return job

    def wait_for_save():
        wait_for(
            lambda: all((f.result() or {}).get("status") == "interrupted" for f in find_runs(sweep))
        )

    launcher = start(words, tmp_path, cluster)
    first = make_progress()
    launcher.kill()
    launcher.wait()
    ask(cluster, "scancel", "--signal=USR2", first)  # the warning before the time limit
    wait_for_save()
    assert (
        "2 runs already have a job"
        in cli(f"{words} hydra.launcher.detach=true", tmp_path, cluster).stdout
    )

    launcher = start(words, tmp_path, cluster)
    ask(cluster, "scontrol", "requeue", make_progress())
    wait_for_save()
    assert make_progress() == first
    job = ask(cluster, "squeue", "-h", "-o", "%A").strip()
    pids = [
        int(line.split()[0]) for line in ask(cluster, "scontrol", "listpids", job).splitlines()[1:]
    ]
    for process in [psutil.Process(pid) for pid in pids if pid > 0][::-1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name().startswith("python"):
                process.kill()
    assert launcher.wait(120) == 1
    assert "Run the same command again" in launcher.stdout.read()

    done = cli(words, tmp_path, cluster)
    assert done.returncode == 0, done.stdout + done.stderr
    train_here(overrides, tmp_path / "undisturbed")
    assert outcomes(sweep) == outcomes(tmp_path / "undisturbed")
    assert (find_runs(sweep)[0] / "run.log").read_text().count("resumed from") == 3


def test_large_sweeps_are_split_and_may_be_followed_and_cancelled(cluster, tmp_path):
    words = [
        *f"{ON_SLURM} algo=monte_carlo episodes=1e9 algo.gamma=0.1,0.2,0.3,0.4".split(),
        "sweep='a b; $(touch oops)'",
        "hydra.launcher.setup=['echo set up']",
        *(
            f"hydra.launcher.{field}"
            for field in ("detach=true", "array_parallelism=1", "partition=main")
        ),
    ]
    done = cli(words, tmp_path, cluster, WANDB_API_KEY="not-for-scripts")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.split("job ids: ")[1].splitlines()[0].split(", ")) == 2
    wait_for(lambda: list(tmp_path.glob("outputs/*/*/metrics.jsonl")))
    status = cli("status outputs", tmp_path, cluster).stdout
    assert "1 running" in status and "3 queued" in status
    assert "Stopped" in cli("cancel outputs", tmp_path, cluster).stdout
    wait_for(lambda: not ask(cluster, "squeue", "-h"))
    assert "1 interrupted" in cli("status outputs", tmp_path, cluster).stdout
    assert list(tmp_path.glob("outputs/*/*/checkpoints/*.zst")) and not list(tmp_path.rglob("oops"))
    assert any("set up" in log.read_text() for log in tmp_path.glob("outputs/*/slurm/*.out"))
    assert not any(
        "not-for" in script.read_text() for script in tmp_path.glob("outputs/*/slurm/*.sh")
    )


@pytest.mark.slow
def test_the_users_own_parts_share_a_gpu_job_and_reach_the_report(cluster, tmp_path):
    parts = "env=corridor network=normed algo=absolute_dqn buffer=newest_too"
    parts += " exploration=count_bonus,noisy"
    gpu = "hydra.launcher.gpus_per_node=1 hydra.launcher.runs_per_gpu=2"
    done = cli(
        f"{ON_SLURM} hydra.searchpath=[pkg://my_lab.conf] {parts} {TINY} {gpu}", tmp_path, cluster
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (sweep,) = (tmp_path / "outputs").iterdir()
    assert len(set(json.loads((sweep / "jobs.json").read_text()).values())) == 1
    assert "--gpus-per-node=1" in next(sweep.glob("slurm/*.sh")).read_text()
    assert "absolute_dqn+normed+newest_too+count_bonus" in (sweep / "report/index.html").read_text()


def test_a_refusal_by_sbatch_is_passed_on(cluster, tmp_path):
    done = cli(f"{ON_SLURM} algo=sarsa hydra.launcher.partition=nowhere", tmp_path, cluster)
    assert done.returncode == 2 and "partition" in done.stderr and "Traceback" not in done.stderr


def test_without_slurm_the_launch_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert main([*ON_SLURM.split(), "algo=sarsa", f"output_dir={tmp_path}"]) == 2
    assert "login node" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_atari_study_runs_on_the_cluster(cluster, tmp_path):
    resources = "hydra.launcher.cpus_per_task=1 hydra.launcher.runs_per_gpu=3"
    words = f"{ON_SLURM} experiment=space_invaders_ladder {SMALL_STUDY} {resources}"
    done = cli(words, tmp_path, cluster)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(outcomes(tmp_path / "outputs")) == 5 and "Report: " in done.stdout
