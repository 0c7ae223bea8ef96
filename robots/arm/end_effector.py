"""The end effector's pose, and the Euler angles that tools take and report.

With all angles zero, the fingers point down and close along the world's y axis. The end effector is
then rotated by `yaw` about z, by `roll` about y and by `pitch` about x. All three are world axes,
applied in that order. Pitch is about x to match RPent, so that its prompts and plans carry over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats

EMPTY_OPENING_M = 0.002
"""The largest opening of a closed gripper that holds nothing."""

_DOWN = np.diag([1.0, -1.0, -1.0])  # The end effector's orientation when all angles are zero.


def axis_rotation(axis: int, angle: float) -> Floats:
    """Return the (3, 3) matrix of a rotation about a coordinate axis.

    Args:
        axis: 0, 1 or 2, for x, y or z.
        angle: The angle in radians, by the right-hand rule.
    """
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[i, i] = matrix[j, j] = math.cos(angle)
    matrix[j, i], matrix[i, j] = math.sin(angle), -math.sin(angle)
    return matrix


class Angles(NamedTuple):
    """An orientation of the end effector, in radians. The module describes the convention."""

    yaw: float
    pitch: float
    roll: float

    def matrix(self) -> Floats:
        """Return the (3, 3) matrix whose columns are the end effector's axes in the world."""
        return (
            axis_rotation(0, self.pitch)
            @ axis_rotation(1, self.roll)
            @ axis_rotation(2, self.yaw)
            @ _DOWN
        )

    def heading_and_tilt(self) -> tuple[float, float]:
        """Return where the fingers point, in the angles that the skills take.

        Returns:
            Their heading from +x toward +y, and their tilt from straight down toward it. With no
            tilt, the heading means nothing.
        """
        x, y, z = self.matrix()[:, 2]
        return math.atan2(y, x), math.atan2(math.hypot(x, y), -z)


@dataclass(frozen=True)
class EndEffectorState:
    """The end effector's pose and the gripper's state, from the robot's own sensors.

    Attributes:
        position: The point between the fingertips, in world metres. Shape (3,).
        rotation: The end effector's axes as columns. The fingers point along z. Shape (3, 3).
        opening: How much further apart the fingers are than when they are shut, in metres.
        grip: The last gripper command: -1 opens, +1 closes and 0 holds.
    """

    position: Floats
    rotation: Floats
    opening: float
    grip: float

    @property
    def angles(self) -> Angles:
        """The orientation as yaw, pitch and roll."""
        relative = self.rotation @ _DOWN
        return Angles(
            yaw=math.atan2(-relative[0, 1], relative[0, 0]),
            pitch=math.atan2(-relative[1, 2], relative[2, 2]),
            roll=math.asin(min(max(relative[0, 2], -1.0), 1.0)),
        )


def rotation_vector(matrix: Floats) -> Floats:
    """Convert a (3, 3) rotation matrix to its unit axis times its angle, which is in [0, pi]."""
    skew = 0.5 * (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    sine, cosine = math.hypot(*skew), (np.trace(matrix) - 1) / 2
    if sine > 1e-6:
        return skew * (math.atan2(sine, cosine) / sine)
    if cosine > 0:
        return skew
    # A rotation by pi has no skew-symmetric part, so its axis comes from the symmetric part.
    axis = (matrix + np.eye(3))[np.argmax(np.diag(matrix))]
    return axis * (math.pi / math.hypot(*axis))


def signed_rotation_vector(w: float, axis: Sequence[float]) -> Floats:
    """Convert a quaternion to a rotation vector of up to 2 pi, as LIBERO's training data has it.

    The quaternion's sign is kept. A gripper that points down is rotated by about pi, where the
    usual choice of the smaller angle would flip the axis back and forth.

    Args:
        w: The quaternion's scalar part.
        axis: Its x, y and z.
    """
    sine = math.hypot(*axis)
    return np.multiply(axis, 2 * math.atan2(sine, w) / sine if sine else 0)
