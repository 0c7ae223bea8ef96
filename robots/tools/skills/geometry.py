"""Convert the skills' `heading` and `tilt` angles to vectors and rotations.

When an object is rotated about the vertical, only `heading` has to change.
"""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles, axis_rotation

UP = np.array([0.0, 0.0, 1.0])

_PREFERRED_YAW_RAD = 0.4
"""The preferred yaw: between the end effector's initial yaw and the middle of the wrist's range."""


def direction(heading: float, tilt: float = math.pi / 2) -> Floats:
    """Return the unit vector that is `tilt` radians from straight down, toward `heading`."""
    return tilt_rotation(heading, tilt) @ -UP


def tilt_rotation(heading: float, tilt: float) -> Floats:
    """Return the rotation matrix that tips straight down by `tilt` radians toward `heading`."""
    return axis_rotation(2, heading) @ axis_rotation(1, -tilt) @ axis_rotation(2, -heading)


def orientation(
    heading: float,
    tilt: float,
    *,
    along: bool = False,
    later_rotation: float = 0.0,
    base_yaw: float = 0.0,
) -> Floats:
    """Return the end effector's (3, 3) rotation matrix for a grasp.

    Two orientations, pi apart, give the same grasp. This picks the one that is easier for the
    wrist.

    Args:
        heading: The direction that the end effector faces, in radians from +x toward +y.
        tilt: The angle of the fingers from straight down, toward `heading`, in radians.
        along: Whether the fingers close in the vertical plane of `heading`, instead of horizontally
            across it.
        later_rotation: A rotation that the wrist must have room for afterwards, in radians.
        base_yaw: The direction that the arm's base faces, in radians from +x toward +y.
    """
    middle = base_yaw + _PREFERRED_YAW_RAD - later_rotation / 2
    grasp_heading = heading + math.pi / 2 if along else heading
    yaw = middle + math.remainder(grasp_heading - middle, math.pi)
    return tilt_rotation(heading, tilt) @ Angles(yaw, 0, 0).matrix()
