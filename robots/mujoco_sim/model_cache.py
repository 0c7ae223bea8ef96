"""Store a compiled MuJoCo model in the disk cache, and load it back byte for byte.

A model is up to 300 MB, nearly all of it meshes and textures that other scenes have too. These are
cut out as pieces that are keyed by their content, so each is stored once. What remains is the
skeleton: a model file that is mostly zeros. MuJoCo loads the skeleton, and the pieces are then
copied straight into the model's arrays.
"""

import copy
import os
import tempfile
from collections.abc import Iterator
from typing import IO

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.disk_cache import DiskCache, content_hash

Span = tuple[str, int, int]
"""The name of a model array, and a range of its bytes. An empty name means the skeleton file."""
Pieces = list[tuple[str, list[Span]]]
"""Each piece's cache key, and the spans that it fills. The first piece is the skeleton file."""

# The skeleton is stored in blocks of this size, without those that are all zeros.
_BLOCK_BYTES = 4096
# An array with one of these prefixes is a piece of its own if it is larger than `_BULKY_BYTES`.
_BULKY_PREFIXES = ("mesh_", "bvh_")
_BULKY_BYTES = 2**16
# The arrays in which each mesh owns some rows. The key is the * of the `mesh_*adr` and `mesh_*num`
# that locate those rows.
_MESH_ROWS = {
    "vert": ("mesh_vert", "mesh_polymapnum"),
    "normal": ("mesh_normal",),
    "texcoord": ("mesh_texcoord",),
    "face": ("mesh_face", "mesh_facenormal", "mesh_facetexcoord"),
    "bvh": ("bvh_depth", "bvh_child", "bvh_nodeid", "bvh_aabb"),
    "poly": ("mesh_polynormal",),
}


def store(model: mujoco.MjModel, cache: DiskCache) -> Pieces:
    """Write a model to the cache, and return the list of pieces that `load` needs."""
    shared = list(_shared_pieces(model))
    skeleton = copy.copy(model)
    for span in (span for spans in shared for span in spans):
        _bytes(skeleton, span)[:] = 0
    file = np.zeros(size := mujoco.mj_sizeModel(skeleton), np.uint8)
    mujoco.mj_saveModel(skeleton, None, file)
    del skeleton
    blocks = [
        ("", start, min(start + _BLOCK_BYTES, size)) for start in range(0, size, _BLOCK_BYTES)
    ]
    filled = [span for span in blocks if span[2] == size or file[span[1] : span[2]].any()]
    pieces: Pieces = []

    def entries() -> Iterator[tuple[str, bytes]]:
        for spans in (filled, *shared):
            parts = (_bytes(model, span) if span[0] else file[span[1] : span[2]] for span in spans)
            content = b"".join(part.data for part in parts)
            pieces.append((key := content_hash(content), spans))
            yield key, content

    unwritten = entries()
    cache.put(unwritten)
    # `put` stops early if the disk is full. Finish the generator, so that `pieces` is complete and
    # `load` notices the missing ones.
    for _ in unwritten:
        pass
    return pieces


def load(pieces: Pieces, cache: DiskCache) -> mujoco.MjModel | None:
    """Return the model that `store` wrote, or None if any piece of it is missing."""
    model = None
    for key, spans in pieces:
        if (content := cache.get(key)) is None:
            return None
        ends = np.cumsum([end - start for _, start, end in spans])
        parts = np.split(np.frombuffer(content, np.uint8), ends[:-1])
        if model is not None:
            for span, part in zip(spans, parts, strict=True):
                _bytes(model, span)[:] = part
        elif (model := _load_skeleton(spans, parts)) is None:
            return None
    return model


def _load_skeleton(spans: list[Span], parts: list[NDArray[np.uint8]]) -> mujoco.MjModel | None:
    # Loading from a file makes one temporary copy of the model. From memory it would make three.
    try:
        with _temporary_file() as file:
            for (_, start, _), part in zip(spans, parts, strict=True):
                if file.tell() != start:
                    file.seek(start)
                file.write(part.data)
            file.seek(0)
            return mujoco.MjModel.from_binary_path(f"/dev/fd/{file.fileno()}")
    except (OSError, ValueError):
        return None


def _temporary_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # In a memory file, reading the unwritten gaps costs nothing.
        return open(os.memfd_create("model"), "wb")
    return tempfile.TemporaryFile()


def _bytes(model: mujoco.MjModel, span: Span) -> NDArray[np.uint8]:
    name, start, end = span
    return getattr(model, name).reshape(-1).view(np.uint8)[start:end]


def _shared_pieces(model: mujoco.MjModel) -> Iterator[list[Span]]:
    """Yield the spans of each mesh, each texture, and each other large mesh array."""

    def rows(name: str, firsts: NDArray[np.int32], counts: NDArray[np.int32]) -> list[Span]:
        array = getattr(model, name, np.empty(0))
        ends = np.array([firsts, firsts + counts], np.int64).T * array.strides[0]
        return [(name, start, end) for start, end in ends.clip(0, array.nbytes).tolist()]

    columns = {
        name: rows(name, getattr(model, f"mesh_{kind}adr"), getattr(model, f"mesh_{kind}num"))
        for kind, names in _MESH_ROWS.items()
        for name in names
        if hasattr(model, f"mesh_{kind}adr")
    }
    for mesh in zip(*columns.values(), strict=True):
        if spans := [span for span in mesh if span[1] < span[2]]:
            yield spans
    sizes = model.tex_width * model.tex_height * model.tex_nchannel
    yield from ([span] for span in rows("tex_data", model.tex_adr, sizes))
    for name in dir(model):
        if name.startswith(_BULKY_PREFIXES) and name not in columns:
            size = getattr(getattr(model, name), "nbytes", 0)
            if size > _BULKY_BYTES:
                yield [(name, 0, size)]
