"""The angles that skills take. All of them turn with the object, by a change of `heading` alone."""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles, axis_rotation

UP = np.array([0.0, 0.0, 1.0])

_EASY_YAW = 0.4
"""Between the yaw at which the hand starts and the middle of its wrist's range."""


def direction(heading: float, tilt: float = math.pi / 2) -> Floats:
    """The unit vector that is `tilt` away from straight down, toward `heading`."""
    return leaning(heading, tilt) @ -UP


def leaning(heading: float, tilt: float) -> Floats:
    """The rotation that takes straight down by `tilt` toward `heading`."""
    return axis_rotation(2, heading) @ axis_rotation(1, -tilt) @ axis_rotation(2, -heading)


def orientation(
    heading: float, tilt: float, *, along: bool = False, then_turn: float = 0.0
) -> Floats:
    """The hand's axes. Of the two that give the same grasp, the one that the wrist reaches easily.

    Args:
        heading: Where the hand faces.
        tilt: How far the fingers point from straight down, toward `heading`.
        along: Whether they close in the vertical plane of `heading`, and not level across it.
        then_turn: A turn that the wrist must have room for afterwards.
    """
    middle = _EASY_YAW - then_turn / 2
    yaw = middle + math.remainder(heading + along * math.pi / 2 - middle, math.pi)
    return leaning(heading, tilt) @ Angles(yaw, 0, 0).matrix()
