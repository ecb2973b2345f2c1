"""Everything around training: start-up, planning, logging, evaluation and reports."""

import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.measure import COMMAND, compared, timed
from rl_sweeps.composition.grid import expand
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.runs.loop import Loop
from rl_sweeps.runs.record import RunRecord
from rl_sweeps.sweeps.plan import make_plan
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


def everything():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        yield command("rl-sweeps run --help", "run --help")
        for work in (
            "steps=8 eval.episodes=0",
            "steps=8 eval.episodes=0 wandb.mode=disabled",
            "algo=value_iteration",
        ):
            yield command(
                f"start-up and finish: {work}", f"run {work} output_dir={home}/{len(work)}"
            )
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
        yield command(
            "an untrained run's 30 evaluation games",
            f"run env=space_invaders steps=16 output_dir={home}/30",
        )
        for seeds in (5, 50):
            yield command(
                f"report on {28 * seeds:,} runs",
                f"report {invented_sweep(seeds, home / f'r{seeds}')}",
            )
        yield {"work": f"logging adds {logging_share(home / 'log')}% to CartPole's training"}
