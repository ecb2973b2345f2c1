import os
import sys

import pytest
from slurm_cluster import write_program

from rl_sweeps.sweeps import machine
from rl_sweeps.sweeps.machine import Machine

LISTING = """cat <<END
0, GPU-aa11, 16000, Default, [N/A], Tesla V100
1, GPU-bb22, 80000, Exclusive_Process, {mig}, NVIDIA A100, 80GB
END"""


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/memory.max": "1000000",
                "slurm/memory.max": "9000000",
                "slurm/job_7/step_0/cpu.max": "max 100000",
                "slurm/cpu.max": "150000 100000",
            },
        ),
        (
            "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm\n1:name=systemd:/\n0::/",
            {
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712",
                "memory/slurm/job_7/memory.limit_in_bytes": "1000000",
                "memory/slurm/job_8/memory.limit_in_bytes": "5",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/slurm/cpu.cfs_quota_us": "100000",
                "cpu/slurm/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/seen/from/the/host", {"memory.max": "1000000", "cpu.max": "50000 100000"}),
    ],
)
def test_the_tightest_enclosing_cgroup_counts(tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert Machine.here(wants_gpus=False) == Machine(1, 1_000_000, {})


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda mig: write_program(tmp_path / "nvidia-smi", LISTING.format(mig=mig))


@pytest.mark.parametrize(
    ("visible", "mebibytes", "exclusive"),
    [
        (None, {"0": 16000, "1": 80000}, {"1"}),
        ("1,0", {"1": 80000, "0": 16000}, {"1"}),
        ("GPU-bb", {"GPU-bb": 80000}, {"GPU-bb"}),
        ("0,-1,1", {"0": 16000}, set()),
        ("", {}, set()),
    ],
)
def test_gpus_are_listed_without_torch(driver, monkeypatch, visible, mebibytes, exclusive):
    driver("Disabled")
    monkeypatch.setitem(sys.modules, "torch", None)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = Machine.here(wants_gpus=True)
    assert list(found.gpus.items()) == [(name, size * 2**20) for name, size in mebibytes.items()]
    assert found.exclusive == exclusive
    assert found.models.get("1", "NVIDIA A100, 80GB") == "NVIDIA A100, 80GB"


def test_a_mig_slice_has_its_own_size(driver, monkeypatch):
    driver("Enabled")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-cc33")
    monkeypatch.setattr(machine, "ASK_TORCH", "print(10, 'A100 MIG 1g.10gb')")
    assert Machine.here(wants_gpus=True).gpus == {"MIG-cc33": 10}
