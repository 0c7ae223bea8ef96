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
from rpent_nb.robots.planning.poses import UP, backed_off, level, pose_of, shifted, unit
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.sight import Pointed

_ATTEMPTS = 3
_VIEW_DISTANCE_M = 0.22
_FAILED_GRASP_M = 0.025  # A grasp this close to one that failed counts as the same.
_ACCEPTED_EXCESS = 0.6  # If clutter or reach add more to a grasp's cost, tilted ones are tried too.
_SHALLOW_M = 0.012  # The fingers are pressed down on an object that reaches in less far.
_PRESS_M = 0.012
_UNDER_RADIUS_M = 0.045
_SEARCH_DISTANCE_M = 0.36
_MAX_ROLL_M = 0.2  # How far from under the hand a fallen object is looked for.
_SURROUNDINGS_M = 0.2
_ON_TABLE_M = 0.001
_REPEAT_COST = 2.0
_TUG_M = 0.01
_FIXED_N = 22.0  # What resists with more than this is not a loose object.
_MOVED_SHARE = 0.05
_LIFT_M = 0.07
_SHORT_OF_GRASP_M = 0.012

GraspCost = Callable[[Grasp, Solid], float]
"""Judges a grasp of an object by what is to follow it. Infinity rules it out."""


def pick_up(manipulator: Manipulator, pointed: Pointed) -> None:
    """Pick up the object that a pixel shows.

    Raises:
        CannotError: If there is no such object, or it can't be picked up.
    """
    if manipulator.is_holding:
        raise CannotError("The fingers already hold something. Put that down first.")
    if pointed.position[2] < manipulator.arm.spec.surface_z + _ON_TABLE_M:
        raise CannotError(
            "That pixel shows the table, the floor or the background. Choose one well inside the object."
        )
    surface = object_at(pointed.view, pointed.position)
    if surface is None:  # From afar, an object may not stand out from the drawer that it is in.
        manipulator.look(
            pointed.position, from_above(manipulator, pointed.position), _VIEW_DISTANCE_M
        )
        surface = loose_thing_at(
            manipulator.sight.scene.near(pointed.position, _SURROUNDINGS_M), pointed.position
        )
    if surface is None:
        raise CannotError(
            "That pixel shows the background, or something too wide to grasp, such as furniture."
        )
    if manipulator.sight.scene.seen_empty(surface, latest=2).mean() > 0.5:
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
    has_moved = manipulator.sight.scene.seen_empty(first_surface, latest=2).mean() > _MOVED_SHARE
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
    fallen = [
        points
        for view in sight.observe()
        for points in objects_in(view)
        if math.dist(points[:, :2].mean(axis=0), place[:2]) < _MAX_ROLL_M
        and np.linalg.norm(np.ptp(points, axis=0)) < 1.12 * size
        and np.isinf(before.query(points, distance_upper_bound=0.006)[0]).mean() > 0.5
    ]
    if not fallen:
        raise CannotError("It fell on the way. Look for it, and pick it up again.")
    take(manipulator, max(fallen, key=len))


def _look_again(manipulator: Manipulator, surface: Floats, *, is_guess: bool) -> Floats:
    """Look at an object from the wrist, and return all the points that it is now known by."""
    top = np.array([*(surface.min(axis=0) + surface.max(axis=0))[:2] / 2, surface[:, 2].max()])
    distance = max(_VIEW_DISTANCE_M, 1.1 * np.ptp(surface[:, :2], axis=0).max())
    view = manipulator.look(top, from_above(manipulator, top), distance)
    if view is None:
        return surface
    if is_guess:
        parts = [same_object(seen, surface) for seen in manipulator.sight.views()]
    else:
        parts = [
            same_object(view, surface),
            surface[~manipulator.sight.scene.seen_empty(surface, latest=2)],
        ]
    surface = thinned(np.concatenate(parts), 0.003)
    if len(surface) < 10:
        raise CannotError("The object is no longer there. Point at it in a new image.")
    return with_loose_ends(surface, manipulator.sight.scene.points)


