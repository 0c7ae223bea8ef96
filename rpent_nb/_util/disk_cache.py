"""A disk cache for results that are slow to compute. Deleting it costs only time."""

import contextlib
import os
import re
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import platformdirs
import xxhash

from rpent_nb._util.files import PARTIAL_NAME, write_atomically
from rpent_nb.errors import UsageError, short_repr

_DEFAULT_MB = 4096
_CHECKSUM_BYTES = 16
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.cached")
_ABANDONED_S = 3600  # A partial file this old is taken to be left by a killed process.


def content_hash(*parts: Any) -> str:
    """Return a cache key, 32 hex digits, that hashes strings, bytes and contiguous arrays."""
    total = xxhash.xxh3_128()
    for part in parts:
        total.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return total.hexdigest()


class DiskCache:
    """A folder of cached entries, kept within a size by dropping the least recently used.

    Any number of processes may share it, because each entry is written atomically and carries a
    checksum.

    Attributes:
        folder: From `RPENT_CACHE_DIR`, or else the user's cache directory.
        limit: The size limit in bytes, from `RPENT_CACHE_MB`. 0 turns the cache off.
    """

    def __init__(self) -> None:
        named = os.environ.get("RPENT_CACHE_DIR")
        self.folder = Path(named or platformdirs.user_cache_dir("rpent-nb")).expanduser()
        size = os.environ.get("RPENT_CACHE_MB", "").strip() or str(_DEFAULT_MB)
        if not re.fullmatch(r"[0-9]{1,12}", size):
            raise UsageError(
                f"RPENT_CACHE_MB is {short_repr(size)}. Give whole megabytes, or 0 for no cache."
            )
        self.limit = int(size) * 2**20

    def get(self, key: str) -> memoryview | None:
        """Return an entry's content, or None if it is missing or damaged."""
        if not self.limit:
            return None
        path = self._path(key)
        try:
            stored = memoryview(path.read_bytes())
        except OSError:
            return None
        if stored[:_CHECKSUM_BYTES] != _checksum(key, content := stored[_CHECKSUM_BYTES:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        """Store (key, content) pairs. If the folder can't be written, warn instead of raising."""
        if not self.limit:
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            try:
                for key, content in entries:
                    if (kept := self.get(key)) is None or bytes(kept) != content:
                        write_atomically(self._path(key), _checksum(key, content) + content)
            finally:
                self._trim()
        except OSError as error:
            warnings.warn(
                f"Scenes will load slowly, because {self.folder} can't be written: "
                f"{error.strerror}. Set RPENT_CACHE_DIR to another folder.",
                stacklevel=1,
            )

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.cached"

    def _trim(self) -> None:
        """Delete old entries and abandoned partial files. Other files are left alone."""
        entries = []
        for file in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
                if _ENTRY_NAME.fullmatch(file.name):
                    entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
                elif (
                    PARTIAL_NAME.fullmatch(file.name)
                    and file.stat().st_mtime < time.time() - _ABANDONED_S
                ):
                    os.unlink(file)
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.limit:
                Path(path).unlink(missing_ok=True)


def _checksum(key: str, content: bytes | memoryview) -> bytes:
    return bytes.fromhex(content_hash(key, content))
