"""Build an object's template from views all around it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.point_cloud import VOXEL_M, PointCloud

_TEMPLATE_POINTS = 400  # The most points in a template.
_MAX_OUTLIER_FRACTION = 0.015
"""The fraction of a symmetric object's points that a rotation may move off its surface."""
_SYMMETRIES = {0: (0.9, 2.1), 4: (math.pi / 2,), 2: (math.pi,)}
"""For each order of symmetry (0 is round), the rotations in radians that must keep the shape."""


@dataclass(frozen=True, eq=False)
class ObjectTemplate:
    """An object's surface points and symmetry, by which `locate` finds it again.

    Attributes:
        cloud: The surface points, relative to `origin`.
        origin: The centre of the object's top, in world metres. Shape (3,).
        symmetry: How many headings give the same shape, or 0 if the object is round.
    """

    cloud: PointCloud
    origin: Floats
    symmetry: int


def build_template(cloud: PointCloud, axes: Floats) -> ObjectTemplate:
    """Build a template from an object's surface points.

    Args:
        cloud: The object's points, in the world frame.
        axes: The object's axes as columns, one of which is about vertical. Shape (3, 3).
    """
    order = np.argsort(abs(axes[2]))
    frame = axes[:, order] * np.sign(axes[2, order[2]])
    low, high = np.percentile(cloud.points @ frame, [0.1, 99.9], axis=0)
    origin = frame @ [*(low + high)[:2] / 2, high[2]]
    centred = cloud.translated(-origin)
    tree, sample = KDTree(centred.points), centred.downsampled(2 * VOXEL_M).points

    def is_invariant(angle: float) -> bool:
        rotated = Rotation.from_rotvec(angle * frame[:, 2]).apply(sample)
        return bool((tree.query(rotated)[0] > 1.2 * VOXEL_M).mean() < _MAX_OUTLIER_FRACTION)

    symmetry = next((n for n, angles in _SYMMETRIES.items() if all(map(is_invariant, angles))), 1)
    return ObjectTemplate(centred.limited_to(_TEMPLATE_POINTS), origin, symmetry)
