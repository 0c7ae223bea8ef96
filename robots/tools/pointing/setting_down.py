"""Carry out a planned placement: bring the object in, let go, withdraw, and check that it stays."""

import math
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import Hull
from rpent_nb.robots.planning.motion_planner import Path
from rpent_nb.robots.planning.placement import (
    RELEASE_GAP_M,
    Placement,
)
from rpent_nb.robots.planning.poses import (
    backed_off,
    shifted,
    unit,
)
from rpent_nb.robots.planning.receptacles import Receptacle
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.manipulator import Manipulator

_WAY_IN_TOL_M = 0.004  # How close to the start of the way in counts as there.
_CORNER_TOL_M = 0.005  # How close to its next pose counts as there.
_IN_LINE_M = 0.006  # That pose is skipped if it is this close to straight above the release.
_LOWERING_TOL_M = 0.003  # How close to the end of the descent counts as there.
_LOWERING_LEAD_M = 0.02  # The lead of the descent, which limits its speed and force.
_PRESS_M = 0.008  # The hand aims this far below where the object should touch.
_STUCK_M = 0.02  # An object that stops this far short of its place has caught on something.
_EASE_IN_M = _STUCK_M / 2  # One that stops this far short is first eased in.
_PAST_RIM_M = 0.012  # One that is this far below a container's rim will slide the rest of the way.
_BACK_OUT_TOL_M = 0.01  # How close to the start of the way in a caught object is brought back.

_FINGER_CLEARANCE_M = 0.003  # The fingers open wider, if that leaves them this clear.
_SETTLING_STEPS = 4  # How long the hand waits after it has let go.
_WITHDRAW_M = 0.07  # How far it then moves away.

_ABOVE_BASE_M = 0.006  # Points no higher than this above the object's base are its support's.
_STAYED_M = 0.03  # Anything higher that is this close to where the object was left may be it.
_GONE_SHARE = 0.5  # The object has gone if the cameras see through more of its points.


def set_down(
    manipulator: Manipulator, placement: Placement, path: Path, receptacle: Receptacle
) -> str:
    """Carry the object in, let go and withdraw.

    Args:
        manipulator: The arm.
        placement: Where to let go, and the way in.
        path: From the present pose to the start of that way.
        receptacle: What the object is put on or in.

    Returns:
        What went wrong, if another try may succeed. Empty text if the object was put down.

    Raises:
        CannotError: If the arm is stopped on the path, or the object does not stay.
    """
    manipulator.travel(path, tol=_WAY_IN_TOL_M)
    if not manipulator.is_holding:
        return "It fell on the way."
    down = -receptacle.map.frame[:3, 2]
    _bring_in(manipulator, placement, down, is_recess=receptacle.kind == "recess")
    if _has_caught(manipulator, placement):
        problem = f"It caught on the way in. {manipulator.explain_stall(placement.release)}"
        manipulator.slide(placement.way_in[0], tol=_BACK_OUT_TOL_M)
        manipulator.sight.observe()
        return problem
    left = _let_go(manipulator, placement) + placement.drop * down
    _require_still_there(manipulator, left, receptacle)
    return ""


def _bring_in(
    manipulator: Manipulator, placement: Placement, down: Floats, *, is_recess: bool
) -> None:
    """Move along the way in, until the object touches or the hand is where it is to let go."""
    release, corner = placement.release, placement.way_in[1]
    if is_recess or not np.allclose(corner[:2, 3], release[:2, 3], atol=_IN_LINE_M):
        manipulator.slide(corner, tol=_CORNER_TOL_M, until_contact=not is_recess)
    press = 0.0 if placement.drop else _PRESS_M
    pressed = shifted(release, press * down)
    manipulator.slide(pressed, tol=_LOWERING_TOL_M, lead=_LOWERING_LEAD_M, until_contact=True)
    if math.dist(manipulator.pose[:3, 3], release[:3, 3]) > _EASE_IN_M:
        manipulator.ease_in(release)


def _has_caught(manipulator: Manipulator, placement: Placement) -> bool:
    """Return whether the object is still held, and too far from its place to be let go."""
    short = (manipulator.pose - placement.release)[:3, 3]
    is_past_rim = placement.above_rim + short[2] < -_PAST_RIM_M
    return math.hypot(*short) > _STUCK_M and not is_past_rim and manipulator.is_holding


def _let_go(manipulator: Manipulator, placement: Placement) -> Floats:
    """Open the fingers as far as there is room for, withdraw, and return the object's points."""
    wide_gap = manipulator.fingers.gap + 2 * RELEASE_GAP_M
    opened = replace(manipulator.planner(), held=None, gap=wide_gap)
    has_room = opened.gripper_clearance(manipulator.pose[None])[0] > _FINGER_CLEARANCE_M
    gap = wide_gap if has_room else manipulator.fingers.gap + RELEASE_GAP_M
    manipulator.fingers.set_gap(min(gap, manipulator.fingers.max_gap))
    left = manipulator.sight.let_go()
    manipulator.wait(_SETTLING_STEPS)
    start = manipulator.pose
    way_in = (placement.way_in[0] - placement.release)[:3, 3]
    goals = [backed_off(start, _WITHDRAW_M), shifted(start, _WITHDRAW_M * unit(way_in))]
    manipulator.withdraw(goals, beside=left)
    return left


def _require_still_there(manipulator: Manipulator, points: Floats, receptacle: Receptacle) -> None:
    """Check that an object that was let go on an open surface has not fallen off or rolled away."""
    if receptacle.kind != "surface" or not len(points):
        return
    sight = manipulator.sight
    sight.observe()
    above = sight.scene.points[sight.scene.points[:, 2] > points[:, 2].min() + _ABOVE_BASE_M]
    is_anything_there = (Hull.around("object", points).distances(above) < _STAYED_M).any()
    if not is_anything_there and sight.seen_gone(points).mean() > _GONE_SHARE:
        raise CannotError("It did not stay there: it fell or rolled away. Look for it.")
