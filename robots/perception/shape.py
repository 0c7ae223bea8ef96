"""Summarize a patch of world points in the measurements that a grasp needs."""

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.tools.definition import Number, ToolOutput

_TOP_SLAB_M = 0.015  # The thickness of the layer that counts as an object's top.
_HEADINGS_RAD = np.radians(np.arange(-45, 45))  # The candidate angles of the bounding rectangle.


class SurfaceStats(ToolOutput):
    """Measurements of an object's visible surface, in world metres and radians.

    Attributes:
        pixels: The number of points measured.
        median_xyz: The median point. It is on the surface, so nearer to the camera than the centre.
        min_xyz: The lowest corner of the bounding box.
        max_xyz: The highest corner of the bounding box.
        top_center: The middle of the highest 1.5 cm, at the height of the very top.
        top_size: The length and width of the tightest rectangle around that top part.
        heading: The direction of the rectangle's length, from +x toward +y, within pi/2 of 0.
    """

    pixels: int
    median_xyz: list[Number]
    min_xyz: list[Number]
    max_xyz: list[Number]
    top_center: list[Number]
    top_size: list[Number]
    heading: Number


def measure(points: Floats) -> SurfaceStats:
    """Measure the bounds and the top of world points of shape (n, 3), with n > 0."""
    z_top = float(np.percentile(points[:, 2], 99.5))
    top = points[points[:, 2] >= z_top - _TOP_SLAB_M, :2]
    top = top[:: len(top) // 20_000 + 1]
    along = np.stack([np.cos(_HEADINGS_RAD), np.sin(_HEADINGS_RAD)])
    axes = np.stack([along, along[::-1] * [[-1], [1]]])  # Shape (side, xy, heading).
    spans = top @ axes
    low, high = spans.min(axis=1), spans.max(axis=1)
    best = np.argmin((high - low).prod(axis=0))
    sides, centre = (high - low)[:, best], (high + low)[:, best] / 2 @ axes[:, :, best]
    heading = _HEADINGS_RAD[best] + (np.pi / 2 if sides[1] > sides[0] else 0)
    return SurfaceStats(
        pixels=len(points),
        median_xyz=np.median(points, axis=0).tolist(),
        min_xyz=points.min(axis=0).tolist(),
        max_xyz=points.max(axis=0).tolist(),
        top_center=[*centre.tolist(), z_top],
        top_size=sorted(sides.tolist(), reverse=True),
        heading=float(heading - np.pi if heading > np.pi / 2 else heading),
    )
