"""Poses as 4x4 matrices, and small helpers for vectors."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats

UP = np.array([0.0, 0.0, 1.0])
"""The world's vertical unit vector."""

HALF_TURN = np.diag([-1.0, -1, 1, 1])
"""A half turn about the fingers. `pose @ HALF_TURN` is the same grasp with the fingers swapped."""


def pose_of(position: ArrayLike, rotation: ArrayLike | None = None) -> Floats:
    """Return the pose with a position, shape (3,), and optionally a rotation matrix."""
    pose = np.eye(4)
    pose[:3, 3] = position
    if rotation is not None:
        pose[:3, :3] = rotation
    return pose


def shifted(pose: Floats, offset: Floats) -> Floats:
    """Return a pose that is translated in the world frame."""
    return pose_of(pose[:3, 3] + offset, pose[:3, :3])


def backed_off(pose: Floats, distance: float) -> Floats:
    """Return an end effector's pose, `distance` metres back along its fingers."""
    return shifted(pose, -distance * pose[:3, 2])


def transformed(pose: Floats, points: Floats) -> Floats:
    """Return the world coordinates of points that are given in a pose's frame."""
    return points @ pose[:3, :3].T + pose[:3, 3]


def in_frame(pose: Floats, points: Floats) -> Floats:
    """Return the coordinates of world points in a pose's frame."""
    return (points - pose[:3, 3]) @ pose[:3, :3]


def unit(vector: Floats) -> Floats:
    """Return a vector scaled to length 1. A zero vector stays zero."""
    return vector / max(math.hypot(*vector), 1e-12)


def level(vector: Floats) -> Floats:
    """Return the unit vector along the horizontal part of a vector."""
    return unit(vector * [1, 1, 0])


def heading_of(vector: Floats) -> float:
    """Return a vector's direction seen from above, in radians from +x toward +y."""
    return math.atan2(vector[1], vector[0])


def rotation_about(vector: Floats) -> Floats:
    """Return the matrix of a rotation vector."""
    return np.asarray(Rotation.from_rotvec(vector).as_matrix())


def swing(start: Floats, end: Floats) -> Floats:
    """Return the rotation vector that turns one unit vector into another, the shortest way."""
    axis = np.cross(start, end)
    return unit(axis) * math.atan2(math.hypot(*axis), start @ end)


def angle_between(first: Floats, second: Floats) -> float:
    """Return the angle of the rotation between two poses or rotation matrices, in radians."""
    cosine = (np.sum(first[:3, :3] * second[:3, :3]) - 1) / 2
    return math.acos(min(max(cosine, -1.0), 1.0))


def angles_between(first: Floats, second: Floats) -> Floats:
    """Return `angle_between` for poses of shape (m, 4, 4) and either one pose or m others."""
    cosines = ((first[:, :3, :3] * second[..., :3, :3]).sum(axis=(1, 2)) - 1) / 2
    return np.arccos(cosines.clip(-1, 1))


def tilt_of(pose: Floats) -> float:
    """Return the radians between an end effector's fingers and straight down."""
    return math.acos(min(-pose[2, 2], 1))


def principal_axes(points: Floats) -> Floats:
    """Return the directions in which points, shape (n, d), spread: unit rows, widest first."""
    return np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
