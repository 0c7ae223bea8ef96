"""Find the faces of a mesh that can change a pixel, in compiled code.

Most of a scanned mesh's triangles face away, or are so small that they fall between the points at
which the image is sampled. A software renderer lights them all before it finds that out.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.mujoco_sim.physics.c_api import compiled, inner
from rpent_nb.robots.mujoco_sim.render.level_of_detail import DrawnMesh
from rpent_nb.robots.mujoco_sim.render.mesh_decimation import Points

# OpenGL rounds a vertex to 1/256 of a pixel. A face that misses a sample by less than this is kept.
_SLACK_PX = 0.008
_SMALL_PX = 3  # A wider or taller face is kept without a test of each sample.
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
    vertices, m = mesh.vertices, matrix
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        depth = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
        scale = 1 / depth
        pixels[i, 0] = (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) * scale
        pixels[i, 1] = (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) * scale
        pixels[i, 2] = depth
    for face in range(len(mesh.faces)):
        a, b, c = mesh.faces[face, 0], mesh.faces[face, 1], mesh.faces[face, 2]
        if winding < 0:
            b, c = c, b
        if min(pixels[a, 2], pixels[b, 2], pixels[c, 2]) < 2 * near_m:  # It may be clipped.
            marked[face] |= max(pixels[a, 2], pixels[b, 2], pixels[c, 2]) > 0
        elif _may_cover(
            (float(pixels[a, 0]), float(pixels[b, 0]), float(pixels[c, 0])),
            (float(pixels[a, 1]), float(pixels[b, 1]), float(pixels[c, 1])),
            (window[0], window[1], window[2], window[3]),
            samples,
        ):
            marked[face] = True


@inner
def _may_cover(
    x: tuple[float, float, float],
    y: tuple[float, float, float],
    window: tuple[float, float, float, float],
    samples: Floats,
) -> bool:
    """Return whether a triangle in the image is anticlockwise, and lies on a sample."""
    low_x, high_x = min(x[0], x[1], x[2]) - _SLACK_PX, max(x[0], x[1], x[2]) + _SLACK_PX
    low_y, high_y = min(y[0], y[1], y[2]) - _SLACK_PX, max(y[0], y[1], y[2]) + _SLACK_PX
    width, height = high_x - low_x, high_y - low_y
    slack = _SLACK_PX * (width + height)  # As an area: no edge is longer than that sum.
    area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0])
    is_outside = (high_x < window[0]) | (low_x > window[1]) | (high_y < window[2])
    if is_outside | (low_y > window[3]) | (area < -3 * slack):
        return False
    if max(width, height) > _SMALL_PX:
        return True
    for sample in range(len(samples)):
        row = math.ceil(low_y - samples[sample, 1]) + samples[sample, 1]
        first_column = math.ceil(low_x - samples[sample, 0]) + samples[sample, 0]
        while (row <= high_y) & (first_column <= high_x):
            column = first_column
            while column <= high_x:
                first = (x[1] - x[0]) * (row - y[0]) - (y[1] - y[0]) * (column - x[0])
                second = (x[2] - x[1]) * (row - y[1]) - (y[2] - y[1]) * (column - x[1])
                if min(first, second, area - first - second) >= -slack:
                    return True
                column += 1
            row += 1
    return False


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
    for i in range(len(faces)):
        face, first = faces[i], 3 * i
        for corner in range(3):
            vertex, normal = mesh.faces[face, corner], mesh.face_normals[face, corner]
            for axis in range(3):
                positions[first + corner, axis] = mesh.vertices[vertex, axis]
                normals[first + corner, axis] = mesh.normals[normal, axis]
            for axis in range(2 if len(mesh.texcoords) else 0):
                texcoord = mesh.face_texcoords[face, corner]
                texcoords[first + corner, axis] = mesh.texcoords[texcoord, axis]
        if not len(mesh.texcoords):
            _flatten_creases(positions, normals, first)


@inner
def _flatten_creases(p: Points, normals: Points, first: int) -> None:
    """Give a face's own normal to those of its corners whose normals are far from it."""
    a, b, c = first, first + 1, first + 2
    ux, uy, uz = p[b, 0] - p[a, 0], p[b, 1] - p[a, 1], p[b, 2] - p[a, 2]
    vx, vy, vz = p[c, 0] - p[a, 0], p[c, 1] - p[a, 1], p[c, 2] - p[a, 2]
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    length = np.sqrt(x * x + y * y + z * z)
    if length < np.float32(1e-10):
        x, y, z = np.float32(0), np.float32(0), np.float32(1)
    else:
        scale = np.float32(1) / length
        x, y, z = x * scale, y * scale, z * scale
    for i in range(first, first + 3):
        if normals[i, 0] * x + normals[i, 1] * y + normals[i, 2] * z < _SMOOTH_COSINE:
            normals[i, 0], normals[i, 1], normals[i, 2] = x, y, z
