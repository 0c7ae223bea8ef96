"""Find an object by its template: align it to the cameras' points by ICP, and score the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.hough_voting import log_colours, pose_hypotheses
from rpent_nb.robots.perception.point_cloud import VOXEL_M, PointCloud
from rpent_nb.robots.perception.view import CameraView, Pixels

MIN_SCORE = 0.25  # Matches with a lower score are dropped.

_HYPOTHESES = 24  # The pose hypotheses that voting provides.
_FINALISTS = 5  # The poses that go on to fine alignment.
_COARSE_POINTS = 110  # The template points that coarse alignment uses.

# How far a point may be from its correspondence, in each ICP iteration.
_COARSE_DISTANCES_M = (0.045, 0.035, 0.025, 0.02, 0.016)
_FINE_DISTANCES_M = (0.015, 0.012, 0.009, 0.008)

# The least cosine between a visible point's normal and the direction to the camera.
_MIN_FACING_COS = 0.2
_DEPTH_TOL_M = 0.006  # The depth difference beyond which a point is occluded or seen through.
_SURFACE_SIGMA_M = 0.0025  # The scale of the point-to-plane distance in the score.
_POINT_TO_POINT_WEIGHT = 0.05  # The weight of the point-to-point error, relative to point-to-plane.

# Colour terms of the score, in the units of `log_colours`.
_BRIGHTNESS_SIGMA = 0.45
_HUE_SIGMA = 0.16
_MAX_GAIN = 0.5  # The largest overall change of brightness that is compensated.

# Each point's weight in the score's denominator. A visible point weighs 1.
_SEEN_THROUGH_WEIGHT = 2.0  # The camera sees something behind the point.
_OCCLUDED_WEIGHT = 0.08  # The point faces a camera, but is occluded or outside the image.
_BASE_WEIGHT = 0.02  # Added for every point.
_OVERHANG_WEIGHT = 2.0  # A point of the fringe lies on an observed surface.

_MIN_SEPARATION_M = 0.03  # Poses that are closer than this are at the same position.
_YAW_PRIOR_WEIGHT = 0.04  # The ranking bonus for keeping the expected yaw.

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Match:
    """One pose at which a template fits.

    Attributes:
        position: The position of the template's origin, in world metres. Shape (3,).
        yaw: The rotation about z since the template was captured, in radians.
        score: The quality of the fit, from 0 to 1.
    """

    position: Floats
    yaw: float
    score: float


@dataclass(frozen=True, eq=False)
class _Poses:
    rotations: Floats
    positions: Floats

    def apply(self, template: PointCloud) -> tuple[Floats, Floats]:
        """Return the template's points and normals in each pose, shape (poses, n, 3)."""
        transposed = self.rotations.transpose(0, 2, 1)
        return template.points @ transposed + self.positions[:, None], template.normals @ transposed


class _Index:
    """A nearest-neighbour index over points and normals. Normals are scaled by `weight` metres."""

    def __init__(self, cloud: PointCloud, weight: float) -> None:
        self.cloud, self._weight = cloud, weight
        self._tree = KDTree(np.hstack([cloud.points, weight * cloud.normals]), balanced_tree=False)

    def neighbours(
        self, points: Floats, normals: Floats, queried: Flags, max_distance: float
    ) -> tuple[Flags, NDArray[np.intp]]:
        """Return which queried points have a neighbour within `max_distance`, and its index."""
        keys = np.hstack([points[queried], self._weight * normals[queried]])
        neighbours = np.full(queried.shape, len(self.cloud))
        neighbours[queried] = self._tree.query(keys, distance_upper_bound=max_distance, eps=0.3)[1]
        paired = neighbours < len(self.cloud)
        return paired, neighbours * paired


