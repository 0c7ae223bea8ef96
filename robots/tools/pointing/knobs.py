"""Turn a knob that faces up."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import rotation_vector
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M
from rpent_nb.robots.planning.grasp_proposals import Grasp, propose_grasps, straight_down, tilted
from rpent_nb.robots.planning.grasp_selection import STANDOFF_M, GraspPlan, plan_grasp
from rpent_nb.robots.planning.motion_planner import MotionPlanner
from rpent_nb.robots.planning.poses import UP, heading_of, pose_of, rotation_about
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above
from rpent_nb.robots.tools.pointing.manipulator import CLOSED_ON_NOTHING, Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

ON_RAD = 1.3
"""How far `turn_on` turns, anticlockwise from above, as on a gas stove."""
OFF_RAD = -2.6
"""The most that `turn_off` turns. It ends at the knob's stop."""

_ATTEMPTS = 3  # How many times the knob is grasped.
_VIEW_DISTANCE_M = 0.22  # From the wrist camera to the knob.
_SHORT_RAD = 0.55  # A knob lags behind the fingers by up to this.
_TURNED_RAD = 0.15  # A knob that rotates less has not turned.

_KNOB_RADIUS_M = 0.06  # The knob's highest point is within this of the pixel, seen from above.
_KNOB_HEIGHT_M = 0.07  # It is at most this far above the pixel.
_CUT_OFF_M = 0.005  # What comes this close to that height is part of something taller.
_GRIP_HEIGHT_M = 0.03  # The top part of a knob, which the fingers take.
_MAX_LENGTH_M = 0.13  # A longer top is no knob's.
_LINK_M = 0.006  # Points in neighbouring cubes of this side belong together.
_RIDGE_RATIO = 1.7  # A top that is this many times as long as it is wide has a direction.
_FOLLOWED_SHARE = 0.8  # The share of the hand's rotation that a knob is expected to follow.

_OFF_CENTRE_COST_PER_M = 60.0  # What a grasp pays for its distance from the knob's middle.
_BLOCKED_STROKE_COST = 3  # What it pays if the arm can make no part of the rotation.
_STROKE_POSES = 7  # How many poses of that rotation are checked.
_STROKE_ITERATIONS = 8  # Of the inverse kinematics, for each of them.
_MAX_SHORTFALL_M = 0.01  # A pose that the arm misses by more is out of reach.
_LEANING_HEADINGS = 16  # How many tilted grasps are tried, if no upright one will do.
_LEANING_TILT_RAD = 0.4  # Their tilt.
_STANDOFF_TOL_M = 0.005  # How close to the start of the approach counts as there.
_GRASP_TOL_M = 0.003  # How close to the grasp counts as there.

_TEST_LIFT_M = 0.005  # What comes this far up with the hand is a loose object, and no knob.
_OVER_TOP_M = 0.004  # A point this close to the top, seen from above, is over it.
_MAX_RISEN_POINTS = 3  # More points than this above where the top was show that it rose.
_PUT_BACK_TOL_M = 0.002  # How close to the grasp the hand returns after that test.
_PUT_BACK_LEAD_M = 0.015  # The lead of that move, which limits its force.

_MAX_STEPS = 160  # For one twist.
_LEAD_RAD = 0.2  # How far ahead the hand aims as it twists, which sets its torque.
_PRIED_M = 0.02  # If the fingers are pried apart by this much, it does not aim ahead at all.
_MIN_LEAD_SHARE = -0.3  # Beyond that it turns back, by up to this share of the lead.
_POSITION_GAINS = (0.3, 0.3, 1)  # For x, y and z. Sideways, the hand gives way to the knob's axis.
_STILL_STEPS = 8  # A twist has stopped if it is still for this many steps.
_STILL_RAD = 0.012  # It is still if its angle varies by less.


