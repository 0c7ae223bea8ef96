"""Choose where to hold a wrist camera, so that it sees a place past the gripper and its load."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.cost_queue import CostQueue
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.poses import (
    angle_between,
    in_frame,
    pose_of,
    rotation_about,
    swing,
    unit,
)

_MASK_CELLS = 48  # An image is searched for open space on a grid of about this size.
_ROOMY_SHARE = 0.9  # The ray passes amid the cells with this share of the most room.
_YAWS_RAD = np.linspace(-math.pi, math.pi, 8, endpoint=False)  # Tried about each direction.
_FURTHER_M = (0.0, 0.06, 0.13)  # How much further back than asked the camera may stay.
_MIN_CLEARANCE_M = 0.015  # The clearance that the arm must keep at a viewpoint.
_SIGHT_RADIUS_M = 0.012  # A point this close to the line of sight blocks it.
_OWN_SURFACE_M = 0.05  # Points this close to the place are what is looked at.
_RANK_COST = 0.15  # For each better direction that is passed over.
_TURN_COST_PER_RAD = 0.12  # For the end effector's rotation from its present pose.
_TRAVEL_COST_PER_M = 0.3  # For its distance from there.
_BLOCKED_COST = 1.0  # For a blocked line of sight.
_STRAIN_COST = 0.8  # For a fully strained posture.
_USED_COST = 0.5  # For an orientation like one that was already used.
_USED_RAD = 1.2  # Orientations that are closer than this are alike.
_MAX_PLANS = 5  # The most viewpoints to which a path is searched for.


def open_ray(view: CameraView, hand: Floats) -> tuple[Floats, Floats]:
    """Return the ray through the least obstructed part of a wrist camera's image.

    Args:
        view: What the camera sees, with no depth on the robot and on what it holds.
        hand: The end effector's pose at that moment.

    Returns:
        The ray's origin and its unit direction, in the end effector's frame.
    """
    stride = max(view.depth.shape) // _MASK_CELLS
    free = np.isfinite(view.depth[::stride, ::stride])
    room = ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1]
    roomy = np.argwhere(room > _ROOMY_SHARE * room.max() - 1e-9)
    row, col = stride * roomy.mean(axis=0).round().astype(int)
    through = view.camera.back_project(row, col, np.ones(view.depth.shape))
    origin, end = in_frame(hand, np.array([view.camera.position, through]))
    return origin, unit(end - origin)


def plan_view(
    planner: MotionPlanner,
    ray: tuple[Floats, Floats],
    place: Floats,
    directions: Sequence[Floats],
    distance: float,
    used: Sequence[Floats] = (),
) -> Path | None:
    """Return a path to a pose from which the wrist camera sees a place, or None.

    Args:
        planner: The arm and its obstacles.
        ray: The result of `open_ray`.
        place: What to look at. Shape (3,).
        directions: The unit directions in which the fingers may point, the best first.
        distance: From the camera to the place, in metres.
        used: Poses from which it has been looked at. Other orientations are preferred.
    """
    usable: CostQueue[Floats] = CostQueue()
    for cost, pose in _candidates(planner.pose, ray, place, directions, distance, used):
        if usable.count_under(cost) >= _MAX_PLANS:
            break
        if planner.gripper_clearance(pose[None])[0] <= _MIN_CLEARANCE_M:
            continue
        posture = planner.at(pose)
        if posture.is_reachable and posture.clearances.min() > _MIN_CLEARANCE_M:
            camera = pose[:3, 3] + pose[:3, :3] @ ray[0]
            if _is_blocked(planner.obstacles.points, camera, place):
                cost += _BLOCKED_COST
            usable.add(cost + _STRAIN_COST * posture.strains[0], pose)
    for pose in usable.ranked()[:_MAX_PLANS]:
        path = planner.path_to(pose)
        if path is not None:
            return path
    return None


def _candidates(
    present: Floats,
    ray: tuple[Floats, Floats],
    place: Floats,
    directions: Sequence[Floats],
    distance: float,
    used: Sequence[Floats],
) -> list[tuple[float, Floats]]:
    """Return the end-effector poses that aim the ray at a place, with their costs, best first."""
    origin, sight = ray
    candidates = []
    for rank, direction in enumerate(directions):
        facing = rotation_about(swing(present[:3, 2], direction)) @ present[:3, :3]
        for yaw in _YAWS_RAD:
            rotation = rotation_about(yaw * direction) @ facing
            for further in _FURTHER_M:
                position = place - rotation @ (origin + (distance + further) * sight)
                pose = pose_of(position, rotation)
                cost = _RANK_COST * rank + further
                cost += _TURN_COST_PER_RAD * angle_between(pose, present)
                if any(angle_between(pose, other) < _USED_RAD for other in used):
                    cost += _USED_COST
                cost += _TRAVEL_COST_PER_M * math.dist(position, present[:3, 3])
                candidates.append((cost, pose))
    return sorted(candidates, key=lambda entry: entry[0])


def _is_blocked(points: Floats, camera: Floats, place: Floats) -> bool:
    """Return whether any of some points is on the line of sight from a camera to a place."""
    back = unit(camera - place)
    offsets = points - place
    along = offsets @ back
    between = (along > _OWN_SURFACE_M) & (along < math.dist(camera, place))
    across = (offsets[between] ** 2).sum(axis=1) - along[between] ** 2
    return bool((across < _SIGHT_RADIUS_M**2).any())
