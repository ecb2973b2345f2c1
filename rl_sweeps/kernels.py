"""The decorator for numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile on the first call, and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, **options)(function))
