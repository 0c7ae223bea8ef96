"""Choose how to take a handle, so that the arm is free to pull: by a grasp, or else as a hook."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.grasp_proposals import Grasp, propose_grasps, tilted
from rpent_nb.robots.planning.grasp_selection import GraspPlan, plan_grasp
from rpent_nb.robots.planning.motion_planner import SPARSE_ITERATIONS, MotionPlanner
from rpent_nb.robots.planning.panels import HANDLE_DEPTH_M, FrontPanel
from rpent_nb.robots.planning.poses import UP, heading_of, in_frame, pose_of, rotation_about

EXPECTED_PULL_M = 0.16
"""A grasp should leave the arm free to pull a drawer this far."""
EXPECTED_SWING_RAD = 1.5
"""A grasp should leave the arm free to swing a door this far."""

# Grasps.
_TILTS_RAD = (0.0, 0.4, 0.7, 0.95, 1.15, 1.3, 1.45, 1.57)  # Of the fingers, from straight down.
_YAWS_RAD = (0.0, 0.3, -0.3, 0.6, -0.6)  # Of the fingers, from straight at the panel.
_ACROSS_BAR_COS = 0.5  # The fingers close across a bar, and not along it.
_OFF_CENTRE_COST_PER_M = 10.0  # For the distance from the handle's middle.

# Hooks.
_HOOK_TILTS_RAD = (0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.95)  # Of the fingers, from straight down.
_HOOK_WIDTH_M = 0.01  # The fingertips stay close together, to fit between a bar's posts.
_HOOK_ROOM_M = 0.004  # Between the fingertips and the panel.
_HOOK_HEIGHTS_M = (0.003, 0.007)  # Above the bar, from where they are pressed down.
_HOOK_TILT_COST_PER_RAD = 2  # For the tilt, since a steep hook holds better.
_HOOK_HEIGHT_COST_PER_M = 20  # For the height above the bar.

# The pull.
_PULL_SHARES = np.linspace(0, 1.1, 12)  # The shares of the expected opening that are checked.
_PULL_GAP_M = 0.02  # The distance between the pads that is assumed on a handle.
_GOOD_CLEARANCE_M = 0.01  # A pose with less clearance counts as up to half blocked.
_MAX_SHORTFALL_M = 0.01  # A pose that the arm misses by more counts as blocked.
_BLOCKED_COST = 8.0  # For a pull that is out of reach all the way.


def plan_handle_grasp(
    panel: FrontPanel, planner: MotionPlanner, max_gap: float
) -> GraspPlan | None:
    """Return a grasp of a panel's handle, or None."""
    handle = panel.in_world(panel.handle)
    middle = (handle.min(axis=0) + handle.max(axis=0)) / 2
    bar = panel.frame[:3, 1] if _is_level(panel) else panel.frame[:3, 2]
    rotations = tilted([heading_of(-panel.outward) + yaw for yaw in _YAWS_RAD], _TILTS_RAD)
    rotations = [rotation for rotation in rotations if abs(rotation[:, 1] @ bar) < _ACROSS_BAR_COS]
    grasps = propose_grasps(
        handle, rotations, planner.model, max_gap, middle, _OFF_CENTRE_COST_PER_M
    )
    return plan_grasp(grasps, planner, max_gap, _pull_cost(panel, planner))


def plan_hook(panel: FrontPanel, planner: MotionPlanner, max_gap: float) -> GraspPlan | None:
    """Return a pose with the fingertips over the back of a level handle, or None.

    Near the table or under another handle, there is no room for the palm to turn upright.
    """
    if not _is_level(panel):
        return None
    low, high = panel.handle.min(axis=0), panel.handle.max(axis=0)
    model, hooks = planner.model, []
    for tilt in _HOOK_TILTS_RAD:
        rotation = tilted([heading_of(-panel.outward)], [tilt])[0]
        for height in _HOOK_HEIGHTS_M:
            out = _HOOK_ROOM_M + model.pad_half_width * math.cos(tilt)
            up = high[2] + height + model.pad_half_width * math.sin(tilt)
            tip = panel.in_world(np.array([out, (low[1] + high[1]) / 2, up]))
            pose = pose_of(tip - model.fingertip_z * rotation[:, 2], rotation)
            cost = _HOOK_TILT_COST_PER_RAD * tilt + _HOOK_HEIGHT_COST_PER_M * height
            hooks.append(Grasp(pose, _HOOK_WIDTH_M, cost))
    return plan_grasp(hooks, planner, 2 * _HOOK_WIDTH_M, _pull_cost(panel, planner))


def _is_level(panel: FrontPanel) -> bool:
    """Return whether a panel's handle is wider than it is high."""
    return bool(np.ptp(panel.handle[:, 1]) > np.ptp(panel.handle[:, 2]))


def _pull_cost(panel: FrontPanel, planner: MotionPlanner) -> Callable[[Grasp], float]:
    """Return a function that says how much of the expected pull a grasp would leave blocked."""
    points = planner.obstacles.points
    ahead = points[in_frame(panel.frame, points)[:, 0] > HANDLE_DEPTH_M]
    obstacles = Obstacles.of(ahead, planner.obstacles.surface_z)
    pulling = replace(planner, gap=_PULL_GAP_M, obstacles=obstacles)
    motions = np.array([_expected_motion(panel, share) for share in _PULL_SHARES])

    def cost(grasp: Grasp) -> float:
        joints = pulling.at(grasp.pose).end_joints
        stroke = pulling.along(motions @ grasp.pose, joints, SPARSE_ITERATIONS)
        cramped = (1 - stroke.clearances.min(axis=1) / _GOOD_CLEARANCE_M).clip(0, 1)
        blocked = np.maximum(cramped / 2, stroke.shortfalls > _MAX_SHORTFALL_M)
        return float(_BLOCKED_COST * blocked.mean())

    return cost


def _expected_motion(panel: FrontPanel, share: float) -> Floats:
    """Guess the world transform of a share of the opening. It serves only to choose a grasp.

    An upright handle is taken for a door's, whose hinge is at the further edge.
    """
    if _is_level(panel):
        return pose_of(share * EXPECTED_PULL_M * panel.outward)
    low, high = panel.face[:, 1].min(), panel.face[:, 1].max()
    along = panel.handle[:, 1].mean()
    hinge_y = low if along - low > high - along else high
    hinge = panel.in_world(np.array([0, hinge_y, 0]))
    turn = math.copysign(share * EXPECTED_SWING_RAD, hinge_y - along) * UP
    return pose_of(hinge, rotation_about(turn)) @ pose_of(-hinge)
