"""Copies of published memories as plain files, each with a receipt that says what it is.

The Hub's own cache won't serve, because its files are links that lead out of their folder.
"""

import fcntl
import hashlib
import itertools
import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from rpent_nb._util import files
from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.errors import StorageError, UsageError

RECEIPT = ".published.json"

_RECEIPT_VERSION = 1
_MAX_RECEIPT_BYTES = 2**24


class Publication(BaseModel, frozen=True):
    """One version of a robot's memory, at one commit of a dataset."""

    repo: str
    commit: str
    robot: str
    version: str


class _CopyReceipt(BaseModel):
    """What a folder is a copy of, and each of its files' SHA-256 by relative path."""

    schema_version: int = _RECEIPT_VERSION
    source: Publication
    files: dict[str, str]


def place_of(publication: Publication) -> Path:
    """Return the folder that a publication has in the cache, whether or not it exists."""
    return _cache() / content_hash(publication.model_dump_json())[:16]


def is_in_cache(folder: Path) -> bool:
    """Return whether a folder is one that `place_of` gives."""
    return folder.parent == _cache()


def holds(folder: Path, publication: Publication) -> bool:
    """Return whether a folder is a whole and unchanged copy of a publication."""
    try:
        receipt = files.read_model(
            _CopyReceipt, folder / RECEIPT, _MAX_RECEIPT_BYTES, _RECEIPT_VERSION, "damaged"
        )
        return receipt.source == publication and receipt.files == _checksums(folder)
    except (UsageError, OSError):
        return False


def put(publication: Publication, contents: Mapping[str, bytes]) -> None:
    """Write a publication's files to its place in the cache, all at once.

    A changed copy that is there already is moved aside, because it may hold somebody's work.

    Args:
        publication: What the files are.
        contents: Each file's content, by a relative path that stays inside the folder.

    Raises:
        StorageError: If the cache can't be written.
    """
    folder = place_of(publication)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / files.LOCK).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if holds(folder, publication):  # Another process was quicker.
                return
            with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
                draft = Path(scratch, "memory")
                for name, content in contents.items():
                    files.make_parent(draft / name)
                    (draft / name).write_bytes(content)
                receipt = _CopyReceipt(source=publication, files=_checksums(draft))
                (draft / RECEIPT).write_text(receipt.model_dump_json(indent=1), encoding="utf-8")
                if os.path.lexists(folder):
                    _move_aside(folder)
                draft.rename(folder)
    except OSError as error:
        raise StorageError(
            f"Can't keep the memory in {folder.parent}: {error.strerror}. Set RPENT_CACHE_DIR to "
            "another folder."
        ) from error


def _cache() -> Path:
    return DiskCache().folder.absolute() / "memory"


def _checksums(folder: Path) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files.files_in(folder)
        if path != folder / RECEIPT
    }


def _move_aside(folder: Path) -> None:
    names = (folder.with_name(f"changed-{folder.name}") / str(n) for n in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    files.make_parent(aside)
    folder.rename(aside)
    warnings.warn(
        f"The copy of the published memory was changed, so it is made again. The changed one is "
        f"now {aside}.",
        stacklevel=1,
    )
