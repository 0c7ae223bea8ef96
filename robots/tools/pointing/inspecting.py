"""Look at a place from the wrist, and say whether a pose can be reached."""

import math
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.poses import UP, level, pose_of, rotation_about, unit
from rpent_nb.robots.planning.receptacles import find_receptacle
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.skills.geometry import orientation

WALL_COS = 0.5
"""A surface is a wall if its unit normal has a smaller upward component."""

_VIEW_DISTANCE_M = 0.25  # From the wrist camera to the place, for `look_at`.
_HEADINGS = 12  # How many `check_reach` tries, if none is given.
_OUTWARD_LEAN = 0.6  # The run for each unit of drop, in a view that leans away from the base.
_INWARD_LEAN = 0.4  # The same, toward the base.
_SIDE_VIEWS = 8  # How many views from all around a level place are tried.
_SIDE_VIEW_SLOPE = 0.7  # Their drop for each unit of run.
# The views of a front, the best first: the drop for each unit of run, and the yaw in radians.
_FRONT_VIEWS = ((0.7, 0), (0.7, 0.5), (0.7, -0.5), (1.3, 0), (1.3, 0.7), (1.3, -0.7), (3, 0))


def from_above(manipulator: Manipulator, place: Floats) -> list[Floats]:
    """Return directions for the fingers that look down at a place, the best first."""
    outward = level(place - manipulator.arm.spec.base_position)
    return [-UP, unit(_OUTWARD_LEAN * outward - UP), unit(-_INWARD_LEAN * outward - UP)]


def from_the_front(outward: Floats) -> list[Floats]:
    """Return directions for the fingers that look at something that faces `outward`."""
    return [unit(-rotation_about(yaw * UP) @ outward - slope * UP) for slope, yaw in _FRONT_VIEWS]


def _from_all_around() -> list[Floats]:
    """Return directions for the fingers that look down at a slant, from every side."""
    yaws = np.arange(_SIDE_VIEWS) * math.tau / _SIDE_VIEWS
    return [unit(rotation_about(yaw * UP) @ [1, 0, 0] - _SIDE_VIEW_SLOPE * UP) for yaw in yaws]


def look_at(manipulator: Manipulator, place: Floats, normal: Floats | None) -> None:
    """Bring the wrist camera to a clear view of a place.

    Raises:
        CannotError: If there is no such camera, or no view is within reach.
    """
    if manipulator.sight.wrist_camera is None:
        raise CannotError("This arm has no depth camera on its wrist.")
    if manipulator.is_holding:
        manipulator.sight.track_held()
    normal = UP if normal is None else normal
    directions = from_above(manipulator, place)
    receptacle = find_receptacle(manipulator.sight.scene, place, normal)
    if receptacle.kind == "recess":
        directions = from_the_front(receptacle.entrance)
    elif normal[2] < WALL_COS:
        directions = from_the_front(level(normal)) + directions
    else:
        directions += _from_all_around()
    if manipulator.look(place, directions, _VIEW_DISTANCE_M) is None:
        raise CannotError("No clear view of that place is within reach.")


def check_reach(
    manipulator: Manipulator, position: Floats, heading: float | None, tilt: float
) -> dict[str, Any]:
    """Return the fields of `Reach`, for the gripper with its present opening and load."""
    if manipulator.is_holding:
        manipulator.sight.track_held()
    planner = manipulator.planner()
    headings = _all_headings(manipulator) if heading is None else [heading]
    rotations = (orientation(facing, tilt, base_yaw=planner.spec.base_yaw) for facing in headings)
    postures = [
        (facing, planner.at(pose_of(position, rotation)))
        for facing, rotation in zip(headings, rotations, strict=True)
    ]
    reachable = [(facing, at) for facing, at in postures if at.is_reachable]
    if not reachable:
        shortfall = min(at.shortfalls[0] for _, at in postures)
        problem = f"Out of reach by about {shortfall:.2f} m, with the hand at that tilt."
        return {"ok": False, "problem": problem}
    clear = [(facing, at) for facing, at in reachable if at.clearances.min() > 0]
    for facing, at in clear:
        if planner.path_to(at.poses[0]) is not None:
            return {"ok": True, "heading": facing, "clearance_m": at.clearances.min()}
    if clear:
        problem = "No free path to it was found. It may be inside or behind something."
        return {"ok": False, "problem": problem}
    _, nearest = max(reachable, key=lambda entry: entry[1].clearances.min())
    part, point = planner.deepest_overlap(nearest)
    if point is None:
        return {"ok": False, "problem": f"The {part} would touch the table or floor."}
    problem = f"The {part} would touch something, at obstacle_xyz."
    return {"ok": False, "problem": problem, "obstacle_xyz": point.tolist()}


def _all_headings(manipulator: Manipulator) -> list[float]:
    """Return evenly spaced headings, those nearest to the gripper's present one first."""
    present = manipulator.end_effector.angles.yaw
    changes = sorted(np.linspace(-math.pi, math.pi, _HEADINGS, endpoint=False), key=abs)
    return [math.remainder(present + change, math.tau) for change in changes]
