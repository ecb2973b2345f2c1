"""This process: the cores that it may use, and how it imports libraries quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def importing() -> Iterator[None]:
    """Libraries make many objects that all live on, so looking for garbage only wastes time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # The caller's own frozen objects are to stay so.
            gc.freeze()
            gc.unfreeze()  # They are now in the oldest generation, which is seldom searched.
        if was_enabled:
            gc.enable()
