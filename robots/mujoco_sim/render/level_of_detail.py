"""Lighter forms of a model, for drawing only. Software rendering is bound by triangles."""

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

_TEXTURE_SIDE = {"fast": 1024, "draft": 256}


@contextlib.contextmanager
def reduced_detail(model: mujoco.MjModel, quality: Quality) -> Iterator[None]:
    """Give a model fewer faces, smaller textures and no multisampling, for the length of a block.

    A copy would take as much memory again as the model. `exact` leaves it as it is.
    """
    with contextlib.ExitStack() as undoing:
        if quality != "exact":
            _Lightening(model, undoing).apply(quality)
        yield


class _Lightening:
    """Writes to a model, and leaves on a stack what undoes each write."""

    def __init__(self, model: mujoco.MjModel, undoing: contextlib.ExitStack) -> None:
        self._model, self._undoing = model, undoing
        self._cache, self._made = DiskCache(), dict[str, bytes]()

    def apply(self, quality: Quality) -> None:
        model = self._model
        for name in ("offsamples", "shadowsize"):
            before = getattr(model.vis.quality, name)
            self._undoing.callback(setattr, model.vis.quality, name, before)
            setattr(model.vis.quality, name, 0)
        is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
        drawn = is_mesh & (model.geom_group != 0)
        mapped = np.isin(model.geom_matid, np.flatnonzero((model.mat_texid >= 0).any(axis=1)))
        textured = set(model.geom_dataid[drawn & mapped])
        for mesh in np.unique(model.geom_dataid[drawn]):
            if model.mesh_facenum[mesh] > mesh_decimation.MIN_FACES:
                texcoords = model.mesh_texcoord[self._rows(mesh, "texcoord")]
                self._remesh(
                    mesh, mesh_decimation.thin, texcoords if mesh in textured else texcoords[:0]
                )
            if quality == "draft":
                self._remesh(mesh, mesh_decimation.cluster, mesh_decimation.COARSE)
            elif model.mesh_facenum[mesh] > mesh_decimation.MANY_FACES:
                self._remesh(mesh, mesh_decimation.cluster, mesh_decimation.FINE)
        # A context would prepare convex hulls, and meshes that no geom has, all for nothing.
        self._write(model.mesh_graphadr, slice(None), -1)
        unused = np.setdiff1d(np.arange(model.nmesh), model.geom_dataid[is_mesh])
        self._write(model.mesh_facenum, unused, 0)
        shown = model.mat_texid[model.geom_matid[model.geom_matid >= 0]]
        for texture in range(model.ntex):
            self._shrink(texture, _TEXTURE_SIDE[quality if texture in shown else "draft"])
        if self._made:
            self._cache.put(self._made.items())

    def _rows(self, mesh: int, kind: str) -> slice:
        first, count = (getattr(self._model, f"mesh_{kind}{end}")[mesh] for end in ("adr", "num"))
        return slice(first, first + count)

    def _remesh(
        self, mesh: int, method: Callable[..., mesh_decimation.Thinned], *more: Any
    ) -> None:
        model, rows = self._model, self._rows(mesh, "face")
        vertices = model.mesh_vert[self._rows(mesh, "vert")]
        tables = (model.mesh_face, model.mesh_facetexcoord, model.mesh_facenormal)
        old = np.stack([table[rows] for table in tables])
        faces, moved, places = self._cached(method, vertices, old, *more)
        self._write(vertices, moved, places)
        self._write(model.mesh_facenum, mesh, faces.shape[1])
        for table, new in zip(tables, faces, strict=True):
            self._write(table[rows], slice(len(new)), new)

    def _shrink(self, texture: int, side: int) -> None:
        model = self._model
        width, height = int(model.tex_width[texture]), int(model.tex_height[texture])
        factor = max(width, height) // side
        is_cube = model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D
        if factor < 2 or (is_cube and width != height):  # Six sides in one picture would blend.
            return
        size = width * height * int(model.tex_nchannel[texture])
        pixels = model.tex_data[model.tex_adr[texture] :][:size]
        (small,) = self._cached(mesh_decimation.shrink, pixels.reshape(height, width, -1), factor)
        self._write(pixels, slice(small.size), small.ravel())
        self._write(model.tex_height, texture, small.shape[0])
        self._write(model.tex_width, texture, small.shape[1])

    def _cached(self, method: Callable[..., Sequence[Any]], *inputs: Any) -> Sequence[Any]:
        arrays = [np.ascontiguousarray(value) for value in inputs]
        key = content_hash(
            _recipe(), method.__name__, str([array.shape for array in arrays]), *arrays
        )
        if (entry := self._cache.get(key)) is not None:
            with np.load(io.BytesIO(entry)) as stored:
                return list(stored.values())
        made, file = method(*inputs), io.BytesIO()
        np.savez(file, *made)
        self._made[key] = file.getvalue()
        return made

    def _write(self, array: NDArray[Any], index: Any, values: Any) -> None:
        # A view of the same memory, because the meshes are read-only to everybody else.
        memory = (ctypes.c_char * array.nbytes).from_address(array.ctypes.data)
        view = np.frombuffer(memoryview(memory), array.dtype).reshape(array.shape)
        self._undoing.callback(view.__setitem__, index, view[index].copy())
        view[index] = values


@functools.cache
def _recipe() -> str:
    packages = map(version, ("fast-simplification", "numpy", "pillow"))
    return content_hash(Path(mesh_decimation.__file__).read_bytes(), *packages)
