"""The test cluster, as a fixture. SLURM's commands on PATH lead into its network namespace."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import environment, wait_for

SCRIPT = ["bash", str(Path(__file__).with_suffix(".sh"))]
COMMANDS = ("sbatch", "squeue", "scontrol", "scancel")


def write_program(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def jobs_of(sweep):
    """In the order of submission, in which job 9 comes before job 10."""
    jobs = set(json.loads((sweep / "jobs.json").read_text()).values())
    return sorted(jobs, key=lambda job: [int(number) for number in job.split("_")])


def shown(job):
    """The fields of `scontrol show job`."""
    return dict(word.partition("=")[::2] for word in slurm("scontrol", "show", "job", job).split())


def wait_until_idle():
    wait_for(lambda: not slurm("squeue", "--all", "--noheader"), pause=0.2)


@contextmanager
def running_cluster():
    """Yields the folder of the commands that reach it."""
    daemons = ("slurmctld", "slurmd", "munged", "sbatch", "ip")
    if not all(map(shutil.which, daemons)) or os.geteuid():
        pytest.skip("needs root, and slurmctld, slurmd, slurm-client, munge and iproute2")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        subprocess.run([*SCRIPT, "up", home], check=True)
        try:
            inside = f"nsenter --net=/proc/{Path(home, 'munged.pid').read_text().strip()}/ns/net"
            for name in COMMANDS:
                # Root sees hidden partitions, so the queue is listed as users would see it.
                user = "--setuid=65534 --setgid=65534" if name == "squeue" else ""
                write_program(
                    Path(home, "bin", name),
                    # Without its config file, a SLURM command would look for a controller in DNS.
                    f': "${{SLURM_CONF:?}}"\nexec {inside} {user} {shutil.which(name)} "$@"',
                )
            yield Path(home, "bin")
        finally:
            subprocess.run([*SCRIPT, "down", home], check=True)


@contextmanager
def logged_in(commands, folder):
    """A shell on the login node, in this folder. Yields a way to put a fault before a command."""

    def interpose(name, body):
        write_program(
            folder / "bin" / name, f'{body}\nexec {shlex.quote(str(commands / name))} "$@"'
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", os.pathsep.join([f"{folder}/bin", str(commands), os.environ["PATH"]]))
        patch.setenv("SLURM_CONF", str(commands.parent / "slurm.conf"))
        patch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
        yield interpose
        shutil.rmtree(folder / "bin", ignore_errors=True)
        slurm("scancel", "--user=root")
        wait_until_idle()
