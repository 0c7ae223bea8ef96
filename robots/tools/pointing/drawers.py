"""What pulling and pushing a drawer or door share: finding its panel, and sensing its stop."""

import math

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M
from rpent_nb.robots.planning.panels import FrontPanel, find_panel
from rpent_nb.robots.planning.poses import (
    level,
)
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator

ATTEMPTS = 3
"""How many pulls or pushes one call makes at most."""
MAX_STEPS = 200
"""The most control steps of one pull or push."""
TRACK_GAIN = 2
"""The commanded offset for each unit by which the hand is beside its track."""
PROBE_M = 0.02
"""If the arm is free to go this much further, what stopped it is the joint's end."""
WITHDRAW_M = 0.06
"""How far the hand moves away afterward."""

_NEARBY_M = 0.15  # Something must have been seen this close to the place.
_LOOKS = 2  # How many views of the panel are taken at most.
_VIEW_DISTANCE_M = 0.26  # From the wrist camera to the place.
_FACING_COS = 0.7  # A view whose side agrees this well with the panel's normal is from its front.
_STILL_STEPS = 6  # The hand has stopped if it is still for this many steps.
_STILL_M = 0.0015  # It is still if it moves less in all of them.
_STARTING_STEPS = 2  # The steps that it is given to get going.


def examine_panel(manipulator: Manipulator, place: Floats, *, needs_handle: bool) -> FrontPanel:
    """Look at a place from its front, and return the panel there.

    Raises:
        CannotError: If the fingers hold something, there is no panel, or it lacks a needed handle.
    """
    manipulator.require_empty_fingers()
    scene = manipulator.sight.scene
    around = scene.near(place, _NEARBY_M)
    if place[2] < scene.surface_z + ABOVE_SURFACE_M or not len(around):
        raise CannotError("That pixel shows the table or the background, and no drawer or door.")
    panel = find_panel(scene, place)
    side = panel.outward if panel else level(place - around.mean(axis=0))  # To look from.
    for _ in range(_LOOKS):
        directions = from_the_front(side) + from_above(manipulator, place)
        manipulator.look(place, directions, _VIEW_DISTANCE_M)
        panel = find_panel(scene, place)
        if panel is None:
            side = manipulator.toward_base(place)
        elif needs_handle and not len(panel.handle):  # The pixel may be on a front's edge.
            side = _toward_nearer_end(panel)
        elif panel.outward @ side > _FACING_COS:
            break
        else:
            side = panel.outward
    if panel is None:
        raise CannotError("No drawer or door is at that pixel. Point at its handle or its front.")
    if needs_handle and not len(panel.handle):
        raise CannotError(
            "That panel has no handle, so it is no drawer or door that can be pulled."
        )
    return panel


def is_still(trail: list[Floats]) -> bool:
    """Return whether the hand has stopped, given its position at each step of a pull or push."""
    if len(trail) <= _STILL_STEPS + _STARTING_STEPS:
        return False
    return math.dist(trail[-1], trail[-1 - _STILL_STEPS]) < _STILL_M


def _toward_nearer_end(panel: FrontPanel) -> Floats:
    """Return the level direction along a panel's face, toward the end nearer to the pixel."""
    ys, along = panel.face[:, 1], panel.frame[:3, 1]
    nearer_end = min(ys.min(), ys.max(), key=abs)
    return along if nearer_end > ys.mean() else -along
