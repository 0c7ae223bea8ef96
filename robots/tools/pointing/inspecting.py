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

_VIEW_DISTANCE_M = 0.25
_HEADINGS = 12  # How many are tried, if none is given.
_WALL_COS = 0.5  # A surface whose normal is less upright is looked at from its front.


def from_above(manipulator: Manipulator, place: Floats) -> list[Floats]:
    """Return directions for the fingers that look down at a place, the best first."""
    outward = level(place - manipulator.arm.spec.base_position)
    return [-UP, unit(0.6 * outward - UP), unit(-0.4 * outward - UP)]


def from_the_front(outward: Floats) -> list[Floats]:
    """Return directions for the fingers that look at something that faces `outward`."""
    return [
        unit(-rotation_about(turn * UP) @ outward - slope * UP)
        for slope, turn in (
            (0.7, 0),
            (0.7, 0.5),
            (0.7, -0.5),
            (1.3, 0),
            (1.3, 0.7),
            (1.3, -0.7),
            (3, 0),
        )
    ]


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
    elif normal[2] < _WALL_COS:
        directions = from_the_front(level(normal)) + directions
    else:
        around = [rotation_about(turn * UP) @ [1, 0, 0] for turn in np.arange(8) * np.pi / 4]
        directions += [unit(side - 0.7 * UP) for side in around]
    if manipulator.look(place, directions, _VIEW_DISTANCE_M) is None:
        raise CannotError("No clear view of that place is within reach.")


def check_reach(
    manipulator: Manipulator, position: Floats, heading: float | None, tilt: float
) -> dict[str, Any]:
    """Return the fields of `Reach`, for the gripper with its present opening and load."""
    if manipulator.is_holding:
        manipulator.sight.track_held()
    planner = manipulator.planner()
    present = manipulator.end_effector.angles.yaw
    turns = sorted(np.linspace(-math.pi, math.pi, _HEADINGS, endpoint=False), key=abs)
    headings = (
        [heading]
        if heading is not None
        else [math.remainder(present + turn, math.tau) for turn in turns]
    )
    postures = [
        (facing, planner.at(pose_of(position, orientation(facing, tilt)))) for facing in headings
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
        return {
            "ok": False,
            "problem": "No free path to it was found. It may be inside or behind something.",
        }
    _, nearest = max(reachable, key=lambda entry: entry[1].clearances.min())
    part, point = planner.deepest_overlap(nearest)
    if point is None:
        return {"ok": False, "problem": f"The {part} would touch the table or floor."}
    problem = f"The {part} would touch something, at obstacle_xyz."
    return {"ok": False, "problem": problem, "obstacle_xyz": point.tolist()}
