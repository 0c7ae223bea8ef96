"""Fewer triangles for one mesh, or fewer pixels for one texture."""

import threading
from typing import NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image

MIN_FACES = 1000
_KEPT_TEXTURED = 0.3
_KEPT_PLAIN = 0.2
MANY_FACES = 7000
"""Seams and loose parts keep `thin` from its target. What is left with more is clustered too."""
FINE, COARSE = (80, 0.002, 0.008), (20, 0.004, 0.018)
"""Grids: the cells along a mesh's diagonal, and the least and the most metres for one."""

# fast_simplification keeps its mesh in a global.
_simplifier = threading.Lock()

Points = NDArray[np.float32]
Faces = NDArray[np.int32]
"""Shape (3, n, 3): the vertices of each face's corners, their texture coordinates and normals."""


class Thinned(NamedTuple):
    """A mesh's new faces, and the vertices that move, with their new places."""

    faces: Faces
    moved: NDArray[np.int32]
    places: Points


def thin(vertices: Points, faces: Faces, texcoords: Points) -> Thinned:
    """Fewer faces, each corner of which is one of the original corners."""
    columns, textured = faces.reshape(3, -1), len(texcoords) > 0

    # Corners join where they coincide. A texture's seams stay open, as borders that are kept.
    corners = vertices[columns[0]]
    if textured:
        corners = np.hstack([corners, texcoords[columns[1]]])
    keys = corners.view(f"V{corners.strides[0]}").ravel()
    _, corner_of_point, point_of_corner = np.unique(keys, return_index=True, return_inverse=True)
    points = corners[corner_of_point, :3].astype(np.float64)
    triangles = point_of_corner.reshape(-1, 3).astype(np.int32)

    target = max(MIN_FACES, int(len(triangles) * (_KEPT_TEXTURED if textured else _KEPT_PLAIN)))
    places, kept, nearest = _simplify(points, triangles, target)
    sources = corner_of_point[nearest]
    moving = slice(0 if textured else None)  # A moved vertex would drag its texture along.
    return Thinned(
        columns[:, sources[kept]], columns[0, sources[moving]], places[moving].astype(np.float32)
    )


def cluster(vertices: Points, faces: Faces, grid: Floats) -> Thinned:
    """Merge the vertices in each cell of a grid, and drop the faces that collapse."""
    used, corners = np.unique(faces[0], return_inverse=True)
    points = vertices[used]
    side = np.clip(np.linalg.norm(np.ptp(points, axis=0)) / grid[0], *grid[1:])
    keys = np.floor(points / side).astype(np.int64) @ [1, 2**20, 2**40]
    _, leaders, cells = np.unique(keys, return_index=True, return_inverse=True)
    merged = used[leaders][cells][corners].reshape(-1, 3)
    kept = (merged != np.roll(merged, 1, axis=1)).all(axis=1)
    if not kept.any():
        return Thinned(faces, used[:0], points[:0])
    sums = np.stack([np.bincount(cells, axis) for axis in points.T], axis=1)
    places = (sums / np.bincount(cells)[:, None]).astype(np.float32)
    return Thinned(np.stack([merged, *faces[1:]])[:, kept], used[leaders], places)


def shrink(pixels: Image, factor: int) -> tuple[Image]:
    """A texture of height, width and channels, averaged over squares of `factor` pixels."""
    return (np.asarray(PIL.Image.fromarray(pixels.squeeze()).reduce(factor)),)


def _simplify(
    points: Floats, triangles: NDArray[np.int32], target: int
) -> tuple[Floats, NDArray[np.int32], NDArray[np.intp]]:
    """New points, new faces, and for each new point the closest of those merged into it."""
    import fast_simplification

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
