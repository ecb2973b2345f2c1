"""Training speed, beside Stable-Baselines3 and a plain Gymnasium loop."""

import statistics
import sys
from functools import partial

from benchmarks.cleanrl import CLEANRL, cleanrl_pqn
from benchmarks.measure import compared, ours, peer, timed
from benchmarks.peers import PUREJAXRL
from rl_sweeps.sweeps.machine import Machine

CORES = Machine.here(wants_gpus=False).cores
SEVEN = ("dqn", "double", "dueling", "per", "n_step", "noisy", "recurrent")
GREEDY = "exploration.start=0.01 exploration.end=0.01 algo.loss=huber"
REPEATS = 3
SB3, SEEDS = "Stable-Baselines3", f"seed=range({5 * CORES})"
# Operations in one dense forward pass. An update is four of them: two forward, two backward.
NATURE_FLOPS, FIRST_LAYER_FLOPS, MLP_FLOPS = 18.7e6, 6.55e6, 21.5e3


def dqn(envs, batch, period, steps, device="cpu"):
    return (
        f"num_envs={envs} algo.batch_size={batch} algo.steps_per_update={period} steps={steps} "
        f"algo.learning_starts=512 algo.target_sync_steps=2000 eval.episodes=0 "
        f"device={device} log.rows=40"
    )


SMALL = "recipe=small_task buffer.capacity=50000"
CARTPOLE = f"{GREEDY} {SMALL} {dqn(10, 128, 10, 30_000)}"


def pqn(envs, rollouts, threads, device="cpu"):
    """Our overrides, and the peers on the same work: two passes in minibatches of 128."""
    sizes = {
        "envs": envs,
        "length": 32,
        "epochs": 2,
        "minibatches": envs // 4,
        "rollouts": rollouts,
    }
    overrides = (
        f"env=space_invaders algo=pqn exploration.start=0.01 exploration.end=0.01 num_envs={envs} "
        f"algo.minibatches={envs // 4} steps={32 * envs * (2 * rollouts + 1)} "
        f"log.rows={2 * rollouts + 1} eval.episodes=0 device={device}"
    )
    loop = partial(
        peer, "torch_pqn", game="space_invaders", threads=threads, device=device, **sizes
    )
    theirs = {"CleanRL": partial(cleanrl_pqn, **sizes)} if CLEANRL else {}
    return overrides, theirs | {"a plain torch loop": loop}


