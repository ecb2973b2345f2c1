from types import SimpleNamespace

import pytest
from helpers import grid

from rl_sweeps.config.launch import SlurmLauncher
from rl_sweeps.sweeps import allocation, local
from rl_sweeps.sweeps.machine import Machine
from rl_sweeps.sweeps.packing import fit_to_machine, make_packs
from rl_sweeps.sweeps.plan import make_plan

GB = 10**9


def packs_for(overrides, machine, output="outputs"):
    runs = make_plan(grid(f"{overrides} output_dir={output}")).runs
    return fit_to_machine(make_packs(runs, machine.cores, machine.memory), machine, 2, len(runs))


@pytest.mark.parametrize(
    ("overrides", "cores", "shape"),
    [
        ("seed=range(10)", 2, [(5, 1)] * 2),
        ("seed=range(3)", 16, [(1, 1)] * 3),
        ("seed=range(4) buffer=per,uniform", 2, [(4, 1)] * 2),
        ("seed=range(2) algo=a3c", 4, [(1, 2)] * 2),
        ("env=pong seed=0,1", 16, [(1, 8)] * 2),
        ("env=pong seed=range(9)", 16, [(1, 4)] * 9),  # Only four fit in memory at once.
    ],
)
def test_seeds_and_cores_are_shared_out(overrides, cores, shape):
    packs = packs_for(overrides, Machine(cores, 36 * GB, {}))
    assert [(len(pack.folders), pack.cores) for pack in packs] == shape


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (Machine(16, 20 * GB, {}), [(None, "8")] * 2),
        (Machine(16, 64 * GB, {"3": 80 * GB, "5": 80 * GB}), [("3", "4"), ("5", "4")] * 2),
        (Machine(16, 64 * GB, {"0": 16 * GB}), [("0", "16")]),
    ],
)
def test_the_pool_oversubscribes_nothing(machine, expected, tmp_path, monkeypatch):
    started = []
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(
        local.subprocess, "Popen", lambda _, env, **__: started.append(env) or SimpleNamespace()
    )
    packs = packs_for("env=pong seed=range(8)", machine, tmp_path)
    pool = local.Pool(packs, machine, 2)
    for pack in packs:
        pack.folders[0].mkdir(parents=True)
        pool._start(pack)
    assert [
        (env.get("CUDA_VISIBLE_DEVICES"), env["OMP_NUM_THREADS"]) for env in started
    ] == expected


def test_slurm_requests_follow_from_the_runs():
    runs = make_plan(grid("env=pong,cartpole seed=range(6)")).runs
    found = allocation.requests(
        make_packs(runs, 1, 64 * GB), SlurmLauncher(kind="slurm", runs_per_gpu=3)
    )
    (atari, atari_jobs), (small, small_jobs) = found.items()
    assert (atari.gpus, atari.cpus, [len(job) for job in atari_jobs]) == (1, 24, [3, 3])
    assert 3 * 7.1 < atari.mem_gb < 40
    assert (small.gpus, len(small_jobs)) == (0, 1)


@pytest.mark.parametrize(
    ("overrides", "exclusive", "expected"),
    [
        ("seed=range(4)", (), [(None, "cpu")] * 2),
        ("seed=range(4) device=cuda", (), [("0", "cuda")] * 2),
        ("env=pong seed=range(4)", (), [("0", "auto")] * 2),
        ("env=pong seed=range(4)", ("0",), [("0", "auto")]),
    ],
)
def test_a_gpu_goes_to_those_that_gain_from_it(
    overrides, exclusive, expected, tmp_path, monkeypatch
):
    started = []

    def note(command, env, **_):
        started.append((env.get("CUDA_VISIBLE_DEVICES"), command[6]))

    machine = Machine(2, 64 * GB, {"0": 80 * GB}, exclusive=frozenset(exclusive))
    packs = packs_for(overrides, machine, tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(local.subprocess, "Popen", note)
    pool = local.Pool(packs, machine, 2)
    for pack in packs:
        pack.folders[0].mkdir(parents=True)
        pool._start(pack)
    assert started == expected


def test_many_quick_configs_share_a_few_processes():
    rates = ",".join(str(step / 100) for step in range(1, 41))
    packs = packs_for(f"algo=sarsa episodes=100 algo.lr={rates} seed=0,1", Machine(2, 8 * GB, {}))
    assert [(len(pack.folders), pack.most_at_once) for pack in packs] == [(40, 2)] * 2
