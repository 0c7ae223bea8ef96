"""Writes that are made in order, and made again until they succeed."""

import collections
import contextlib
import errno
import os
from collections.abc import Callable
from pathlib import Path

_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def is_disk_fault(error: BaseException) -> bool:
    """Return whether an error says that the disk is full or failing, not that a path is wrong."""
    return isinstance(error, OSError) and error.errno in _MACHINE_FAULTS


def write_at(path: Path, offset: int, data: bytes) -> None:
    """Make `data` the end of a file, from `offset` on. It is safe to repeat after a failure.

    Raises:
        FileNotFoundError: If the file has been deleted or cut before `offset`.
        OSError: If the write fails. What it left is removed if possible.
    """
    with path.open("r+b" if offset else "wb", buffering=0) as file:
        if file.seek(0, os.SEEK_END) < offset:
            raise FileNotFoundError(errno.ENOENT, "It has been cut", str(path))
        file.seek(offset)
        try:
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[file.write(remaining) :]
            file.truncate()
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(offset)
            raise


class WriteQueue:
    """A queue of writes, each of which is safe to repeat.

    A write that fails stays at the front, and holds back those behind it. So the disk is always as
    it would be if the process had been killed during that write, and a later `flush` catches up.
    """

    def __init__(self) -> None:
        self._writes = collections.deque[Callable[[], object]]()

    def add(self, write: Callable[[], object]) -> None:
        """Queue a write."""
        self._writes.append(write)

    def flush(self) -> None:
        """Make the queued writes, up to the first that raises."""
        while self._writes:
            self._writes[0]()
            self._writes.popleft()

    def __bool__(self) -> bool:
        return bool(self._writes)
