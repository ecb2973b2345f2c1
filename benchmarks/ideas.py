"""Users' parts beside built-in DQN, the newer methods beside their peers, and the last release."""

from functools import partial

from benchmarks.measure import ours, peer, released
from benchmarks.training import (
    CARTPOLE,
    CORES,
    GREEDY,
    SEEDS,
    SMALL,
    at_its_best,
    dqn,
    pqn,
    rate,
    side_by_side,
)

ATARI = f"env=space_invaders {GREEDY} {dqn(16, 32, 4, 1952)}"


def as_qr_dqn(overrides, quantiles):
    return overrides.replace("algo.loss=huber", f"algo=qr_dqn algo.quantiles={quantiles}")


def own_parts():
    ours(f"{CARTPOLE} steps=2000")
    for work, overrides in {
        "a user's bootstrap": "bootstrap=ideas.advantage_learning:AdvantageLearning",
        "a user's torso of the same size": "network=benchmarks.same_size:Torso",
        "a user's metric": "metric=ideas.dormant_units:DormantUnits",
        "torch.optim.RAdam": "algo.optimizer=torch.optim:RAdam",
    }.items():
        yield from side_by_side(
            f"CartPole, {5 * CORES} seeds, {work}",
            f"{CARTPOLE} {SEEDS} {overrides}",
            {"built-in DQN": rate(f"{CARTPOLE} {SEEDS}")},
            repeats=1,
        )


def methods():
    ours("env=pong algo=pqn num_envs=4 steps=128 eval.episodes=0")
    same = {"envs": 10, "batch": 128, "period": 10, "threads": 1}
    for quantiles, steps in ((16, 30_000), (200, 2000)):
        yield from side_by_side(
            f"CartPole QR-DQN, {quantiles} quantiles, 1 seed",
            f"{as_qr_dqn(CARTPOLE, quantiles)} steps={steps}",
            {
                "sb3-contrib": partial(
                    peer, "sb3_qr_dqn", quantiles=quantiles, steps=steps // 6, **same
                )
            },
            repeats=1,
        )
    same = {"game": "SpaceInvaders", "envs": 16, "batch": 32, "period": 4, "steps": 320}
    yield from side_by_side(
        "Space Invaders QR-DQN, 200 quantiles, batch 32 every 4 steps",
        as_qr_dqn(ATARI, 200),
        {"sb3-contrib": at_its_best("sb3_qr_dqn", quantiles=200, **same)},
        repeats=1,
    )
    yield from side_by_side("Space Invaders PQN, 32 envs", *pqn(32, rollouts=2, threads=CORES))


def in_the_release(overrides):
    """There, the values of `small_task` were called `general`."""
    return rate(overrides.replace("=small_task", "=general"), source=released())


def against_the_release():
    """Five CartPole seeds on each core, with a round of one update for each step of all envs."""
    work = f"{SMALL} {dqn(8, 128, 8, 80_000)} wandb.mode=disabled {SEEDS}"
    warm_up = f"variant=per,recurrent {SMALL} steps=1200 eval.episodes=0"
    ours(warm_up), in_the_release(warm_up)()
    for variant, steps, more in (
        ("dqn", 30_000, ""),
        ("per", 30_000, ""),
        ("rainbow", 6000, ""),
        ("recurrent", 4000, "network.sequence_length=4"),
    ):
        settings = f"variant={variant} {work} steps={steps} {more}"
        peers = {"the last release": in_the_release(settings)}
        if variant == "per":
            peers["DQN"] = rate(settings.replace("=per", "=dqn"))
        yield from side_by_side(f"CartPole {variant}, {5 * CORES} seeds", settings, peers)
