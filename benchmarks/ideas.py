"""Users' parts beside built-in DQN, the newer methods beside their peers, and the last release."""

import statistics

from benchmarks.measure import ours, peer, released
from benchmarks.training import CORES, GREEDY, REPEATS, at_its_best, dqn, pqn, side_by_side

CARTPOLE = f"{GREEDY} network.input_scale=null {dqn(10, 128, 10, 30_000)}"
TEN_SEEDS = f"{CARTPOLE} seed=range({5 * CORES})"
ATARI = f"env=space_invaders {GREEDY} {dqn(16, 32, 4, 2432)}"


def as_qr_dqn(overrides, quantiles):
    return overrides.replace("algo.loss=huber", f"algo=qr_dqn algo.quantiles={quantiles}")


def own_parts():
    """The peer is built-in DQN."""
    ours("steps=2000 eval.episodes=0")
    for work, overrides in {
        "a user's bootstrap": "bootstrap=ideas.advantage_learning:AdvantageLearning",
        "a user's torso of the same size": "network=benchmarks.same_size:Torso",
        "a user's metric": "metric=ideas.dormant_units:DormantUnits",
        "torch.optim.RAdam": "algo.optimizer=torch.optim:RAdam",
    }.items():
        yield side_by_side(
            f"CartPole, {5 * CORES} seeds, {work}",
            f"{TEN_SEEDS} {overrides}",
            lambda: ours(TEN_SEEDS).rate,
        )


def methods():
    ours(f"env=pong {dqn(16, 32, 4, 640)}")
    same = {"envs": 10, "batch": 128, "period": 10, "steps": 5000, "threads": 1}
    for quantiles in (16, 200):
        steps = 30_000 if quantiles < 100 else 3000
        yield side_by_side(
            f"CartPole QR-DQN, {quantiles} quantiles, 1 seed",
            f"{as_qr_dqn(CARTPOLE, quantiles)} steps={steps}",
            lambda n=quantiles, steps=steps: peer(
                "sb3_qr_dqn", quantiles=n, **same | {"steps": steps // 6}
            ),
        )
    same = {"game": "SpaceInvaders", "envs": 16, "batch": 32, "period": 4, "steps": 480}
    yield side_by_side(
        "Space Invaders QR-DQN, 200 quantiles, batch 32 every 4 steps",
        as_qr_dqn(ATARI, 200),
        at_its_best("sb3_qr_dqn", quantiles=200, **same),
    )
    yield side_by_side("Space Invaders PQN, 32 envs", *pqn(32, rollouts=3, threads=CORES))


def against_the_release():
    """Rates, and then the seconds of whole commands."""
    for source in ({}, {"source": released()}):
        ours(f"env=pong {dqn(16, 32, 4, 640)}", **source)
        ours("buffer=per steps=2000 eval.episodes=1", **source)
    for work, overrides in {
        "CartPole DQN, 1 seed": CARTPOLE,
        # Long enough that W&B's own start, which shares the cores, is over before the rate counts.
        f"CartPole DQN, {5 * CORES} seeds": f"{TEN_SEEDS} steps=100000",
        "CartPole DQN through Gymnasium": f"{CARTPOLE} env=gym env.id=CartPole-v1 steps=60000",
        "Space Invaders DQN, batch 32 every 4 steps": ATARI,
        "-m algo=dqn buffer=per,uniform": "algo=dqn buffer=per,uniform report=true",
    }.items():
        turns = [(ours(overrides), ours(overrides, released())) for _ in range(REPEATS)]
        row = {"work": work}
        for name, timings in zip(("now", "release"), zip(*turns, strict=True), strict=True):
            row[f"steps/s, {name}"] = round(statistics.median(each.rate for each in timings))
            row[f"seconds, {name}"] = round(statistics.median(each.seconds for each in timings), 1)
        yield row
