"""Keep a model's parts in the disk cache, each once, under a hash of its content."""

import json
import struct

import numpy as np

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb.robots.mujoco_sim.models.parts import Part

_HEADER_LENGTH = struct.Struct("<I")
_ALIGNMENT_BYTES = 8


def store_part(part: Part, cache: DiskCache) -> str:
    """Write a part to the cache unless it is there, and return its key."""
    header = json.dumps([(name, rows.dtype.str, rows.shape) for name, rows in part.items()])
    chunks: list[bytes | memoryview] = []
    arrays = (np.frombuffer(rows, np.uint8).data for rows in part.values())
    for content in (memoryview(_HEADER_LENGTH.pack(len(header)) + header.encode()), *arrays):
        chunks += [content, bytes(-len(content) % _ALIGNMENT_BYTES)]
    key = f"part-{content_hash(*chunks)}"
    if not cache.has(key):
        cache.put_chunks(key, chunks)
    return key


def load_part(key: str, cache: DiskCache) -> Part:
    """Return the part that has a key. Its arrays are read-only.

    Raises:
        LookupError: If the cache lacks it.
    """
    if (content := cache.get(key)) is None:
        raise LookupError(key)
    end = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(content)[0]
    part = {}
    for name, dtype, shape in json.loads(bytes(content[_HEADER_LENGTH.size : end])):
        start = end + -end % _ALIGNMENT_BYTES
        part[name] = np.ndarray(shape, dtype, content, start)
        end = start + part[name].nbytes
    return part
