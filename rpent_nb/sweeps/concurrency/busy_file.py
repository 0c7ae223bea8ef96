"""A file that says which episodes are using a scene, and can be read after their worker's death."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

_NAME = "busy"


class BusyFile:
    """The worker's side of the file.

    Args:
        folder: The worker's temporary folder.
    """

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder / _NAME, os.O_WRONLY | os.O_CREAT, 0o600)
        self._lock = threading.Lock()
        self._ids: list[int] = []

    @contextlib.contextmanager
    def listing(self, attempt_id: int) -> Iterator[None]:
        """List an attempt for the duration of a `with` block."""
        with self._lock:
            self._ids.append(attempt_id)
            self._write()
        try:
            yield
        finally:
            with self._lock:
                self._ids.remove(attempt_id)
                self._write()

    def _write(self) -> None:
        """Overwrite the first line, which is the only one that counts."""
        with contextlib.suppress(OSError):  # On a full disk, suspects are found by halving.
            os.pwrite(self._descriptor, f"{' '.join(map(str, self._ids))}\n".encode(), 0)


def read_busy(folder: Path) -> list[int]:
    """Return the ids of the attempts that the file in a worker's folder lists."""
    with contextlib.suppress(OSError, ValueError):
        return list(map(int, (folder / _NAME).read_text().partition("\n")[0].split()))
    return []
