"""Propose grasps of a loose object from its true shape: at its middle, an end or its rim."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles, axis_rotation
from rpent_nb.robots.planning.poses import HALF_TURN, pose_of, principal_axes
from rpent_nb.robots.privileged.oracle.mechanisms import solid_geoms
from rpent_nb.robots.robocasa.oracle.rehearsal import Rehearsal
from rpent_nb.robots.robocasa.oracle.routes import Choice
from rpent_nb.robots.tools.skills.geometry import tilt_rotation

PLAY_M = 0.03
"""The fingers open this much wider than what they take."""

_HEADINGS_RAD = np.arange(12) * math.pi / 12  # Across which the fingers close.
_TILTS_RAD = (0, 0.5, 0.9, 1.25, 1.5)
_SIDEWAYS_RAD = 0.7  # A hand that is tilted more comes from the side.
_WIDEST_M = 0.07  # Of what the fingers are asked to span.
_MAX_OPENING_M = 0.08
_BELOW_TOP_M = 0.025  # From above, a grasp is at most this deep, to spare the palm.
_ABOVE_BOTTOM_M = 0.011  # The fingertips reach this far beyond the grasp.
_PAD_HALF_M = 0.012
_RIM_DEPTH_M = 0.018
_RIM_TILTS_RAD = _TILTS_RAD[:2]
_RIM_THICKNESS_M = 0.03  # The outermost part of this thickness is taken for the wall.
_RIM_COST = 6.0
_END_QUANTILES = (0.15, 0.85)  # A long object may be taken at these shares of its length.
_LONG_M = 0.04
_END_COST = 8.0
_COST_PER_TILT_RAD, _COST_PER_TURN_RAD, _COST_PER_WIDTH_M = 4.0, 2.0, 150.0


class _Span(NamedTuple):
    """A place where the fingers close level, across `heading`, on something of `width`."""

    point: Floats
    heading: float
    tilt: float
    width: float


def propose_grasps(
    rehearsal: Rehearsal, bodies: tuple[int, ...], best_tilt: float
) -> Iterator[Choice]:
    """Yield grasps of an object. None has been checked for collisions.

    Args:
        rehearsal: The kitchen.
        bodies: The object's bodies.
        best_tilt: The tilt of the hand that suits the place where the object is to go.
    """
    points = rehearsal.surface_of(solid_geoms(rehearsal.model, bodies))
    centre = rehearsal.data.subtree_com[bodies[0]]
    through = list(_through_middle(points, centre))
    narrowest = min((span.width for span in through), default=0)
    costed = [(span, _COST_PER_WIDTH_M * (span.width - narrowest)) for span in through]
    length = principal_axes(points[:, :2])[0]
    for along in np.quantile((points - centre)[:, :2] @ length, _END_QUANTILES):
        if abs(along) > _LONG_M:  # Its middle may be out of reach, as under a counter.
            near_end = centre + np.append(along * length, 0)
            costed += [(span, _END_COST) for span in _through_middle(points, near_end)]
    costed += [(span, _RIM_COST) for span in _on_rim(points, centre)]
    closing = rehearsal.hand_in_world(rehearsal.now)[:2, 1]
    for (point, heading, tilt, width), cost in costed:
        for side in (heading, heading + math.pi) if tilt else (heading,):
            pose = pose_of(point, tilt_rotation(side, tilt) @ Angles(side, 0, 0).matrix())
            turn = abs(math.remainder(side - rehearsal.now.base[2], math.tau)) if tilt else 0
            total = cost + _COST_PER_TILT_RAD * abs(tilt - best_tilt) + _COST_PER_TURN_RAD * turn
            for hand in (pose, pose @ HALF_TURN):
                twist = 1 - float(hand[:2, 1] @ closing)
                yield Choice(hand, total + twist, min(width + PLAY_M, _MAX_OPENING_M))


def _through_middle(points: Floats, centre: Floats) -> Iterator[_Span]:
    low, high = points[:, 2].min(), points[:, 2].max()
    for tilt, heading in itertools.product(_TILTS_RAD, _HEADINGS_RAD):
        height = centre[2] if tilt > _SIDEWAYS_RAD else max(centre[2], high - _BELOW_TOP_M)
        point = np.append(centre[:2], max(height, low + _ABOVE_BOTTOM_M + _PAD_HALF_M * tilt))
        axes = axis_rotation(2, heading)
        along, across, _ = ((points - point) @ axes).T
        across = across[abs(along) < _PAD_HALF_M]
        if len(across) and (width := np.ptp(across)) < _WIDEST_M:
            yield _Span(point + axes[:, 1] * (across.min() + width / 2), heading, tilt, width)


def _on_rim(points: Floats, centre: Floats) -> Iterator[_Span]:
    low, high = points[:, 2].min(), points[:, 2].max()
    point = np.append(centre[:2], max(high - _RIM_DEPTH_M, low + _ABOVE_BOTTOM_M))
    for heading in 2 * _HEADINGS_RAD:
        axes = axis_rotation(2, heading)
        along, across, above = ((points - point) @ axes).T
        across = across[(abs(along) < _PAD_HALF_M) & (above > -_ABOVE_BOTTOM_M)]
        if len(across):
            wall = across[across > across.max() - _RIM_THICKNESS_M]
            middle = point + axes[:, 1] * (wall.min() + wall.max()) / 2
            yield from (_Span(middle, heading, tilt, np.ptp(wall)) for tilt in _RIM_TILTS_RAD)
