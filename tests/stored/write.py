"""How the folders here were made: `python tests/stored/write.py CHECKOUT FOLDER`.

CHECKOUT is the source of release 0.1.0. Its own command trains seed 0 of each case to the end, and
seed 1 until it is told to stop. FOLDER gets that sweep, and what the release made of it: each
policy's outputs, and the rows and weights with which it finished a copy of each stopped run.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

CHECKOUT, FOLDER = (Path(word).resolve() for word in sys.argv[1:])
sys.path[:0] = map(str, [CHECKOUT, CHECKOUT / "examples", Path(__file__).parents[1] / "support"])

import numpy as np  # noqa: E402
from safetensors.numpy import load_file  # noqa: E402

from rl_sweeps import cli, load_policy  # noqa: E402
from rl_sweeps.runs import loop  # noqa: E402
from rl_sweeps.runs.folder import RunFolder  # noqa: E402
from rl_sweeps.sweeps import local, worker  # noqa: E402

COMMON = "sweep=sweep log.rows=4 eval.episodes=2 wandb.mode=disabled"
DEEP = (
    "steps=240 num_envs=2 network.hidden=[6,6] algo.batch_size=8 algo.learning_starts=40 "
    "algo.steps_per_update=10 algo.target_sync_steps=70 buffer.capacity=100"
)
SHORT = DEEP.replace("=240", "=120").replace("[6,6]", "[4]") + " precision=fp32"
TAXI = "algo=q_learning episodes=16 env.max_episode_steps=40"
CASES = {
    "dqn": DEEP,
    "rainbow": f"{DEEP} variant=rainbow algo.atoms=5",
    "recurrent": f"{DEEP} variant=recurrent env=gym env.id=CartPole-v1",
    "rmsprop": f"{DEEP} algo.optimizer=rmsprop network.frame_stack=2 exploration=boltzmann",
    "a2c": "algo=a2c steps=128 num_envs=2 network.hidden=[6] algo.rollout_steps=4",
    "reinforce": "algo=reinforce steps=400 num_envs=2 network.hidden=[6]",
    "loose_bounds": f"{DEEP} env=gym env.id=stored_lab:LooseBounds-v0",
    "six_planes": f"{SHORT} env=gym env.id=stored_lab:SixPlanes-v0",
    "atari": f"{SHORT} env=space_invaders env.noop_max=30 env.max_episode_steps=20 "
    "network.kind=stored_lab:TinyScreenTorso",
    "normed": f"{DEEP} network=normed network.width=6",
    "my_lab": f"{DEEP} env=corridor algo=absolute_dqn buffer=newest_too exploration=count_bonus",
    "taxi_gym_dqn": f"{SHORT} env=gym env.id=Taxi-v4 env.max_episode_steps=20",
    "taxi_gym": f"{TAXI} env=gym env.id=Taxi-v4",
    "taxi": f"{TAXI} env=taxi",
    "table_per": "env=frozen_lake_4x4 algo=q_learning buffer=per buffer.capacity=50 episodes=800",
    "blackjack": "env=blackjack algo=monte_carlo episodes=400",
}


def launch(overrides, output, *, stop=False):
    """The real command, with its worker in this process so that it stops at a set point."""

    def work(pool, *_):
        for pack in pool._waiting:
            curve, checks = pack.folders[0] / "metrics.jsonl", iter([False, False])

            def between_rows(curve=curve, checks=checks):
                return stop and curve.read_text().count("\n") >= 2 and next(checks, True)

            worker.train([RunFolder(path) for path in pack.folders], 1, between_rows)

    local.Pool.run, loop.CHUNK_SECONDS = work, 0
    before = set(Path(output).glob("sweep/*/"))
    words = [*overrides.split(), f"output_dir={output}", "-cd", "examples/my_lab/conf"]
    assert cli.main(["run", *words]) == stop
    return set(Path(output).glob("sweep/*/")) - before


def some_observations(config):
    envs = config.env.build(np.array([[1]], np.uint64))
    actions = np.random.default_rng(0).integers(config.spec.actions, size=(12, 1, 1))
    return np.array([envs.step(action).observations[0, 0].copy() for action in actions])


def answers(path, observations):
    """Action values, or a policy gradient's logits, and the actions, along one episode."""
    config, policy = RunFolder(path).config(), load_policy(path)
    if config.algo.FAMILY == "tabular":
        values = load_file(path / "policy.safetensors")["action_values"][observations]
        return values, [policy(observation) for observation in observations]
    values, actions = [], []
    for observation in observations:
        outputs = policy._actor.peek(np.asarray(observation)[None, None], policy._is_first)
        is_q = config.algo.FAMILY == "deep_q"
        found = config.algo.build_loss().values(outputs) if is_q else outputs[..., :-1, 0]
        values.append(found[0, 0].numpy().copy())
        actions.append(policy(observation))
    return values, actions


def write_case(name, overrides):
    (finished,) = launch(f"{overrides} seed=0", "outputs")
    (stopped,) = launch(f"{overrides} seed=1", "outputs", stop=True)
    shutil.copytree(stopped, resumed := Path("resumed/sweep", stopped.name))
    launch(f"{overrides} seed=1", "resumed")
    arrays = {"observations": some_observations(RunFolder(finished).config())}
    for key, path in (("finished", finished), ("resumed", resumed)):
        arrays[f"{key}_values"], arrays[f"{key}_actions"] = answers(path, arrays["observations"])
    weights = load_file(resumed / "policy.safetensors")
    arrays |= {f"weights/{key}": array for key, array in weights.items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)
    rows = [json.loads(line) for line in (resumed / "metrics.jsonl").read_text().splitlines()]
    return {"overrides": overrides, "stem": finished.name.removesuffix("-seed0"), "rows": rows}


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # so that no path of this machine is stored
    Path("examples").symlink_to(CHECKOUT / "examples")
    FOLDER.mkdir()
    cases = {name: write_case(name, f"{words} {COMMON}") for name, words in CASES.items()}
    transient = shutil.ignore_patterns(".*", "run.log", "progress.json")
    shutil.copytree("outputs/sweep", FOLDER / "sweep", ignore=transient)
    (FOLDER / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
