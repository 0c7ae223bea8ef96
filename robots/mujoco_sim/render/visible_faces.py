"""Find the faces of a mesh that can change a pixel, in compiled code.

Most of a scanned mesh's triangles face away, or are so small that they fall between the points at
which the image is sampled. A software renderer lights them all before it finds that out.

The loops avoid branches, which would be mispredicted. Indices are unsigned, which spares numba its
test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import compiled, inner
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DrawnMesh
from rpent_nb.robots.mujoco_sim.render.mesh_decimation import Points

Triple = tuple[float, float, float]

# OpenGL rounds a vertex to 1/256 of a pixel. A face that misses a sample by less than this is kept.
_SLACK_PX = 0.008
# MuJoCo shades a corner flat if its normal's cosine with the face's is less, unless it is textured.
_SMOOTH_COSINE = 0.8


@compiled
def mark(
    mesh: DrawnMesh,
    matrix: Floats,
    window: Floats,
    near_m: float,
    winding: float,
    samples: Floats,
    pixels: Points,
    marked: NDArray[np.bool_],
) -> None:
    """Set `marked` for each face that may cover a sample. The others are left as they are.

    Args:
        mesh: The mesh.
        matrix: A `Projection.matrix` for points in the mesh's frame.
        window: That projection's window.
        near_m: Its near plane.
        winding: Its winding.
        samples: Where a pixel is sampled, from its lower left corner. Shape (s, 2).
        pixels: Scratch space, of at least the shape of `mesh.vertices`.
        marked: Shape (f,).
    """
    vertices, faces, m = mesh.vertices, mesh.faces, matrix
    for i in range(len(vertices)):
        px, py, pz = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz + m[2, 3]
        scale = 1 / depth
        pixels[i, 0] = (m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz + m[0, 3]) * scale
        pixels[i, 1] = (m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz + m[1, 3]) * scale
        pixels[i, 2] = depth
    left, right, bottom, top = window[0], window[1], window[2], window[3]
    second, third = (1, 2) if winding > 0 else (2, 1)
    for face in range(len(faces)):
        a, b, c = (
            np.uintp(faces[face, 0]),
            np.uintp(faces[face, second]),
            np.uintp(faces[face, third]),
        )
        if min(pixels[a, 2], pixels[b, 2], pixels[c, 2]) < 2 * near_m:  # It may be clipped.
            marked[face] |= max(pixels[a, 2], pixels[b, 2], pixels[c, 2]) > 0
            continue
        x = float(pixels[a, 0]), float(pixels[b, 0]), float(pixels[c, 0])
        y = float(pixels[a, 1]), float(pixels[b, 1]), float(pixels[c, 1])
        low_x, high_x = min(x[0], x[1], x[2]) - _SLACK_PX, max(x[0], x[1], x[2]) + _SLACK_PX
        low_y, high_y = min(y[0], y[1], y[2]) - _SLACK_PX, max(y[0], y[1], y[2]) + _SLACK_PX
        slack = _SLACK_PX * (high_x - low_x + high_y - low_y)  # An area. No edge is longer.
        area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0])
        is_inside = (high_x >= left) & (low_x <= right) & (high_y >= bottom) & (low_y <= top)
        if not is_inside & (area >= -3 * slack):
            continue
        covers = False
        for sample in range(len(samples)):
            # Test this sample if the face's bounding box has it once. If more often, keep the face.
            column = np.ceil(low_x - samples[sample, 0]) + samples[sample, 0]
            row = np.ceil(low_y - samples[sample, 1]) + samples[sample, 1]
            has_more = (column + 1 <= high_x) | (row + 1 <= high_y)
            is_on_face = _least_area(x, y, area, column, row) >= -slack
            covers |= (column <= high_x) & (row <= high_y) & (has_more | is_on_face)
        marked[face] |= covers


@inner
def _least_area(x: Triple, y: Triple, area: float, column: float, row: float) -> float:
    """Return twice the least signed area that a point spans with an edge: negative outside."""
    first = (x[1] - x[0]) * (row - y[0]) - (y[1] - y[0]) * (column - x[0])
    second = (x[2] - x[1]) * (row - y[1]) - (y[2] - y[1]) * (column - x[1])
    return min(first, second, area - first - second)


@compiled
def gather(
    mesh: DrawnMesh,
    faces: NDArray[np.intp],
    positions: Points,
    normals: Points,
    texcoords: Points,
) -> None:
    """Write out the three corners of some faces, with the normals that MuJoCo would give them.

    Args:
        mesh: The mesh.
        faces: The faces' indices. Shape (n,).
        positions: Filled with the corners' positions. Shape (at least 3 n, 3).
        normals: Filled with their normals, of the same shape.
        texcoords: Filled with their texture coordinates, if the mesh has any. Shape (at least
            3 n, 2).
    """
    _take_corners(mesh.vertices, mesh.faces, faces, positions, 3)
    _take_corners(mesh.normals, mesh.face_normals, faces, normals, 3)
    if len(mesh.texcoords):
        _take_corners(mesh.texcoords, mesh.face_texcoords, faces, texcoords, 2)
    else:
        _flatten_creases(positions, normals, len(faces))


@inner
def _take_corners(
    values: Points, rows: NDArray[np.int32], faces: NDArray[np.intp], corners: Points, width: int
) -> None:
    for i in range(len(faces)):
        face = np.uintp(faces[i])
        for corner in range(3):
            row, target = np.uintp(rows[face, corner]), np.uintp(3 * i + corner)
            corners[target, 0], corners[target, 1] = values[row, 0], values[row, 1]
            corners[target, width - 1] = values[row, width - 1]


@inner
def _flatten_creases(p: Points, normals: Points, face_count: int) -> None:
    """Give a face's own normal to those of its corners whose normals are far from it."""
    for face in range(face_count):
        a, b, c = np.uintp(3 * face), np.uintp(3 * face + 1), np.uintp(3 * face + 2)
        ux, uy, uz = p[b, 0] - p[a, 0], p[b, 1] - p[a, 1], p[b, 2] - p[a, 2]
        vx, vy, vz = p[c, 0] - p[a, 0], p[c, 1] - p[a, 1], p[c, 2] - p[a, 2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = np.sqrt(x * x + y * y + z * z)
        if length < np.float32(1e-10):
            x, y, z = np.float32(0), np.float32(0), np.float32(1)
        else:
            scale = np.float32(1) / length
            x, y, z = x * scale, y * scale, z * scale
        for i in (a, b, c):
            if normals[i, 0] * x + normals[i, 1] * y + normals[i, 2] * z < _SMOOTH_COSINE:
                normals[i, 0], normals[i, 1], normals[i, 2] = x, y, z
