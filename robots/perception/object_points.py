"""Find the points of the one object that was pointed at, in the first view and in later ones."""

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.patch_merging import Footprint
from rpent_nb.robots.perception.rgbd import propose
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.view import CameraView

_VOXEL_M = 0.003  # An object keeps one point for each cube of this side.
_LINK_M = 0.005  # Points in neighbouring cubes of this side belong together.
_POINTED_M = 0.01  # How far the pointed place may be from its object's nearest point.
_MAX_WIDTH_M = 0.215  # Anything wider is taken for furniture.

_SAME_SURFACE_M = 0.006  # Points of two views that are this close show the same surface.
_MIN_SHARED = 0.12  # The share of either's points that two pieces of one object have in common.
_MAX_GROWTH_M = 0.03  # How much wider than its known length a new view may show an object to be.
_ALLOWED_WIDTH_M = _MAX_WIDTH_M * 2 / 3  # It may show any object to be this wide.

_PART_SLACK_M = 0.01  # What is added to the distances at which a hanging piece is looked for.
_MAX_PART_M = 0.2  # How far a piece that hangs on an object may reach from it.
_MAX_PART_WIDTH_M = 0.035  # How wide it may be.
_MAX_PART_RISE_M = 0.02  # How far above the object's top it may reach.

_BOARD_M = 0.0015  # Points this close to a board's plane belong to it.
_MIN_BOARD_POINTS = 160  # A plane with fewer is no board.
_BOARD_SAMPLE = 1500  # A board is looked for among this many points.
_BOARD_HYPOTHESES = 80  # How many planes are tried for each board.
_CORNER_RANKS = [1, 6, 11]  # Each goes through these nearest neighbours of a point. 1 is itself.
_MAX_SCRAP_POINTS = 30  # What is left of furniture with no more points than this is no object.


def objects_in(view: CameraView, max_width: float = _MAX_WIDTH_M) -> list[Floats]:
    """Return the points of each object in a view. Anything wider is taken for furniture."""
    labels = propose(view)
    points, labels = view.points[labels > 0], labels[labels > 0]
    objects = []
    for label in np.unique(labels):
        piece = thinned(points[labels == label], _VOXEL_M)
        if _width(piece) > max_width:
            objects += _loose_things_in(piece)
        else:
            objects.append(piece)
    return objects


def _width(points: Floats) -> float:
    return Footprint.around(points[:, :2]).width


def object_at(view: CameraView, place: Floats) -> Floats | None:
    """Return the points of the object that has a point of its surface at `place`, or None."""
    return _nearest(objects_in(view), place)


def loose_thing_at(scene: Floats, place: Floats) -> Floats | None:
    """Return the points of the thing at a place in a cloud, without the boards around it."""
    return _nearest(_loose_things_in(scene), place)


def _nearest(objects: list[Floats], place: Floats) -> Floats | None:
    """Return the object that has a point at a place, or else one whose walls surround it."""
    gaps = [np.linalg.norm(points - place, axis=1).min() for points in objects]
    if objects and min(gaps) < _POINTED_M:
        return objects[int(np.argmin(gaps))]
    # A thin floor, such as a pan's, can't be told from what it stands on, but its walls can.
    for points in objects:
        is_around = Footprint.around(points[:, :2]).outside(place[None, :2]) < 0
        if is_around and abs(points[:, 2].min() - place[2]) < _POINTED_M:
            return points
    return None


def same_object(view: CameraView, known: Floats) -> Floats:
    """Return the points that a view shows of an object whose points are partly known."""
    tree, found = cKDTree(known), [np.empty((0, 3))]
    widest = max(Footprint.around(known[:, :2]).length + _MAX_GROWTH_M, _ALLOWED_WIDTH_M)
    for points in objects_in(view, min(widest, _MAX_WIDTH_M)):
        gaps, nearest = tree.query(points, distance_upper_bound=_SAME_SURFACE_M)
        shared = np.isfinite(gaps)
        if max(shared.mean(), len(np.unique(nearest[shared])) / len(known)) > _MIN_SHARED:
            found.append(points)
    return np.concatenate(found)


def with_loose_ends(surface: Floats, scene: Floats) -> Floats:
    """Return an object's points, with the slim pieces of a scene that hang on it: a handle, say."""
    gaps = cKDTree(surface).query(scene, distance_upper_bound=_MAX_PART_M + _PART_SLACK_M)[0]
    is_beside = np.isfinite(gaps) & (gaps > _LINK_M)
    points, gaps = scene[is_beside], gaps[is_beside]
    labels, parts = cluster_labels(points, _LINK_M), [surface]
    for label in np.unique(labels[gaps < _PART_SLACK_M + _LINK_M]):
        part = labels == label
        is_raised = points[part, 2].min() > surface[:, 2].min() + _LINK_M
        is_slim = gaps[part].max() < _MAX_PART_M and _width(points[part]) < _MAX_PART_WIDTH_M
        is_low = points[part, 2].max() < surface[:, 2].max() + _MAX_PART_RISE_M
        if is_raised and is_slim and is_low:
            parts.append(points[part])
    return np.concatenate(parts)


def _loose_things_in(furniture: Floats) -> list[Floats]:
    """Return what is left of furniture without its boards, such as a bowl in a drawer."""
    points, random = furniture, np.random.default_rng(0)
    while len(points) > _MIN_BOARD_POINTS:
        sample = points[random.permutation(len(points))[:_BOARD_SAMPLE]]
        normal, offset, share = _largest_plane(sample)
        if share * len(points) < _MIN_BOARD_POINTS:
            break
        on_board = abs(points @ normal - offset) < _BOARD_M
        points = points[~on_board]
    labels = cluster_labels(points, _LINK_M)
    large = np.flatnonzero(np.bincount(labels) > _MAX_SCRAP_POINTS)
    pieces = (points[labels == label] for label in large)
    return [piece for piece in pieces if _width(piece) < _MAX_WIDTH_M]


def _largest_plane(sample: Floats) -> tuple[Floats, float, float]:
    """Fit a plane to shuffled points by RANSAC. Return its normal, offset and share of inliers."""
    corners = sample[cKDTree(sample).query(sample[:_BOARD_HYPOTHESES], k=_CORNER_RANKS)[1]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1)
    normals /= areas[:, None] + 1e-12
    offsets = (normals * corners[:, 0]).sum(axis=1)
    counts = (abs(sample @ normals.T - offsets) < _BOARD_M / 2).sum(axis=0)
    best = np.where(areas > _VOXEL_M**2, counts, 0).argmax()  # Corners in a line give no plane.
    return normals[best], offsets[best], counts[best] / len(sample)
