"""Open and shut drawers and doors. The joint is learned by following it."""

import contextlib
import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M
from rpent_nb.robots.planning.grasp_selection import GraspPlan
from rpent_nb.robots.planning.opening import (
    EXPECTED_PULL_M,
    EXPECTED_SWING_RAD,
    plan_handle_grasp,
    plan_hook,
)
from rpent_nb.robots.planning.panels import FrontPanel, find_panel
from rpent_nb.robots.planning.poses import (
    UP,
    backed_off,
    level,
    rotation_about,
    shifted,
    swing,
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
from rpent_nb.robots.tools.pointing.inspecting import from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

_ATTEMPTS = 3
_VIEW_DISTANCE_M = 0.26
_POOR_GRASP_COST = 2.5  # Above this, hooking the handle is considered too.
_HOOK_PRESS_M = 0.02  # How far down the arm aims, to keep its fingertips behind a handle.
_HOOK_SLIP_M = 0.015
_HANDLE_RADIUS_M = 0.015
_PULL_LEAD_M = 0.04  # How far ahead the arm aims as it follows a joint, which sets its force.
_MIN_LEAD_M = 0.01
_MAX_PULL_N = 18.0
_PUSH_LEAD_M = 0.05
_CHORD_M = 0.03  # The direction of motion is measured over this distance.
_MIN_TURN_RAD = 0.15  # A smaller change of direction is taken for noise, and not for a hinge.
_STILL_STEPS = 6
_STILL_M = 0.0015
_MAX_STEPS = 200
_MOVED_M = 0.015  # A part that gives less has not moved.
_SHORT_M = 0.004
_WITHDRAW_M = 0.06


def pull_open(manipulator: Manipulator, pointed: Pointed) -> dict[str, float]:
    """Open the drawer or door at a pixel as far as it goes, and return what it moved.

    Raises:
        CannotError: If there is none, or it did not open.
    """
    panel = _examine(manipulator, pointed.position, needs_handle=True)
    first, moved, turned, problem = panel, 0.0, 0.0, ""
    for attempt in range(_ATTEMPTS):
        handle = panel.in_world(panel.handle.mean(axis=0))
        planner, is_hook = manipulator.planner(), False
        plan = plan_handle_grasp(panel, planner, manipulator.max_gap)
        if plan is None or plan.grasp.cost > _POOR_GRASP_COST:
            hook = plan_hook(panel, planner, manipulator.max_gap)
            if hook and (plan is None or hook.grasp.cost + _POOR_GRASP_COST / 2 < plan.grasp.cost):
                plan, is_hook = hook, True
        if plan is None:
            problem = "No grasp of its handle is both within reach and clear of its neighbours."
            break
        trail, problem = _take_and_pull(manipulator, plan, panel.outward, is_hook=is_hook)
        # The handle may have slipped on the way, so it is looked for along the hand's trail.
        places = [handle + position - trail[0] for position in trail[::-1]]
        scene = manipulator.sight.scene
        place = next((at for at in places if len(scene.near(at, _HANDLE_RADIUS_M)) > 5), handle)
        gave = math.dist(place, handle)
        seen = find_panel(scene, place)
        panel = seen or panel
        moved += gave
        turned = math.acos(min(first.outward @ panel.outward, 1))
        if not problem and gave < _MOVED_M and not attempt:
            raise CannotError("It does not give: it is already open, or it is fixed or locked.")
        is_wide_open = (
            turned > EXPECTED_SWING_RAD
            if turned > _MIN_TURN_RAD
            else moved > 0.95 * EXPECTED_PULL_M
        )
        if not problem or (seen and is_wide_open):
            return {"moved_m": moved} | ({"turned_rad": turned} if turned > _MIN_TURN_RAD else {})
        if (
            turned > EXPECTED_SWING_RAD / 2
        ):  # From here, a door is easier to push than to take again.
            break
        try:
            panel = _examine(manipulator, place, needs_handle=True)
        except CannotError:
            break
    if turned > _MIN_TURN_RAD:
        with contextlib.suppress(CannotError):
            turned += _push_wide(manipulator, panel, turned)
        if turned > EXPECTED_SWING_RAD - _MIN_TURN_RAD:
            return {"turned_rad": turned}
        raise CannotError(f"It swung only {turned:.2f} rad. {problem}")
    raise CannotError(f"It opened only {moved:.2f} m. {problem}" if moved > _MOVED_M else problem)


def push_shut(manipulator: Manipulator, pointed: Pointed) -> dict[str, float]:
    """Shut the drawer or door at a pixel, and return what it moved.

    Raises:
        CannotError: If there is none, or it did not shut.
    """
    place, moved, problem = pointed.position, 0.0, ""
    for attempt in range(_ATTEMPTS):
        panel = _examine(manipulator, place, needs_handle=False)
        if (closing := find_closing(panel)) is None:
            if attempt:
                return {"moved_m": moved}
            raise CannotError("That panel does not stand open: it is already shut, or fixed.")
        distance, problem = _push(manipulator, closing)
        moved += distance
        if not problem:
            return {"moved_m": moved}
        # It is looked for near its upper edge, where there is no handle.
        place = panel.in_world(
            np.array(
                [0, 0.7 * closing.span[0] + 0.3 * closing.span[1], panel.face[:, 2].max() - 0.01]
            )
        )
        place = closing.carried(place, min(distance / closing.length_at(place), 1))
        place = _nearest_point(manipulator, place)
    raise CannotError(f"It is still ajar after {_ATTEMPTS} pushes. {problem}")


def _nearest_point(manipulator: Manipulator, place: Floats) -> Floats:
    points = manipulator.sight.scene.points
    return np.asarray(points[np.linalg.norm(points - place, axis=1).argmin()])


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
    manipulator.travel(path, tol=0.006, gap=0.0)
    contact = start[:3, 3] - RUN_UP_M * closing.panel.outward
    trail, limit = [manipulator.pose[:3, 3]], 1.3 * closing.length_at(contact) + 2 * RUN_UP_M
    while (
        len(trail) < _MAX_STEPS and not _is_still(trail) and math.dist(trail[0], trail[-1]) < limit
    ):
        manipulator.step_toward(*_pushing_aim(closing, start, manipulator.pose))
        trail.append(manipulator.pose[:3, 3])
    end = manipulator.pose
    direction = closing.push_direction(trail[-1])
    further = shifted(end, 0.02 * direction)
    is_there = (closing.carried(contact, 1) - trail[-1]) @ direction < _SHORT_M
    problem = "" if is_there and manipulator.is_free_to(further) else manipulator.stall(further)
    manipulator.slide(shifted(end, _WITHDRAW_M * unit(0.7 * UP - direction - end[:3, 2])), tol=0.02)
    manipulator.sight.observe()
    return max(math.dist(trail[0], trail[-1]) - RUN_UP_M / 2, 0), problem


def _push_wide(manipulator: Manipulator, panel: FrontPanel, turned: float) -> float:
    """Push a door that is `turned` radians open further, from inside. Return the radians added."""
    if (closing := find_closing(panel)) is None or closing.hinge is None:
        return 0.0
    opening = opening_further(closing, EXPECTED_SWING_RAD + _MIN_TURN_RAD - turned)
    distance, _ = _push(manipulator, opening)
    middle = panel.in_world(np.array([0, sum(closing.span) / 2, 0]))
    place = opening.carried(middle, min(distance / opening.length_at(middle), 1))
    after = find_panel(manipulator.sight.scene, _nearest_point(manipulator, place))
    return 0.0 if after is None else math.acos(min(abs(after.outward @ panel.outward), 1))


def _examine(manipulator: Manipulator, place: Floats, *, needs_handle: bool) -> FrontPanel:
    """Look at a place from its front, and return the panel there."""
    scene = manipulator.sight.scene
    if manipulator.is_holding:
        raise CannotError("The fingers hold something. Put that down first.")
    if place[2] < scene.surface_z + ABOVE_SURFACE_M or not len(around := scene.near(place, 0.15)):
        raise CannotError("That pixel shows the table or the background, and no drawer or door.")
    panel = find_panel(scene, place)
    outward = panel.outward if panel else level(place - around.mean(axis=0))
    for _ in range(2):
        directions = from_the_front(outward) + from_above(manipulator, place)
        manipulator.look(place, directions, _VIEW_DISTANCE_M)
        panel = find_panel(scene, place)
        if panel is None:
            outward = level(manipulator.arm.spec.base_position - place)
        elif needs_handle and not len(panel.handle):  # The pixel may be on a front's edge.
            nearer_end = min(panel.face[:, 1].min(), panel.face[:, 1].max(), key=abs)
            outward = panel.frame[:3, 1] * (1 if nearer_end > panel.face[:, 1].mean() else -1)
        elif panel.outward @ outward > 0.7:
            break
        else:
            outward = panel.outward
    if panel is None:
        raise CannotError("No drawer or door is at that pixel. Point at its handle or its front.")
    if needs_handle and not len(panel.handle):
        raise CannotError(
            "That panel has no handle, so it is no drawer or door that can be pulled."
        )
    return panel


def _take_and_pull(
    manipulator: Manipulator, plan: GraspPlan, outward: Floats, *, is_hook: bool
) -> tuple[list[Floats], str]:
    """Take a handle, pull, and let go. Return the hand's trail, and what went wrong if anything."""
    manipulator.travel(plan.path, tol=0.004, gap=plan.gap)
    manipulator.slide(plan.grasp.pose, tol=0.002)
    if is_hook:
        manipulator.slide(
            shifted(plan.grasp.pose, -0.03 * UP), tol=0.002, lead=0.012, until_contact=True
        )
    else:
        manipulator.squeeze()
    trail, problem = [manipulator.pose[:3, 3]], "The fingers closed on nothing."
    if is_hook or manipulator.is_holding:
        trail, problem = _follow_joint(manipulator, outward, is_hook=is_hook)
    manipulator.set_gap(plan.gap)
    pose = manipulator.pose
    inward = level(manipulator.arm.spec.base_position - pose[:3, 3])
    manipulator.withdraw(
        [
            backed_off(pose, _WITHDRAW_M),
            shifted(pose, _WITHDRAW_M * unit(UP - pose[:3, 2])),
            shifted(pose, _WITHDRAW_M * unit(inward - pose[:3, 2])),
            backed_off(pose, _WITHDRAW_M / 2),
        ]
    )
    manipulator.sight.observe()
    return trail, problem


def _follow_joint(
    manipulator: Manipulator, outward: Floats, *, is_hook: bool
) -> tuple[list[Floats], str]:
    """Pull on a handle, along whichever way it gives, until it stops.

    Returns:
        The hand's positions, and what stopped it if that was not the joint's end.
    """
    start = manipulator.pose
    trail, direction, rotation = [start[:3, 3]], outward, np.zeros(3)
    gap, lead, max_lead = manipulator.gap, _MIN_LEAD_M, _PULL_LEAD_M * (0.6 if is_hook else 1)
    for _ in range(_MAX_STEPS):
        # The pull eases off as it meets resistance, so that an end stop does not tear the grip.
        is_hard = manipulator.resistance(direction) > _MAX_PULL_N
        lead = max(lead * 0.6, _MIN_LEAD_M) if is_hard else min(lead + _MIN_LEAD_M / 2, max_lead)
        offset = lead * direction
        if is_hook:  # A hook slides along its bar, so it is kept on a straight line.
            aside = np.cross(UP, outward)
            offset += 2 * aside * (aside @ (trail[0] - trail[-1])) - _HOOK_PRESS_M * UP
        manipulator.step_toward(offset, rotation_about(rotation) @ start[:3, :3])
        trail.append(manipulator.pose[:3, 3])
        has_slipped = (
            trail[0][2] - trail[-1][2] > _HOOK_SLIP_M if is_hook else manipulator.gap < gap / 2
        )
        if has_slipped:
            return trail, "The handle slipped from the fingers."
        if manipulator.is_stretched and rotation.any():  # A door would drag the arm straight.
            return trail, "Its handle swings out of the arm's reach."
        if _is_still(trail):
            break
        behind = next((at for at in reversed(trail) if math.dist(at, trail[-1]) > _CHORD_M), None)
        if behind is not None and not is_hook:
            chord = unit(trail[-1] - behind)
            chord = level(chord) if abs(chord[2]) < 0.4 else chord
            if rotation.any() or math.hypot(*swing(outward, chord)) > _MIN_TURN_RAD:
                direction, rotation = chord, swing(outward, chord)
    further = shifted(manipulator.pose, 0.02 * direction)
    return trail, "" if manipulator.is_free_to(further) else manipulator.stall(further)


def _pushing_aim(closing: Closing, start: Floats, pose: Floats) -> tuple[Floats, Floats]:
    """Return the offset and orientation that push a panel on, and keep the hand on its track."""
    position = pose[:3, 3]
    direction = closing.push_direction(position)
    on_track, rotation = start[:3, 3], start[:3, :3]
    if closing.hinge is not None:
        before, now = (complex(*(at - closing.hinge)[:2]) for at in (start[:3, 3], position))
        turned = float(np.angle(now / before))
        on_track = closing.hinge + rotation_about(turned * UP) @ (on_track - closing.hinge)
        rotation = rotation_about(HAND_TURN_SHARE * turned * UP) @ rotation
    aside = on_track - position
    return _PUSH_LEAD_M * direction + 2 * (aside - direction * (aside @ direction)), rotation


def _is_still(trail: list[Floats]) -> bool:
    return (
        len(trail) > _STILL_STEPS + 2 and math.dist(trail[-1], trail[-1 - _STILL_STEPS]) < _STILL_M
    )
