"""CleanRL's own PQN script, where a checkout and a Python with its dependencies are named."""

import os
import subprocess
import sys
import tempfile
import time

CLEANRL, PYTHON = os.getenv("CLEANRL"), os.getenv("CLEANRL_PYTHON", sys.executable)


def cleanrl_pqn(envs, length, epochs, minibatches, rollouts):
    """Steps/s on Space Invaders after the first rollout. The script prints a line after each."""
    options = (
        f"--env-id SpaceInvaders-v5 --num-envs {envs} --num-steps {length} --start-e 0.01 "
        f"--update-epochs {epochs} --num-minibatches {minibatches} "
        f"--total-timesteps {(rollouts + 1) * envs * length}"
    )
    command = [PYTHON, "-u", f"{CLEANRL}/cleanrl/pqn_atari_envpool.py", *options.split()]
    with (
        tempfile.TemporaryDirectory() as logs,
        subprocess.Popen(command, cwd=logs, stdout=subprocess.PIPE, text=True) as script,
    ):
        times = [time.perf_counter() for line in script.stdout if line.startswith("SPS")]
    if len(times) != rollouts + 1:
        sys.exit(f"CleanRL's PQN finished {len(times)} of {rollouts + 1} rollouts.")
    return rollouts * envs * length / (times[-1] - times[0])
