"""Find a remembered object again: align its points with what the cameras see, and judge the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.hough_voting import pose_hypotheses, tones
from rpent_nb.robots.perception.point_cloud import VOXEL, PointCloud
from rpent_nb.robots.perception.view import CameraView, Pixels

LEAST_SCORE = 0.25

_GUESSES, _FINALISTS, _FEW_POINTS = 24, 5, 110
_ROUGH, _FINE = (0.045, 0.035, 0.025, 0.02, 0.016), (0.015, 0.012, 0.009, 0.008)
"""How far a point may be from its partner, in each round of alignment."""
_FACING, _SLACK, _ON_SURFACE = 0.2, 0.006, 0.0025
_SLIDING = 0.05
"""How much a partner pulls along the surface, beside its pull across it."""
_LIGHT, _HUE, _MOST_GAIN = 0.45, 0.16, 0.5
_THROUGH, _HIDDEN, _DOUBT = 2.0, 0.08, 0.02
"""What counts against a fit: each point that is seen through, each hidden one, and a constant."""
_OVERHANG = 2.0
_APART, _STEADY = 0.03, 0.04

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Match:
    """Where a look's origin is now, how far it has turned about z, and a score from 0 to 1."""

    position: Floats
    turn: float
    score: float


@dataclass(frozen=True, eq=False)
class _Poses:
    rotations: Floats
    positions: Floats

    def apply(self, look: PointCloud) -> tuple[Floats, Floats]:
        """The look's points and normals in each pose, shape (poses, n, 3)."""
        turned = self.rotations.transpose(0, 2, 1)
        return look.points @ turned + self.positions[:, None], look.normals @ turned


class _Index:
    """Finds partners in a cloud. A unit of difference between normals counts as `weight` metres."""

    def __init__(self, cloud: PointCloud, weight: float) -> None:
        self.cloud, self._weight = cloud, weight
        self._tree = KDTree(np.hstack([cloud.points, weight * cloud.normals]), balanced_tree=False)

    def partners(
        self, points: Floats, normals: Floats, asked: Flags, reach: float
    ) -> tuple[Flags, NDArray[np.intp]]:
        """Which of the `asked` points have a partner within reach, and its index."""
        keys = np.hstack([points[asked], self._weight * normals[asked]])
        partners = np.full(asked.shape, len(self.cloud))
        partners[asked] = self._tree.query(keys, distance_upper_bound=reach, eps=0.3)[1]
        paired = partners < len(self.cloud)
        return paired, partners * paired


