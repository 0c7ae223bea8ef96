"""Put the held object down: look at the place, fit the object to it, set it down, and withdraw."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.model import Hull
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M, SceneMap
from rpent_nb.robots.planning.height_map import depth_inside
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import Path
from rpent_nb.robots.planning.placement import (
    RELEASE_GAP_M,
    Placement,
    plan_placement,
)
from rpent_nb.robots.planning.poses import (
    UP,
    backed_off,
    heading_of,
    level,
    pose_of,
    shifted,
    transformed,
    unit,
)
from rpent_nb.robots.planning.receptacles import Receptacle, find_receptacle
from rpent_nb.robots.planning.regrasp import RegraspPlanner
from rpent_nb.robots.planning.resting_poses import RestingPose, resting_poses, tipped_back
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.pointing.picking import recover, take
from rpent_nb.robots.tools.skills.geometry import orientation

_ATTEMPTS = 5
_VIEW_DISTANCE_M = 0.27
_BELOW_SURFACE_M = 0.03  # A place that is this far below the table is beyond its edge.
_MAX_UNSEEN = (
    0.04,
    0.15,
    0.25,
)  # For each look, the unseen share of a receptacle that calls for it.
_WALL_COS = 0.5
_INSIDE_WALL_M = 0.04
_MAX_REGRASPS = 2
_REACH_TILTS_RAD = (0.0, 0.6, 1.2, -0.6)
_NEAR_M = 0.06
_LOW_SIDE_M = 0.05  # The side of something stands for its top, if that is no further above.
_MIN_SUPPORT_M = 0.015  # The least radius of a surface to stand something on.
_SAME_PLACE_M = 0.006
_POOR_COST = 2.5  # If the present grasp adds more to a placement's cost, a new one is looked for.
_SEEN_GONE = 0.5
_PRESS_M = 0.008  # The hand aims this far below where the object should touch.
_STUCK_M = 0.02  # An object that stops this far short of its place has caught on something.
_PAST_RIM_M = 0.012
_SETTLING_STEPS = 4
_WITHDRAW_M = 0.07


def put_down(manipulator: Manipulator, place: Floats, normal: Floats | None) -> dict[str, Any]:
    """Put the held object at a place, and return where its base was let go.

    Args:
        manipulator: The arm.
        place: The place. Shape (3,).
        normal: The unit normal of the surface that it is on. With None, the place may be above a
            surface, and stands for the first one under it.

    Raises:
        CannotError: If nothing is held, or the object can't be put there.
    """
    if not manipulator.is_holding:
        raise CannotError("The fingers hold nothing. Pick something up first.")
    manipulator.sight.track_held()
    receptacle = _examine(manipulator, place, normal)
    problem, regrasps = "", 0
    for _ in range(_ATTEMPTS):
        held = _tracked(manipulator)
        _require_support(held, receptacle, manipulator.sight.scene)
        poses = resting_poses(held.points, receptacle, side_of(held))
        if not poses:
            size = " by ".join(f"{side:.2f}" for side in np.ptp(held.points, axis=0))
            raise CannotError(f"There is no room for the object, which measures {size} m.")
        plan = _plan(manipulator, held, poses, receptacle)
        # Every way into a recess is awkward, so any that is found will do.
        limit = math.inf if regrasps or receptacle.kind == "recess" else poses[0].cost + _POOR_COST
        is_poor = plan is not None and plan[0].cost > limit
        if (plan is None or is_poor) and regrasps < _MAX_REGRASPS:
            regrasps += 1
            if _regrasp(manipulator, held, poses, receptacle):
                continue
        if plan is None:
            raise CannotError(
                "The object would fit there, but with no grasp can the hand bring it in: the "
                "place is too tight or out of reach."
            )
        if not (problem := _set_down(manipulator, *plan, receptacle)):
            return {"placed_xyz": (plan[0].release @ held.pose)[:3, 3].tolist()}
    raise CannotError(problem)


def _plan(
    manipulator: Manipulator, held: HeldObject, poses: list[RestingPose], receptacle: Receptacle
) -> tuple[Placement, Path] | None:
    """Plan a placement with the present grasp: level, or else with the object tipped back."""
    planner = manipulator.planner()
    toward = receptacle.entrance
    if receptacle.kind != "recess":
        toward = level(planner.spec.base_position - receptacle.map.frame[:3, 3])
    return plan_placement(poses, receptacle, held, planner) or plan_placement(
        tipped_back(poses, held.points, toward), receptacle, held, planner
    )


def _require_support(held: HeldObject, receptacle: Receptacle, scene: SceneMap) -> None:
    """Refuse a surface that would not hold an object, or that is not where the pixel was."""
    if receptacle.kind != "surface":
        return
    place = receptacle.map.frame[:3, 3]
    around = place[:2] + _MIN_SUPPORT_M * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    if place[2] < scene.surface_z + ABOVE_SURFACE_M and not scene.seen_on_table(around).any():
        raise CannotError("No table was seen at that place: it may be beyond the table's edge.")
    if abs(receptacle.floor) > _LOW_SIDE_M:
        raise CannotError("That is a wall. Point at a level surface, or into a container.")
    if depth_inside(receptacle.area).max() < min(_MIN_SUPPORT_M, np.ptp(held.points[:, 0]) / 3):
        raise CannotError("That surface is too small to stand the object on.")


def _surface_under(scene: SceneMap, place: Floats) -> Floats:
    """Return the highest point of the scene that is under a place, or else that of the table."""
    offsets = scene.points - place
    is_under = (np.linalg.norm(offsets[:, :2], axis=1) < _SAME_PLACE_M) & (
        offsets[:, 2] < 2 * _SAME_PLACE_M
    )
    return np.append(place[:2], scene.points[is_under, 2].max(initial=scene.surface_z))


def _examine(manipulator: Manipulator, place: Floats, normal: Floats | None) -> Receptacle:
    """Return the receptacle at a place, having looked from the wrist at what had not been seen."""
    scene = manipulator.sight.scene
    if place[2] < scene.surface_z - _BELOW_SURFACE_M:
        raise CannotError("That place is below the table's edge. Choose one on the table.")
    place = np.append(place[:2], max(place[2], scene.surface_z))
    if not _is_in_reach(manipulator, place):
        raise CannotError("That place is out of the arm's reach.")

    def find() -> Receptacle:
        if normal is None:
            return find_receptacle(scene, _surface_under(scene, place), UP)
        return find_receptacle(scene, place, normal)

    receptacle = find()
    for max_unseen in _MAX_UNSEEN:
        spot = receptacle.blind_spot(max_unseen)
        # What seems to be a bare wall may be that of a container, whose other walls are unseen.
        if normal is not None and normal[2] < _WALL_COS and receptacle.kind == "surface":
            spot = place + _INSIDE_WALL_M * level(normal) if spot is None else (spot + place) / 2
        if (
            spot is None
            and max_unseen == _MAX_UNSEEN[0]
            and depth_inside(receptacle.area).max() < _NEAR_M / 2
        ):
            spot = place  # A small place may be part of a larger one that was poorly seen.
        if spot is None or not manipulator.is_holding:
            break
        directions = from_above(manipulator, spot)
        if receptacle.kind == "recess":
            directions = from_the_front(receptacle.entrance)
        if manipulator.look(spot, directions, _VIEW_DISTANCE_M) is None:
            break
        receptacle = find()
    return receptacle


def _is_in_reach(manipulator: Manipulator, place: Floats) -> bool:
    """Return whether the fingers can come near a place at any tilt, if nothing is in the way."""
    planner = manipulator.planner(np.empty((0, 3)))
    heading = heading_of(place - planner.spec.base_position)
    poses = (pose_of(place, orientation(heading, tilt)) for tilt in _REACH_TILTS_RAD)
    return min(planner.at(pose).shortfalls[0] for pose in poses) < _NEAR_M


def side_of(held: HeldObject) -> Floats:
    """Return the level direction, in a held object's frame, along which the fingers close."""
    closing, across = held.pose[1, :3], held.pose[0, :3]
    return level(closing if abs(closing[2]) < 0.7 else across)


