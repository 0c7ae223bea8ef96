"""Keep a compiled model in the cache, byte for byte.

A model is up to 300 MB, nearly all of it meshes and textures that other scenes have too. Those are
taken out as pieces that are named by their content, so each is stored once. MuJoCo loads the file
that is left, which is mostly holes, and the pieces are then read straight into the model.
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
"""An array's name, and a range of its bytes."""
Pieces = list[tuple[str, list[Span]]]
"""Each piece's key, and what it fills. The first is that of the file."""

_BLOCK = 4096
_BULKY, _BULKY_BYTES = ("mesh_", "bvh_"), 2**16
# The arrays in which a mesh has rows, by the names of its `mesh_*adr` and `mesh_*num`.
_MESH_ROWS = {
    "vert": ("mesh_vert", "mesh_polymapnum"),
    "normal": ("mesh_normal",),
    "texcoord": ("mesh_texcoord",),
    "face": ("mesh_face", "mesh_facenormal", "mesh_facetexcoord"),
    "bvh": ("bvh_depth", "bvh_child", "bvh_nodeid", "bvh_aabb"),
    "poly": ("mesh_polynormal",),
}


def store(model: mujoco.MjModel, cache: DiskCache) -> Pieces:
    """Put a model in the cache, and return what `load` needs."""
    cuts, hollow = list(_cut(model)), copy.copy(model)
    for span in (span for spans in cuts for span in spans):
        _bytes(hollow, span)[:] = 0
    file = np.zeros(size := mujoco.mj_sizeModel(hollow), np.uint8)
    mujoco.mj_saveModel(hollow, None, file)
    del hollow
    blocks = [("", start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]
    filled = [span for span in blocks if span[2] == size or file[span[1] : span[2]].any()]
    pieces: Pieces = []

    def entries() -> Iterator[tuple[str, bytes]]:
        for spans in (filled, *cuts):
            parts = (_bytes(model, span) if span[0] else file[span[1] : span[2]] for span in spans)
            content = b"".join(part.data for part in parts)
            pieces.append((key := content_hash(content), spans))
            yield key, content

    kept = entries()
    cache.put(kept)
    for _ in kept:  # If the disk is full, the list must still name what is missing.
        pass
    return pieces


def load(pieces: Pieces, cache: DiskCache) -> mujoco.MjModel | None:
    """The model, or None if any of it is missing."""
    model = None
    for key, spans in pieces:
        if (content := cache.get(key)) is None:
            return None
        ends = np.cumsum([end - start for _, start, end in spans])
        parts = np.split(np.frombuffer(content, np.uint8), ends[:-1])
        if model is not None:
            for span, part in zip(spans, parts, strict=True):
                _bytes(model, span)[:] = part
        elif (model := _load_hollow(spans, parts)) is None:
            return None
    return model


def _load_hollow(spans: list[Span], parts: list[NDArray[np.uint8]]) -> mujoco.MjModel | None:
    # From a file MuJoCo makes one passing copy, and from memory it would take three.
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
    if hasattr(os, "memfd_create"):  # There, reading a hole costs nothing.
        return open(os.memfd_create("model"), "wb")
    return tempfile.TemporaryFile()


def _bytes(model: mujoco.MjModel, span: Span) -> NDArray[np.uint8]:
    name, start, end = span
    return getattr(model, name).reshape(-1).view(np.uint8)[start:end]


def _cut(model: mujoco.MjModel) -> Iterator[list[Span]]:
    """A piece for each mesh, each texture, and each other large array of the meshes."""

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
        if name.startswith(_BULKY) and name not in columns:
            size = getattr(getattr(model, name), "nbytes", 0)
            yield from [[(name, 0, size)]] * (size > _BULKY_BYTES)
