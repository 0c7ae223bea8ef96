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
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.solid import decode_points, encode_points
from rpent_nb.robots.planning.poses import in_frame, pose_of, transformed

_MATCH_RADII_M = (0.03,) * 4 + (0.02,) * 4 + (0.012,) * 6 + (0.008,) * 4
"""For each round of registration, how far a seen point may be from its match."""
_FITS_M = 0.007  # A seen point that is this close to the shape agrees with it.
_MIN_GAIN = 0.04  # A new pose must explain this much more of what is seen.
_MIN_SEEN_POINTS = 30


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

    def registered(self, seen: Floats) -> Self:
        """Return it in the pose that fits the points seen now, in the end effector's frame.

        An object turns as the fingers close on it, and may swing or slip later.
        """
        seen = thinned(seen[self.covers(seen, _MATCH_RADII_M[0])], 0.006)
        if len(seen) < _MIN_SEEN_POINTS:
            return self
        pose = self.pose
        for radius in _MATCH_RADII_M:
            gaps, nearest = self._tree.query(in_frame(pose, seen), distance_upper_bound=radius)
            matched = np.isfinite(gaps)
            if matched.sum() < _MIN_SEEN_POINTS:
                return self
            pose = _best_fit(self.points[nearest[matched]], seen[matched])
        is_better = self._agreement(pose, seen) > self._agreement(self.pose, seen) + _MIN_GAIN
        return replace(self, pose=pose) if is_better else self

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

    def _agreement(self, pose: Floats, seen: Floats) -> float:
        return float(np.mean(self._tree.query(in_frame(pose, seen))[0] < _FITS_M))


def _best_fit(source: Floats, target: Floats) -> Floats:
    """Return the rigid pose that takes points closest to their matches."""
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    rotation = Rotation.align_vectors(target - target_mean, source - source_mean)[0].as_matrix()
    return pose_of(target_mean - rotation @ source_mean, rotation)
