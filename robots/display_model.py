"""Lighter forms of a model, for drawing only. Software rendering is bound by triangles."""

import threading

import fast_simplification
import mujoco
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from rpent_nb.robot import Floats

_MIN_FACES = 1000
_KEPT_TEXTURED = 0.3
_KEPT_PLAIN = 0.2
_MAX_TEXTURE_SIDE = 1024
_DRAFT_TEXTURE_SIDE = 256
_DRAFT_CELLS = 20  # Along a mesh's diagonal.
_DRAFT_CELL_M = (0.004, 0.018)

# fast_simplification keeps its mesh in a global.
_simplifier = threading.Lock()


def lighten(model: mujoco.MjModel) -> mujoco.MjModel:
    """Give a copy of a model fewer faces, smaller textures and no multisampling, and return it."""
    model.vis.quality.offsamples = 0
    model.vis.quality.shadowsize = 0
    drawn = _drawn(model)
    with_texture = (model.geom_matid >= 0) & (model.mat_texid[model.geom_matid] >= 0).any(axis=1)
    textured = set(model.geom_dataid[drawn & with_texture])
    for mesh in np.unique(model.geom_dataid[drawn]):
        if model.mesh_facenum[mesh] > _MIN_FACES:
            _thin(model, mesh, mesh in textured and model.mesh_texcoordadr[mesh] >= 0)
    for texture in range(model.ntex):
        _shrink(model, texture, _MAX_TEXTURE_SIDE)
    return model


def coarsen(model: mujoco.MjModel) -> mujoco.MjModel:
    """Take a lightened model much further, for pictures that are only seen in passing."""
    for mesh in np.unique(model.geom_dataid[_drawn(model)]):
        _cluster(model, mesh)
    for texture in range(model.ntex):
        _shrink(model, texture, _DRAFT_TEXTURE_SIDE)
    return model


def _drawn(model: mujoco.MjModel) -> NDArray[np.bool_]:
    return (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH) & (model.geom_group != 0)


def _cluster(model: mujoco.MjModel, mesh: int) -> None:
    """Merge the vertices in each cell of a grid, and drop the faces that collapse."""
    first, count = model.mesh_faceadr[mesh], model.mesh_facenum[mesh]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :]
    used, corners = np.unique(model.mesh_face[first : first + count], return_inverse=True)
    points = vertices[used]
    side = np.clip(np.linalg.norm(np.ptp(points, axis=0)) / _DRAFT_CELLS, *_DRAFT_CELL_M)
    keys = np.floor(points / side).astype(np.int64) @ [1, 2**20, 2**40]
    _, leaders, cells = np.unique(keys, return_index=True, return_inverse=True)
    faces = used[leaders][cells][corners].reshape(-1, 3)
    kept = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    if not kept.any():
        return
    sums = np.stack([np.bincount(cells, axis) for axis in points.T], axis=1)
    vertices[used[leaders]] = sums / np.bincount(cells)[:, None]
    model.mesh_face[first : first + count] = faces
    model.mesh_facenum[mesh] = left = kept.sum()
    for table in (model.mesh_face, model.mesh_facetexcoord, model.mesh_facenormal):
        table[first : first + left] = table[first : first + count][kept]


def _thin(model: mujoco.MjModel, mesh: int, textured: bool) -> None:
    """Replace a mesh's faces by fewer, each corner of which is one of the original corners."""
    first, count = model.mesh_faceadr[mesh], model.mesh_facenum[mesh]
    tables = (model.mesh_face, model.mesh_facetexcoord, model.mesh_facenormal)
    columns = [table[first : first + count].ravel().copy() for table in tables]
    vertices = model.mesh_vertadr[mesh] + columns[0]

    # Corners join where they coincide. A texture's seams stay open, as borders that are kept.
    corners = model.mesh_vert[vertices]
    if textured:
        texcoords = model.mesh_texcoord[model.mesh_texcoordadr[mesh] + columns[1]]
        corners = np.hstack([corners, texcoords])
    keys = corners.view(f"V{corners.strides[0]}").ravel()
    _, corner_of_point, point_of_corner = np.unique(keys, return_index=True, return_inverse=True)
    points = corners[corner_of_point, :3].astype(np.float64)
    triangles = point_of_corner.reshape(-1, 3).astype(np.int32)

    target = max(_MIN_FACES, int(count * (_KEPT_TEXTURED if textured else _KEPT_PLAIN)))
    positions, faces, nearest = _simplify(points, triangles, target)
    sources = corner_of_point[nearest]
    if not textured:  # A moved vertex would drag its texture along.
        model.mesh_vert[vertices[sources]] = positions
    model.mesh_facenum[mesh] = len(faces)
    for table, column in zip(tables, columns, strict=True):
        table[first : first + len(faces)] = column[sources[faces]]


def _simplify(
    points: Floats, triangles: NDArray[np.int32], target: int
) -> tuple[Floats, NDArray[np.int32], NDArray[np.intp]]:
    """New points, new faces, and for each new point the closest of those merged into it."""
    scale = np.ptp(points, axis=0).max()  # The simplifier's thresholds are absolute.
    with _simplifier:
        merged, faces, collapses = fast_simplification.simplify(
            points / scale,
            triangles,
            target_count=target,
            return_collapses=True,
            preserve_border=True,
        )
    merged *= scale
    survivor = np.arange(len(points))
    for into, gone in collapses[::-1].tolist():
        survivor[gone] = survivor[into]
    # The new points are the survivors that still have a face, in their old order.
    moved = survivor[triangles]
    used = np.unique(moved[(moved != np.roll(moved, 1, axis=1)).all(axis=1)])
    if len(used) != len(merged):
        return points, triangles, np.arange(len(points))
    members = np.flatnonzero(np.isin(survivor, used))
    groups = np.searchsorted(used, survivor[members])
    order = np.lexsort((np.linalg.norm(points[members] - merged[groups], axis=1), groups))
    return merged, faces, members[order[np.unique(groups[order], return_index=True)[1]]]


def _shrink(model: mujoco.MjModel, texture: int, side: int) -> None:
    width, height = int(model.tex_width[texture]), int(model.tex_height[texture])
    factor = max(width, height) // side
    if factor < 2 or model.tex_type[texture] != mujoco.mjtTexture.mjTEXTURE_2D:
        return
    channels = int(model.tex_nchannel[texture])
    pixels = model.tex_data[model.tex_adr[texture] :][: width * height * channels]
    image = PIL.Image.fromarray(pixels.reshape(height, width, channels).squeeze()).reduce(factor)
    pixels[: image.width * image.height * channels] = np.asarray(image).ravel()
    model.tex_width[texture], model.tex_height[texture] = image.size
