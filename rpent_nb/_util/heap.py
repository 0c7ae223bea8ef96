"""Keep the garbage collector out of start-up, and hand freed memory back to the system."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the collector, which would go through every new module's objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def malloc_trim() -> None:
    """Without this, glibc keeps what a closed scene freed, in a heap for each thread."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
