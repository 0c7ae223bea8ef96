"""Reduce the triangles of one mesh, or the pixels of one texture."""

import threading
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image

MIN_FACES = 1000
"""`decimate` never aims for fewer faces than this."""
# The share of its faces that `decimate` aims to keep, for a mesh with and without a texture.
_KEPT_SHARE_TEXTURED = 0.3
_KEPT_SHARE_PLAIN = 0.2
MANY_FACES = 7000
"""A mesh that still has more faces after `decimate` is also clustered.

Seams and disconnected parts can keep `decimate` from reaching its target.
"""
# Grids for `cluster`: cells along the mesh's diagonal, then a cell's least and greatest size in m.
FINE_GRID = (80, 0.002, 0.008)
COARSE_GRID = (20, 0.004, 0.018)
_BAND_ROWS = 16  # `shrink` makes this many rows at a time, since Pillow copies what it is given.

# fast_simplification keeps its mesh in a global, so only one thread may use it at a time.
_simplifier_lock = threading.Lock()

Points = NDArray[np.float32]
Faces = NDArray[np.int32]
"""Shape (3, n, 3): the vertex, texture-coordinate and normal indices of each face's corners."""


class DecimatedMesh(NamedTuple):
    """A mesh with fewer faces.

    Attributes:
        vertices: The vertices that are left, in metres. Shape (v, 3).
        faces: The new faces. They index the original's normals and texture coordinates.
    """

    vertices: Points
    faces: Faces


def decimate(vertices: Points, faces: Faces, texcoords: Points) -> DecimatedMesh:
    """Reduce a mesh by collapsing edges. Each new corner reuses one of the original corners.

    Args:
        vertices: The vertex positions, in metres. Shape (v, 3).
        faces: The mesh's faces.
        texcoords: The texture coordinates, shape (t, 2). Empty if the mesh has no texture.
    """
    columns = faces.reshape(3, -1)
    textured = len(texcoords) > 0

    # Merge the corners that coincide. Texture seams stay open, so they are preserved as borders.
    corners = vertices[columns[0]]
    if textured:
        corners = np.hstack([corners, texcoords[columns[1]]])
    corner_of_point, point_of_corner = _unique_rows(corners)
    points = corners[corner_of_point, :3].astype(np.float64)
    triangles = point_of_corner.reshape(-1, 3).astype(np.int32)

    target = max(
        MIN_FACES, int(len(triangles) * (_KEPT_SHARE_TEXTURED if textured else _KEPT_SHARE_PLAIN))
    )
    positions, kept, nearest = _simplify(points, triangles, target)
    sources = corner_of_point[nearest]
    moving = slice(0 if textured else None)  # A moved vertex would drag its texture along.
    return _moved(
        vertices, columns[:, sources[kept]], columns[0, sources[moving]], positions[moving]
    )


def cluster(vertices: Points, faces: Faces, grid: Floats) -> DecimatedMesh:
    """Merge the vertices in each cell of a grid, and drop the faces that collapse.

    Args:
        vertices: The vertex positions, in metres. Shape (v, 3).
        faces: The mesh's faces. They are returned unchanged if all of them would collapse.
        grid: `FINE_GRID` or `COARSE_GRID`.
    """
    used, corners = np.unique(faces[0], return_inverse=True)
    points = vertices[used]
    side = np.clip(np.linalg.norm(np.ptp(points, axis=0)) / grid[0], *grid[1:])
    keys = np.floor(points / side).astype(np.int64) @ [1, 2**20, 2**40]
    _, representatives, cells = np.unique(keys, return_index=True, return_inverse=True)
    merged = used[representatives][cells][corners].reshape(-1, 3)
    kept = (merged != np.roll(merged, 1, axis=1)).all(axis=1)
    if not kept.any():
        return DecimatedMesh(vertices, faces)
    sums = np.stack([np.bincount(cells, axis) for axis in points.T], axis=1)
    positions = (sums / np.bincount(cells)[:, None]).astype(np.float32)
    return _moved(
        vertices, np.stack([merged, *faces[1:]])[:, kept], used[representatives], positions
    )


def shrink(pixels: Image, factor: int) -> tuple[Image]:
    """Downsample a texture, shape (height, width, channels), by averaging `factor`-pixel squares.

    Returns:
        The smaller texture in a tuple, since the cache stores a sequence of arrays.
    """
    rows = _BAND_ROWS * factor
    bands = (pixels[row : row + rows] for row in range(0, len(pixels), rows))
    images = (PIL.Image.fromarray(band[..., 0] if band.shape[2] == 1 else band) for band in bands)
    return (np.concatenate([np.asarray(image.reduce(factor)) for image in images]),)


def _unique_rows(rows: Points) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return where each distinct row first occurs, ordered by their bytes, and each row's rank.

    It sorts integers a column at a time. That is faster than sorting rows, and frees Python's lock.
    """
    ranks, *columns = rows.view(">u4").astype(np.uint64).T
    for column in columns:
        _, ranks = np.unique(ranks.astype(np.uint64) << 32 | column, return_inverse=True)
    firsts = np.full(ranks.max() + 1, len(rows))
    np.minimum.at(firsts, ranks, np.arange(len(rows)))
    return firsts, ranks


def _moved(
    vertices: Points, faces: Faces, moved: NDArray[np.int32], positions: Points | Floats
) -> DecimatedMesh:
    """Return the mesh that has new faces and some vertices at new positions, less unused ones."""
    vertices = vertices.copy()
    vertices[moved] = positions
    used, corners = np.unique(faces[0], return_inverse=True)
    faces = np.stack([corners.reshape(-1, 3), *faces[1:]], dtype=np.int32)
    return DecimatedMesh(vertices[used], faces)


def _simplify(
    points: Floats, triangles: NDArray[np.int32], target: int
) -> tuple[Floats, NDArray[np.int32], NDArray[np.intp]]:
    """Return new points, new faces, and the nearest original point merged into each new one."""
    import fast_simplification

    scale = np.ptp(points, axis=0).max()  # The simplifier's thresholds are absolute.
    with _simplifier_lock:
        merged, faces, collapses = fast_simplification.simplify(
            points / scale,
            triangles,
            target_count=target,
            return_collapses=True,
            preserve_border=True,
        )
    merged *= scale
    survivor = np.arange(len(points))
    into, gone = collapses.reshape(-1, 2).T
    survivor[gone] = into
    while not np.array_equal(further := survivor[survivor], survivor):
        survivor = further
    # The new points are the survivors that still have a face, in their old order.
    moved = survivor[triangles]
    used = np.flatnonzero(
        np.bincount(moved[(moved != np.roll(moved, 1, axis=1)).all(axis=1)].ravel())
    )
    if len(used) != len(merged):
        return points, triangles, np.arange(len(points))
    members = np.flatnonzero(np.isin(survivor, used))
    groups = np.searchsorted(used, survivor[members])
    order = np.lexsort((np.linalg.norm(points[members] - merged[groups], axis=1), groups))
    return merged, faces, members[order[np.unique(groups[order], return_index=True)[1]]]
