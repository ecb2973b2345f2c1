"""Decorators for numba kernels, whose machine code is cached on disk."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from filelock import FileLock
from numba.core.caching import UserProvidedCacheLocator
from numba.core.runtime import rtsys

from rl_sweeps.sources import digest, kernel_sources

Function = TypeVar("Function", bound=Callable[..., Any])
numba_settings: Any = numba.config


@cache
def _cache_folder() -> str:
    """Never in the install, which may be read-only.

    It is named after all the kernels' source: numba notices an edit only in a kernel's own file,
    and would go on running an old copy of a kernel that it calls from another.
    """
    homes = [numba_settings.CACHE_DIR, platformdirs.user_cache_dir()]
    homes.append(f"{tempfile.gettempdir()}/cache-{os.getuid()}")
    for home in filter(None, homes):
        with suppress(OSError):
            Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = Path(home, "rl_sweeps", digest(kernel_sources()))
            folder.mkdir(parents=True, exist_ok=True)
            # Numba's cache is pickled, so another user's folder is not to be trusted.
            if Path(home).stat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return str(folder)
    return tempfile.mkdtemp()


class ByDigest(UserProvidedCacheLocator):
    """Every copy of this source shares one cache, such as the copies that SLURM jobs import."""

    def get_cache_path(self) -> str:
        return str(Path(_cache_folder(), Path(self._py_file).parent.name))

    def get_source_stamp(self) -> int:
        return 0  # The folder's name already follows the source.


def kernel(function: Function, **options: Any) -> Function:
    folder, theirs = (
        _cache_folder(),
        (numba_settings.CACHE_DIR, numba_settings.CACHE_LOCATOR_CLASSES),
    )
    numba_settings.CACHE_DIR, numba_settings.CACHE_LOCATOR_CLASSES = folder, f"{__name__}.ByDigest"
    try:
        compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    finally:
        numba_settings.CACHE_DIR, numba_settings.CACHE_LOCATOR_CLASSES = theirs
    save = compiled._cache.save_overload

    def save_in_turn(*arguments: Any) -> None:
        # Two jobs that save different signatures at once could each index the other's code.
        with suppress(OSError), FileLock(Path(folder, "lock"), timeout=60):
            save(*arguments)

    def load_alone(signature: Any, context: Any) -> Any:
        # Numba's own would import its whole compiler, and scipy, even for a kernel that it has.
        rtsys.initialize(context)
        return compiled._cache._load_overload(signature, context)

    compiled._cache.save_overload, compiled._cache.load_overload = save_in_turn, load_alone
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """For kernels that allocate nothing: inlined, and with no reference counting of arrays."""
    return kernel(function, _nrt=False, forceinline=True)


def parallel_kernel(function: Function) -> Function:
    """For kernels whose `prange` runs on several threads."""
    return kernel(function, parallel=True)