class TemplateMatcher:
    """Some views of one moment, of which only the chosen pixels may be part of an object."""

    def __init__(self, parts: Sequence[tuple[CameraView, Pixels]]) -> None:
        self._views = [view for view, _ in parts]
        depths = (np.nan_to_num(view.depth, nan=np.inf) for view in self._views)
        self._nearest = [ndimage.minimum_filter(depth, 3) for depth in depths]
        self._cloud = cloud = PointCloud.seen(parts)
        self._tones = tones(cloud.colours)
        self._dense, self._sparse = _Index(cloud, 0.008), _Index(cloud.spaced(2.5 * VOXEL), 0.035)

    def find(self, look: PointCloud, near: Sequence[float] | None, *, search: bool) -> list[Match]:
        """Each place where a look fits, the best first.

        Args:
            look: The object's points, about its origin.
            near: A pose to try: x, y, z and turn.
            search: Whether to try everywhere else too.
        """
        if not len(self._cloud):
            return []
        starts = np.array([near] if near else [], dtype=float).reshape(-1, 4)
        if search:
            found = pose_hypotheses(look, self._sparse.cloud, _GUESSES)
            starts = np.vstack([starts, found, found[:_FINALISTS] * [1, 1, 1, 0]])
        if not len(starts):
            return []
        poses = _Poses(Rotation.from_rotvec(starts[:, 3:] * [0, 0, 1]).as_matrix(), starts[:, :3])
        few = look[:_FEW_POINTS]
        poses = self._align(few, poses, rough=True)
        scores = self._judge(few, poses)
        best = _distinct(poses.positions, scores, _APART, 2)[:_FINALISTS]
        best = sorted({*best, 0}) if near else best
        poses = self._align(look, _Poses(poses.rotations[best], poses.positions[best]), rough=False)
        scores = self._judge(look, poses, _fringe(look))
        turns = np.array([_turn(rotation) for rotation in poses.rotations])
        # Of two fits that are about as good, the one that has turned less is the likelier.
        merits = scores + _STEADY * np.cos(turns - (near[3] if near else 0))
        width = np.ptp(look.points[:, :2], axis=0).min()
        order = _distinct(poses.positions, merits, max(_APART, 0.7 * width), 1)
        matches = (Match(poses.positions[i], turns[i], float(scores[i])) for i in order)
        return [match for match in matches if match.score >= LEAST_SCORE]

    def _expected(
        self, points: Floats, normals: Floats, slack: float
    ) -> tuple[Flags, Flags, Flags]:
        """Which points face a camera, which of those nothing hides, and which are seen through."""
        facing, bare, through = np.zeros((3, *points.shape[:2]), bool)
        for view, nearest in zip(self._views, self._nearest, strict=True):
            rays = points - view.camera.position
            last = np.array(view.camera.shape) - 1
            pixels = np.nan_to_num(view.camera.project(points), nan=-1).round()
            inside = ((pixels >= 0) & (pixels <= last)).all(axis=2)
            rows, cols = np.moveaxis(pixels.clip(0, last).astype(int), 2, 0)
            depth = rays @ view.camera.rotation[:, 2]
            toward = -(rays * normals).sum(axis=2) > _FACING * np.linalg.norm(rays, axis=2)
            facing |= toward
            bare |= toward & inside & ~(view.depth[rows, cols] < depth - slack)
            through |= toward & inside & (nearest[rows, cols] > depth + slack)
        return facing, bare, through

    def _align(self, look: PointCloud, poses: _Poses, *, rough: bool) -> _Poses:
        """Iterated closest points, from point to plane, for all poses at once."""
        size = float(np.linalg.norm(look.points.std(axis=0))) + VOXEL
        # Things mostly stand upright, so a tilt must earn its place.
        tilt, index = (300, self._sparse) if rough else (3, self._dense)
        damping = np.diag([*[0.3] * 3, tilt * size**2, tilt * size**2, 0.1 * size**2])
        for reach in _ROUGH if rough else _FINE:
            points, normals = poses.apply(look)
            bare = self._expected(points, normals, 2 * reach if rough else reach)[1]
            paired, partners = index.partners(points, normals, bare, reach)
            gaps = index.cloud.points[partners] - points
            across = (gaps * normals).sum(axis=2)
            weights = paired / (1 + ((2 if rough else 4) * across / reach) ** 2)
            centres = points.mean(axis=1)
            arms = points - centres[:, None]
            rows = np.concatenate([normals, np.cross(arms, normals)], axis=2)
            weighted = (rows * weights[..., None]).transpose(0, 2, 1)
            stiffness = (
                _SLIDING * weights.sum(axis=1)[:, None, None] * np.diag([1] * 3 + [size**2] * 3)
            )
            pulls = np.concatenate([gaps, np.cross(arms, gaps)], axis=2) * weights[..., None]
            wanted = weighted @ across[..., None] + _SLIDING * pulls.sum(axis=1)[..., None]
            steps = np.linalg.solve(weighted @ rows + stiffness + damping, wanted)[..., 0]
            turns = Rotation.from_rotvec(steps[:, 3:]).as_matrix()
            offsets = (turns @ (poses.positions - centres)[..., None])[..., 0]
            poses = _Poses(turns @ poses.rotations, centres + offsets + steps[:, :3])
        return poses

    def _fits(self, look: PointCloud, poses: _Poses) -> tuple[Floats, NDArray[np.intp], Floats]:
        """For each point: how well it lies on a surface, its partner there, and its stake."""
        points, normals = poses.apply(look)
        facing, bare, through = self._expected(points, normals, _SLACK)
        paired, partners = self._dense.partners(points, normals, bare, _FINE[-1])
        across = ((self._cloud.points[partners] - points) * normals).sum(axis=2)
        stakes = np.select([through, bare, facing], [_THROUGH, 1, _HIDDEN]) + _DOUBT
        return paired * np.exp(-((across / _ON_SURFACE) ** 2) / 2), partners, stakes

    def _judge(self, look: PointCloud, poses: _Poses, fringe: PointCloud | None = None) -> Floats:
        """The share of the points that should show which do, in the right colour.

        A surface that goes on into the `fringe` belongs to something larger.
        """
        fits, partners, stakes = self._fits(look, poses)
        overhang = _OVERHANG * self._fits(fringe, poses)[0].sum(axis=1) if fringe else 0
        light, *hues = np.moveaxis(self._tones[partners] - tones(look.colours), 2, 0)
        gain = (fits * light).sum(axis=1) / (fits.sum(axis=1) + 1e-9)
        light = light - gain.clip(-_MOST_GAIN, _MOST_GAIN)[:, None]
        alike = np.exp(-((light / _LIGHT) ** 2 + (hues[0] ** 2 + hues[1] ** 2) / _HUE**2) / 2)
        return (fits * alike).sum(axis=1) / (stakes.sum(axis=1) + overhang)


def _fringe(look: PointCloud) -> PointCloud:
    """Where a look's surface would go on, if it did not end or bend."""
    tree = KDTree(look.points)
    spacing = np.median(tree.query(look.points, k=2)[0][:, 1].clip(max=_APART))
    reach = max(2.5 * spacing, 3 * VOXEL)
    outward = look.points - look.points.mean(axis=0)
    along = outward - look.normals * (outward * look.normals).sum(axis=1, keepdims=True)
    along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
    beyond = look.moved(reach * along)
    return beyond[tree.query(beyond.points)[0] > 0.7 * reach]


def _turn(rotation: Floats) -> float:
    return math.atan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])


def _distinct(positions: Floats, scores: Floats, apart: float, per_place: int) -> list[int]:
    """Indices from the best score down, with only so many at any one place."""
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable").tolist():
        if sum(math.dist(positions[index], positions[k]) < apart for k in kept) < per_place:
            kept.append(index)
    return kept
