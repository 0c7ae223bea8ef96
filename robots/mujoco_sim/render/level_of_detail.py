"""Reduce a model's meshes and textures for drawing. Triangles dominate software rendering."""

import contextlib
import ctypes
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.versions import version
from rpent_nb.env.interface import Quality
from rpent_nb.robots.mujoco_sim.render import mesh_decimation

# Textures are shrunk by a whole factor, to about this size on their longer side.
_TEXTURE_SIDE_PX = {"fast": 1024, "draft": 256}


@contextlib.contextmanager
def reduced_detail(model: mujoco.MjModel, quality: Quality) -> Iterator[None]:
    """Reduce a model's detail in place inside a `with` block, and restore it afterwards.

    The model gets fewer faces, smaller textures, and no multisampling or shadows. It is edited in
    place because a copy would double the memory. The quality `exact` leaves it as it is.
    """
    with contextlib.ExitStack() as undo_stack:
        if quality != "exact":
            _DetailReducer(model, undo_stack).apply(quality)
        yield


class _DetailReducer:
    """Edits a model in place, and pushes the undoing of each write on a stack."""

    def __init__(self, model: mujoco.MjModel, undo_stack: contextlib.ExitStack) -> None:
        self._model = model
        self._undo_stack = undo_stack
        self._cache = DiskCache()
        self._new_entries: dict[str, bytes] = {}

    def apply(self, quality: Quality) -> None:
        """Reduce the meshes and textures for the quality `fast` or `draft`."""
        model = self._model
        for name in ("offsamples", "shadowsize"):
            before = getattr(model.vis.quality, name)
            self._undo_stack.callback(setattr, model.vis.quality, name, before)
            setattr(model.vis.quality, name, 0)
        is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
        drawn = is_mesh & (model.geom_group != 0)
        has_texture = np.isin(model.geom_matid, np.flatnonzero((model.mat_texid >= 0).any(axis=1)))
        textured = set(model.geom_dataid[drawn & has_texture])
        for mesh in np.unique(model.geom_dataid[drawn]):
            if model.mesh_facenum[mesh] > mesh_decimation.MIN_FACES:
                texcoords = model.mesh_texcoord[self._rows(mesh, "texcoord")]
                self._remesh(
                    mesh, mesh_decimation.decimate, texcoords if mesh in textured else texcoords[:0]
                )
            if quality == "draft":
                self._remesh(mesh, mesh_decimation.cluster, mesh_decimation.COARSE_GRID)
            elif model.mesh_facenum[mesh] > mesh_decimation.MANY_FACES:
                self._remesh(mesh, mesh_decimation.cluster, mesh_decimation.FINE_GRID)
        # Hide convex hulls and unused meshes, which a render context would upload but never draw.
        self._write(model.mesh_graphadr, slice(None), -1)
        unused = np.setdiff1d(np.arange(model.nmesh), model.geom_dataid[is_mesh])
        self._write(model.mesh_facenum, unused, 0)
        used_textures = model.mat_texid[model.geom_matid[model.geom_matid >= 0]]
        for texture in range(model.ntex):
            self._shrink(
                texture, _TEXTURE_SIDE_PX[quality if texture in used_textures else "draft"]
            )
        if self._new_entries:
            self._cache.put(self._new_entries.items())

    def _rows(self, mesh: int, kind: str) -> slice:
        """Return the rows that a mesh owns in the array `mesh_<kind>`."""
        first, count = (getattr(self._model, f"mesh_{kind}{end}")[mesh] for end in ("adr", "num"))
        return slice(first, first + count)

    def _remesh(
        self, mesh: int, method: Callable[..., mesh_decimation.DecimatedMesh], *arguments: Any
    ) -> None:
        model = self._model
        rows = self._rows(mesh, "face")
        vertices = model.mesh_vert[self._rows(mesh, "vert")]
        tables = (model.mesh_face, model.mesh_facetexcoord, model.mesh_facenormal)
        old = np.stack([table[rows] for table in tables])
        faces, moved, positions = self._cached(method, vertices, old, *arguments)
        self._write(vertices, moved, positions)
        self._write(model.mesh_facenum, mesh, faces.shape[1])
        for table, new in zip(tables, faces, strict=True):
            self._write(table[rows], slice(len(new)), new)

    def _shrink(self, texture: int, side: int) -> None:
        model = self._model
        width, height = int(model.tex_width[texture]), int(model.tex_height[texture])
        factor = max(width, height) // side
        is_cube = model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D
        if factor < 2 or (is_cube and width != height):  # A cube map's six faces would blend.
            return
        size = width * height * int(model.tex_nchannel[texture])
        pixels = model.tex_data[model.tex_adr[texture] :][:size]
        (small,) = self._cached(mesh_decimation.shrink, pixels.reshape(height, width, -1), factor)
        self._write(pixels, slice(small.size), small.ravel())
        self._write(model.tex_height, texture, small.shape[0])
        self._write(model.tex_width, texture, small.shape[1])

    def _cached(self, method: Callable[..., Sequence[Any]], *inputs: Any) -> Sequence[Any]:
        """Return `method(*inputs)`, from the disk cache if it is there."""
        arrays = [np.ascontiguousarray(value) for value in inputs]
        key = content_hash(
            _algorithm_hash(), method.__name__, str([array.shape for array in arrays]), *arrays
        )
        if (entry := self._cache.get(key)) is not None:
            with np.load(io.BytesIO(entry)) as stored:
                return list(stored.values())
        result = method(*inputs)
        file = io.BytesIO()
        np.savez(file, *result)
        self._new_entries[key] = file.getvalue()
        return result

    def _write(self, array: NDArray[Any], index: Any, values: Any) -> None:
        # Write through a new view of the memory, because `ModelDiffTracker` makes meshes read-only.
        memory = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        view = np.frombuffer(memoryview(memory), array.dtype).reshape(array.shape)
        self._undo_stack.callback(view.__setitem__, index, view[index].copy())
        view[index] = values


@functools.cache
def _algorithm_hash() -> str:
    """Return a hash of the code and the package versions that decide a reduction's result."""
    packages = map(version, ("fast-simplification", "numpy", "pillow"))
    return content_hash(Path(mesh_decimation.__file__).read_bytes(), *packages)
