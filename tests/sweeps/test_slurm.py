"""Against a real SLURM, set up as tests/support/slurm_cluster.sh describes."""

import contextlib
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, TINY, cli, outcomes, rows_written, start, train_here, wait_for
from slurm_cluster import (
    jobs_of,
    logged_in,
    running_cluster,
    shown,
    slurm,
    wait_until_idle,
    write_program,
)

import rl_sweeps.sweeps.slurm
from rl_sweeps.cli import main
from rl_sweeps.runs.folder import find_runs

ON_SLURM = "run -m hydra/launcher=slurm sweep=s report=false"
SWEEP = Path("outputs/s")
QUICK = "algo=monte_carlo episodes=50 eval.episodes=0"
ENDLESS = "algo=monte_carlo env=gym env.id=node_envs:Idle-v0 episodes=1e6 log.rows=1e5"
pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def commands():
    with running_cluster() as found:
        yield found


@pytest.fixture
def interpose(commands, tmp_path):
    with logged_in(commands, tmp_path) as found:
        yield found


@pytest.fixture
def rl(interpose, capsys, monkeypatch):
    """Runs a command in this process, with keywords for hydra.launcher, and returns its output."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(words, code=0, **fields):
        overrides = [f"hydra.launcher.{name}={value}" for name, value in fields.items()]
        returned = main([*shlex.split(words), *overrides])
        output = "".join(capsys.readouterr())
        assert returned == code, output
        return output

    return run


def state_of(folder):
    return (folder.result() or {}).get("status")


def resumptions():
    return (find_runs(SWEEP)[0] / "run.log").read_text().count("resumed from")


def make_progress(rows=3):
    target = rows_written(SWEEP) + rows
    wait_for(lambda: rows_written(SWEEP) > target, pause=0.1)
    (job,) = jobs_of(SWEEP)
    return job


def assert_requeued(job):
    wait_for(lambda: shown(job)["JobState"] not in ("RUNNING", "COMPLETING"), pause=0.2)
    assert shown(job)["JobState"] == "PENDING"


# What a job asks for. The partition `closed` starts nothing.


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"MinMemoryNode": "4G", "TresPerNode": "gres:gpu:1", "Requeue": "1"}),
        ({"additional_parameters": "{mem-per-cpu:2G}"}, {"MinMemoryCPU": "2G", "CPUs/Task": "2"}),
        (
            {"mem_per_gpu": "5G", "cpus_per_gpu": 3},
            {"MemPerTres": "gres:gpu:5120", "CPUs/Task": "3"},
        ),
        ({"additional_parameters": "{mem:false,exclusive:false}"}, {"MinMemoryNode": "0"}),
        (
            {"additional_parameters": "{gres:tmpdisk:10}"},
            {"TresPerNode": "gres:gpu:1,gres:tmpdisk:10"},
        ),
        ({"gres": "'tmpdisk:10,gpu:toy:2'"}, {"TresPerNode": "gres:tmpdisk:10,gres:gpu:toy:2"}),
        ({"gpus_per_task": 1}, {"TresPerTask": "gres:gpu:1", "TresPerNode": None}),
        ({"additional_parameters": "{requeue:false}"}, {"Requeue": "0"}),
        (
            {"additional_parameters": "{cpus-per-task:4,time:7}"},
            {"CPUs/Task": "4", "TimeLimit": "00:07:00"},
        ),
    ],
)
def test_requests_reach_slurm(rl, fields, expected):
    rl(f"{ON_SLURM} device=cuda", partition="closed", detach=True, **fields)
    found = shown(*jobs_of(SWEEP))
    assert {key: found.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"partition": "nowhere"}, "invalid partition"),
        ({"mem_gb": 8, "mem_per_cpu": "1G"}, "SLURM takes only one"),
        ({"gpus_per_node": 0}, "asks for none"),
        ({"nodes": 2}, "nodes=2 is not valid"),
        ({"additional_parameters": "{signal:USR1@60}"}, "signal_delay_s"),
    ],
)
def test_requests_that_cannot_work_are_refused(rl, fields, said):
    assert said in rl(f"{ON_SLURM} device=cuda", 2, **fields)
    assert not slurm("squeue", "--all", "--noheader")


LAB_FILE = """
{head}
submitit_folder: ${{hydra.sweep.dir}}/.submitit/%j
name: ${{hydra.job.name}}-${{oc.env:LAB}}
timeout_min: 90
cpus_per_task: null
gpus_per_node: null
tasks_per_node: 1
nodes: 1
mem_gb: null
mem_per_cpu: 3G
stderr_to_stdout: false
partition: closed
qos: null
comment: "it's #1"
gres: gpu:toy:1
signal_delay_s: 120
max_num_timeout: 0
array_parallelism: 256
additional_parameters: {{nice: 5}}
setup: {setup}
"""


@pytest.mark.parametrize(
    ("name", "head", "setup"),
    [
        ("lab", "defaults: [submitit_slurm]", "['export A=${HOME}/a', '#SBATCH --no-kill']"),
        (
            "slurm",
            "_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher",
            "null",
        ),
    ],
)
def test_a_file_for_the_submitit_plugin_works(rl, monkeypatch, name, head, setup):
    monkeypatch.setenv("LAB", "ours")
    Path("conf/hydra/launcher").mkdir(parents=True)
    Path(f"conf/hydra/launcher/{name}.yaml").write_text(LAB_FILE.format(head=head, setup=setup))
    rl(f"run -m -cd conf hydra/launcher={name} sweep=s {QUICK}", detach=True)
    (job,) = jobs_of(SWEEP)
    found = shown(job)
    assert [
        found[key] for key in ("JobName", "TimeLimit", "MinMemoryCPU", "TresPerNode", "Nice")
    ] == [*("s-ours", "01:30:00", "3G", "gres:gpu:toy:1", "5")]
    assert slurm("squeue", "--all", "--noheader", "--format=%k") == "it's #1\n"
    link = SWEEP / f".submitit/{job}/{job}_0_log.err"
    assert str(link.readlink()) == found["StdErr"]
    assert ("${HOME}/a" in (SWEEP / f"slurm/{job}_submission.sh").read_text()) == (name == "lab")


def test_without_slurm_the_launch_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert main([*ON_SLURM.split(), "algo=sarsa", f"output_dir={tmp_path}"]) == 2
    assert "login node" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_shell_neither_redirects_jobs_nor_hides_them(rl, monkeypatch):
    words = f"{ON_SLURM} {QUICK} algo.gamma=0.1,0.2,0.3,0.4"
    with monkeypatch.context() as shell:
        for name, value in {
            "SBATCH_PARTITION": "main",
            "SBATCH_JOB_NAME": "other",
            "SBATCH_TIMELIMIT": "3",
            "SBATCH_ACCOUNT": "lab",
            "SQUEUE_STATES": "RUNNING",
            "SQUEUE_PARTITION": "main",
            "SCANCEL_STATE": "RUNNING",
        }.items():
            shell.setenv(name, value)
        rl(words, partition="closed", detach=True, array_parallelism=2)
        jobs = jobs_of(SWEEP)
        slurm("scontrol", "update", f"JobId={jobs[-1]}", "JobName=renamed")
        found = shown(jobs[0])
        assert (found["Partition"], found["JobName"]) == ("closed", "s")
        assert (found["TimeLimit"], found["Account"]) == ("04:00:00", "lab")
        assert found["ArrayTaskThrottle"] == "2" and "afterany" in shown(jobs[-1])["Dependency"]
        assert "4 runs already have a job" in rl(words, partition="closed", detach=True)
        assert jobs_of(SWEEP) == jobs
        assert "4 queued" in rl("status outputs")
        assert "Stopped" in rl("cancel outputs")
    assert not slurm("squeue", "--all", "--noheader")


def test_a_stranger_with_the_same_job_id_is_left_alone(rl):
    rl(f"{ON_SLURM} {QUICK}", partition="closed", detach=True)
    rl("cancel outputs")
    stranger = slurm("sbatch", "--parsable", "-p", "closed", "-J", "s", "--wrap=true").strip()
    record = SWEEP / "jobs.json"
    record.write_text(record.read_text().replace(f'"{jobs_of(SWEEP)[0]}"', f'"{stranger}"'))
    assert "Nothing" in rl("cancel outputs")
    assert shown(stranger)["JobState"] == "PENDING"


def test_jobs_beyond_the_submit_limit_go_in_as_room_appears(rl):
    words = f"{ON_SLURM} {QUICK} algo.gamma=0.1,0.2,0.3,0.4"
    output = rl(words, partition="limited", detach=True, setup="['touch ran-$SLURM_JOB_ID', exit]")
    assert "as room appears" in output and "refused" not in output
    wait_until_idle()
    assert len(jobs_of(SWEEP)) == len(list(Path().glob("ran-*"))) == 4


def test_a_launch_that_waits_for_room_can_be_cancelled(rl, tmp_path):
    fields = ("partition=limited", "additional_parameters.hold=true")
    words = " ".join(f"hydra.launcher.{field}" for field in fields)
    launcher = start(f"{ON_SLURM} {QUICK} algo.gamma=0.1,0.2,0.3 {words}", tmp_path)
    wait_for(lambda: (SWEEP / "jobs.json").exists() and len(jobs_of(SWEEP)) == 2)
    assert "3 queued" in rl("status outputs") and "Stopped" in rl("cancel outputs")
    assert launcher.wait(60) == 1 and not slurm("squeue", "--all", "--noheader")


def test_a_refusal_midway_says_what_is_queued(rl, interpose):
    interpose(
        "sbatch", "[ -e once ] && { echo QOSMaxWallDurationPerJobLimit >&2; exit 1; }; touch once"
    )
    output = rl(f"{ON_SLURM} {QUICK} algo.gamma=0.1,0.2,0.3,0.4", 2, partition="closed")
    assert "refused 1 job after taking 3, which go on" in output


def test_a_limit_of_no_jobs_at_all_is_not_waited_for(rl, interpose):
    interpose("sbatch", "echo AssocMaxSubmitJobLimit >&2; exit 1")
    assert "AssocMaxSubmitJobLimit" in rl(f"{ON_SLURM} {QUICK}", 2)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("module load cuda", "setup failed: module load cuda"),
        ("echo no licence; exit 3", "no licence"),
    ],
)
def test_a_failed_setup_line_is_shown(rl, line, said):
    assert said in rl(f"{ON_SLURM} {QUICK}", 1, setup=f"['[ -e absent ] && echo', '{line}']")


def test_a_job_that_was_given_a_gpu_does_not_train_without_it(rl, tmp_path):
    write_program(tmp_path / "bin/nvidia-smi", "exit 9")
    output = rl(f"{ON_SLURM} {TINY}", 1, gpus_per_node=1)
    assert "A GPU was asked for" in output and not rows_written(SWEEP)


# Jobs that train.


@pytest.mark.parametrize("partition", ["main", pytest.param("whole", marks=pytest.mark.slow)])
def test_a_job_runs_once_from_inside_an_allocation_and_outlasts_a_silent_controller(
    rl, interpose, monkeypatch, partition
):
    monkeypatch.setattr(rl_sweeps.sweeps.slurm, "RETRY_SECONDS", ())
    interpose(
        "squeue", "echo >> asked; [ $(wc -l < asked) -gt 2 ] || { echo timed out >&2; exit 1; }"
    )
    with monkeypatch.context() as shell:
        shell.setenv("SLURM_CPU_BIND", "quiet,mask_cpu:0xF000")
        shell.setenv("SLURM_MEM_PER_CPU", "100")
        shell.setenv("CUDA_VISIBLE_DEVICES", "0")
        shell.setenv("WANDB_API_KEY", "not-for-scripts")
        output = rl(
            f"{ON_SLURM} {QUICK} env=gym env.id=node_envs:NoGpus-v0 report=true"
            " \"sweep='a b; $(touch oops)'\"",
            partition=partition,
        )
    assert output.count("timed out") == 1 and "Report: " in output
    (log,) = Path().glob("outputs/*/slurm/*_log.out")
    assert log.read_text().count("Starting with") == 1 and not Path("oops").exists()
    assert "not-for" not in next(log.parent.glob("*_submission.sh")).read_text()


@pytest.mark.slow
def test_a_queued_job_runs_the_source_as_it_was_at_launch(interpose, tmp_path):
    for name in ("rl_sweeps", "conf"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "tests/support/node_envs.py", "mine.py")
    words = f"{ON_SLURM} {QUICK} env=gym env.id=mine:NoGpus-v0 hydra.launcher.detach=true"
    done = cli(f"{words} hydra.launcher.additional_parameters.hold=true", tmp_path, PYTHONPATH=".")
    assert done.returncode == 0, done.stdout + done.stderr
    for path in ("mine.py", "rl_sweeps/runs/loop.py", "rl_sweeps/sweeps/job.py"):
        Path(path).write_text("raise SystemExit('half edited')")
    slurm("scontrol", "release", *jobs_of(SWEEP))
    wait_until_idle()
    assert [state_of(folder) for folder in find_runs(SWEEP)] == ["finished"]


@pytest.mark.slow
def test_the_users_own_parts_share_a_job_and_reach_the_report(rl):
    parts = "env=corridor network=normed algo=absolute_dqn exploration=count_bonus,noisy"
    words = f"{ON_SLURM} hydra.searchpath=[pkg://my_lab.conf] {parts} {TINY} report=true"
    rl(words, runs_per_gpu=2)
    assert len(jobs_of(SWEEP)) == 1
    assert "absolute_dqn+normed+count_bonus" in (SWEEP / "report/index.html").read_text()


@pytest.mark.slow
def test_a_preempted_job_returns_and_a_cancelled_one_does_not(rl):
    rl(f"{ON_SLURM} {ENDLESS}", detach=True)
    job = make_progress()
    slurm("sbatch", "-p", "urgent", "--exclusive", "--wrap=true")
    assert_requeued(job)
    make_progress()
    assert resumptions() == 1
    assert "Stopped" in rl("cancel outputs")
    wait_until_idle()
    assert shown(job)["JobState"] == "CANCELLED" and "1 interrupted" in rl("status outputs")


@pytest.mark.slow
def test_a_job_returns_after_each_time_limit_until_it_may_not(rl):
    """SLURM looks at its clocks twice a minute, and here finds the warning due each time.

    The first time, the limit itself has passed too, as when saving takes too long.
    """
    rl(f"{ON_SLURM} {ENDLESS}", detach=True, timeout_min=3, signal_delay_s=179, max_num_timeout=2)
    job = make_progress()
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    wait_for(lambda: resumptions() == 2 or shown(job)["JobState"] == "TIMEOUT", pause=0.5)
    subprocess.run(["scancel", "--signal=USR2", job])  # SLURM's own warning may have come first.
    wait_until_idle()
    log = (SWEEP / f"slurm/{job}_0_log.out").read_text()
    assert shown(job)["Restarts"] == "2" and resumptions() == 2 and "DUE TO TIME LIMIT" in log
    assert "timed-out too many times" in log


@pytest.mark.slow
def test_a_sweep_survives_everything(interpose, tmp_path):
    overrides = f"{TINY} variant=combined steps=120000 seed=0,1 eval.episodes=3"
    words = f"{ON_SLURM} {overrides} checkpoint.every_seconds=1"

    def wait_for_save():
        wait_for(lambda: all(state_of(folder) == "interrupted" for folder in find_runs(SWEEP)))

    launcher = start(words, tmp_path)
    first = make_progress(30)
    launcher.kill()
    launcher.wait()
    slurm("scancel", "--signal=USR2", first)  # the warning before the time limit
    wait_for_save()
    launcher = start(words, tmp_path)
    slurm("scontrol", "requeue", make_progress(30))
    wait_for_save()
    assert make_progress(30) == first
    listing = slurm("scontrol", "listpids", first).splitlines()[1:]
    for pid in [int(line.split()[0]) for line in listing][::-1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid > 0 and psutil.Process(pid).name().startswith("python"):
                psutil.Process(pid).kill()
    assert launcher.wait(120) == 1
    assert "Run the same command again" in launcher.stdout.read()

    done = cli(words, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    train_here(overrides, tmp_path / "undisturbed")
    assert outcomes(SWEEP) == outcomes(tmp_path / "undisturbed")
    assert resumptions() == 3
