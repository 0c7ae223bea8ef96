"""Tell a run directory whose episode is still open, in any process, from one that was killed.

An open episode holds a shared lock on the directory itself. That adds no file, and the system
releases it however the process ends.
"""

import contextlib
import fcntl
import os
import threading
import weakref
from pathlib import Path

_asking = threading.Lock()  # Or one thread's question would look like an open episode to another.


class Presence:
    """An episode's lock on its directory. On a file system with no locks, it does nothing."""

    def __init__(self) -> None:
        self._release: weakref.finalize[[int], Presence] | None = None

    def show(self, directory: Path) -> None:
        """Take the lock, unless it has been taken before."""
        if self._release is None:
            with contextlib.suppress(OSError):
                descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
                self._release = weakref.finalize(self, os.close, descriptor)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:  # Somebody is asking just now. The next save tries again.
                    self._release()
                    self._release = None

    def end(self) -> None:
        """Release the lock."""
        if self._release:
            self._release()


def is_open(directory: str) -> bool:
    """Return whether some process still has a run directory's episode open."""
    with _asking, contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
