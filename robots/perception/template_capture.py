"""Make an object's look from views all round it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.point_cloud import VOXEL, PointCloud

_POINTS = 400
_OFF_SHAPE = 0.015
"""The share of a symmetric object's points that a turn may take off its surface."""
_SYMMETRIES = {0: (0.9, 2.1), 4: (math.pi / 2,), 2: (math.pi,)}


@dataclass(frozen=True, eq=False)
class ObjectTemplate:
    """An object as it is remembered.

    Attributes:
        origin: The middle of its top, in the world. `cloud` is about this point.
        symmetry: How many headings give the same shape, or 0 if it is round.
    """

    cloud: PointCloud
    origin: Floats
    symmetry: int


def look_of(cloud: PointCloud, axes: Floats) -> ObjectTemplate:
    """Sum up an object's surface. One of the columns of `axes` points about up or down."""
    order = np.argsort(abs(axes[2]))
    frame = axes[:, order] * np.sign(axes[2, order[2]])
    low, high = np.percentile(cloud.points @ frame, [0.1, 99.9], axis=0)
    origin = frame @ [*(low + high)[:2] / 2, high[2]]
    centred = cloud.moved(-origin)
    tree, sample = KDTree(centred.points), centred.spaced(2 * VOXEL).points

    def fits(angle: float) -> bool:
        turned = Rotation.from_rotvec(angle * frame[:, 2]).apply(sample)
        return bool((tree.query(turned)[0] > 1.2 * VOXEL).mean() < _OFF_SHAPE)

    symmetry = next((n for n, angles in _SYMMETRIES.items() if all(map(fits, angles))), 1)
    return ObjectTemplate(centred.thinned(_POINTS), origin, symmetry)
