"""Start W&B's stand-in, in a network namespace that has only loopback."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import wandb_stand_in
from helpers import wait_for

KEY = "5ec2e7" * 6 + "abcd"


@contextmanager
def serving(home):
    """Yields keywords for `cli`, which put a command in that namespace, and what was received."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("this system allows no network namespace")
    home.mkdir()
    process = subprocess.Popen([*isolate, sys.executable, wandb_stand_in.__file__, home])
    wait_for((home / "state.json").exists)
    places = {f"WANDB_{name}_DIR": str(home) for name in ("CONFIG", "CACHE", "DATA")}
    anonymous = places | {
        "prefix": f"nsenter --target={process.pid} --user --net --preserve-credentials".split(),
        "WANDB_BASE_URL": wandb_stand_in.ADDRESS,
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": wandb_stand_in.ADDRESS,
        "WANDB_MODE": "online",
        "NETRC": str(home / "netrc"),
    }
    try:
        yield SimpleNamespace(
            home=home,
            anonymous=anonymous,
            logged_in=anonymous | {"WANDB_API_KEY": KEY},
            state=lambda: json.loads((home / "state.json").read_text()),
            outage=home / "down",
        )
    finally:
        process.kill()
        process.wait()
