"""Find the faces of a mesh that can change a pixel, in compiled code.

Most of a scanned mesh's triangles face away, or are so small that they fall between the points at
which the image is sampled. A software renderer does much work on each before it finds that out.
Every test here errs toward keeping a face. Finding hidden faces too would cost as much as it saves.

Indices are unsigned in the inner loops, which spares numba its test for a negative one.
"""

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import compiled, inner
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DrawnMesh
from rpent_nb.robots.mujoco_sim.render.mesh_decimation import Points

Edge = tuple[float, float, float, bool]
"""An edge's column at row 0, its change for each row, its slack, and whether it is a right edge."""

# OpenGL rounds a vertex to 1/256 of a pixel. A sample this near to an edge may be on either side.
_SLACK_PX = 0.008
# MuJoCo shades a corner flat if its normal's cosine with the face's is less, unless it is textured.
_SMOOTH_COSINE = 0.8


@compiled
def find(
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
        pixels: Scratch space, of the shape of `mesh.vertices`.
        marked: Shape (f,).
    """
    _project(mesh.vertices, matrix, pixels)
    faces = mesh.faces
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
        xa, xb, xc = float(pixels[a, 0]), float(pixels[b, 0]), float(pixels[c, 0])
        ya, yb, yc = float(pixels[a, 1]), float(pixels[b, 1]), float(pixels[c, 1])
        low_x, high_x = min(xa, xb, xc) - _SLACK_PX, max(xa, xb, xc) + _SLACK_PX
        low_y, high_y = min(ya, yb, yc) - _SLACK_PX, max(ya, yb, yc) + _SLACK_PX
        area = (xb - xa) * (yc - ya) - (yb - ya) * (xc - xa)  # Twice it, and negative from behind.
        slack = _SLACK_PX * (high_x - low_x + high_y - low_y)  # As an area: no edge is longer.
        low_x, high_x = max(low_x, left), min(high_x, right)
        low_y, high_y = max(low_y, bottom), min(high_y, top)
        if (area < -3 * slack) | (low_x >= high_x) | (low_y >= high_y):
            continue
        covers = False
        if max(high_x - low_x, high_y - low_y) < 1:
            # Most faces. Each of a pixel's samples is in the box once at most, so nothing branches.
            for sample in range(len(samples)):
                x = np.ceil(low_x - samples[sample, 0]) + samples[sample, 0]
                y = np.ceil(low_y - samples[sample, 1]) + samples[sample, 1]
                one = (xb - xa) * (y - ya) - (yb - ya) * (x - xa)
                other = (xc - xb) * (y - yb) - (yc - yb) * (x - xb)
                is_inside = min(one, other, area - one - other) >= -slack
                covers |= (x < high_x) & (y < high_y) & is_inside
        else:
            edges = _edge(xa, ya, xb, yb), _edge(xb, yb, xc, yc), _edge(xc, yc, xa, ya)
            for sample in range(len(samples)):
                y = np.ceil(low_y - samples[sample, 1]) + samples[sample, 1]
                while (y < high_y) & (not covers):
                    first, last = _span(edges, y, low_x, high_x)
                    covers = np.ceil(first - samples[sample, 0]) + samples[sample, 0] < last
                    y += 1
        marked[face] |= covers


@inner
def _project(vertices: Points, m: Floats, pixels: Points) -> None:
    """Fill `pixels` with each vertex's column, row and depth."""
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
        scale = 1 / depth
        pixels[i, 0] = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) * scale
        pixels[i, 1] = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) * scale
        pixels[i, 2] = depth


@inner
def _edge(x: float, y: float, next_x: float, next_y: float) -> Edge:
    """Describe an edge of an anticlockwise triangle. A level one is tilted a little."""
    rise = next_y - y if abs(next_y - y) > 1e-6 else 1e-6
    slope = (next_x - x) / rise
    return x - slope * y, slope, _SLACK_PX * (1 + abs(slope)), rise > 0


@inner
def _span(
    edges: tuple[Edge, Edge, Edge], row: float, first: float, last: float
) -> tuple[float, float]:
    """Narrow a range of columns to those that a triangle may cover in a row."""
    for column, slope, slack, is_right in edges:
        crossing = column + slope * row
        first = max(first, -np.inf if is_right else crossing - slack)
        last = min(last, crossing + slack if is_right else np.inf)
    return first, last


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
