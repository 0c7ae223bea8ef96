"""List the routes that a motion planner tries between two poses, without regard to obstacles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.robots.planning.poses import UP, level

_DOWNWARD_COS = 0.9  # Fingers with a greater downward component need no retreat: they can rise.
_RETREATS_M = (0.0, 0.07, 0.16)  # How far the end effector first backs off along its fingers.
_RISES_M = (0.0, 0.04, 0.09, 0.16, 0.26)  # How far above the higher end it crosses.
_SLANTED_RISES_M = _RISES_M[1:3]  # From these, it may also descend at a slant.
_SLANT = 1.5  # How far toward the base that descent begins, for each metre of rise.
_DETOUR_RADIUS_M = 0.42  # A detour passes this far from the base, where the arm turns freely.
_DETOUR_HEIGHT_M = 0.36  # It passes this far above the table.
_DETOUR_APPROACH_M = 0.08  # It comes in to the goal from this far back along the fingers.
_DETOUR_RISE_M = 0.08  # It may rise by this much at each end.
_RANDOM_ROUTES = 40  # How many routes through random corners are tried.
_RANDOM_SCALES_M = (0.06, 0.22)  # The range of the size of a random corner's offset from its end.
_RANDOM_LOW = (-1, -1, -0.2)  # The least offset on each axis, in that size. The greatest is 1.
_RANDOM_GOAL_SHARES = (0.5, 0.5, 1)  # The corner before the goal stays more nearly above it.


class Route(NamedTuple):
    """Straight lines from a start to a goal. Its points are numbered from 0 at the start.

    Attributes:
        corners: The positions in between, each of shape (3,).
        rotation_start: The point at which the end effector begins to rotate.
        rotation_end: The point at which it has the goal's orientation.
    """

    corners: Sequence[Floats]
    rotation_start: int
    rotation_end: int


STRAIGHT = Route((), 0, 1)
"""The straight line, with the rotation spread over all of it."""


def standard_routes(pose: Floats, goal: Floats, spec: ArmSpec) -> Iterator[Route]:
    """Yield the straight route, routes over the top, and detours past the base."""
    start, end = pose[:3, 3], goal[:3, 3]
    yield STRAIGHT
    points_down = pose[2, 2] < -_DOWNWARD_COS
    retreats = _RETREATS_M[:1] if points_down else _RETREATS_M
    for retreat in retreats:
        back = start - retreat * pose[:3, 2]
        for rise in _RISES_M:
            height = max(back[2], end[2]) + rise
            over_start = back + (height - back[2]) * UP
            over_end = end + (height - end[2]) * UP
            yield Route([back, over_start, over_end], 2, 3)
            yield Route([back, over_end], 1, 2)
            if rise in _SLANTED_RISES_M:  # At the limit of reach, the arm can't come from above.
                inward = level(spec.base_position - end)
                yield Route([back, over_start, over_end + _SLANT * rise * inward], 2, 3)
        outward = level((start + end) / 2 - spec.base_position)
        detour = spec.base_position + _DETOUR_RADIUS_M * outward
        detour[2] = spec.surface_z + _DETOUR_HEIGHT_M
        before_end = end - _DETOUR_APPROACH_M * goal[:3, 2]
        lift = _DETOUR_RISE_M * UP
        yield Route([back, back + lift, detour, before_end + lift], 2, 4)
        yield Route([back, detour, before_end], 1, 3)


def random_routes(pose: Floats, goal: Floats) -> Iterator[Route]:
    """Yield routes through a random corner near each end. Every call draws the same offsets."""
    random = np.random.default_rng(0)
    for _ in range(_RANDOM_ROUTES):
        offsets = random.uniform(_RANDOM_LOW, 1, (2, 3)) * random.uniform(*_RANDOM_SCALES_M)
        corners = [pose[:3, 3] + offsets[0], goal[:3, 3] + offsets[1] * _RANDOM_GOAL_SHARES]
        yield Route(corners, 1, int(random.integers(2, 4)))
