"""Estimate surface normals from the points of a depth image."""

import math

import numpy as np

from rpent_nb._util.arrays import Floats

_AGREEMENT_COSINE = math.cos(math.radians(20))  # Normals this close belong to the same face.
_MOST_CANDIDATES = 64


def pixel_normals(points: Floats) -> Floats:
    """Return the unit normal at each pixel, facing the camera, with NaN where it is unknown.

    At a depth edge, it is computed from the neighbour that is closer to the pixel's own point.

    Args:
        points: The world point that each pixel shows, shape (rows, columns, 3).
    """
    tangents = []
    for axis in (0, 1):
        ahead = np.diff(points, axis=axis, append=np.nan)
        behind = np.roll(ahead, 1, axis=axis)
        lengths = np.nan_to_num([(ahead**2).sum(2), (behind**2).sum(2)], nan=np.inf)
        tangents.append(np.where((lengths[0] < lengths[1])[..., None], ahead, behind))
    normals = np.cross(tangents[0], tangents[1])
    return normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)


def dominant_normal(normals: Floats) -> Floats | None:
    """Return the unit normal that at least half of some pixels share, or None if there is none.

    Args:
        normals: The pixels' unit normals, shape (n, 3). Any with NaN are ignored.
    """
    normals = normals[np.isfinite(normals).all(axis=1)]
    if not len(normals):
        return None
    candidates = normals[:: len(normals) // _MOST_CANDIDATES + 1]
    agrees = candidates @ normals.T > _AGREEMENT_COSINE
    face = normals[agrees[agrees.sum(axis=1).argmax()]]
    return _mean_direction(face) if 2 * len(face) >= len(normals) else None


def smoothed_normal(normal: Floats, neighbours: Floats) -> Floats | None:
    """Average a pixel's normal with those on the same face. Return None if it is unknown.

    Args:
        normal: The pixel's own unit normal, shape (3,).
        neighbours: The normals around it, with its own, shape (..., 3).
    """
    face = neighbours[neighbours @ normal > _AGREEMENT_COSINE]
    return _mean_direction(face) if len(face) else None


def _mean_direction(normals: Floats) -> Floats:
    total: Floats = normals.sum(axis=0)
    return total / np.linalg.norm(total)
