"""Open and shut drawers and doors. The joint is learned by following it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.grasp_proposals import Grasp, propose_grasps, tilted
from rpent_nb.robots.planning.grasp_selection import GraspPlan, plan_grasp
from rpent_nb.robots.planning.panels import HANDLE_DEPTH_M, Panel, find_panel
from rpent_nb.robots.planning.poses import (
    UP,
    backed_off,
    heading_of,
    in_frame,
    level,
    pose_of,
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
    plan_push,
)
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

_ATTEMPTS = 3
_VIEW_DISTANCE_M = 0.26
_TILTS_RAD = (0.0, 0.4, 0.7, 0.95, 1.15, 1.3, 1.45, 1.57)
_TURNS_RAD = (0.0, 0.3, -0.3, 0.6, -0.6)
_OFF_CENTRE_COST = 10.0
_EXPECTED_PULL_M = 0.16  # A grasp should leave the arm free to pull a drawer this far,
_EXPECTED_SWING_RAD = 1.5  # or to swing a door this far.
_PULL_LEAD_M = 0.04  # How far ahead the arm aims as it follows a joint, which sets its force.
_PUSH_LEAD_M = 0.05
_CHORD_M = 0.03  # The direction of motion is measured over this distance.
_MIN_TURN_RAD = 0.15  # A smaller change of direction is taken for noise, and not for a hinge.
_STILL_STEPS = 6
_STILL_M = 0.0015
_MAX_STEPS = 200
_MOVED_M = 0.015  # A part that gives less has not moved.
_WIDE_OPEN_RAD = 1.5
_END_STOP_N = 4.0
_WITHDRAW_M = 0.06


def pull_open(manipulator: Manipulator, pointed: Pointed) -> dict[str, float]:
    """Open the drawer or door at a pixel as far as it goes, and return what it moved.

    Raises:
        CannotError: If there is none, or it did not open.
    """
    place, moved, turned, problem = pointed.position, 0.0, 0.0, ""
    for _ in range(_ATTEMPTS):
        panel = _examine(manipulator, place, needs_handle=True)
        plan = _plan_handle_grasp(manipulator, panel)
        manipulator.travel(plan.path, tol=0.005, gap=plan.gap)
        manipulator.slide(plan.grasp.pose, tol=0.002)
        manipulator.squeeze()
        start = manipulator.pose
        if manipulator.is_holding:
            distance, rotation, problem = _follow_joint(manipulator, panel.outward)
            moved, turned = moved + distance, turned + math.hypot(*rotation)
            middle = panel.in_world(panel.handle.mean(axis=0))
            place = manipulator.pose[:3, 3] + rotation_about(rotation) @ (middle - start[:3, 3])
        else:
            problem = "The fingers closed on nothing."
        _let_go(manipulator, plan.gap)
        if not problem and moved < _MOVED_M:
            raise CannotError("It does not give: it is already open, or it is fixed or locked.")
        if not problem or turned > _WIDE_OPEN_RAD:
            return {"moved_m": moved, "turned_rad": turned} if turned else {"moved_m": moved}
    raise CannotError(f"It opened only {moved:.2f} m. {problem}")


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
        if (plan := plan_push(closing, manipulator.planner())) is None:
            raise CannotError(
                "The hand can't get in front of it: something is in the way, or it is out of reach."
            )
        start, path = plan
        manipulator.travel(path, tol=0.006, gap=0.0)
        contact = start[:3, 3] - RUN_UP_M * panel.outward
        expected = math.dist(closing.carried(contact, 1), contact)

        def aim(
            pose: Floats, closing: Closing = closing, start: Floats = start
        ) -> tuple[Floats, Floats]:
            return _pushing_aim(closing, start, pose)

        _push_until_still(manipulator, aim, 1.3 * expected + 0.08)
        end = manipulator.pose
        moved += max(math.dist(start[:3, 3], end[:3, 3]) - RUN_UP_M / 2, 0)
        direction = closing.push_direction(end[:3, 3])
        problem = manipulator.stall(shifted(end, direction))
        remaining = (closing.carried(contact, 1) - end[:3, 3]) @ direction
        manipulator.slide(
            shifted(end, _WITHDRAW_M * unit(0.7 * UP - direction - end[:3, 2])), tol=0.02
        )
        if remaining < 0.004:
            return {"moved_m": moved}
        manipulator.sight.observe()
        place = end[:3, 3] + manipulator.model.fingertip_z * end[:3, 2] + 0.008 * direction
    raise CannotError(f"It is still ajar after {_ATTEMPTS} pushes. {problem}")


def _examine(manipulator: Manipulator, place: Floats, *, needs_handle: bool) -> Panel:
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


def _plan_handle_grasp(manipulator: Manipulator, panel: Panel) -> GraspPlan:
    """Choose a grasp of a handle that leaves the arm free to pull."""
    planner = manipulator.planner()
    handle = panel.in_world(panel.handle)
    inward = heading_of(-panel.outward)
    rotations = tilted([inward + turn for turn in _TURNS_RAD], _TILTS_RAD)
    middle = (handle.min(axis=0) + handle.max(axis=0)) / 2
    grasps = propose_grasps(
        handle, rotations, manipulator.model, manipulator.max_gap, middle, _OFF_CENTRE_COST
    )
    points = planner.obstacles.points
    ahead = points[in_frame(panel.frame, points)[:, 0] > HANDLE_DEPTH_M]
    pulling = replace(planner, gap=0.02, obstacles=Obstacles.of(ahead, planner.obstacles.surface_z))
    motion = _expected_motion(panel)

    def pull_cost(grasp: Grasp) -> float:
        poses = np.array([motion(share) @ grasp.pose for share in np.linspace(0, 1, 9)])
        stroke = pulling.along(poses, pulling.at(grasp.pose).end_joints, 8)
        blocked = (stroke.clearances.min(axis=1) < 0.002).mean()
        return float(2 * blocked + 5 * (stroke.shortfalls > 0.01).mean())

    if plan := plan_grasp(grasps, planner, manipulator.max_gap, pull_cost):
        return plan
    raise CannotError("No grasp of its handle is both within reach and clear of its neighbours.")


def _expected_motion(panel: Panel) -> Callable[[float], Floats]:
    """Guess how a panel opens: a handle near one edge means a hinge at the other.

    The guess serves only to choose a grasp. It maps a share of the motion to a world transform.
    """
    low, high = panel.face[:, 1].min(), panel.face[:, 1].max()
    along = panel.handle[:, 1].mean()
    if np.ptp(panel.handle[:, 1]) > np.ptp(panel.handle[:, 2]):
        return lambda share: pose_of(share * _EXPECTED_PULL_M * panel.outward)
    hinge_y = low if along - low > high - along else high
    hinge = panel.in_world(np.array([0, hinge_y, 0]))
    turn = math.copysign(_EXPECTED_SWING_RAD, hinge_y - along) * UP
    return lambda share: pose_of(hinge, rotation_about(share * turn)) @ pose_of(-hinge)


def _follow_joint(manipulator: Manipulator, outward: Floats) -> tuple[float, Floats, str]:
    """Pull on what is held, along whichever way it gives, until it stops.

    Returns:
        The metres that the hand went, the rotation vector by which its direction changed, and what
        stopped it if that was not the joint's end.
    """
    start = manipulator.pose
    trail, direction, rotation = [start[:3, 3]], outward, np.zeros(3)
    for _ in range(_MAX_STEPS):
        manipulator.step_toward(_PULL_LEAD_M * direction, rotation_about(rotation) @ start[:3, :3])
        trail.append(manipulator.pose[:3, 3])
        if not manipulator.is_holding or _is_still(trail):
            break
        behind = next((at for at in reversed(trail) if math.dist(at, trail[-1]) > _CHORD_M), None)
        if behind is not None:
            chord = unit(trail[-1] - behind)
            if rotation.any() or math.hypot(*swing(outward, chord)) > _MIN_TURN_RAD:
                direction = level(chord) if abs(chord[2]) < 0.4 else chord
                rotation = swing(outward, direction)
    distance = math.dist(trail[0], trail[-1])
    if math.hypot(*rotation) < 2 * _MIN_TURN_RAD:
        rotation = np.zeros(3)
    if not manipulator.is_holding:
        return distance, rotation, "The handle slipped out of the fingers."
    further = shifted(manipulator.pose, 0.02 * direction)
    planner = manipulator.planner()
    is_free = planner.straight(planner.pose, further).is_reachable and not manipulator.is_bumped()
    return distance, rotation, "" if is_free else manipulator.stall(further)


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


def _push_until_still(
    manipulator: Manipulator, aim: Callable[[Floats], tuple[Floats, Floats]], limit: float
) -> None:
    trail = [manipulator.pose[:3, 3]]
    for _ in range(_MAX_STEPS):
        manipulator.step_toward(*aim(manipulator.pose))
        trail.append(manipulator.pose[:3, 3])
        if _is_still(trail) or math.dist(trail[0], trail[-1]) > limit:
            return


def _is_still(trail: list[Floats]) -> bool:
    return (
        len(trail) > _STILL_STEPS + 2 and math.dist(trail[-1], trail[-1 - _STILL_STEPS]) < _STILL_M
    )


def _let_go(manipulator: Manipulator, gap: float) -> None:
    manipulator.set_gap(gap)
    manipulator.slide(backed_off(manipulator.pose, _WITHDRAW_M), tol=0.015)
    manipulator.sight.observe()
