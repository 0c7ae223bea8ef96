"""A disk cache for results that are slow to compute. Deleting it costs only time."""

import contextlib
import os
import re
import time
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import xxhash
import zstandard

from rpent_nb._util.files import PARTIAL_NAME, write_atomically
from rpent_nb.errors import UsageError, short_repr

_DEFAULT_MB = 4096
_CHECKSUM_BYTES = 16
_LEVEL = 1  # Of compression. Meshes and textures shrink to a third, at about 500 MB a second.
_ENTRY_NAME = re.compile(r"((?P<kind>[a-z]+)-)?[0-9a-f]{32}\.cached")
_ABANDONED_S = 3600  # A partial file this old is taken to be left by a killed process.


def content_hash(*parts: Any) -> str:
    """Return a cache key, 32 hex digits, that hashes strings, bytes and contiguous arrays."""
    total = xxhash.xxh3_128()
    for part in parts:
        total.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return total.hexdigest()


class CacheEntry(NamedTuple):
    """One file of the cache.

    Attributes:
        used_ns: When it was last used, since the Unix epoch.
        size: Its bytes on disk.
        path: Where it is.
        kind: The word that its key begins with, if any.
    """

    used_ns: int
    size: int
    path: Path
    kind: str | None


class DiskCache:
    """A folder of cached entries, kept within a size by dropping the least recently used.

    Any number of processes may share it, because each entry is written atomically and carries a
    checksum. Entries are compressed. A key is a `content_hash`, which may follow a word for its
    kind and a hyphen.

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

    def has(self, key: str) -> bool:
        """Return whether an entry is there and undamaged. That counts as a use of it."""
        return self._read(key) is not None

    def get(self, key: str) -> memoryview | None:
        """Return an entry's content, or None if it is missing or damaged."""
        compressed = self._read(key)
        return None if compressed is None else memoryview(zstandard.decompress(compressed))

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        """Store (key, content) pairs, and then `trim` the cache."""
        for key, content in entries:
            self.put_chunks(key, [content])
        self.trim()

    def put_chunks(self, key: str, chunks: Sequence[bytes | memoryview]) -> None:
        """Store an entry whose content is in several chunks. Call `trim` after the last entry.

        If the folder can't be written, it warns instead of raising.
        """
        if not self.limit:
            return
        compressor = zstandard.ZstdCompressor(_LEVEL).compressobj(sum(map(len, chunks)))
        compressed = b"".join([*map(compressor.compress, chunks), compressor.flush()])
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_atomically(self._path(key), _checksum(key, compressed) + compressed)
        except OSError as error:
            warnings.warn(
                f"Scenes will load slowly, because {self.folder} can't be written: "
                f"{error.strerror}. Set RPENT_CACHE_DIR to another folder.",
                stacklevel=1,
            )

    def entries(self) -> list[CacheEntry]:
        """Return the entries, the most recently used first."""
        found = []
        for file in self._files():
            if name := _ENTRY_NAME.fullmatch(file.name):
                with contextlib.suppress(OSError):  # Another process has just deleted it.
                    status = file.stat()
                    found.append(
                        CacheEntry(status.st_mtime_ns, status.st_size, Path(file), name["kind"])
                    )
        return sorted(found, key=lambda entry: entry.used_ns, reverse=True)

    def trim(self) -> None:
        """Delete the entries beyond the limit, and abandoned partial files, but no other file."""
        if not self.limit:
            return
        total = 0
        for entry in self.entries():
            total += entry.size
            if total > self.limit:
                with contextlib.suppress(OSError):
                    entry.path.unlink()
        for file in self._files():
            with contextlib.suppress(OSError):
                is_partial = PARTIAL_NAME.fullmatch(file.name)
                if is_partial and file.stat().st_mtime < time.time() - _ABANDONED_S:
                    os.unlink(file)

    def _files(self) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self.folder))
        except OSError:
            return []

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.cached"

    def _read(self, key: str) -> memoryview | None:
        """Return an entry as it is compressed, and mark it as used."""
        if not self.limit:
            return None
        path = self._path(key)
        try:
            stored = memoryview(path.read_bytes())
        except OSError:
            return None
        if stored[:_CHECKSUM_BYTES] != _checksum(key, compressed := stored[_CHECKSUM_BYTES:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return compressed


def _checksum(key: str, compressed: bytes | memoryview) -> bytes:
    # With the codec's name, an uncompressed entry of the first release counts as damaged.
    return bytes.fromhex(content_hash("zstd", key, compressed))
