"""The hand's pose, in the angles that tools take and report.

With all angles zero the fingers point down and close along the world's y axis. The hand is then
turned by `yaw` about z, by `roll` about y and by `pitch` about x, all world axes, in that order.
Pitch is about x because it is in RPent, whose prompts and plans carry over.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats

EMPTY = 0.002
"""The largest opening that closed fingers have with nothing between them."""

_DOWN = np.diag([1.0, -1.0, -1.0])


def axis_rotation(axis: int, angle: float) -> Floats:
    """The matrix of a turn about x, y or z, given as 0, 1 or 2."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3)
    matrix[i, i] = matrix[j, j] = math.cos(angle)
    matrix[j, i], matrix[i, j] = math.sin(angle), -math.sin(angle)
    return matrix


class Angles(NamedTuple):
    """An orientation of the hand, in radians."""

    yaw: float
    pitch: float
    roll: float

    def matrix(self) -> Floats:
        """The hand's axes as columns, in the world frame."""
        return (
            axis_rotation(0, self.pitch)
            @ axis_rotation(1, self.roll)
            @ axis_rotation(2, self.yaw)
            @ _DOWN
        )


@dataclass(frozen=True)
class EndEffectorState:
    """What the robot's own sensors say.

    Attributes:
        position: The point between the fingertips, in metres, world frame.
        rotation: The hand's axes as columns. Its z axis is where the fingers point.
        opening: How much further apart the fingers are than when they are shut, in metres.
        grip: The last gripper command.
    """

    position: Floats
    rotation: Floats
    opening: float
    grip: float

    @property
    def angles(self) -> Angles:
        """The orientation as yaw, pitch and roll."""
        turn = self.rotation @ _DOWN
        return Angles(
            yaw=math.atan2(-turn[0, 1], turn[0, 0]),
            pitch=math.atan2(-turn[1, 2], turn[2, 2]),
            roll=math.asin(min(max(turn[0, 2], -1.0), 1.0)),
        )


def rotation_vector(matrix: Floats) -> Floats:
    """The axis of a rotation, times its angle in [0, pi]."""
    skew = 0.5 * (matrix - matrix.T)[[2, 0, 1], [1, 2, 0]]
    sine, cosine = math.hypot(*skew), (np.trace(matrix) - 1) / 2
    if sine > 1e-6:
        return skew * (math.atan2(sine, cosine) / sine)
    if cosine > 0:
        return skew
    axis = (matrix + np.eye(3))[np.argmax(np.diag(matrix))]  # Half a turn has no skew part.
    return axis * (math.pi / math.hypot(*axis))
