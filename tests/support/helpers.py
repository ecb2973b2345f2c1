"""Shortcuts that many tests share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch

from rl_sweeps.composition.grid import expand
from rl_sweeps.compute.capture import Captured
from rl_sweeps.compute.device import Hardware
from rl_sweeps.compute.streams import Streams
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.record import weights_digest
from rl_sweeps.sweeps.plan import make_plan
from rl_sweeps.sweeps.worker import train

ROOT = Path(__file__).parents[2]
SEVEN = ("dqn", "double", "dueling", "per", "n_step", "noisy", "recurrent")
TINY = (
    "steps=240 num_envs=4 network.hidden=[16,16] algo.batch_size=16 algo.learning_starts=40 "
    "algo.steps_per_update=20 algo.target_sync_steps=100 buffer.capacity=160"
)
TINY_ATARI = (
    "env=space_invaders steps=96 num_envs=2 algo.batch_size=8 algo.learning_starts=32 "
    "algo.steps_per_update=16 algo.target_sync_steps=40 buffer.capacity=80 eval.episodes=0"
)
SMALL_STUDY = (
    "seed=0 steps=64 num_envs=2 algo.batch_size=8 algo.learning_starts=16 algo.steps_per_update=16 "
    "env.max_episode_steps=12 eval.episodes=1 log.rows=4"
)
RECALL = (
    "env=gym env.id=toy_envs:Recall-v0 steps=4000 network.hidden=[32,32] algo.batch_size=64 "
    "algo.lr=5e-3 algo.learning_starts=200"
)
TIMINGS = ("train_seconds", "steps_per_second")


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def toy(name):
    return f"env=gym env.id=toy_envs:{name}-v0"


def grid(overrides, **options):
    return expand(overrides.split(), multirun=True, **options)


def config(overrides="", **options):
    (only,) = grid(overrides, **options).configs.values()
    return only


def trainer(overrides, seeds=(0,), **options):
    settings = config(overrides, **options)
    if "device=" not in overrides:
        settings = settings.model_copy(update={"device": "cpu"})
    return settings.algo.build(settings, list(seeds), 1)


def trained(overrides, seeds=(0,), **options):
    learner = trainer(overrides, seeds, **options)
    learner.advance(learner.budget)
    return learner


def digest(learner, run=0):
    return weights_digest(learner.policy_arrays(run))


def planned(overrides, output, **options):
    """The run folders of a launch, frozen and not yet trained."""
    plan = make_plan(grid(f"{overrides} output_dir={output}", **options))
    plan.path.mkdir(parents=True, exist_ok=True)
    plan.freeze(plan.runs, overrides)
    return [run.folder for run in plan.runs]


def train_here(overrides, output, **options):
    """Like a launch, in this process, with every seed of a config in one pack."""
    folders = planned(overrides, output, **options)
    packs = {}
    for folder in folders:
        packs.setdefault(folder.path.name.rpartition("-seed")[0], []).append(folder)
    for pack in packs.values():
        for alone in train(pack, 1, lambda: False):
            train([alone], 1, lambda: False)
    return folders


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def outcome(folder):
    """All that has to be the same however a run was interrupted."""
    result = folder.result()
    assert result["status"] == "finished", result
    curve = [
        {key: value for key, value in row.items() if key not in TIMINGS} for row in rows(folder)
    ]
    return result["weights_sha256"], result["eval_return"], result["train_return"], curve


def outcomes(path):
    return {folder.path.name: outcome(folder) for folder in find_runs(path)}


def command(words):
    return [
        sys.executable,
        "-m",
        "rl_sweeps",
        *(words.split() if isinstance(words, str) else words),
    ]


def environment(**extra):
    paths = [ROOT, ROOT / "tests/support", ROOT / "examples"]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))} | extra


def cli(words, cwd, prefix=(), **extra):
    return subprocess.run(
        [*prefix, *command(words)],
        cwd=cwd,
        env=environment(**extra),
        capture_output=True,
        text=True,
        timeout=500,
    )


def start(words, cwd, prefix=(), **extra):
    """In a process group of its own, which the test may signal."""
    return subprocess.Popen(
        [*prefix, *command(words)],
        cwd=cwd,
        env=environment(**extra),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_for(condition, seconds=200, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)
    return found


def rows_written(path):
    return sum(file.read_bytes().count(b"\n") for file in path.glob("**/metrics.jsonl"))


def captured(function, device="cpu"):
    device = torch.device(device)
    return Captured(function, Hardware(device), Streams([0], "test", device))
