"""Spare Python's garbage collector the objects that libraries make as they are imported."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Those objects are many and all live on, so collecting would add half to the time."""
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
