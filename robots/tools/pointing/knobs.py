"""Turn a knob that faces up."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import rotation_vector
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M
from rpent_nb.robots.planning.grasp_proposals import Grasp, propose_grasps, straight_down, tilted
from rpent_nb.robots.planning.grasp_selection import STANDOFF_M, GraspPlan, plan_grasp
from rpent_nb.robots.planning.poses import UP, backed_off, pose_of, rotation_about
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

ON_RAD = 1.3
"""How far `turn_on` turns, anticlockwise from above, as on a gas stove."""
OFF_RAD = -2.6
"""The most that `turn_off` turns. It ends at the knob's stop."""

_ATTEMPTS = 3
_VIEW_DISTANCE_M = 0.22
_KNOB_RADIUS_M = 0.06  # The part to grasp is within this of the pixel,
_KNOB_HEIGHT_M = 0.07  # and at most this far above it.
_GRIP_HEIGHT_M = 0.03  # The top part of a knob, which the fingers take.
_MAX_LENGTH_M = 0.13
_OFF_CENTRE_COST = 60.0
_LEAD_RAD = 0.2
_PRIED_M = 0.02
_STILL_STEPS = 8
_STILL_RAD = 0.012
_MAX_STEPS = 160
_TEST_LIFT_M = 0.005  # What comes this far up with the hand is a loose object, and no knob.
_RIDGE_RATIO = 1.7  # A top that is this many times as long as it is wide has a direction.
_SHORT_RAD = 0.55  # A knob lags behind the fingers by up to this.
_TURNED_RAD = 0.15


def turn_knob(manipulator: Manipulator, pointed: Pointed, angle: float) -> dict[str, float]:
    """Turn the knob at a pixel by an angle or to its stop, and return how far it turned.

    Raises:
        CannotError: If there is no knob, or it did not turn.
    """
    if manipulator.is_holding:
        raise CannotError("The fingers hold something. Put that down first.")
    if pointed.position[2] < manipulator.arm.spec.surface_z + ABOVE_SURFACE_M:
        raise CannotError("That pixel shows the table or floor, and no knob.")
    turned, problem = 0.0, ""
    grip = _look_at_knob(manipulator, pointed.position)
    for attempt in range(_ATTEMPTS):
        plan = _plan_knob_grasp(manipulator, grip, angle - turned)
        manipulator.travel(plan.path, tol=0.005, gap=plan.gap)
        manipulator.slide(plan.grasp.pose, tol=0.003)
        manipulator.squeeze()
        is_loose = not attempt and manipulator.is_holding and _is_loose(manipulator, grip)
        by_hand, problem, is_at_stop = 0.0, "The fingers closed on nothing.", False
        if manipulator.is_holding and not is_loose:
            by_hand, problem = _twist(manipulator, angle - turned)
            is_at_stop = not problem and abs(turned + by_hand) < abs(angle)
        manipulator.set_gap(plan.gap)
        manipulator.slide(backed_off(manipulator.pose, STANDOFF_M), tol=0.015)
        if is_loose:
            raise CannotError("That is a loose object, and no knob.")
        before, grip = grip, _look_at_knob(manipulator, grip.mean(axis=0))
        turned += (more := _seen_rotation(before, grip, by_hand))
        if is_at_stop and abs(turned) < _TURNED_RAD:
            raise CannotError("It does not turn that way: it is already there, or it is no knob.")
        has_stopped = is_at_stop or (attempt and abs(by_hand) > _TURNED_RAD > abs(more))
        if has_stopped or abs(turned) > abs(angle) - _SHORT_RAD:
            return {"turned_rad": turned}
    raise CannotError(f"It turned only {abs(turned):.2f} rad. {problem}".strip())


def _look_at_knob(manipulator: Manipulator, place: Floats) -> Floats:
    """Look at a knob from above, and return the points of its top."""
    manipulator.look(place, from_above(manipulator, place), _VIEW_DISTANCE_M)
    return _knob_top(manipulator.sight.scene.points, place)


def _seen_rotation(before: Floats, after: Floats, by_hand: float) -> float:
    """Return how far a knob's ridge has turned, since fingers slip. A round knob shows nothing."""
    headings = []
    for points in (before, after):
        _, spreads, axes = np.linalg.svd(
            points[:, :2] - points[:, :2].mean(axis=0), full_matrices=False
        )
        if spreads[0] < _RIDGE_RATIO * spreads[1]:
            return by_hand
        headings.append(math.atan2(axes[0, 1], axes[0, 0]))
    expected = 0.8 * by_hand
    return expected + math.remainder(headings[1] - headings[0] - expected, math.pi)