def _tracked(manipulator: Manipulator) -> HeldObject:
    if not manipulator.is_holding:
        recover(manipulator)
    manipulator.sight.track_held()
    assert manipulator.sight.held is not None
    return manipulator.sight.held


def _set_down(
    manipulator: Manipulator, placement: Placement, path: Path, receptacle: Receptacle
) -> str:
    """Carry the object in, let go and withdraw. Return what went wrong, or empty text."""
    manipulator.travel(path, tol=0.004)
    if not manipulator.is_holding:
        return "It fell on the way."
    release, down = placement.release, -receptacle.map.frame[:3, 2]
    press = 0.0 if placement.drop else _PRESS_M
    if receptacle.kind == "recess" or not np.allclose(
        placement.way_in[1][:2, 3], release[:2, 3], atol=0.006
    ):
        manipulator.slide(placement.way_in[1], tol=0.005, until_contact=receptacle.kind != "recess")
    manipulator.slide(shifted(release, press * down), tol=0.003, lead=0.02, until_contact=True)
    if math.dist(manipulator.pose[:3, 3], release[:3, 3]) > _STUCK_M / 2:
        manipulator.ease_in(release)
    short = (manipulator.pose - release)[:3, 3]
    # An object that is past a container's rim will slide the rest of the way.
    is_past_rim = placement.above_rim + short[2] < -_PAST_RIM_M
    if math.hypot(*short) > _STUCK_M and not is_past_rim and manipulator.is_holding:
        problem = f"It caught on the way in. {manipulator.stall(release)}"
        manipulator.slide(placement.way_in[0], tol=0.01)
        manipulator.sight.observe()
        return problem
    left = _let_go(manipulator, placement) + placement.drop * down
    _require_still_there(manipulator, left, receptacle)
    return ""