def turn_knob(manipulator: Manipulator, pointed: Pointed, angle: float) -> dict[str, float]:
    """Turn the knob at a pixel by an angle or to its stop, and return how far it turned.

    Raises:
        CannotError: If there is no knob, or it did not turn.
    """
    manipulator.require_empty_fingers()
    if pointed.position[2] < manipulator.arm.spec.ground_z + ABOVE_SURFACE_M:
        raise CannotError("That pixel shows the table or floor, and no knob.")
    turned, problem = 0.0, ""
    top = _look_at_knob(manipulator, pointed.position)
    for attempt in range(_ATTEMPTS):
        plan = _plan_knob_grasp(manipulator, top, angle - turned)
        manipulator.travel(plan.path, tol=_STANDOFF_TOL_M, gap=plan.gap)
        manipulator.slide(plan.grasp.pose, tol=_GRASP_TOL_M)
        manipulator.fingers.squeeze()
        if attempt == 0 and manipulator.is_holding and _is_loose(manipulator, top):
            _let_go(manipulator, plan)
            raise CannotError("That is a loose object, and no knob.")
        by_hand, problem, is_at_stop = 0.0, CLOSED_ON_NOTHING, False
        if manipulator.is_holding:
            by_hand, problem = _twist(manipulator, angle - turned)
            is_at_stop = not problem and abs(turned + by_hand) < abs(angle)
        _let_go(manipulator, plan)

        top_before, top = top, _look_at_knob(manipulator, top.mean(axis=0))
        by_knob = _seen_rotation(top_before, top, by_hand)
        turned += by_knob
        if is_at_stop and abs(turned) < _TURNED_RAD:
            raise CannotError("It does not turn that way: it is already there, or it is no knob.")
        # Fingers that slip around a knob on a retry also show that it is at its stop.
        only_slipped = attempt > 0 and abs(by_hand) > _TURNED_RAD > abs(by_knob)
        if is_at_stop or only_slipped or abs(turned) > abs(angle) - _SHORT_RAD:
            return {"turned_rad": turned}
    raise CannotError(f"It turned only {abs(turned):.2f} rad. {problem}".strip())


def _let_go(manipulator: Manipulator, plan: GraspPlan) -> None:
    manipulator.fingers.set_gap(plan.gap)
    manipulator.back_off(STANDOFF_M)


def _look_at_knob(manipulator: Manipulator, place: Floats) -> Floats:
    """Look at a knob from above, and return the points of its top."""
    manipulator.look(place, from_above(manipulator, place), _VIEW_DISTANCE_M)
    return _knob_top(manipulator.sight.scene.points, place)


def _seen_rotation(before: Floats, after: Floats, by_hand: float) -> float:
    """Return how far a knob's ridge has turned between two views of its top, in radians.

    Fingers slip, so the hand's own rotation, `by_hand`, is returned only for a round knob.
    """
    headings = []
    for points in (before, after):
        centred = points[:, :2] - points[:, :2].mean(axis=0)
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        if spreads[0] < _RIDGE_RATIO * spreads[1]:
            return by_hand
        headings.append(heading_of(axes[0]))
    # A ridge looks the same after half a revolution, so take the angle nearest to the expected one.
    expected = _FOLLOWED_SHARE * by_hand
    return expected + math.remainder(headings[1] - headings[0] - expected, math.pi)


def _plan_knob_grasp(manipulator: Manipulator, top: Floats, angle: float) -> GraspPlan:
    """Choose a grasp of a knob's top that leaves the wrist room to turn it."""
    planner, max_gap = manipulator.planner(), manipulator.fingers.max_gap
    middle = (top.min(axis=0) + top.max(axis=0)) / 2
    rotation = math.copysign(min(abs(angle), ON_RAD), angle) * UP

    def turning_cost(grasp: Grasp) -> float:
        return _BLOCKED_STROKE_COST * _blocked_share(planner, grasp, middle, rotation)

    outward = heading_of(middle - manipulator.arm.spec.base_position)
    yaws = np.linspace(-math.pi, math.pi, _LEANING_HEADINGS, endpoint=False)
    leaning = tilted([outward + yaw for yaw in yaws], [_LEANING_TILT_RAD])
    for rotations in (straight_down(), leaning):
        grasps = propose_grasps(
            top, rotations, manipulator.model, max_gap, middle, _OFF_CENTRE_COST_PER_M
        )
        if plan := plan_grasp(grasps, planner, max_gap, turning_cost):
            return plan
    raise CannotError("No grasp of a knob there is both within reach and clear of its neighbours.")


def _blocked_share(planner: MotionPlanner, grasp: Grasp, centre: Floats, rotation: Floats) -> float:
    """Return the share of a grasp's rotation about a point that is out of reach or collides."""
    poses = [
        pose_of(centre, rotation_about(share * rotation)) @ pose_of(-centre) @ grasp.pose
        for share in np.linspace(0, 1, _STROKE_POSES)
    ]
    closed = replace(planner, gap=grasp.width)
    stroke = closed.along(np.array(poses), closed.at(grasp.pose).end_joints, _STROKE_ITERATIONS)
    is_finger = np.array([bool(hull.finger) for hull in closed.hulls])
    collides = stroke.clearances[:, ~is_finger].min(axis=1) < 0
    return float(((stroke.shortfalls > _MAX_SHORTFALL_M) | collides).mean())