def side_by_side(work, overrides, peers, limit=None, repeats=REPEATS):
    """A row for each peer. All take turns, since the machine's speed drifts, and medians count."""
    turns = [[ours(overrides), *(run() for run in peers.values())] for _ in range(repeats)]
    timings, *rates = zip(*turns, strict=True)
    median = sorted(timings, key=lambda timing: timing.rate)[repeats // 2]
    for name, theirs in zip(peers, rates, strict=True):
        yield compared(work, median, name, statistics.median(theirs), limit)


def at_its_best(name, **settings):
    """The peer, with whichever of its two kinds of vector env is faster here."""
    rates = {way: peer(name, subprocesses=way, threads=CORES, **settings) for way in (False, True)}
    best = max(rates, key=rates.get)
    return lambda: peer(name, subprocesses=best, threads=CORES, **settings)


def rate(overrides, **source):
    return lambda: ours(overrides, **source).rate


def atari():
    ours(f"env=pong {dqn(16, 32, 4, 640)}")  # The first run ever compiles the kernels.
    flops = peer("arithmetic")
    emulation = peer("emulators", game="space_invaders", envs=16, steps=8000)
    same = {"game": "SpaceInvaders", "envs": 16}
    for batch, period, steps, other in (
        (32, 4, 480, "precision=bf16"),
        (256, 256, 2048, "network.conv_init=contrast"),  # The start decides how many units are off.
    ):
        work = NATURE_FLOPS + (4 * NATURE_FLOPS - FIRST_LAYER_FLOPS) * batch / period
        settings = f"env=space_invaders {GREEDY} {dqn(16, batch, period, 512 + 3 * steps)}"
        theirs = at_its_best("sb3_dqn", batch=batch, period=period, steps=steps, **same)
        yield from side_by_side(
            f"Space Invaders DQN, batch {batch} every {period} steps",
            settings,
            {SB3: theirs, f"ours with {other}": rate(f"{settings} {other}")},
            limit=1 / (work / flops + 1 / emulation),
        )
    yield from side_by_side(
        "Space Invaders A2C, 5-step rollouts",
        "env=space_invaders algo=a2c steps=6000 eval.episodes=0 device=cpu log.rows=40",
        {SB3: at_its_best("sb3_a2c", steps=1600, **same)},
        limit=1 / ((4 * NATURE_FLOPS - FIRST_LAYER_FLOPS) / flops + 1 / emulation),
        repeats=1,
    )
    yield {
        "work": f"The emulators alone; arithmetic peaks at {flops / 1e9:.0f} GFLOP/s",
        "steps/s": round(emulation),
    }


def classic():
    ours(f"{CARTPOLE} steps=2000")
    limit = peer("arithmetic") / (MLP_FLOPS * (1 + 4 * 12.8))
    same = {"envs": 10, "batch": 128, "period": 10}
    for seeds, cores in ((1, 1), (5 * CORES, CORES)):
        peers = {SB3: partial(peer, "sb3_dqn", cores, steps=5000, threads=1, **same)}
        if PUREJAXRL:
            peers["PureJaxRL"] = partial(peer, "purejaxrl_dqn", seeds=seeds, steps=30_000, **same)
        yield from side_by_side(
            f"CartPole DQN, {seeds} seed{'s' * (seeds > 1)}",
            f"{CARTPOLE} steps=60000 seed=range({seeds})",
            peers,
            limit * cores / CORES,
        )
    yield from side_by_side(
        f"CartPole A2C, {5 * CORES} seeds",
        f"algo=a2c algo.rollout_steps=5 steps=100000 eval.episodes=0 device=cpu {SEEDS}",
        {SB3: partial(peer, "sb3_a2c", CORES, envs=16, steps=20_000, threads=1)},
        repeats=1,
    )


def variants():
    """Each with its env's default recipe, cut short, and on games that nothing was tuned for."""
    short = "eval.episodes=0 device=cpu log.rows=40"
    learners = [f"variant={name}" for name in (*SEVEN, "rainbow")]
    games = (
        "space_invaders",
        "pong",
        "enduro",
        "beam_rider",
        "breakout",
        "pong",
        "space_invaders",
        "pong",
    )
    for learner, game in zip(learners, games, strict=True):
        yield compared(
            f"{game} {learner}",
            ours(f"env={game} {learner} steps=2000 algo.learning_starts=320 {short}"),
        )
    for work in (
        *learners,
        "env=acrobot",
        "env=taxi",
        "env=gym env.id=CartPole-v1",
        "capture=false",
        "algo=reinforce",
        "algo=a3c",
    ):
        name = work if "env=" in work else f"env=cartpole {work}"
        yield compared(name, ours(f"{work} steps=12000 {short.replace('device=cpu', '')}"))


def tabular():
    ours("algo=q_learning,value_iteration")
    for method, episodes in (("q_learning", 1e6), ("monte_carlo", 1e6)):
        yield from side_by_side(
            f"8x8 lake, {method}",
            f"env=frozen_lake_8x8 algo={method} episodes={episodes}",
            {"a Gymnasium loop": partial(peer, "gymnasium_loop", method=method, episodes=3000)},
            repeats=1,
        )
    for work in (
        "algo=sarsa env=taxi episodes=3e5",
        "algo=q_learning buffer=per episodes=1e5",
    ):
        yield compared(work, ours(work))
    table = ours("experiment=frozen_lake_tabular seed=0")
    table.rate = 0
    yield compared("experiment=frozen_lake_tabular seed=0", table)


def gpu():
    if not Machine.here(wants_gpus=True).gpus:
        sys.exit("This needs a CUDA device, and PyTorch sees none.")
    tests = timed([sys.executable, "-m", "pytest", "-q", "-n", "4", "-m", "cuda"])
    yield {"work": f"CUDA tests: {tests.output.splitlines()[-1]}"} | tests.columns()
    for envs, batch, period, steps in ((16, 32, 4, 3200), (256, 256, 256, 25_600)):
        same = {"envs": envs, "batch": batch, "period": period, "steps": steps, "threads": 1}
        theirs = partial(peer, "sb3_dqn", game="SpaceInvaders", subprocesses=True, device="cuda")
        yield from side_by_side(
            f"Space Invaders DQN, {envs} envs, batch {batch} every {period} steps",
            f"env=space_invaders {GREEDY} {dqn(envs, batch, period, 16 * steps, 'cuda')}",
            {SB3: partial(theirs, **same)},
            limit=peer("emulators", game="space_invaders", envs=envs, steps=8 * steps),
            repeats=1,
        )
    yield from side_by_side("Space Invaders PQN, 128 envs", *pqn(128, 8, 1, "cuda"), repeats=1)
    for work in ("variant=combined", "seed=0,1"):
        yield compared(f"Pong, {work}", ours(f"env=pong {work} {dqn(16, 32, 4, 40_000, 'cuda')}"))
    yield compared(
        "CartPole DQN, 8 seeds", ours(f"seed=range(8) {dqn(10, 128, 10, 100_000, 'cuda')}")
    )
