"""Put the held object down: look at the place, fit the object to it, set it down, and withdraw."""

import math
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import Path
from rpent_nb.robots.planning.placement import (
    CARRY_HEIGHT_M,
    RELEASE_GAP_M,
    Placement,
    plan_placement,
)
from rpent_nb.robots.planning.poses import UP, backed_off, level, shifted, transformed, unit
from rpent_nb.robots.planning.receptacles import Receptacle, find_receptacle
from rpent_nb.robots.planning.regrasp import RegraspPlanner
from rpent_nb.robots.planning.resting_poses import RestingPose, resting_poses
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.picking import take

_ATTEMPTS = 3
_VIEW_DISTANCE_M = 0.27
_BELOW_SURFACE_M = 0.03  # A place that is this far below the table is beyond its edge.
_PRESS_M = 0.008  # The hand aims this far below where the object should touch.
_STUCK_M = 0.02  # An object that stops this far short of its place has caught on something.
_SETTLING_STEPS = 4
_WITHDRAW_M = 0.07


def put_down(manipulator: Manipulator, place: Floats, normal: Floats, *, exact: bool) -> None:
    """Put the held object at a place.

    Args:
        manipulator: The arm.
        place: A point of the surface that was pointed at. Shape (3,).
        normal: That surface's unit normal. Shape (3,).
        exact: Whether the place was given as coordinates, which may be above a surface.

    Raises:
        CannotError: If nothing is held, or the object can't be put there.
    """
    if not manipulator.is_holding:
        raise CannotError("The fingers hold nothing. Pick something up first.")
    sight = manipulator.sight
    sight.track_held()
    if place[2] < sight.scene.surface_z - _BELOW_SURFACE_M:
        raise CannotError("That place is below the table's edge. Choose one on the table.")
    place = np.append(place[:2], max(place[2], sight.scene.surface_z))
    receptacle = find_receptacle(sight.scene, place, normal)
    directions = from_above(manipulator, place)
    if receptacle.kind == "recess":
        directions = from_the_front(receptacle.entrance)
    centre = transformed(receptacle.map.frame, np.append(receptacle.aim(0.075), receptacle.rim))
    if manipulator.look(centre, directions, _VIEW_DISTANCE_M) is not None:
        receptacle = find_receptacle(sight.scene, place, normal)

    problem, has_regrasped = "", False
    for _ in range(_ATTEMPTS):
        held = _tracked(manipulator)
        poses = resting_poses(held.points, receptacle, side_of(held))
        if not poses:
            raise CannotError(_no_room(held, receptacle))
        plan = plan_placement(poses, receptacle, held, manipulator.planner())
        if plan is None and not has_regrasped:
            has_regrasped = True
            _regrasp(manipulator, held, poses, receptacle)
        elif plan is None:
            raise CannotError("Even after a new grasp, the hand can't bring it there.")
        elif not (problem := _set_down(manipulator, *plan, receptacle)):
            return
    raise CannotError(problem)


def side_of(held: HeldObject) -> Floats:
    """Return the level direction, in a held object's frame, along which the fingers close."""
    closing, across = held.pose[1, :3], held.pose[0, :3]
    return level(closing if abs(closing[2]) < 0.7 else across)


def _tracked(manipulator: Manipulator) -> HeldObject:
    if not manipulator.is_holding:
        raise CannotError("It fell on the way. Look for it, and pick it up again.")
    manipulator.sight.track_held()
    assert manipulator.sight.held is not None
    return manipulator.sight.held


def _no_room(held: HeldObject, receptacle: Receptacle) -> str:
    size = " by ".join(f"{side:.2f}" for side in np.ptp(held.points, axis=0))
    return f"There is no room for the object, which measures {size} m. It is still held."


def _set_down(
    manipulator: Manipulator, placement: Placement, path: Path, receptacle: Receptacle
) -> str:
    """Carry the object in, let go and withdraw. Return what went wrong, or empty text."""
    manipulator.travel(path, tol=0.004)
    if not manipulator.is_holding:
        raise CannotError("It fell on the way. Look for it, and pick it up again.")
    release, down = placement.release, -receptacle.map.frame[:3, 2]
    remaining = 0.0
    if receptacle.kind == "recess":
        remaining = manipulator.slide(shifted(release, CARRY_HEIGHT_M * UP), tol=0.005)
    if remaining < _STUCK_M:
        press = 0.0 if placement.drop else _PRESS_M
        manipulator.slide(shifted(release, press * down), tol=0.003, lead=0.02, until_contact=True)
        remaining = math.dist(manipulator.pose[:3, 3], release[:3, 3])
    if remaining > _STUCK_M and manipulator.is_holding:
        problem = f"It caught on the way in, and is still held. {manipulator.stall(release)}"
        manipulator.slide(placement.entry, tol=0.01)
        manipulator.sight.observe()
        return problem
    _let_go(manipulator, placement)
    return ""


def _let_go(manipulator: Manipulator, placement: Placement) -> None:
    """Open the fingers as far as there is room for, and withdraw without touching the object."""
    gap = manipulator.gap
    planner = replace(manipulator.planner(), held=None)
    for spare in (2 * RELEASE_GAP_M, RELEASE_GAP_M):
        if replace(planner, gap=gap + spare).gripper_clearance(manipulator.pose[None])[0] > 0.003:
            break
    manipulator.set_gap(min(gap + spare, manipulator.max_gap))
    manipulator.sight.let_go()
    manipulator.wait(_SETTLING_STEPS)
    start = manipulator.pose
    way_in = (placement.entry - placement.release)[:3, 3]
    goals = [backed_off(start, _WITHDRAW_M), shifted(start, _WITHDRAW_M * unit(way_in))]
    manipulator.withdraw(goals)


def _regrasp(
    manipulator: Manipulator, held: HeldObject, poses: list[RestingPose], receptacle: Receptacle
) -> None:
    """Set the object on the table, and take it again in a way that lets it reach the receptacle."""
    regrasps = RegraspPlanner(manipulator.planner(), receptacle, manipulator.max_gap)
    found = regrasps.stopover(held, poses, manipulator.sight.scene)
    if found is None:
        raise CannotError(
            "The object would fit there, but with no grasp can the hand bring it in: the place is "
            "too tight or out of reach. It is still held."
        )
    placement, path, table = found
    if problem := _set_down(manipulator, placement, path, table):
        raise CannotError(problem)
    surface = transformed(placement.release @ held.pose, held.points)
    manipulator.sight.observe()
    take(manipulator, surface, regrasps.grasp_cost)