def _knob_top(points: Floats, place: Floats) -> Floats:
    """Return the points of the top of the knob that stands at a place."""
    no_knob = CannotError("No knob that faces up is at that pixel.")
    offsets = points - place
    radii, heights = np.linalg.norm(offsets[:, :2], axis=1), offsets[:, 2]
    is_near = (
        (radii < 2 * _KNOB_RADIUS_M) & (heights > -_GRIP_HEIGHT_M) & (heights < _KNOB_HEIGHT_M)
    )
    points, radii = points[is_near], radii[is_near]
    if not len(points):
        raise no_knob
    is_own = _in_cluster_at(points, place)
    central = points[is_own & (radii < _KNOB_RADIUS_M)]
    peak = central[central[:, 2].argmax()] if len(central) else place
    upper = points[is_own & (abs(points[:, 2] - peak[2]) < _GRIP_HEIGHT_M)]
    if not len(upper):
        raise no_knob
    top = upper[_in_cluster_at(upper, peak)]
    is_whole = peak[2] < place[2] + _KNOB_HEIGHT_M - _CUT_OFF_M
    if not is_whole or np.ptp(top[:, :2], axis=0).max() >= _MAX_LENGTH_M:
        raise no_knob
    return np.asarray(top)


def _in_cluster_at(points: Floats, place: Floats) -> NDArray[np.bool_]:
    """Return which points are connected to the one that is nearest to a place."""
    labels = cluster_labels(points, _LINK_M)
    return labels == labels[np.linalg.norm(points - place, axis=1).argmin()]


def _is_loose(manipulator: Manipulator, top: Floats) -> bool:
    """Lift what is held a little, see whether its top came too, and put it back."""
    start = manipulator.pose
    manipulator.tug(_TEST_LIFT_M)
    seen = np.concatenate([view.points.reshape(-1, 3) for view in manipulator.sight.views()])
    near = seen[(abs(seen - top.mean(axis=0)) < _KNOB_RADIUS_M).all(axis=1)]
    gaps = cKDTree(top[:, :2]).query(near[:, :2], distance_upper_bound=_OVER_TOP_M)[0]
    has_risen = near[np.isfinite(gaps), 2] > top[:, 2].max() + _TEST_LIFT_M / 2
    is_loose = bool(has_risen.sum() > _MAX_RISEN_POINTS)
    manipulator.slide(start, tol=_PUT_BACK_TOL_M, lead=_PUT_BACK_LEAD_M, until_contact=is_loose)
    return is_loose


def _twist(manipulator: Manipulator, angle: float) -> tuple[float, str]:
    """Turn what is held about the vertical, while the hand's position gives way to its axis.

    Returns:
        The radians turned, and what stopped it if that was neither the angle nor the knob's stop.
    """
    start, angles, gap = manipulator.pose, [0.0], manipulator.fingers.gap
    for _ in range(_MAX_STEPS):
        before = manipulator.pose
        # A stiff knob pries the fingers apart and lags behind them, so the hand waits for it.
        pried = (manipulator.fingers.gap - gap) / _PRIED_M
        lead = math.copysign(_LEAD_RAD, angle) * max(1 - pried, _MIN_LEAD_SHARE)
        goal = rotation_about((angles[-1] + lead) * UP) @ start[:3, :3]
        manipulator.step_toward((start - before)[:3, 3] * _POSITION_GAINS, goal)
        angles.append(angles[-1] + rotation_vector(manipulator.pose[:3, :3] @ before[:3, :3].T)[2])
        if abs(angles[-1]) >= abs(angle):
            return angles[-1], ""
        if not manipulator.is_holding:
            return angles[-1], "It slipped out of the fingers."
        recent = angles[-1 - _STILL_STEPS :]
        if len(recent) > _STILL_STEPS and np.ptp(recent) < _STILL_RAD:
            break
    onward = rotation_about(math.copysign(_LEAD_RAD / 2, angle) * UP)
    further = pose_of(manipulator.pose[:3, 3], onward @ manipulator.pose[:3, :3])
    return angles[-1], manipulator.obstruction(further)
