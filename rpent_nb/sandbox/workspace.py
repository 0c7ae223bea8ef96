"""Keep an eye on the one folder that code may write in. No link in it is ever followed."""

import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES, MAX_ENTRIES = 256 * 2**20, 5000


@dataclass(frozen=True)
class WorkspaceUsage:
    """What a workspace holds.

    Attributes:
        files: The path, size and time of each file.
        fullness: Over 1 if it is past a limit.
    """

    files: frozenset[tuple[str, int, int]] = frozenset()
    fullness: float = 0


def survey(workspace: Path) -> WorkspaceUsage:
    """Look through a workspace. A folder that can't be listed counts as a full one."""
    pending, files, entries, size = [str(workspace)], set(), 0, 0
    while pending:
        try:
            found = list(os.scandir(pending.pop()))
        except OSError as error:
            found, size = [], size + MAX_BYTES * (not isinstance(error, FileNotFoundError))
        entries += len(found)
        for entry in found:
            with contextlib.suppress(OSError):
                facts = entry.stat(follow_symlinks=False)
                size += facts.st_size
                if stat.S_ISDIR(facts.st_mode):
                    pending.append(entry.path)
                else:
                    files.add((entry.path, facts.st_size, facts.st_mtime_ns))
    return WorkspaceUsage(frozenset(files), max(size / MAX_BYTES, entries / MAX_ENTRIES))
