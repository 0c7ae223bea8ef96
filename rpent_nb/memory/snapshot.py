"""A memory's published files at one moment: to hash, to copy, or to send to a sweep's worker."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from rpent_nb._util import files
from rpent_nb.memory.folder import INBOX

MAX_COPY_BYTES = 64 * 2**20
"""The largest memory that is copied for a run."""

Snapshot = dict[str, bytes]
"""The content of each file, by its path within the memory."""


def published_files(folder: Path) -> list[Path]:
    """Return all of a memory's files but its drafts, sorted."""
    return [path for path in files.files_in(folder) if not path.is_relative_to(folder / INBOX)]


def digest(folder: Path) -> str:
    """Return the SHA-256 of the names and contents of a memory's published files, in hex."""
    return files.digest_files(folder, published_files(folder))


def read(folder: Path) -> Snapshot:
    """Read the files that a copy of a memory has. Links that lead out of it are left out.

    Raises:
        UsageError: If they are too large, or one can't be read.
    """
    paths = [path for path in published_files(folder) if is_copied(path.relative_to(folder))]
    return files.read_files(folder, paths, MAX_COPY_BYTES)


def is_copied(relative: str | Path) -> bool:
    """Return whether a copy has a file. Hidden ones, such as `.env`, may hold keys."""
    return not any(part.startswith(".") for part in PurePosixPath(relative).parts)


def write(snapshot: Mapping[str, bytes], folder: Path) -> None:
    """Write a snapshot's files into a folder, which is made if need be. Raises `OSError`."""
    folder.mkdir(parents=True, exist_ok=True)
    for relative, content in snapshot.items():
        files.make_parent(folder / relative)
        (folder / relative).write_bytes(content)
