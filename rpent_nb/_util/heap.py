"""Keep the garbage collector out of start-up, and hand freed memory back to the system."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection, which would rescan every new module's objects during imports."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def malloc_trim() -> None:
    """Return freed memory to the system, where the C library can.

    glibc otherwise keeps what a closed scene freed, in a separate heap for each thread.
    """
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
