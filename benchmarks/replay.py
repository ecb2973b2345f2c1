"""A full Atari buffer: what sampling and saving cost. No command could fill one quickly enough."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.training import CORES, dqn
from rl_sweeps.composition.grid import expand
from rl_sweeps.envs.base import Step
from rl_sweeps.runs import checkpoint

CAPACITY = 1_000_000


def trainer(overrides):
    words = f"env=space_invaders {dqn(16, 32, 4, 10**7)} {overrides}".split()
    (config,) = expand(words, multirun=False).configs.values()
    learner = config.algo.build(config, [0], CORES)
    learner.advance(640)
    return learner


def fill(learner):
    """With 16,000 steps of random play, over and over: too long a cycle for zstd to notice."""
    moves = np.random.default_rng(0).integers(6, size=(1000, 1, 16))
    steps = [Step(*map(np.copy, learner.envs.step(actions))) for actions in moves]
    for index in range(CAPACITY // 16):
        step = steps[index % 1000]
        learner.store.add(
            moves[index % 1000], step, learner.actor.show(step.observations, step.ended)
        )
        learner._storing()


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def extra_cost(learner, reference):
    """The two take many short turns, since the machine's speed drifts."""
    ratios = [
        seconds_of(lambda: learner.advance(learner.progress + 32))
        / seconds_of(lambda: reference.advance(reference.progress + 32))
        for _ in range(25)
    ]
    return round(100 * (statistics.median(ratios) - 1), 1)


def resident():
    return psutil.Process().memory_info().rss


def full_buffer():
    uniform, learner = trainer(""), trainer("buffer=per buffer.n_step=3")
    yield {
        "measure": "PER + 3-step over uniform, nearly empty (%)",
        "value": extra_cost(learner, uniform),
    }
    fill(learner)
    yield {
        "measure": "PER + 3-step at 1M steps, over uniform nearly empty (%)",
        "value": extra_cost(learner, uniform),
    }
    before = resident()
    learner.advance(learner.progress + 1600)
    yield {
        "measure": "memory growth over 1,600 steps when full (MB)",
        "value": round((resident() - before) / 1e6, 1),
    }

    with tempfile.TemporaryDirectory() as name:
        folder, before = Path(name), resident()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        seconds = seconds_of(lambda: checkpoint.save(folder, 1, learner.state_dict(0), CORES))
        status = dict(
            line.split(":") for line in Path("/proc/self/status").read_text().splitlines()
        )
        (file,) = folder.iterdir()
        yield {"measure": "saving it (s)", "value": round(seconds, 1)}
        yield {
            "measure": "as a share of the 600 s between saves (%)",
            "value": round(seconds / 6, 2),
        }
        extra = int(status["VmHWM"].split()[0]) * 1024 - before
        yield {"measure": "extra memory while saving (MB)", "value": round(extra / 1e6)}
        yield {"measure": "the file (MB)", "value": round(file.stat().st_size / 1e6)}
        loading = seconds_of(lambda: checkpoint.Checkpoint.verified(file).load(learner, 0))
        yield {"measure": "verifying and loading it (s)", "value": round(loading, 1)}
