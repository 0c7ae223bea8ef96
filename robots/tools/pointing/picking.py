"""Pick up an object: look at it, choose a grasp, take it, and check that it came."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.object_points import (
    loose_thing_at,
    object_at,
    objects_in,
    same_object,
    with_loose_ends,
)
from rpent_nb.robots.perception.scene_map import thinned
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.grasp_proposals import (
    Grasp,
    all_around,
    grasps_of,
    straight_down,
)
from rpent_nb.robots.planning.grasp_selection import STANDOFF_M, GraspPlan, plan_grasp
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.poses import UP, backed_off, pose_of, shifted, unit
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above
from rpent_nb.robots.tools.pointing.manipulator import CLOSED_ON_NOTHING, Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

_ATTEMPTS = 3  # How many grasps are tried.
_ON_TABLE_M = 0.001  # A pixel that is no higher than this shows the table.
_SURROUNDINGS_M = 0.2  # The radius in which an object is told from the furniture around it.
_GONE_SHARE = 0.5  # An object has gone if the cameras see through more of its points.
_MOVED_SHARE = 0.05  # It has at least shifted if they see through more than this.

_VIEW_DISTANCE_M = 0.22  # From the wrist camera to the object's top.
_VIEW_DISTANCE_PER_WIDTH = 1.1  # A wide object is looked at from further away.
_SURFACE_SPACING_M = 0.003  # Between the points by which an object is known.
_MIN_SURFACE_POINTS = 10  # With fewer, the object is no longer there.

_FAILED_GRASP_M = 0.025  # A grasp this close to one that failed counts as the same.
_REPEAT_COST = 2.0  # What each such failure adds to a grasp's cost.
_ACCEPTED_EXCESS = 0.6  # If clutter or reach add more to a grasp's cost, tilted ones are tried too.

_STANDOFF_TOL_M = 0.005  # How close to the start of the approach counts as there.
_GRASP_TOL_M = 0.002  # How close to the grasp counts as there.
_SHORT_OF_GRASP_M = 0.012  # An approach that ends further from the grasp has failed.
_SHALLOW_M = 0.012  # The fingers are pressed down on an object that reaches in less far.
_PRESS_M = 0.012  # How far beyond the grasp they then aim.
_PRESS_LEAD_M = 0.012  # The lead of that move, which limits its force.
_PRESS_TOL_M = 0.001  # How close to its end counts as there.

_TUG_M = 0.01  # How far the hand rises to feel whether the object is loose.
_FIXED_N = 22.0  # What resists with more than this is not a loose object.
_LIFT_M = 0.07  # How far the object is lifted.
_LIFT_TOL_M = 0.012  # How close to that counts as there.
_FAILED_LIFT_SHARE = 0.8  # A lift has failed if more than this share of it remains.
_INWARD_LEAN = 0.5  # For a lift toward the base, its run for each unit of rise.
_LOW_LIFT_SLOPE = 0.2  # For a lift from under something, its rise for each unit of retreat.

_UNDER_RADIUS_M = 0.045  # What the object stood on is looked for this far around its middle.
_UNDER_MARGIN_M = 0.002  # That may reach this far above the object's lowest seen point.
_MIN_UNDER_POINTS = 10  # It must show more points than this.
_UNDER_TOP_PERCENTILE = 95  # Of those points' heights, the one that is taken for its top.
_MIN_TRIM_M = 0.005  # A thinner layer is not cut off the object.

_SEARCH_DISTANCE_M = 0.36  # From the wrist camera to the table, to look for a fallen object.
_MAX_ROLL_M = 0.2  # How far from under the hand it is looked for.
_MAX_SIZE_RATIO = 1.12  # How much larger it may look than what was held.
_SAME_POINT_M = 0.006  # A point this close to one from before the fall is not new.
_MIN_NEW_SHARE = 0.5  # More than this share of the fallen object's points are new.

GraspCost = Callable[[Grasp, Solid], float]
"""Judges a grasp of an object by what is to follow it. Infinity rules it out."""


def pick_up(manipulator: Manipulator, pointed: Pointed) -> None:
    """Pick up the object that a pixel shows.

    Raises:
        CannotError: If there is no such object, or it can't be picked up.
    """
    if manipulator.is_holding:
        raise CannotError("The fingers already hold something. Put that down first.")
    if pointed.position[2] < manipulator.arm.spec.ground_z + _ON_TABLE_M:
        raise CannotError(
            "That pixel shows the table, the floor or the background. Choose one well inside the "
            "object."
        )
    surface = object_at(pointed.view, pointed.position)
    if surface is None:  # From afar, an object may not stand out from the drawer that it is in.
        place = pointed.position
        manipulator.look(place, from_above(manipulator, place), _VIEW_DISTANCE_M)
        surface = loose_thing_at(manipulator.sight.scene.near(place, _SURROUNDINGS_M), place)
    if surface is None:
        raise CannotError(
            "That pixel shows the background, or something too wide to grasp, such as furniture."
        )
    if manipulator.sight.seen_gone(surface).mean() > _GONE_SHARE:
        raise CannotError("The object has moved since that image. Point at it in a new one.")
    take(manipulator, surface)


def take(
    manipulator: Manipulator,
    surface: Floats,
    rotations: Sequence[Floats] = (),
    cost: GraspCost | None = None,
    *,
    is_guess: bool = False,
) -> None:
    """Pick up an object, of which some points have been seen, and retry a miss.

    Args:
        manipulator: The arm.
        surface: Points of the object. Shape (n, 3).
        rotations: The gripper's orientations to choose from. By default, any.
        cost: Judges grasps.
        is_guess: Whether the points are only where it should be, and were not seen there.

    Raises:
        CannotError: If it can't be picked up.
    """
    failed: list[Floats] = []
    problem, first_surface = "", surface
    for _ in range(_ATTEMPTS):
        surface = _look_again(manipulator, surface, is_guess=is_guess or bool(failed))
        solid = Solid.complete(surface, manipulator.sight.scene)
        plan = _choose_grasp(manipulator, solid, failed, rotations, cost)
        if not (problem := _grasp_and_lift(manipulator, solid, plan)):
            return
        failed.append(plan.grasp.pose)
        _let_go(manipulator, plan)
    has_moved = manipulator.sight.seen_gone(first_surface).mean() > _MOVED_SHARE
    hint = "" if has_moved else " It has not moved, so it may be fixed in place."
    raise CannotError(f"{_ATTEMPTS} grasps failed. {problem}{hint}")


def recover(manipulator: Manipulator) -> None:
    """Find the object that has fallen from the fingers, and pick it up again.

    Raises:
        CannotError: If it can't be found, or picked up.
    """
    sight = manipulator.sight
    size = np.inf if sight.held is None else np.linalg.norm(np.ptp(sight.held.points, axis=0))
    sight.held = None
    position, points_before = manipulator.last_held
    before = cKDTree(points_before)
    place = np.append(position[:2], sight.scene.surface_z)
    manipulator.look(place, from_above(manipulator, place), _SEARCH_DISTANCE_M)

    def could_be_it(points: Floats) -> bool:
        is_near = math.dist(points[:, :2].mean(axis=0), place[:2]) < _MAX_ROLL_M
        is_small = np.linalg.norm(np.ptp(points, axis=0)) < _MAX_SIZE_RATIO * size
        if not (is_near and is_small):
            return False
        is_new = np.isinf(before.query(points, distance_upper_bound=_SAME_POINT_M)[0])
        return bool(is_new.mean() > _MIN_NEW_SHARE)

    seen = [points for view in sight.observe() for points in objects_in(view)]
    fallen = [points for points in seen if could_be_it(points)]
    if not fallen:
        raise CannotError("It fell on the way. Look for it, and pick it up again.")
    take(manipulator, max(fallen, key=len))


def _look_again(manipulator: Manipulator, surface: Floats, *, is_guess: bool) -> Floats:
    """Look at an object from the wrist, and return all the points that it is now known by."""
    top = np.array([*(surface.min(axis=0) + surface.max(axis=0))[:2] / 2, surface[:, 2].max()])
    width = np.ptp(surface[:, :2], axis=0).max()
    distance = max(_VIEW_DISTANCE_M, _VIEW_DISTANCE_PER_WIDTH * width)
    view = manipulator.look(top, from_above(manipulator, top), distance)
    if view is None:
        return surface
    if is_guess:
        parts = [same_object(seen, surface) for seen in manipulator.sight.views()]
    else:
        parts = [same_object(view, surface), surface[~manipulator.sight.seen_gone(surface)]]
    surface = thinned(np.concatenate(parts), _SURFACE_SPACING_M)
    if len(surface) < _MIN_SURFACE_POINTS:
        raise CannotError("The object is no longer there. Point at it in a new image.")
    return with_loose_ends(surface, manipulator.sight.scene.points)


def _choose_grasp(
    manipulator: Manipulator,
    solid: Solid,
    failed: Sequence[Floats],
    wanted: Sequence[Floats],
    cost: GraspCost | None,
) -> GraspPlan:
    """Plan the best grasp of an object, and avoid the poses of those that have `failed`."""
    planner = manipulator.planner(np.concatenate([manipulator.sight.scene.points, solid.points]))

    def extra_cost(grasp: Grasp) -> float:
        repeats = sum(
            math.dist(grasp.pose[:3, 3], pose[:3, 3]) < _FAILED_GRASP_M for pose in failed
        )
        return _REPEAT_COST * repeats + (cost(grasp, solid) if cost else 0.0)

    proposed, best = False, None
    rotation_sets = [wanted] if wanted else [straight_down(), all_around()]
    for rotations in rotation_sets:
        grasps = grasps_of(solid, rotations, manipulator.model, manipulator.fingers.max_gap)
        proposed |= bool(grasps)
        plan = plan_grasp(grasps, planner, manipulator.fingers.max_gap, extra_cost)
        if plan and (best is None or plan.grasp.cost < best.grasp.cost):
            best = plan
        if best and grasps and best.grasp.cost < grasps[0].cost + _ACCEPTED_EXCESS:
            break
    if best:
        return best
    if not proposed:
        raise CannotError(
            f"It is too wide to grasp: no part of it fits between fingers that open "
            f"{manipulator.fingers.max_gap:.3f} m."
        )
    raise CannotError(
        "No grasp of it is both within reach and clear of its neighbours. Move a neighbour, or "
        "open what it is in."
    )


def _grasp_and_lift(manipulator: Manipulator, solid: Solid, plan: GraspPlan) -> str:
    """Carry out a grasp, and lift. Return what went wrong, or empty text."""
    manipulator.travel(plan.path, tol=_STANDOFF_TOL_M, gap=plan.gap)
    if manipulator.slide(plan.grasp.pose, tol=_GRASP_TOL_M) > _SHORT_OF_GRASP_M:
        return f"The hand stopped short of the object. {manipulator.explain_stall(plan.grasp.pose)}"
    depth_in_fingers = solid.top - manipulator.pose[2, 3] + manipulator.model.fingertip_z
    press = 0.0
    if depth_in_fingers < _SHALLOW_M:
        press = _PRESS_M
        pressed = backed_off(plan.grasp.pose, -press)
        manipulator.slide(pressed, tol=_PRESS_TOL_M, lead=_PRESS_LEAD_M, until_contact=True)
    hand = manipulator.pose
    manipulator.fingers.squeeze(press)
    if not manipulator.is_holding:
        return CLOSED_ON_NOTHING
    if manipulator.tug(_TUG_M) > _FIXED_N and manipulator.resistance(UP) > _FIXED_N / 2:
        _let_go(manipulator, plan)
        raise CannotError("It does not come when the hand pulls up: it is fixed in place.")
    held = HeldObject(solid.shell(), np.linalg.inv(hand) @ pose_of(solid.base))
    manipulator.sight.take_hold(held, hand)
    return _lift(manipulator, solid)


def _lift(manipulator: Manipulator, solid: Solid) -> str:
    """Lift what was grasped, and measure it anew. Return what went wrong, or empty text."""
    remaining = manipulator.withdraw(_lift_goals(manipulator), tol=_LIFT_TOL_M)
    manipulator.fingers.squeeze()  # Fingers that have lost their hold take a moment to meet.
    if not manipulator.is_holding:
        return "It slipped out as the hand rose."
    if remaining > _LIFT_M * _FAILED_LIFT_SHARE:
        return "The hand could not lift it. " + manipulator.explain_stall(
            _lift_goals(manipulator)[0]
        )
    manipulator.sight.track_held(grow=True)
    _trim_underside(manipulator, solid)
    return ""


def _let_go(manipulator: Manipulator, plan: GraspPlan) -> None:
    """Give up a grasp: open the fingers, back off and look."""
    manipulator.sight.held = None
    manipulator.fingers.set_gap(plan.gap)
    manipulator.back_off(STANDOFF_M)
    manipulator.sight.observe()


def _trim_underside(manipulator: Manipulator, solid: Solid) -> None:
    """Cut off what was filled in under an object but has stayed behind, such as a box it was on."""
    sight = manipulator.sight
    sight.observe()
    offsets = sight.scene.points - solid.base
    is_under = np.linalg.norm(offsets[:, :2], axis=1) < _UNDER_RADIUS_M
    is_low = offsets[:, 2] < solid.surface[:, 2].min() - solid.base[2] + _UNDER_MARGIN_M
    heights = offsets[is_under & is_low, 2]
    if sight.held is None or len(heights) <= _MIN_UNDER_POINTS:
        return
    rise = np.percentile(heights, _UNDER_TOP_PERCENTILE)
    if rise > _MIN_TRIM_M:
        sight.held = sight.held.cut_at(rise)


def _lift_goals(manipulator: Manipulator) -> list[Floats]:
    """Return poses to lift to: straight up, or else up and out from under something."""
    start = manipulator.pose
    inward, along_fingers = manipulator.toward_base(start[:3, 3]), start[:3, 2]
    directions = [
        UP,
        unit(UP + _INWARD_LEAN * inward),
        unit(UP - along_fingers),
        unit(_LOW_LIFT_SLOPE * UP - along_fingers),
    ]
    return [shifted(start, _LIFT_M * direction) for direction in directions]
