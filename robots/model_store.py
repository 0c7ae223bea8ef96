"""Keep a compiled model in the cache, byte for byte.

A model's file is up to 300 MB, nearly all of it meshes and textures that other scenes have too. So
it is cut into pieces that are named by their content, and each piece is stored once.
"""

import os
import tempfile

import mujoco
import numpy as np

from rpent_nb.cache import Cache, key_of

Span = tuple[int, int]
Pieces = list[tuple[str, list[Span]]]
"""Each piece's key, and the start and end of each stretch of the file that it fills."""

_SLACK = 2**15
# The arrays in which a mesh has rows, by the names of its `mesh_*adr` and `mesh_*num`.
_MESH_ROWS = {
    "vert": ("mesh_vert", "mesh_polymapnum"),
    "normal": ("mesh_normal",),
    "texcoord": ("mesh_texcoord",),
    "face": ("mesh_face", "mesh_facenormal", "mesh_facetexcoord"),
    "bvh": ("bvh_depth", "bvh_child", "bvh_nodeid", "bvh_aabb"),
    "poly": ("mesh_polynormal",),
}


def store(model: mujoco.MjModel, cache: Cache) -> Pieces:
    """Put a model in the cache, and return what `load` needs."""
    file = bytearray(mujoco.mj_sizeModel(model))
    mujoco.mj_saveModel(model, None, np.frombuffer(file, np.uint8))

    def content(spans: list[Span]) -> bytes:
        return b"".join(memoryview(file)[start:end] for start, end in spans)

    pieces = [(key_of(content(spans)), spans) for spans in _cut(model, file)]
    cache.put((key, content(spans)) for key, spans in pieces)
    return pieces


def load(pieces: Pieces, cache: Cache) -> mujoco.MjModel | None:
    """The model, or None if any of it is missing."""
    # From a file MuJoCo makes one passing copy, and from memory it would take three.
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            for key, spans in pieces:
                if (content := cache.get(key)) is None:
                    return None
                for start, end in spans:
                    if os.pwrite(file.fileno(), content[: end - start], start) != end - start:
                        return None
                    content = content[end - start :]
            return mujoco.MjModel.from_binary_path(f"/dev/fd/{file.fileno()}")
    except (OSError, ValueError):
        return None


def _cut(model: mujoco.MjModel, file: bytearray) -> list[list[Span]]:
    """A piece for each mesh, each texture, and each gap between them.

    The pieces cover the file wherever the cuts fall, so a wrong one only costs disk space.
    """

    def rows(name: str, firsts: list[int], counts: list[int]) -> list[Span]:
        array = getattr(model, name, np.empty(0))
        # The file has the arrays in the order of memory, without the padding between them.
        near = array.ctypes.data - model.qpos0.ctypes.data
        places = range(max(0, near - _SLACK), near + _SLACK) if array.size else ()
        if (at := next((p for p in places if file.startswith(array.data, p)), None)) is None:
            return [(0, 0)] * len(firsts)
        ends = at + np.array([firsts, np.add(firsts, counts)], np.int64).T * array.strides[0]
        return [(start, end) for start, end in ends.clip(0, len(file)).tolist()]

    columns = [
        rows(name, *(getattr(model, f"mesh_{kind}{end}").tolist() for end in ("adr", "num")))
        for kind, names in _MESH_ROWS.items()
        for name in names
        if hasattr(model, f"mesh_{kind}adr")
    ]
    sizes = model.tex_width * model.tex_height * model.tex_nchannel
    textures = rows("tex_data", model.tex_adr.tolist(), sizes.tolist())
    pieces = [[span for span in mesh if span[0] < span[1]] for mesh in zip(*columns, strict=True)]
    pieces += [[span] for span in textures]
    covered = 0
    for start, end in [*sorted(span for piece in pieces for span in piece), (len(file), len(file))]:
        if start > covered:
            pieces.append([(covered, start)])
        covered = max(covered, end)
    return pieces
