"""Independent random streams, derived from a run's seed."""

import zlib
from collections.abc import Sequence

import numpy as np

from rl_sweeps.kernels import kernel, lean_kernel


def derive_seeds(seeds: Sequence[int], purpose: str, count: int = 1) -> np.ndarray:
    """`count` 64-bit seeds for each run, unrelated to those of any other seed or purpose."""
    key = (zlib.crc32(purpose.encode()),)
    sequences = [np.random.SeedSequence(seed, spawn_key=key) for seed in seeds]
    return np.stack([sequence.generate_state(count, np.uint64) for sequence in sequences])


@lean_kernel
def uniform(streams: np.ndarray, index: int) -> float:
    """A draw in [0, 1) that advances `streams[index]` (SplitMix64).

    A stream is one uint64, so it is checkpointed like any other array.
    """
    streams[index] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[index]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def uniforms(streams: np.ndarray) -> np.ndarray:
    """One draw from each of the streams [run, env]."""
    draws = np.empty(streams.shape)
    for run, env in np.ndindex(streams.shape):
        draws[run, env] = uniform(streams[run], env)
    return draws
