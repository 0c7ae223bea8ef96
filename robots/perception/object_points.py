"""Find the points of the one object that was pointed at, in the first view and in later ones."""

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.patch_merging import Footprint
from rpent_nb.robots.perception.rgbd import propose
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.view import CameraView

_VOXEL_M = 0.003
_POINTED_M = 0.01  # How far the pointed place may be from its object's nearest point.
_SAME_SURFACE_M = 0.006  # Points of two views that are this close show the same surface.
_MIN_SHARED = 0.12  # The share of either's points that two pieces of one object have in common.
_MAX_PART_WIDTH_M = 0.035
_MAX_PART_M = 0.2  # How far a piece that hangs on an object may reach from it.
_MAX_WIDTH_M = 0.215
_MAX_GROWTH_M = 0.03  # How much wider than its known length a new view may show an object to be.
_BOARD_M = 0.0015  # Points this close to a board's plane belong to it.
_MIN_BOARD_POINTS = 160
_BOARD_SAMPLE = 1500  # A board is looked for among this many points, with this many guesses.
_BOARD_TRIES = 80
_LINK_M = 0.005


def objects_in(view: CameraView, max_width: float = _MAX_WIDTH_M) -> list[Floats]:
    """Return the points of each object in a view. Anything wider is taken for furniture."""
    labels = propose(view)
    points, labels = view.points[labels > 0], labels[labels > 0]
    objects = []
    for label in np.unique(labels):
        piece = thinned(points[labels == label], _VOXEL_M)
        objects += _loose_things_in(piece) if _width(piece) > max_width else [piece]
    return objects


def _width(points: Floats) -> float:
    return Footprint.around(points[:, :2]).width


def object_at(view: CameraView, place: Floats) -> Floats | None:
    """Return the points of the object that has a point of its surface at `place`, or None."""
    return _nearest(objects_in(view), place)


def loose_thing_at(scene: Floats, place: Floats) -> Floats | None:
    """Return the points of the thing at a place in a cloud, once the boards around it are left out."""
    return _nearest(_loose_things_in(scene), place)


def _nearest(objects: list[Floats], place: Floats) -> Floats | None:
    gaps = [np.linalg.norm(points - place, axis=1).min() for points in objects]
    if objects and min(gaps) < _POINTED_M:
        return objects[int(np.argmin(gaps))]
    # A thin floor, such as a pan's, can't be told from what it stands on, but its walls can.
    around = (
        points for points in objects if Footprint.around(points[:, :2]).outside(place[None, :2]) < 0
    )
    return next(
        (points for points in around if abs(points[:, 2].min() - place[2]) < _POINTED_M), None
    )


def same_object(view: CameraView, known: Floats) -> Floats:
    """Return the points that a view shows of an object whose points are partly known."""
    tree, found = cKDTree(known), [np.empty((0, 3))]
    widest = max(Footprint.around(known[:, :2]).length + _MAX_GROWTH_M, _MAX_WIDTH_M * 2 / 3)
    for points in objects_in(view, min(widest, _MAX_WIDTH_M)):
        gaps, nearest = tree.query(points, distance_upper_bound=_SAME_SURFACE_M)
        shared = np.isfinite(gaps)
        if max(shared.mean(), len(np.unique(nearest[shared])) / len(known)) > _MIN_SHARED:
            found.append(points)
    return np.concatenate(found)


def with_loose_ends(surface: Floats, scene: Floats) -> Floats:
    """Return an object's points, with the small pieces of a scene that hang on it, such as a handle."""
    gaps = cKDTree(surface).query(scene, distance_upper_bound=_MAX_PART_M + _POINTED_M)[0]
    is_beside = np.isfinite(gaps) & (gaps > _LINK_M)
    points, gaps = scene[is_beside], gaps[is_beside]
    labels, parts = cluster_labels(points, _LINK_M), [surface]
    for label in np.unique(labels[gaps < _POINTED_M + _LINK_M]):
        part = labels == label
        is_raised = points[part, 2].min() > surface[:, 2].min() + _LINK_M
        is_slim = gaps[part].max() < _MAX_PART_M and _width(points[part]) < _MAX_PART_WIDTH_M
        if is_raised and is_slim and points[part, 2].max() < surface[:, 2].max() + 2 * _POINTED_M:
            parts.append(points[part])
    return np.concatenate(parts)


def _loose_things_in(furniture: Floats) -> list[Floats]:
    """Return what is left of a piece of furniture without its boards, such as a bowl in a drawer."""
    points, random = furniture, np.random.default_rng(0)
    while len(points) > _MIN_BOARD_POINTS:
        sample = points[random.permutation(len(points))[:_BOARD_SAMPLE]]
        corners = sample[cKDTree(sample).query(sample[:_BOARD_TRIES], k=[1, 6, 11])[1]]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        areas = np.linalg.norm(normals, axis=1)
        normals /= areas[:, None] + 1e-12
        offsets = (normals * corners[:, 0]).sum(axis=1)
        counts = (abs(sample @ normals.T - offsets) < _BOARD_M / 2).sum(axis=0)
        best = np.where(areas > _VOXEL_M**2, counts, 0).argmax()
        on_board = abs(points @ normals[best] - offsets[best]) < _BOARD_M
        if counts[best] / len(sample) * len(points) < _MIN_BOARD_POINTS:
            break
        points = points[~on_board]
    labels = cluster_labels(points, _LINK_M)
    pieces = (points[labels == label] for label in np.flatnonzero(np.bincount(labels) > 30))
    return [piece for piece in pieces if _width(piece) < _MAX_WIDTH_M]
