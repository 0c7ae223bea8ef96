"""Measure the workspace, the one folder that code may write in. Links are never followed."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 5000


@dataclass(frozen=True)
class WorkspaceUsage:
    """What a workspace holds.

    Attributes:
        files: Each file's path, size in bytes, and modification time in nanoseconds.
        fullness: The fraction used of `MAX_BYTES` or `MAX_ENTRIES`, whichever is greater. Above 1,
            the workspace is past a limit.
    """

    files: frozenset[tuple[str, int, int]] = frozenset()
    fullness: float = 0


def survey(workspace: Path) -> WorkspaceUsage:
    """Return a workspace's usage. A folder that can't be listed counts as `MAX_BYTES`."""
    pending = [str(workspace)]
    files = set()
    entries = size = 0
    while pending:
        try:
            found = list(os.scandir(pending.pop()))
        except OSError as error:
            found = []
            if not isinstance(error, FileNotFoundError):
                size += MAX_BYTES
        entries += len(found)
        for entry in found:
            with contextlib.suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                size += status.st_size
                if stat.S_ISDIR(status.st_mode):
                    pending.append(entry.path)
                else:
                    files.add((entry.path, status.st_size, status.st_mtime_ns))
    return WorkspaceUsage(frozenset(files), max(size / MAX_BYTES, entries / MAX_ENTRIES))
