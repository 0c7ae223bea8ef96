"""Examine the place where an object is to go, and refuse one that would not hold it."""

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M, SceneMap
from rpent_nb.robots.planning.height_map import cells_of, depth_inside
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.poses import (
    UP,
    heading_of,
    level,
    pose_of,
)
from rpent_nb.robots.planning.receptacles import Receptacle, find_receptacle
from rpent_nb.robots.tools.pointing.base import CannotError
from rpent_nb.robots.tools.pointing.inspecting import WALL_COS, from_above, from_the_front
from rpent_nb.robots.tools.pointing.manipulator import Manipulator
from rpent_nb.robots.tools.skills.geometry import orientation

_BELOW_SURFACE_M = 0.03  # A place that is this far below the table is beyond its edge.
_REACH_TILTS_RAD = (0.0, 0.6, 1.2, -0.6)  # The gripper's tilts at which reach is checked.
_MAX_SHORTFALL_M = 0.15  # A place that the fingers miss by more at every tilt is out of reach.

_VIEW_DISTANCE_M = 0.27  # From the wrist camera to what it looks at.
_MAX_UNSEEN_SHARES = (0.04, 0.15, 0.25)  # For each look, the unseen share that calls for it.
_INSIDE_WALL_M = 0.04  # How far in front of a bare wall the camera looks for a container.
_SMALL_RADIUS_M = 0.03  # A receptacle with a smaller radius always gets a first look.
_UNDER_RADIUS_M = 0.006  # A point this close to a place, seen from above, may be under it.
_UNDER_SLACK_M = 0.012  # Such a point may even be this much higher than the place.

_LOW_SIDE_M = 0.05  # The side of something stands for its top, if that is no further above.
_MIN_SUPPORT_M = 0.015  # The least radius of a surface to stand something on.
_WIDTH_PER_SUPPORT = 3  # A narrow object needs only its width over this, as that radius.
_CROSS = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])  # A place, and its four sides.


def examine_place(manipulator: Manipulator, place: Floats, normal: Floats | None) -> Receptacle:
    """Return the receptacle at a place, having looked from the wrist at what had not been seen.

    Args:
        manipulator: The arm.
        place: The place. Shape (3,).
        normal: The unit normal of the surface that it is on, or None for the first one under it.

    Raises:
        CannotError: If the place is below the table, or out of reach.
    """
    scene = manipulator.sight.scene
    if place[2] < scene.surface_z - _BELOW_SURFACE_M:
        raise CannotError("That place is below the table's edge. Choose one on the table.")
    place = np.append(place[:2], max(place[2], scene.surface_z))
    if not _is_in_reach(manipulator, place):
        raise CannotError("That place is out of the arm's reach.")

    receptacle = _receptacle_at(scene, place, normal)
    for look, max_unseen in enumerate(_MAX_UNSEEN_SHARES):
        spot = _spot_to_look_at(receptacle, place, normal, max_unseen)
        if spot is None and look == 0 and _radius(receptacle) < _SMALL_RADIUS_M:
            spot = place  # A small place may be part of a larger one that was poorly seen.
        if spot is None or not manipulator.is_holding:
            break
        if receptacle.kind == "recess":
            directions = from_the_front(receptacle.entrance)
        else:
            directions = from_above(manipulator, spot)
        if manipulator.look(spot, directions, _VIEW_DISTANCE_M) is None:
            break
        receptacle = _receptacle_at(scene, place, normal)
    return receptacle


def require_support(held: HeldObject, receptacle: Receptacle, scene: SceneMap) -> None:
    """Raise `CannotError` for a surface that was not seen, is a wall, or is too small."""
    if receptacle.kind != "surface":
        return
    place = receptacle.map.frame[:3, 3]
    around = place[:2] + _MIN_SUPPORT_M * _CROSS
    if place[2] < scene.surface_z + ABOVE_SURFACE_M and not scene.seen_on_table(around).any():
        if receptacle.map.heights[cells_of(np.zeros(2))] > _LOW_SIDE_M:
            raise CannotError("There is no room: that place is inside or under something.")
        raise CannotError("No table was seen at that place: it may be beyond the table's edge.")
    if abs(receptacle.floor) > _LOW_SIDE_M:
        raise CannotError("That is a wall. Point at a level surface, or into a container.")
    if _radius(receptacle) < min(_MIN_SUPPORT_M, np.ptp(held.points[:, 0]) / _WIDTH_PER_SUPPORT):
        raise CannotError("That surface is too small to stand the object on.")


def _radius(receptacle: Receptacle) -> float:
    """Return the radius of the largest circle in a receptacle's area, in metres."""
    return depth_inside(receptacle.area).max()


def _spot_to_look_at(
    receptacle: Receptacle, place: Floats, normal: Floats | None, max_unseen: float
) -> Floats | None:
    """Return a point of a receptacle that needs a closer look, or None."""
    spot = receptacle.blind_spot(max_unseen)
    # What seems to be a bare wall may be that of a container, whose other walls are unseen.
    if normal is not None and normal[2] < WALL_COS and receptacle.kind == "surface":
        if spot is None:
            return place + _INSIDE_WALL_M * level(normal)
        return (spot + place) / 2
    return spot


def _receptacle_at(scene: SceneMap, place: Floats, normal: Floats | None) -> Receptacle:
    if normal is None:
        return find_receptacle(scene, _surface_under(scene, place), UP)
    return find_receptacle(scene, place, normal)


def _surface_under(scene: SceneMap, place: Floats) -> Floats:
    """Return the highest point of the scene that is under a place, or else that of the table."""
    offsets = scene.points - place
    is_in_line = np.linalg.norm(offsets[:, :2], axis=1) < _UNDER_RADIUS_M
    is_under = is_in_line & (offsets[:, 2] < _UNDER_SLACK_M)
    return np.append(place[:2], scene.points[is_under, 2].max(initial=scene.surface_z))


def _is_in_reach(manipulator: Manipulator, place: Floats) -> bool:
    """Return whether the fingers can come near a place at any tilt, if nothing is in the way."""
    planner = manipulator.free_space_planner()
    heading = heading_of(place - planner.spec.base_position)
    base_yaw = planner.spec.base_yaw
    poses = (pose_of(place, orientation(heading, t, base_yaw=base_yaw)) for t in _REACH_TILTS_RAD)
    return min(planner.at(pose).shortfalls[0] for pose in poses) < _MAX_SHORTFALL_M
