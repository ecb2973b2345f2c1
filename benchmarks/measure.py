"""Time whole commands, as a user would type them."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rl_sweeps.report.load import load_runs

ROOT = Path(__file__).parents[1]
RELEASE = "f748898"
COMMAND = (sys.executable, "-m", "rl_sweeps")
WARM_UP_SHARE = 0.25  # of the rows after the first update, left out of a steady rate


@dataclass
class Timing:
    seconds: float
    megabytes: int
    output: str
    rate: float = 0.0

    def columns(self):
        rate = {"steps/s": round(self.rate)} if self.rate else {}
        return rate | {"whole process (s)": round(self.seconds, 1), "peak MB": self.megabytes}


def timed(command, cwd=ROOT):
    """Memory is the peak of the command's largest process. Nothing polls while it runs."""
    environment = os.environ | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An install has its bytecode.
    environment["PYTHONPATH"] = os.pathsep.join([str(cwd), str(ROOT / "examples")])
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(f"{command} failed:\n{printed}")
    return Timing(seconds, round(usage.ru_maxrss / 1e3), printed)


def steady_rate(curves):
    learning = (curves["updates"] > 0).nonzero()[0]
    if not len(learning):
        return 0.0
    first = learning[int(WARM_UP_SHARE * len(learning))]
    steps, seconds = (
        curves[key][-1] - curves[key][first] for key in ("env_steps", "train_seconds")
    )
    return steps / seconds if steps else 0.0


@cache
def released():
    """A copy of the last release's source, from this clone's history."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    subprocess.run(["git", "archive", "-o", folder / "source.tar", RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "source.tar", folder)
    return folder


def ours(overrides, source=ROOT):
    """The rate is summed over the runs, which the caller makes sure all train at once."""
    with tempfile.TemporaryDirectory() as folder:
        timing = timed(
            [*COMMAND, "run", "-m", "report=false", f"output_dir={folder}", *overrides.split()],
            source,
        )
        timing.rate = sum(steady_rate(run.curves) for run in load_runs([Path(folder)])[0])
    return timing


def peer(name, copies=1, **settings):
    """The summed steady rate of so many simultaneous processes."""
    command = [sys.executable, "-m", "benchmarks.peers", name, json.dumps(settings)]
    processes = [
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for _ in range(copies)
    ]
    return sum(float(process.communicate()[0].split()[-1]) for process in processes)


def compared(work, timing, name=None, peer_rate=None, limit=None):
    row = {"work": work} | timing.columns()
    if peer_rate:
        row |= {
            "peer": name,
            "peer steps/s": round(peer_rate),
            "times the peer": round(timing.rate / peer_rate, 2),
        }
    return row | ({"% of limit": round(100 * timing.rate / limit)} if limit else {})
