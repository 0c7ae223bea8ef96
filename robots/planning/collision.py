"""Distances from the robot's hulls to a point cloud, compiled with numba."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import HULL_NORMALS, Hull
from rpent_nb.robots.perception.point_cloud import voxel_keys
from rpent_nb.robots.planning.jit import compiled, inlined

FAR_M = 0.03
"""Distances are measured up to this."""

_CELL_M = 1 / 64  # Points are grouped in cubes of this side, so that most are skipped together.
_BLOCK_M = 4 * _CELL_M  # Cells are grouped in turn, in cubes of this side.
_HALF_DIAGONAL = math.sqrt(3) / 2  # From the centre of a unit cube to its corners.
_DEEP_M = -0.02  # An overlap is measured only until it is this deep.


class Obstacles(NamedTuple):
    """Points that the robot must keep clear of, above a level table or floor.

    Attributes:
        points: Sorted by cell. Shape (n, 3).
        cell_centres: Shape (cells, 3).
        cell_starts: The index of each cell's first point, and then n. Shape (cells + 1,).
        block_centres: Those of the larger cubes in which the cells are grouped.
        block_starts: The index of each block's first cell, and then the number of cells.
        surface_z: The height of the table or floor.
    """

    points: Floats
    cell_centres: Floats
    cell_starts: NDArray[np.int64]
    block_centres: Floats
    block_starts: NDArray[np.int64]
    surface_z: float

    @classmethod
    def of(cls, points: Floats, surface_z: float) -> Self:
        """Group points, shape (n, 3), for quick queries."""
        points = points[np.lexsort([voxel_keys(points, _CELL_M), voxel_keys(points, _BLOCK_M)])]
        cell_centres, cell_starts = _cubes(points, _CELL_M)
        block_centres, block_starts = _cubes(cell_centres, _BLOCK_M)
        return cls(points, cell_centres, cell_starts, block_centres, block_starts, float(surface_z))


def _cubes(points: Floats, side: float) -> tuple[Floats, NDArray[np.int64]]:
    """Return the centres of the cubes that sorted points fill, and the first index in each."""
    starts = np.flatnonzero(np.diff(voxel_keys(points, side), prepend=-1))
    return (np.floor(points[starts] / side) + 0.5) * side, np.append(starts, len(points))


class HullSet(NamedTuple):
    """Several hulls as arrays, with the fingers at one opening.

    Attributes:
        links: Each hull's `link`. Shape (k,).
        low: Each one's `low`. Shape (k, 13).
        high: Each one's `high`.
        corners: Each one's `corners`. Shape (k, 26, 3).
    """

    links: NDArray[np.int64]
    low: Floats
    high: Floats
    corners: Floats

    @classmethod
    def of(cls, hulls: Sequence[Hull], gap: float) -> Self:
        """Gather hulls, with the pads `gap` metres apart."""
        shifts = np.outer([hull.finger for hull in hulls], [0, gap / 2, 0])
        along = shifts @ HULL_NORMALS.T
        return cls(
            np.array([hull.link for hull in hulls], np.int64),
            np.array([hull.low for hull in hulls]) + along,
            np.array([hull.high for hull in hulls]) + along,
            np.array([hull.corners for hull in hulls]) + shifts[:, None],
        )


@compiled
def clearances(hulls: HullSet, frames: Floats, obstacles: Obstacles) -> Floats:
    """Return each hull's distance to the nearest obstacle, in each of several postures.

    Args:
        hulls: k hulls.
        frames: In each posture, the pose of each link that a hull names. Shape (m, links, 4, 4).
        obstacles: What to keep clear of.

    Returns:
        Metres, at most `FAR_M`, and negative for an overlap. Shape (m, k).
    """
    found = np.empty((len(frames), len(hulls.links)))
    for posture in range(len(frames)):
        for hull in range(len(hulls.links)):
            frame = frames[posture, hulls.links[hull]]
            found[posture, hull] = _clearance(hulls, hull, frame, obstacles, FAR_M, _DEEP_M)
    return found


@compiled
def least_clearances(hulls: HullSet, poses: Floats, obstacles: Obstacles, far: float) -> Floats:
    """Return the least clearance of hulls that move as one, at each of their poses.

    It is quicker than `clearances`: it measures only up to `far` metres, and any negative value
    stands for an overlap.
    """
    found = np.full(len(poses), far)
    for pose in range(len(poses)):
        for hull in range(len(hulls.links)):
            found[pose] = _clearance(hulls, hull, poses[pose], obstacles, found[pose], 0.0)
            if found[pose] < 0:
                break
    return found


@compiled
def _clearance(
    hulls: HullSet, hull: int, frame: Floats, obstacles: Obstacles, nearest: float, deep: float
) -> float:
    """Return one hull's clearance if that is under `nearest`. The search ends under `deep`."""
    low, high, corners = hulls.low[hull], hulls.high[hull], hulls.corners[hull]
    for i in range(len(corners)):
        z = frame[2, 0] * corners[i, 0] + frame[2, 1] * corners[i, 1] + frame[2, 2] * corners[i, 2]
        nearest = min(nearest, z + frame[2, 3] - obstacles.surface_z)
    points, cell_centres, cell_starts, block_centres, block_starts, _ = obstacles
    for block in range(len(block_centres)):
        limit = nearest + _HALF_DIAGONAL * _BLOCK_M
        if _distance(frame, low, high, block_centres, block, limit) >= limit:
            continue
        for cell in range(block_starts[block], block_starts[block + 1]):
            if nearest < deep:
                return nearest
            limit = nearest + _HALF_DIAGONAL * _CELL_M
            if _distance(frame, low, high, cell_centres, cell, limit) < limit:
                for i in range(cell_starts[cell], cell_starts[cell + 1]):
                    nearest = min(nearest, _distance(frame, low, high, points, i, nearest))
    return nearest


@inlined
def _distance(
    frame: Floats, low: Floats, high: Floats, points: Floats, index: int, limit: float
) -> float:
    """Return how far a point is outside a hull, or any value of at least `limit` if it is more."""
    dx = points[index, 0] - frame[0, 3]
    dy = points[index, 1] - frame[1, 3]
    dz = points[index, 2] - frame[2, 3]
    x = dx * frame[0, 0] + dy * frame[1, 0] + dz * frame[2, 0]
    y = dx * frame[0, 1] + dy * frame[1, 1] + dz * frame[2, 1]
    z = dx * frame[0, 2] + dy * frame[1, 2] + dz * frame[2, 2]
    distance = max(low[0] - x, x - high[0], low[1] - y, y - high[1], low[2] - z, z - high[2])
    for face in range(3, len(low)):  # The first three normals are the axes, done above.
        if distance >= limit:
            break
        along = x * HULL_NORMALS[face, 0] + y * HULL_NORMALS[face, 1] + z * HULL_NORMALS[face, 2]
        distance = max(distance, low[face] - along, along - high[face])
    return distance
