"""Gymnasium envs: what checking costs, MinAtar beside Stable-Baselines3, and a slow env."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.measure import COMMAND, ROOT, steady_rate, timed
from benchmarks.training import CORES, SB3, dqn, side_by_side
from rl_sweeps.config.envs import GymOption
from rl_sweeps.report.load import load_runs
from rl_sweeps.runs.folder import find_runs
from rl_sweeps.seeding import derive_seeds

ENVS = 8


def _rate(step, moves):
    def seconds():
        started = time.process_time()
        for actions in moves:
            step(actions)
        return time.process_time() - started

    return moves.size / min(seconds() for _ in range(5))


def checking():
    """Ours also seeds every episode, and keeps what resuming needs."""
    moves = np.random.default_rng(0).integers(2, size=(1000, ENVS))
    for env_id in ("CartPole-v1", "examples.my_lab.corridor:Corridor-v0"):
        option = GymOption(name="gym", kind="gym", id=env_id)
        ours = _rate(option.build(derive_seeds([0], "envs", ENVS)).step, moves[:, None])
        theirs = gymnasium.vector.SyncVectorEnv([option.make] * ENVS, autoreset_mode="SameStep")
        theirs.reset(seed=0)
        unchecked = _rate(theirs.step, moves)
        yield {
            "work": f"{env_id.rpartition(':')[2]} alone, checked, beside Gymnasium's SyncVectorEnv",
            "steps/s": round(ours),
            "peer steps/s": round(unchecked),
            "times the peer": round(ours / unchecked, 2),
        }


def sb3_minatar(period, steps, threads):
    """The paper's network, on the authors' own Gymnasium env."""
    import torch
    from minatar.gym import BaseEnv
    from stable_baselines3 import DQN
    from stable_baselines3.common import env_util, torch_layers

    from benchmarks.peers import _steady

    class Torso(torch_layers.BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 16 * 8 * 8)
            self.layer = torch.nn.Conv2d(space.shape[2], 16, 3)

        def forward(self, planes):
            return self.layer(planes.permute(0, 3, 1, 2)).relu().flatten(1)

    torch.set_num_threads(threads)
    model = DQN(
        "MlpPolicy",
        env_util.make_vec_env(lambda: BaseEnv("breakout"), ENVS),
        policy_kwargs={"features_extractor_class": Torso, "net_arch": [128]},
        buffer_size=100_000,
        learning_starts=512,
        batch_size=32,
        train_freq=1,
        gradient_steps=ENVS // period,
        target_update_interval=2000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        device="cpu",
    )
    return _steady(model, 1024, steps)


def _peer(period, steps):
    """With one thread or with all, whichever is faster."""
    command = [sys.executable, "-m", "benchmarks.envs", str(period), str(steps)]
    printed = [subprocess.check_output([*command, str(n)], cwd=ROOT) for n in {1, CORES}]
    return max(float(output.split()[-1]) for output in printed)


def minatar():
    same = "algo.optimizer=adam algo.optimizer_eps=1e-8 algo.max_grad_norm=10 exploration.start=0.1"
    for period in (1, 4):
        yield from side_by_side(
            f"MinAtar Breakout DQN, batch 32 every {period} steps",
            f"env=minatar env.game=breakout {same} {dqn(ENVS, 32, period, 8000 * period)}",
            {SB3: partial(_peer, period, 1000 * period)},
            repeats=1,
        )


def slow_env():
    words = "run env=gym env.id=benchmarks.burning:Burning steps=4000 eval.episodes=0 report=false"
    found = {}
    for cores in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            more = [f"hydra.launcher.cores={cores}", f"output_dir={folder}", "log.rows=40"]
            timed([*COMMAND, *words.split(), *more])
            (run,), (saved,) = load_runs([Path(folder)])[0], find_runs(Path(folder))
            found[cores] = steady_rate(run.curves), saved.result()["weights_sha256"]
        yield {
            "work": f"An env of 2 ms a step, on {cores} of the cores",
            "steps/s": round(found[cores][0]),
            "times one core": round(found[cores][0] / found[1][0], 2),
            "same weights": found[cores][1] == found[1][1],
        }


def everything():
    yield from checking()
    yield from minatar()
    yield from slow_env()


if __name__ == "__main__":
    print(sb3_minatar(*map(int, sys.argv[1:])))
