"""Everything around training: start-up, planning, logging, evaluation and reports."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.measure import COMMAND, compared, ours, timed
from benchmarks.training import CORES, GREEDY, dqn
from rl_sweeps.composition.grid import expand
from rl_sweeps.envs.atari import AtariEnvs
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.loop import Loop
from rl_sweeps.runs.record import RunRecord
from rl_sweeps.sweeps.plan import make_plan
from rl_sweeps.sweeps.process import borrowed
from rl_sweeps.sweeps.scheduling import sharing_cores
from rl_sweeps.tracking.client import WandbRun

HUNDRED = (
    "env=cartpole,acrobot,mountain_car,taxi,cliff_walking,pong,enduro,breakout,beam_rider,"
    "space_invaders "
    "variant=dqn,double,dueling,per,n_step,noisy,recurrent,combined,drdqn,rainbow"
)
CURVES = ("train_return", "episode_length", "loss", "td_error", "q_value", "grad_norm", "epsilon")


def command(work, words):
    return compared(work, timed([*COMMAND, *words.split()]))


def frozen(overrides, output):
    plan = make_plan(expand([*overrides.split(), f"output_dir={output}"], multirun=True))
    plan.path.mkdir(parents=True)
    plan.freeze(plan.runs, overrides)
    return plan


def invented_sweep(seeds, output):
    """The Atari ablation's folders, filled with random numbers: only their size matters here."""
    plan, generator = (
        frozen(f"experiment=atari_ablation seed=range({seeds})", output),
        np.random.default_rng(0),
    )
    for run in plan.runs:
        walks = generator.normal(1, 3, (200, len(CURVES))).cumsum(0).tolist()
        rows = [
            {"env_steps": 50_000 * k, "train_seconds": 9.0 * k}
            | dict(zip(CURVES, walk, strict=True))
            for k, walk in enumerate(walks, 1)
        ]
        (run.folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        result = {"format_version": 1, "status": "finished", "eval_return": walks[-1][0]}
        (run.folder / "result.json").write_text(json.dumps(result))
    return plan.path


def logging_share(output):
    """All of a default CartPole run's loop that is not training, plus handing its rows to W&B."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    (run,) = frozen("eval.episodes=0 device=cpu", output).runs
    record = RunRecord(run.folder)
    record.begin()
    loop, mirror = Loop(run.config, [record], 1, lambda: False), WandbRun(run.folder, "offline")
    started = time.perf_counter()
    loop.run()
    mirror.send_new_rows()
    share = (time.perf_counter() - started) / loop.train_seconds - 1
    mirror.finish()
    return round(100 * share, 1)


def beside(work, value, yardstick, its_value):
    return {"work": work, "ours": value, "yardstick": yardstick, "its value": its_value}


def start_up(home):
    """The commands take turns, and each figure is a median."""
    commands = {
        "a DQN run of 8 steps": "steps=8 eval.episodes=0",
        "the same without W&B": "steps=8 eval.episodes=0 wandb.mode=disabled",
        "value iteration": "algo=value_iteration",
    }
    turns = [
        [timed([sys.executable, "-c", "import torch"]).seconds]
        + [
            timed([*COMMAND, "run", *words.split(), f"output_dir={home}/{turn}/{at}"]).seconds
            for at, words in enumerate(commands.values())
        ]
        for turn in range(3)
    ]
    importing, *ours = (round(statistics.median(each), 2) for each in zip(*turns, strict=True))
    for work, seconds in zip(commands, ours, strict=True):
        yield beside(f"seconds to start and finish {work}", seconds, "importing torch", importing)


def busy_core():
    overrides = f"env=space_invaders {GREEDY} {dqn(16, 32, 4, 2048)} wandb.mode=disabled"
    alone = ours(f"{overrides} hydra.launcher.cores=1")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            crowded = ours(overrides)
        finally:
            other.kill()
    work = "Atari steps/s while another program keeps one core busy"
    return beside(work, round(crowded.rate), "one thread, on an idle machine", round(alone.rate))


def evaluation(game, games=30, rounds=150):
    """The steps need the time that they take while all the games are still being played."""
    (config,) = expand([f"env={game}", "steps=16", "device=cpu"], multirun=False).configs.values()
    steps, step = [], AtariEnvs.step

    def counted(envs, actions):
        steps.append(actions.size)
        return step(envs, actions)

    with borrowed(), sharing_cores(CORES), closing(config.algo.build(config, [0], CORES)) as run:
        with mock.patch.object(AtariEnvs, "step", counted):
            started = time.perf_counter()
            run.evaluate(games, "benchmark", lambda: None)
            seconds = time.perf_counter() - started
        actor, is_first = run.agent.actor(games, config.eval.epsilon), np.zeros((1, games), bool)
        seeds = np.arange(games, dtype=np.uint64)[None]
        with closing(config.env.build(seeds, threads=CORES)) as envs:
            for count in (5, rounds):  # The first calls are recorded.
                started = time.perf_counter()
                for _ in range(count):
                    envs.step(actor(envs.observations, is_first))
            needed = (time.perf_counter() - started) * sum(steps) / (rounds * games)
    work = f"seconds for an untrained network's {games} games of {game}, with loading"
    return beside(work, round(seconds, 1), f"their {sum(steps):,} steps", round(needed, 1))


def overheads():
    with tempfile.TemporaryDirectory() as name:
        yield from start_up(name)
    yield busy_core()
    yield evaluation("space_invaders")


def everything():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        yield command("rl-sweeps run --help", "run --help")
        for seeds in (10, 100):
            yield command(
                f"plan {100 * seeds:,} runs", f"run -m {HUNDRED} seed=range({seeds}) dry_run=true"
            )
        (home / "map.txt").write_text("\n".join(generate_random_map(100, 0.9, 0)))
        for planner in ("value_iteration", "policy_iteration"):
            words = (
                f"run algo={planner} algo.gamma=0.99 env.map={home}/map.txt output_dir={home}/map"
            )
            yield command(f"{planner} on a 100x100 map", words)
        timed(
            [
                *COMMAND,
                "run",
                "env=space_invaders",
                "steps=16",
                "eval.episodes=0",
                f"output_dir={home}/game",
            ]
        )
        yield command(
            "evaluate 5 Space Invaders games",
            f"evaluate {find_runs(home / 'game')[0].path} --episodes=5",
        )
        for seeds in (5, 50):
            yield command(
                f"report on {28 * seeds:,} runs",
                f"report {invented_sweep(seeds, home / f'r{seeds}')}",
            )
        yield {"work": f"logging adds {logging_share(home / 'log')}% to CartPole's training"}