def _plan_knob_grasp(manipulator: Manipulator, grip: Floats, angle: float) -> GraspPlan:
    """Choose a grasp of a knob's top that leaves the wrist room to turn it."""
    planner = manipulator.planner()
    middle = (grip.min(axis=0) + grip.max(axis=0)) / 2
    outward = math.atan2(*(middle - manipulator.arm.spec.base_position)[1::-1])
    turn = math.copysign(min(abs(angle), ON_RAD), angle) * UP

    def turning_cost(grasp: Grasp) -> float:
        turns = (
            pose_of(middle, rotation_about(share * turn)) @ pose_of(-middle)
            for share in np.linspace(0, 1, 7)
        )
        closed = replace(planner, gap=grasp.width)
        stroke = closed.along(
            np.array([at @ grasp.pose for at in turns]), closed.at(grasp.pose).end_joints, 8
        )
        is_finger = np.array([bool(hull.finger) for hull in closed.hulls])
        return float(
            3
            * (
                (stroke.shortfalls > 0.01) | (stroke.clearances[:, ~is_finger].min(axis=1) < 0)
            ).mean()
        )

    leaning = tilted(
        [outward + turn for turn in np.linspace(-math.pi, math.pi, 16, endpoint=False)], [0.4]
    )
    for rotations in (straight_down(), leaning):
        grasps = propose_grasps(
            grip, rotations, manipulator.model, manipulator.max_gap, middle, _OFF_CENTRE_COST
        )
        if plan := plan_grasp(grasps, planner, manipulator.max_gap, turning_cost):
            return plan
    raise CannotError("No grasp of a knob there is both within reach and clear of its neighbours.")


def _knob_top(points: Floats, place: Floats) -> Floats:
    """Return the points of the top of the knob that stands at a place."""
    offsets = points - place
    reach = np.linalg.norm(offsets[:, :2], axis=1)
    kept = (
        (reach < 2 * _KNOB_RADIUS_M)
        & (offsets[:, 2] > -_GRIP_HEIGHT_M)
        & (offsets[:, 2] < _KNOB_HEIGHT_M)
    )
    points, reach = points[kept], reach[kept]
    if len(points):
        labels = cluster_labels(points, 0.006)
        own = labels == labels[np.linalg.norm(points - place, axis=1).argmin()]
        peak = points[own & (reach < _KNOB_RADIUS_M)]
        peak = peak[peak[:, 2].argmax()] if len(peak) else place
        upper = points[own & (abs(points[:, 2] - peak[2]) < _GRIP_HEIGHT_M)]
        labels = cluster_labels(upper, 0.006)
        if len(upper):
            top = upper[labels == labels[np.linalg.norm(upper - peak, axis=1).argmin()]]
            is_whole = peak[2] < place[2] + _KNOB_HEIGHT_M - 0.005
            if is_whole and np.ptp(top[:, :2], axis=0).max() < _MAX_LENGTH_M:
                return np.asarray(top)
    raise CannotError("No knob that faces up is at that pixel.")


def _is_loose(manipulator: Manipulator, grip: Floats) -> bool:
    """Lift what is held a little, see whether its top came too, and put it back."""
    start = manipulator.pose
    manipulator.tug(_TEST_LIFT_M)
    seen = np.concatenate([view.points.reshape(-1, 3) for view in manipulator.sight.views()])
    over = seen[(abs(seen - grip.mean(axis=0)) < _KNOB_RADIUS_M).all(axis=1)]
    over = over[np.isfinite(cKDTree(grip[:, :2]).query(over[:, :2], distance_upper_bound=0.004)[0])]
    is_loose = (over[:, 2] > grip[:, 2].max() + _TEST_LIFT_M / 2).sum() > 3
    manipulator.slide(start, tol=0.002, lead=0.015, until_contact=is_loose)
    return bool(is_loose)


def _twist(manipulator: Manipulator, angle: float) -> tuple[float, str]:
    """Turn what is held about the vertical, while the hand's position gives way to its axis.

    Returns:
        The radians turned, and what stopped it if that was neither the angle nor the knob's stop.
    """
    start, angles, gap = manipulator.pose, [0.0], manipulator.gap
    for _ in range(_MAX_STEPS):
        before = manipulator.pose
        # A stiff knob pries the fingers apart and lags behind them, so the hand waits for it.
        pried = (manipulator.gap - gap) / _PRIED_M
        lead = math.copysign(_LEAD_RAD, angle) * max(1 - pried, -0.3)
        goal = rotation_about((angles[-1] + lead) * UP) @ start[:3, :3]
        manipulator.step_toward((start - before)[:3, 3] * [0.3, 0.3, 1], goal)
        angles.append(angles[-1] + rotation_vector(manipulator.pose[:3, :3] @ before[:3, :3].T)[2])
        if abs(angles[-1]) >= abs(angle):
            return angles[-1], ""
        if not manipulator.is_holding:
            return angles[-1], "It slipped out of the fingers."
        recent = angles[-1 - _STILL_STEPS :]
        if len(recent) > _STILL_STEPS and np.ptp(recent) < _STILL_RAD:
            break
    turn = rotation_about(math.copysign(_LEAD_RAD / 2, angle) * UP)
    further = pose_of(manipulator.pose[:3, 3], turn @ manipulator.pose[:3, :3])
    return angles[-1], "" if manipulator.is_free_to(further) else manipulator.stall(further)
