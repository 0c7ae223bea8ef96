"""Push a drawer or door with closed fingers: shut, or a door wider open."""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.panels import FrontPanel, find_panel
from rpent_nb.robots.planning.poses import (
    UP,
    rotation_about,
    shifted,
    unit,
)
from rpent_nb.robots.planning.shutting import (
    HAND_TURN_SHARE,
    RUN_UP_M,
    Closing,
    find_closing,
    opening_further,
    plan_push,
)
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.drawers import (
    ATTEMPTS,
    MAX_STEPS,
    PROBE_M,
    TRACK_GAIN,
    WITHDRAW_M,
    examine_panel,
    is_still,
)
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

_RUN_UP_TOL_M = 0.006  # How close to the start of the push counts as there.
_PUSH_LEAD_M = 0.05  # How far ahead the arm aims as it pushes, which sets its force.
_MAX_LENGTH_RATIO = 1.3  # A push may go on for this multiple of its expected length.
_SHORT_M = 0.004  # A push that ends further from its expected end has stopped short.
_WITHDRAW_RISE = 0.7  # The weight of rising, against backing off, as the hand withdraws.
_WITHDRAW_TOL_M = 0.02  # How close to the end of that move counts as there.

# After a push, a panel is looked for near its upper edge, where there is no handle.
_BELOW_EDGE_M = 0.01  # How far below that edge.
_SPAN_WEIGHTS = (0.7, 0.3)  # Where along it: the weights of its two ends.


def push_shut(manipulator: Manipulator, pointed: Pointed) -> dict[str, float | str]:
    """Shut the drawer or door at a pixel, and return what it moved.

    Raises:
        CannotError: If there is none, or it did not shut.
    """
    place, moved, problem = pointed.position, 0.0, ""
    for attempt in range(ATTEMPTS):
        panel = examine_panel(manipulator, place, needs_handle=False)
        if (closing := find_closing(panel)) is None:
            if attempt > 0:  # A gap of a centimetre may not be seen.
                note = f"It looks shut, but may be ajar, because the hand was stopped. {problem}"
                return {"moved_m": moved, "note": note}
            raise CannotError("That panel does not stand open: it is already shut, or fixed.")
        distance, problem = _push(manipulator, closing)
        moved += distance
        if not problem:
            return {"moved_m": moved}
        along = _SPAN_WEIGHTS[0] * closing.span[0] + _SPAN_WEIGHTS[1] * closing.span[1]
        near_edge = panel.in_world(np.array([0, along, panel.face[:, 2].max() - _BELOW_EDGE_M]))
        place = _seen_after_push(manipulator, closing, near_edge, distance)
    raise CannotError(f"It is still ajar after {ATTEMPTS} pushes. {problem}")


def push_wider(manipulator: Manipulator, panel: FrontPanel, angle: float) -> float:
    """Push an open door `angle` radians further, from inside. Return the radians that it went.

    Raises:
        CannotError: If the hand can't get to it.
    """
    if (closing := find_closing(panel)) is None or closing.hinge is None:
        return 0.0
    opening = opening_further(closing, angle)
    distance, _ = _push(manipulator, opening)
    middle = panel.in_world(np.array([0, sum(closing.span) / 2, 0]))
    place = _seen_after_push(manipulator, opening, middle, distance)
    if (after := find_panel(manipulator.sight.scene, place)) is None:
        return 0.0
    return math.acos(min(abs(float(after.outward @ panel.outward)), 1))


def _seen_after_push(
    manipulator: Manipulator, closing: Closing, point: Floats, distance: float
) -> Floats:
    """Return the seen point nearest to where a push of `distance` metres took a panel's point."""
    expected = closing.carried(point, min(distance / closing.length_at(point), 1))
    points = manipulator.sight.scene.points
    return np.asarray(points[np.linalg.norm(points - expected, axis=1).argmin()])


def _push(manipulator: Manipulator, closing: Closing) -> tuple[float, str]:
    """Push a panel through its motion. Return the metres that it went, and what stopped it short.

    Raises:
        CannotError: If the hand can't get to it.
    """
    if (plan := plan_push(closing, manipulator.planner())) is None:
        raise CannotError(
            "The hand can't get in front of it: something is in the way, or it is out of reach."
        )
    start, path = plan
    manipulator.travel(path, tol=_RUN_UP_TOL_M, gap=0.0)
    contact = start[:3, 3] - RUN_UP_M * closing.panel.outward
    max_length = _MAX_LENGTH_RATIO * closing.length_at(contact) + 2 * RUN_UP_M
    trail = [manipulator.pose[:3, 3]]
    while len(trail) < MAX_STEPS and not is_still(trail):
        if math.dist(trail[0], trail[-1]) >= max_length:
            break
        manipulator.step_toward(*_pushing_aim(closing, start, manipulator.pose))
        trail.append(manipulator.pose[:3, 3])

    end = manipulator.pose
    direction = closing.push_direction(trail[-1])
    further = shifted(end, PROBE_M * direction)
    is_there = (closing.carried(contact, 1) - trail[-1]) @ direction < _SHORT_M
    problem = manipulator.obstruction(further) if is_there else manipulator.explain_stall(further)

    away = unit(_WITHDRAW_RISE * UP - direction - end[:3, 2])
    manipulator.slide(shifted(end, WITHDRAW_M * away), tol=_WITHDRAW_TOL_M)
    manipulator.sight.observe()
    return max(math.dist(trail[0], trail[-1]) - RUN_UP_M / 2, 0), problem


def _pushing_aim(closing: Closing, start: Floats, pose: Floats) -> tuple[Floats, Floats]:
    """Return the offset and orientation that push a panel on, and keep the hand on its track."""
    position = pose[:3, 3]
    direction = closing.push_direction(position)
    on_track, rotation = start[:3, 3], start[:3, :3]
    if closing.hinge is not None:
        # As complex numbers about the hinge, their quotient has the angle between them.
        before, now = (complex(*(at - closing.hinge)[:2]) for at in (start[:3, 3], position))
        turned = float(np.angle(now / before))
        on_track = closing.hinge + rotation_about(turned * UP) @ (on_track - closing.hinge)
        rotation = rotation_about(HAND_TURN_SHARE * turned * UP) @ rotation
    aside = on_track - position
    across = aside - direction * (aside @ direction)
    return _PUSH_LEAD_M * direction + TRACK_GAIN * across, rotation
