"""Choose where to hold a wrist camera, so that it sees a place past the gripper and its load."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.poses import (
    angle_between,
    in_frame,
    pose_of,
    rotation_about,
    swing,
    unit,
)

_YAWS = np.linspace(-math.pi, math.pi, 8, endpoint=False)
_FURTHER_M = (0.0, 0.06, 0.13)  # How much further back than asked the camera may stay.
_MIN_CLEARANCE_M = 0.015
_SIGHT_RADIUS_M = 0.012  # A point this close to the line of sight blocks it.
_OWN_SURFACE_M = 0.05  # Points this close to the place are what is looked at.
_BLOCKED_COST = 1.0
_STRAIN_COST = 0.8
_USED_COST = 0.5
_MAX_PLANS = 5


def open_ray(view: CameraView, hand: Floats) -> tuple[Floats, Floats]:
    """Return the ray through the least obstructed part of a wrist camera's image.

    Args:
        view: What the camera sees, with no depth on the robot and on what it holds.
        hand: The end effector's pose at that moment.

    Returns:
        The ray's origin and its unit direction, in the end effector's frame.
    """
    stride = max(view.depth.shape) // 48
    free = np.isfinite(view.depth[::stride, ::stride])
    room = ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1]
    row, col = stride * np.argwhere(room > 0.9 * room.max() - 1e-9).mean(axis=0).round().astype(int)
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
        used: Poses from which it has been looked at. The hand turns away from those.
    """
    origin, sight = ray
    candidates = []
    for rank, direction in enumerate(directions):
        facing = rotation_about(swing(planner.pose[:3, 2], direction)) @ planner.pose[:3, :3]
        for yaw in _YAWS:
            rotation = rotation_about(yaw * direction) @ facing
            for further in _FURTHER_M:
                position = place - rotation @ (origin + (distance + further) * sight)
                pose = pose_of(position, rotation)
                cost = 0.15 * rank + further + 0.12 * angle_between(pose, planner.pose)
                cost += _USED_COST * any(angle_between(pose, other) < 1.2 for other in used)
                candidates.append((cost + 0.3 * math.dist(position, planner.pose[:3, 3]), pose))
    candidates.sort(key=lambda entry: entry[0])

    usable: list[tuple[float, Floats]] = []
    for cost, pose in candidates:
        if sum(known < cost for known, _ in usable) >= _MAX_PLANS:
            break
        if planner.gripper_clearance(pose[None])[0] > _MIN_CLEARANCE_M:
            posture = planner.at(pose)
            if posture.is_reachable and posture.clearances.min() > _MIN_CLEARANCE_M:
                camera = pose[:3, 3] + pose[:3, :3] @ origin
                is_blocked = _is_blocked(planner.obstacles.points, camera, place)
                usable.append(
                    (cost + _BLOCKED_COST * is_blocked + _STRAIN_COST * posture.strains[0], pose)
                )
    usable.sort(key=lambda entry: entry[0])
    return next(filter(None, (planner.path_to(pose) for _, pose in usable[:_MAX_PLANS])), None)


def _is_blocked(points: Floats, camera: Floats, place: Floats) -> bool:
    back = unit(camera - place)
    offsets = points - place
    along = offsets @ back
    between = (along > _OWN_SURFACE_M) & (along < math.dist(camera, place))
    across = (offsets[between] ** 2).sum(axis=1) - along[between] ** 2
    return bool((across < _SIGHT_RADIUS_M**2).any())
