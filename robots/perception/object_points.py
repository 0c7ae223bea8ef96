"""Find the points of the one object that was pointed at, in the first view and in later ones."""

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.rgbd import propose
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.view import CameraView

_VOXEL_M = 0.003
_POINTED_M = 0.01  # How far the pointed place may be from its object's nearest point.
_SAME_SURFACE_M = 0.006  # Points of two views that are this close show the same surface.
_MIN_SHARED = 0.12  # The share of either's points that two pieces of one object have in common.


def objects_in(view: CameraView) -> list[Floats]:
    """Return the points of each object in a view."""
    labels = propose(view)
    points, labels = view.points[labels > 0], labels[labels > 0]
    return [thinned(points[labels == label], _VOXEL_M) for label in np.unique(labels)]


def object_at(view: CameraView, place: Floats) -> Floats | None:
    """Return the points of the object that has a point of its surface at `place`, or None."""
    objects = objects_in(view)
    gaps = [np.linalg.norm(points - place, axis=1).min() for points in objects]
    return objects[int(np.argmin(gaps))] if objects and min(gaps) < _POINTED_M else None


def same_object(view: CameraView, known: Floats) -> Floats:
    """Return the points that a view shows of an object whose points are partly known."""
    tree, found = cKDTree(known), [np.empty((0, 3))]
    for points in objects_in(view):
        gaps, nearest = tree.query(points, distance_upper_bound=_SAME_SURFACE_M)
        shared = np.isfinite(gaps)
        if max(shared.mean(), len(np.unique(nearest[shared])) / len(known)) > _MIN_SHARED:
            found.append(points)
    return np.concatenate(found)
