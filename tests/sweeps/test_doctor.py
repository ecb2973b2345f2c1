"""Each check passes here, and fails when its fault is put in."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import cli, environment
from slurm_cluster import logged_in, running_cluster, slurm, write_program
from wandb_server import serving
from wandb_stand_in import ADDRESS

from rl_sweeps.cli import main
from rl_sweeps.sweeps import checks, doctor


@pytest.fixture
def examine(tmp_path, monkeypatch, capsys):
    """Makes the named checks only, and returns their lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(checks, "TIMED_SECONDS", 0.1)

    def run(code, *names, words=""):
        def chosen(exam, machine):
            return [(name, check) for name, check in checks.checks(exam, machine) if name in names]

        wanted = {name.removeprefix("updates: ") for name in names}
        wanted |= {"atari"} if "emulator" in names else set()
        with monkeypatch.context() as patch:
            patch.setattr(doctor, "checks", chosen)
            patch.setattr(
                doctor, "FAMILIES", {k: v for k, v in doctor.FAMILIES.items() if k in wanted}
            )
            returned = main(["doctor", *words.split()])
        output = "".join(capsys.readouterr())
        assert returned == code, output
        assert not list(Path().glob("outputs/*"))
        return output

    return run


def test_a_gpu_that_is_missing_or_that_torch_cannot_use(examine, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    write_program(tmp_path / "bin/nvidia-smi", "echo 0, GPU-a, 16000, Default, N/A, Tesla V100")
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: False)
    output = examine(1, "device", "locks")
    assert "Install a CUDA build" in output and "Failed: device." in output
    assert "no GPU in use" in examine(0, "device", words="device=cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "shows none" in examine(1, "device", words="device=cuda")


def test_locks_that_exclude_nobody_fail_and_leases_pass(examine, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    assert "localflock" in examine(1, "locks")
    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert "by lease" in examine(0, "locks")


def test_a_disk_that_is_too_small_or_cannot_be_written(examine, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    examine(0, "disk")
    assert "keep_last=false" in examine(1, "disk", words="seed=range(500)")
    Path("file").touch()
    assert "that you can write to" in examine(1, words="output_dir=file/outputs")


def test_a_broken_emulator(examine, monkeypatch):
    def broken(*_, **__):
        raise OSError("no ROM")

    monkeypatch.setattr("ale_py.vector_env.AtariVectorEnv.__init__", broken)
    assert "no ROM. Try `pip install" in examine(1, "emulator")


@pytest.mark.parametrize("fault", ["wrong", "refused"])
def test_a_recording_that_is_wrong_or_refused(examine, monkeypatch, fault):
    build = checks._trainer

    def faulty(config, threads=1):
        if config.capture and fault == "wrong":
            algo = config.algo.model_copy(update={"lr": config.algo.lr * 0.8})
            config = config.model_copy(update={"algo": algo})
        built = build(config, threads)
        if fault == "refused":
            monkeypatch.setattr(type(built.thing), "notes", lambda _: ["It trains eagerly."])
        return built

    monkeypatch.setattr(checks, "_trainer", faulty)
    assert "capture=false" in examine(1, "updates: dqn")
    examine(0, "updates: dqn", words="capture=false")


def test_the_rate_is_that_of_the_users_own_config(examine):
    words = "algo=sarsa env=gym env.id=node_envs:Idle-v0 episodes=72000"  # 5 ms a step
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checks, "WARM_UP", 1)
        rate = examine(0, "rate", words=words).split("trains at ")[1].split()[0]
    assert 0 < int(rate) <= 200
    faulty = "env=gym env.id=toy_envs:Faulty-v0 env.kwargs.fault=raise"
    assert "the simulator broke" in examine(1, "rate", words=faulty)


@pytest.mark.parametrize(
    ("fault", "said"), [("unsaved", "disk is full"), ("lost", "began again"), ("changed", "away")]
)
def test_a_run_that_cannot_save_or_resume(examine, monkeypatch, fault, said):
    resume = checks._resume

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def spoiled(exam):
        folder = exam.twins[1]
        if fault == "lost":
            shutil.rmtree(folder / "checkpoints")
        settings = folder.settings()
        settings["algo"]["lr"] *= 2 if fault == "changed" else 1
        folder.write_config(settings)
        return resume(exam)

    monkeypatch.setattr(checks, "_resume", spoiled)
    if fault == "unsaved":
        monkeypatch.setattr("rl_sweeps.runs.checkpoint.save", full)
    assert said in examine(1, "save", "resume")


@pytest.mark.slow
def test_the_wandb_login(tmp_path):
    def check(shell, mode):
        program = f"from rl_sweeps.sweeps.checks import _wandb; print(_wandb({mode!r}))"
        shell = dict(shell)
        command = [*shell.pop("prefix"), sys.executable, "-c", program]
        done = subprocess.run(command, env=environment(**shell), capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    with serving(tmp_path / "server") as server:
        assert check(server.logged_in, "auto") == (0, f"online; {ADDRESS} accepts the login\n")
        code, said = check(server.anonymous, "auto")
        assert code == 0 and said.startswith("offline")
        code, said = check(server.anonymous, "online")
        assert code == 1 and "not logged in" in said
        server.outage.touch()
        code, said = check(server.logged_in, "auto")
        assert code == 1 and "wandb.mode=offline" in said


@pytest.mark.slow
def test_every_check_passes_here(tmp_path):
    done = cli("doctor", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("agree to") == len(doctor.FAMILIES) and "very weights" in done.stdout


@pytest.mark.slow
@pytest.mark.slurm
def test_on_slurm_one_job_makes_the_checks_and_survives_a_requeue(tmp_path):
    words = "doctor hydra/launcher=slurm capture=false steps=2000"
    with running_cluster() as commands, logged_in(commands, tmp_path) as interpose:
        done = cli(words, tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "came back" in done.stdout and "very weights" in done.stdout
        assert "Restarts=1" in slurm("scontrol", "show", "job", "1")

        interpose("scontrol", '[ "$1" = requeue ] && { echo operation disabled >&2; exit 1; }')
        for more, said in {
            "": "did not come back",
            "hydra.launcher.setup=['false']": "setup failed: false",
            "hydra.launcher.partition=nowhere": "invalid partition",
        }.items():
            done = cli(f"{words} {more}", tmp_path)
            assert done.returncode == 1 and said in done.stdout, done.stdout + done.stderr
