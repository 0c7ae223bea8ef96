"""`HeldObject`: the shape of what the fingers hold, and where it sits in them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import Hull
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.solid import decode_points, encode_points
from rpent_nb.robots.planning.poses import in_frame, pose_of, rotation_about, transformed, unit

_MATCH_RADII_M = (0.02,) * 4 + (0.013,) * 6 + (0.009,) * 6
"""For each round of registration, how far a seen point may be from its match."""
_SWINGS_RAD = (-0.2, 0.15, 0.3, 0.5, 0.7, 0.9, 1.1, 1.3)  # How far it may have swung down since.
_SEEN_SPACING_M = 0.007  # Seen points are downsampled to this.
_ROUGH_FIT_M = 0.014  # Replaces `_FIT_M` while the swings are compared.
_UNMOVED_BONUS = 1.1  # In that comparison, the known pose's score is multiplied by this.
_FIT_M = 0.009  # A seen point that is this close to the shape agrees with it.
_MIN_GAIN = 0.04  # A new pose must explain this much more of what is seen.
_MIN_SEEN_POINTS = 30  # With fewer, the known pose is kept.
_TOUCHING_M = 2 * _FIT_M  # A new part must come this close to the known shape.
_MIN_PART_POINTS = 12  # No more than this many new points are taken for noise.
_CUT_MARGIN_M = 0.006  # Points this far below a cut are kept, and raised to it.


@dataclass(frozen=True, eq=False)
class HeldObject:
    """An object in the fingers.

    Attributes:
        points: Its outside, in its own frame: upright as it stood, with the origin under its
            middle. Shape (n, 3).
        pose: That frame, in the end effector's. Shape (4, 4).
    """

    points: Floats
    pose: Floats

    @functools.cached_property
    def hull(self) -> Hull:
        """Its collision shape, in the end effector's frame."""
        return Hull.around("held object", transformed(self.pose, self.points))

    def covers(self, points: Floats, margin: float) -> NDArray[np.bool_]:
        """Return which points, in the end effector's frame, are within `margin` of its outside."""
        near = self.hull.distances(points) < margin
        own = in_frame(self.pose, points[near])
        near[near] = np.isfinite(self._tree.query(own, distance_upper_bound=margin)[0])
        return near

    def registered(self, seen: Floats, down: Floats) -> Self:
        """Return it in the pose that fits the points seen now, in the end effector's frame.

        An object turns as the fingers close on it, and may swing or slip later.

        Args:
            seen: Points of it and of its surroundings. Shape (n, 3).
            down: The direction of gravity, in that frame.
        """
        own = transformed(self.pose, self.points)
        reach = np.linalg.norm(own, axis=1).max() + _MATCH_RADII_M[0]
        seen = thinned(seen[np.linalg.norm(seen, axis=1) < reach], _SEEN_SPACING_M)
        if len(seen) < _MIN_SEEN_POINTS:
            return self
        pose = self._refined(self._best_swing(seen, own.mean(axis=0), down), seen)
        if pose is None:
            return self
        before = self._fit_score(self.pose, seen, _FIT_M)
        if self._fit_score(pose, seen, _FIT_M) > before * (1 + _MIN_GAIN):
            return replace(self, pose=pose)
        return self

    def grown(self, seen: Floats) -> Self:
        """Return it with the parts that it was not known to have, such as a hidden handle.

        Args:
            seen: Points in the end effector's frame, where there was free space before.
        """
        own = in_frame(self.pose, seen)
        is_new = np.isinf(self._tree.query(own, distance_upper_bound=_FIT_M)[0])
        new = thinned(own[is_new], _SEEN_SPACING_M)
        labels = cluster_labels(new, _FIT_M)
        touching = labels[self._tree.query(new)[0] < _TOUCHING_M]
        parts = new[np.isin(labels, touching) & (new[:, 2] > 0)]
        if len(parts) <= _MIN_PART_POINTS:
            return self
        return replace(self, points=np.concatenate([self.points, parts]))

    def cut_at(self, height: float) -> Self:
        """Return it without what is below a height in its own frame, and its origin there."""
        points = self.points[self.points[:, 2] > height - _CUT_MARGIN_M] - [0, 0, height]
        points[:, 2] = points[:, 2].clip(0)
        return type(self)(points, self.pose @ pose_of([0, 0, height]))

    def to_json(self) -> dict[str, Any]:
        """Return it as JSON values, for a call's memo."""
        return {"points": encode_points(self.points), "pose": self.pose.round(6).tolist()}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Read the result of `to_json`."""
        return cls(decode_points(values["points"]), np.array(values["pose"]))

    @functools.cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points)

    def _best_swing(self, seen: Floats, middle: Floats, down: Floats) -> Floats:
        """Return the known pose or one swung down about the grasp, whichever fits best."""
        axis = unit(np.cross(middle, down))
        best = self.pose
        best_score = self._fit_score(best, seen, _ROUGH_FIT_M) * _UNMOVED_BONUS
        for angle in _SWINGS_RAD:
            pose = pose_of(np.zeros(3), rotation_about(angle * axis)) @ self.pose
            score = self._fit_score(pose, seen, _ROUGH_FIT_M)
            if score > best_score:
                best, best_score = pose, score
        return best

    def _refined(self, pose: Floats, seen: Floats) -> Floats | None:
        """Improve a pose by iterative closest point. Return None if too few points match."""
        for radius in _MATCH_RADII_M:
            gaps, nearest = self._tree.query(in_frame(pose, seen), distance_upper_bound=radius)
            matched = np.isfinite(gaps)
            if matched.sum() < _MIN_SEEN_POINTS:
                return None
            pose = _best_fit(self.points[nearest[matched]], seen[matched])
        return pose

    def _fit_score(self, pose: Floats, seen: Floats, radius: float) -> float:
        """Count the seen points that a pose explains, each by how close it is to the shape."""
        gaps = self._tree.query(in_frame(pose, seen), distance_upper_bound=radius)[0]
        return float((1 - (gaps[np.isfinite(gaps)] / radius) ** 2).sum())


def _best_fit(source: Floats, target: Floats) -> Floats:
    """Return the rigid pose that takes points closest to their matches."""
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    rotation = Rotation.align_vectors(target - target_mean, source - source_mean)[0].as_matrix()
    return pose_of(target_mean - rotation @ source_mean, rotation)