def _choose_grasp(
    manipulator: Manipulator,
    solid: Solid,
    failed: Sequence[Floats],
    wanted: Sequence[Floats],
    cost: GraspCost | None,
) -> GraspPlan:
    planner = manipulator.planner(np.concatenate([manipulator.sight.scene.points, solid.points]))

    def extra_cost(grasp: Grasp) -> float:
        repeats = sum(
            math.dist(grasp.pose[:3, 3], pose[:3, 3]) < _FAILED_GRASP_M for pose in failed
        )
        return _REPEAT_COST * repeats + (cost(grasp, solid) if cost else 0.0)

    proposed, best = False, None
    for rotations in [wanted] if wanted else [straight_down(), all_around()]:
        grasps = grasps_of(solid, rotations, manipulator.model, manipulator.max_gap)
        proposed |= bool(grasps)
        plan = plan_grasp(grasps, planner, manipulator.max_gap, extra_cost)
        if plan and (best is None or plan.grasp.cost < best.grasp.cost):
            best = plan
        if best and best.grasp.cost < grasps[0].cost + _ACCEPTED_EXCESS:
            break
    if best:
        return best
    if not proposed:
        raise CannotError(
            f"It is too wide to grasp: no part of it fits between fingers that open "
            f"{manipulator.max_gap:.3f} m."
        )
    raise CannotError(
        "No grasp of it is both within reach and clear of its neighbours. Move a neighbour, or "
        "open what it is in."
    )


def _grasp_and_lift(manipulator: Manipulator, solid: Solid, plan: GraspPlan) -> str:
    """Carry out a grasp, and lift. Return what went wrong, or empty text."""
    manipulator.travel(plan.path, tol=0.005, gap=plan.gap)
    if manipulator.slide(plan.grasp.pose, tol=0.002) > _SHORT_OF_GRASP_M:
        return f"The hand stopped short of the object. {manipulator.stall(plan.grasp.pose)}"
    is_shallow = solid.top - manipulator.pose[2, 3] + manipulator.model.fingertip_z < _SHALLOW_M
    if is_shallow:
        manipulator.slide(
            backed_off(plan.grasp.pose, -_PRESS_M), tol=0.001, lead=0.012, until_contact=True
        )
    hand = manipulator.pose
    manipulator.squeeze(press=_PRESS_M if is_shallow else 0.0)
    if not manipulator.is_holding:
        return "The fingers closed on nothing."
    if manipulator.tug(_TUG_M) > _FIXED_N and manipulator.resistance(UP) > _FIXED_N / 2:
        _let_go(manipulator, plan)
        raise CannotError("It does not come when the hand pulls up: it is fixed in place.")
    held = HeldObject(solid.shell(), np.linalg.inv(hand) @ pose_of(solid.base))
    manipulator.sight.take_hold(held, hand)
    remaining = manipulator.withdraw(_lift_goals(manipulator), tol=0.012)
    manipulator.squeeze()  # Fingers that have lost their hold take a moment to meet.
    if not manipulator.is_holding:
        return "It slipped out as the hand rose."
    if remaining > _LIFT_M * 0.8:
        return "The hand could not lift it. " + manipulator.stall(_lift_goals(manipulator)[0])
    manipulator.sight.track_held(grow=True)
    _trim_underside(manipulator, solid)
    return ""


def _let_go(manipulator: Manipulator, plan: GraspPlan) -> None:
    manipulator.sight.held = None
    manipulator.set_gap(plan.gap)
    manipulator.slide(backed_off(manipulator.pose, STANDOFF_M), tol=0.015)
    manipulator.sight.observe()


def _trim_underside(manipulator: Manipulator, solid: Solid) -> None:
    """Cut off what was filled in under an object but has stayed behind, such as a box it was on."""
    sight = manipulator.sight
    sight.observe()
    offsets = sight.scene.points - solid.base
    is_under = np.linalg.norm(offsets[:, :2], axis=1) < _UNDER_RADIUS_M
    heights = offsets[
        is_under & (offsets[:, 2] < solid.surface[:, 2].min() - solid.base[2] + 0.002), 2
    ]
    if (
        sight.held is not None
        and len(heights) > 10
        and (rise := np.percentile(heights, 95)) > 0.005
    ):
        sight.held = sight.held.cut_at(rise)


def _lift_goals(manipulator: Manipulator) -> list[Floats]:
    """Return poses to lift to: straight up, or else up and out from under something."""
    start = manipulator.pose
    inward = level(manipulator.arm.spec.base_position - start[:3, 3])
    offsets = [UP, unit(UP + 0.5 * inward), unit(UP - start[:3, 2]), unit(0.2 * UP - start[:3, 2])]
    return [shifted(start, _LIFT_M * offset) for offset in offsets]
