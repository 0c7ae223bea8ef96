"""A model's meshes and textures, in as much detail as each quality draws."""

import functools
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Image
from rpent_nb._util.disk_cache import DiskCache, content_hash
from rpent_nb._util.versions import version
from rpent_nb.env.interface import Quality
from rpent_nb.robots.mujoco_sim.render import mesh_decimation
from rpent_nb.robots.mujoco_sim.render.mesh_decimation import Points

# Textures are shrunk by a whole factor, to about this size on their longer side.
_TEXTURE_SIDE_PX = {"fast": 1024, "draft": 256}


class DrawnMesh(NamedTuple):
    """A mesh's triangles. It is a named tuple so that numba can read it.

    Attributes:
        vertices: Their positions in the mesh's frame, in metres. Shape (v, 3).
        texcoords: Shape (t, 2). Empty if the mesh has none.
        normals: Shape (n, 3).
        faces: Each face's three rows of `vertices`. Shape (f, 3).
        face_texcoords: Its rows of `texcoords`.
        face_normals: Its rows of `normals`.
    """

    vertices: Points
    texcoords: Points
    normals: Points
    faces: NDArray[np.int32]
    face_texcoords: NDArray[np.int32]
    face_normals: NDArray[np.int32]

    @classmethod
    def of(cls, *arrays: NDArray[Any]) -> Self:
        """Make one of read-only views. Numba would compile its code again for writable arrays."""
        views = [np.ascontiguousarray(array).view() for array in arrays]
        for view in views:
            view.flags.writeable = False
        return cls(*views)


class DetailLevels:
    """Reduces a model's meshes and textures, through the disk cache. Any thread may use it.

    Args:
        model: The model. Only its meshes and textures are kept, as views.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self._meshes = [_mesh_of(model, mesh) for mesh in range(model.nmesh)]
        self._textures = [_texture_of(model, texture) for texture in range(model.ntex)]
        self._is_cube = model.tex_type != mujoco.mjtTexture.mjTEXTURE_2D
        drawn = (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH) & (model.geom_group != 0)
        has_texture = np.isin(model.geom_matid, np.flatnonzero((model.mat_texid >= 0).any(axis=1)))
        self._textured = set(model.geom_dataid[drawn & has_texture])

    def face_count(self, mesh: int) -> int:
        """Return how many faces a mesh has in full detail."""
        return len(self._meshes[mesh].faces)

    def mesh(self, mesh: int, quality: Quality) -> DrawnMesh:
        """Return a mesh with as many faces as a quality draws."""
        whole = self._meshes[mesh]
        if quality == "exact":
            return whole
        texcoords = whole.texcoords if mesh in self._textured else whole.texcoords[:0]
        faces = np.stack([whole.faces, whole.face_texcoords, whole.face_normals])
        vertices = whole.vertices
        if faces.shape[1] > mesh_decimation.MIN_FACES:
            vertices, faces = _cached(mesh_decimation.decimate, vertices, faces, texcoords)
        if quality == "draft" or faces.shape[1] > mesh_decimation.MANY_FACES:
            grid = mesh_decimation.COARSE_GRID if quality == "draft" else mesh_decimation.FINE_GRID
            vertices, faces = _cached(mesh_decimation.cluster, vertices, faces, grid)
        return DrawnMesh.of(vertices, whole.texcoords, whole.normals, *faces)

    def texture(self, texture: int, quality: Quality) -> Image:
        """Return a texture as large as a quality draws it, shape (height, width, channels)."""
        pixels = self._textures[texture]
        height, width, channels = pixels.shape
        factor = 1 if quality == "exact" else max(width, height) // _TEXTURE_SIDE_PX[quality]
        if factor < 2 or (self._is_cube[texture] and width != height):  # Its six faces would blend.
            return pixels
        (small,) = _cached(mesh_decimation.shrink, pixels, factor)
        return np.ascontiguousarray(small).reshape(*small.shape[:2], channels)


def _mesh_of(model: mujoco.MjModel, mesh: int) -> DrawnMesh:
    def rows(array: str, kind: str) -> NDArray[Any]:
        first, count = (getattr(model, f"mesh_{kind}{end}")[mesh] for end in ("adr", "num"))
        return getattr(model, f"mesh_{array}")[first:][:count]

    points = (rows(kind, kind) for kind in ("vert", "texcoord", "normal"))
    faces = (rows(array, "face") for array in ("face", "facetexcoord", "facenormal"))
    return DrawnMesh.of(*points, *faces)


def _texture_of(model: mujoco.MjModel, texture: int) -> Image:
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    return model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)


def _cached(method: Callable[..., Sequence[Any]], *inputs: Any) -> Sequence[Any]:
    """Return `method(*inputs)`, from the disk cache if it is there."""
    cache = DiskCache()
    arrays = [np.ascontiguousarray(value) for value in inputs]
    shapes = str([array.shape for array in arrays])
    key = f"detail-{content_hash(_algorithm_hash(), method.__name__, shapes, *arrays)}"
    if (entry := cache.get(key)) is not None:
        with np.load(io.BytesIO(entry)) as stored:
            return list(stored.values())
    result = method(*inputs)
    file = io.BytesIO()
    np.savez(file, *result)
    cache.put_chunks(key, [file.getbuffer()])
    return result


@functools.cache
def _algorithm_hash() -> str:
    """Return a hash of the code and the package versions that decide a reduction's result."""
    packages = map(version, ("fast-simplification", "numpy", "pillow"))
    return content_hash(Path(mesh_decimation.__file__).read_bytes(), *packages)