def _require_still_there(manipulator: Manipulator, points: Floats, receptacle: Receptacle) -> None:
    """Check that an object that was let go on an open surface has not fallen off or rolled away."""
    if receptacle.kind != "surface" or not len(points):
        return
    scene = manipulator.sight.scene
    manipulator.sight.observe()
    above = scene.points[scene.points[:, 2] > points[:, 2].min() + _SAME_PLACE_M]
    is_gone = not (Hull.around("object", points).distances(above) < _NEAR_M / 2).any()
    if is_gone and scene.seen_empty(points, latest=2).mean() > _SEEN_GONE:
        raise CannotError("It did not stay there: it fell or rolled away. Look for it.")


def _let_go(manipulator: Manipulator, placement: Placement) -> Floats:
    """Open the fingers as far as there is room for, withdraw, and return the object's points."""
    gap = manipulator.gap
    planner = replace(manipulator.planner(), held=None)
    for spare in (2 * RELEASE_GAP_M, RELEASE_GAP_M):
        if replace(planner, gap=gap + spare).gripper_clearance(manipulator.pose[None])[0] > 0.003:
            break
    manipulator.set_gap(min(gap + spare, manipulator.max_gap))
    left = manipulator.sight.let_go()
    manipulator.wait(_SETTLING_STEPS)
    start = manipulator.pose
    way_in = (placement.way_in[0] - placement.release)[:3, 3]
    goals = [backed_off(start, _WITHDRAW_M), shifted(start, _WITHDRAW_M * unit(way_in))]
    manipulator.withdraw(goals, beside=left)
    return left


def _regrasp(
    manipulator: Manipulator, held: HeldObject, poses: list[RestingPose], receptacle: Receptacle
) -> bool:
    """Stand the object on the table and take it in a way that suits a receptacle, if there is one.

    Returns:
        Whether it did. If not, nothing has moved.
    """
    regrasps = RegraspPlanner(manipulator.planner(), receptacle, manipulator.max_gap)
    if (stopover := regrasps.stopover(held, poses, manipulator.sight.scene)) is None:
        return False
    if problem := _set_down(manipulator, stopover.placement, stopover.path, stopover.table):
        raise CannotError(problem)
    surface = transformed(stopover.placement.release @ held.pose, held.points)
    manipulator.sight.observe()
    try:
        take(manipulator, surface, stopover.rotations, regrasps.grasp_cost, is_guess=True)
    except CannotError as error:
        raise CannotError(
            f"It was stood on the table for a new grasp, and is still there. {error}"
        ) from None
    return True
