"""This process: the cores that it may use, and how it imports libraries quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 10_000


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
        # Otherwise nothing was imported, or the caller has frozen objects that are to stay so.
        if gc.get_count()[0] > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # They are now in the oldest generation, which is seldom searched.
        if was_enabled:
            gc.enable()
