"""Envs without a learner."""

import numpy as np

from rl_sweeps.config.envs import GymOption
from rl_sweeps.runs import checkpoint
from rl_sweeps.seeding import derive_seeds


def gym(env_id, settings=None, **kwargs):
    return GymOption(name="gym", kind="gym", id=env_id, kwargs=kwargs, **settings or {})


def odd(name, settings=None, **kwargs):
    return gym(f"odd_envs:{name}-v0", settings, **kwargs)


def built(option, seeds=(0,), envs=2, **options):
    return option.build(derive_seeds(seeds, "envs", envs), **options)


def played(envs, steps, run=0):
    """All that one run's envs show under fixed actions."""
    shown = []
    for moment in range(steps):
        step = envs.step(np.full(envs.observations.shape[:2], moment % 2))
        shown.append([values[run].tolist() for values in step])
    return shown


def resumed(envs, option, folder, **options):
    """New envs, loaded from a checkpoint of these."""
    checkpoint.save(folder, 0, envs.state_dict(0))
    fresh = built(option, envs=envs.observations.shape[1], **options)
    checkpoint.Checkpoint.verified(next(folder.glob("*.zst"))).load(fresh, 0)
    return fresh