class TemplateMatcher:
    """Finds templates in several camera views of one state.

    Args:
        masked_views: Each view, with the mask of the pixels that may belong to an object.
    """

    def __init__(self, masked_views: Sequence[tuple[CameraView, Pixels]]) -> None:
        self._views = [view for view, _ in masked_views]
        depths = (np.nan_to_num(view.depth, nan=np.inf) for view in self._views)
        self._nearest = [ndimage.minimum_filter(depth, 3) for depth in depths]
        self._cloud = cloud = PointCloud.from_views(masked_views)
        self._log_colours = log_colours(cloud.colours)
        self._dense = _Index(cloud, 0.008)
        self._sparse = _Index(cloud.downsampled(2.5 * VOXEL_M), 0.035)

    def find(
        self, template: PointCloud, near: Sequence[float] | None, *, search: bool
    ) -> list[Match]:
        """Return each pose at which a template fits, best first.

        Args:
            template: The object's points, relative to its origin.
            near: A pose to try first: x, y, z and yaw.
            search: Whether to search the whole scene too.
        """
        if not len(self._cloud):
            return []
        starts = np.array([near] if near else [], dtype=float).reshape(-1, 4)
        if search:
            found = pose_hypotheses(template, self._sparse.cloud, _HYPOTHESES)
            starts = np.vstack([starts, found, found[:_FINALISTS] * [1, 1, 1, 0]])
        if not len(starts):
            return []
        poses = _Poses(Rotation.from_rotvec(starts[:, 3:] * [0, 0, 1]).as_matrix(), starts[:, :3])
        subset = template[:_COARSE_POINTS]
        poses = self._align(subset, poses, coarse=True)
        scores = self._score(subset, poses)
        best = _distinct(poses.positions, scores, _MIN_SEPARATION_M, 2)[:_FINALISTS]
        best = sorted({*best, 0}) if near else best
        poses = self._align(
            template, _Poses(poses.rotations[best], poses.positions[best]), coarse=False
        )
        scores = self._score(template, poses, _fringe(template))
        yaws = np.array([_yaw_of(rotation) for rotation in poses.rotations])
        # Between two similar fits, prefer the one whose yaw has changed less.
        ranks = scores + _YAW_PRIOR_WEIGHT * np.cos(yaws - (near[3] if near else 0))
        width = np.ptp(template.points[:, :2], axis=0).min()
        order = _distinct(poses.positions, ranks, max(_MIN_SEPARATION_M, 0.7 * width), 1)
        matches = (Match(poses.positions[i], yaws[i], float(scores[i])) for i in order)
        return [match for match in matches if match.score >= MIN_SCORE]

    def _visibility(
        self, points: Floats, normals: Floats, slack: float
    ) -> tuple[Flags, Flags, Flags]:
        """Return masks of the points that face a camera, are unoccluded, and are seen through."""
        facing, visible, through = np.zeros((3, *points.shape[:2]), bool)
        for view, nearest in zip(self._views, self._nearest, strict=True):
            rays = points - view.camera.position
            last = np.array(view.camera.shape) - 1
            pixels = np.nan_to_num(view.camera.project(points), nan=-1).round()
            inside = ((pixels >= 0) & (pixels <= last)).all(axis=2)
            rows, cols = np.moveaxis(pixels.clip(0, last).astype(int), 2, 0)
            depth = rays @ view.camera.rotation[:, 2]
            toward = -(rays * normals).sum(axis=2) > _MIN_FACING_COS * np.linalg.norm(rays, axis=2)
            facing |= toward
            visible |= toward & inside & ~(view.depth[rows, cols] < depth - slack)
            through |= toward & inside & (nearest[rows, cols] > depth + slack)
        return facing, visible, through

    def _align(self, template: PointCloud, poses: _Poses, *, coarse: bool) -> _Poses:
        """Refine all poses at once, by point-to-plane ICP."""
        size = float(np.linalg.norm(template.points.std(axis=0))) + VOXEL_M
        # Objects mostly stand upright, so tilting is damped more than other motion.
        tilt, index = (300, self._sparse) if coarse else (3, self._dense)
        damping = np.diag([*[0.3] * 3, tilt * size**2, tilt * size**2, 0.1 * size**2])
        for max_distance in _COARSE_DISTANCES_M if coarse else _FINE_DISTANCES_M:
            points, normals = poses.apply(template)
            visible = self._visibility(
                points, normals, 2 * max_distance if coarse else max_distance
            )[1]
            paired, neighbours = index.neighbours(points, normals, visible, max_distance)
            errors = index.cloud.points[neighbours] - points
            plane_errors = (errors * normals).sum(axis=2)
            weights = paired / (1 + ((2 if coarse else 4) * plane_errors / max_distance) ** 2)
            centres = points.mean(axis=1)
            levers = points - centres[:, None]
            jacobian = np.concatenate([normals, np.cross(levers, normals)], axis=2)
            weighted = (jacobian * weights[..., None]).transpose(0, 2, 1)
            stiffness = (
                _POINT_TO_POINT_WEIGHT
                * weights.sum(axis=1)[:, None, None]
                * np.diag([1] * 3 + [size**2] * 3)
            )
            pulls = np.concatenate([errors, np.cross(levers, errors)], axis=2) * weights[..., None]
            right_side = (
                weighted @ plane_errors[..., None]
                + _POINT_TO_POINT_WEIGHT * pulls.sum(axis=1)[..., None]
            )
            steps = np.linalg.solve(weighted @ jacobian + stiffness + damping, right_side)[..., 0]
            rotations = Rotation.from_rotvec(steps[:, 3:]).as_matrix()
            offsets = (rotations @ (poses.positions - centres)[..., None])[..., 0]
            poses = _Poses(rotations @ poses.rotations, centres + offsets + steps[:, :3])
        return poses

    def _fits(self, template: PointCloud, poses: _Poses) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Return each point's fit to an observed surface, its correspondence, and its weight."""
        points, normals = poses.apply(template)
        facing, visible, through = self._visibility(points, normals, _DEPTH_TOL_M)
        paired, neighbours = self._dense.neighbours(points, normals, visible, _FINE_DISTANCES_M[-1])
        across = ((self._cloud.points[neighbours] - points) * normals).sum(axis=2)
        weights = (
            np.select([through, visible, facing], [_SEEN_THROUGH_WEIGHT, 1, _OCCLUDED_WEIGHT])
            + _BASE_WEIGHT
        )
        return paired * np.exp(-((across / _SURFACE_SIGMA_M) ** 2) / 2), neighbours, weights

    def _score(
        self, template: PointCloud, poses: _Poses, fringe: PointCloud | None = None
    ) -> Floats:
        """Score each pose by the fraction of its expected points that are seen in the right colour.

        A surface that continues into the `fringe` belongs to something larger, and lowers the
        score.
        """
        fits, neighbours, weights = self._fits(template, poses)
        overhang = _OVERHANG_WEIGHT * self._fits(fringe, poses)[0].sum(axis=1) if fringe else 0
        light, *hues = np.moveaxis(
            self._log_colours[neighbours] - log_colours(template.colours), 2, 0
        )
        gain = (fits * light).sum(axis=1) / (fits.sum(axis=1) + 1e-9)
        light = light - gain.clip(-_MAX_GAIN, _MAX_GAIN)[:, None]
        alike = np.exp(
            -((light / _BRIGHTNESS_SIGMA) ** 2 + (hues[0] ** 2 + hues[1] ** 2) / _HUE_SIGMA**2) / 2
        )
        return (fits * alike).sum(axis=1) / (weights.sum(axis=1) + overhang)


def _fringe(template: PointCloud) -> PointCloud:
    """Return the points where a template's surface would continue, if it did not end or bend."""
    tree = KDTree(template.points)
    spacing = np.median(tree.query(template.points, k=2)[0][:, 1].clip(max=_MIN_SEPARATION_M))
    reach = max(2.5 * spacing, 3 * VOXEL_M)
    outward = template.points - template.points.mean(axis=0)
    along = outward - template.normals * (outward * template.normals).sum(axis=1, keepdims=True)
    along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
    beyond = template.translated(reach * along)
    return beyond[tree.query(beyond.points)[0] > 0.7 * reach]


def _yaw_of(rotation: Floats) -> float:
    return math.atan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])


def _distinct(positions: Floats, scores: Floats, apart: float, per_place: int) -> list[int]:
    """Return indices by falling score, keeping at most `per_place` within `apart` metres."""
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if sum(math.dist(positions[index], positions[k]) < apart for k in kept) < per_place:
            kept.append(index)
    return kept
