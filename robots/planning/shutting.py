"""Work out how an open drawer or door shuts, and where the fingertips can push it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.cost_queue import CostQueue
from rpent_nb.robots.planning.grasp_proposals import tilted
from rpent_nb.robots.planning.motion_planner import SPARSE_ITERATIONS, MotionPlanner, Path
from rpent_nb.robots.planning.panels import HANDLE_DEPTH_M, FrontPanel
from rpent_nb.robots.planning.poses import (
    HALF_TURN,
    UP,
    angle_between,
    heading_of,
    in_frame,
    pose_of,
    rotation_about,
    shifted,
    tilt_of,
)

RUN_UP_M = 0.022
"""The push begins with the fingertips this far from the panel."""

HAND_TURN_SHARE = 0.6
"""The end effector rotates by this share of the angle of the door that it pushes."""

# Doors.
_ATTACHED_M = 0.055  # Furniture this close behind a panel is joined to it there.
_JOINED_ABOVE_M = 0.01  # It may be this far above the panel's top.
_JOINED_BESIDE_M = 0.05  # It may be this far beyond the panel's ends.
_STRAY_POINTS = 5  # No more than this many joined points are taken for noise.
_JOINED_PERCENTILES = (2, 98)  # The ends of the joined stretch, without outliers.
_FREE_END_M = 0.06  # An end of a panel with nothing joined within this is a door's free edge.
_DOOR_THICKNESS_M = 0.035  # Assumed, since only one side is seen.
_INNER_FACE_M = _DOOR_THICKNESS_M * 0.75  # A push from inside aims this far behind the face.
_SWEPT_HEIGHT_M = 0.2  # What stops a door is within this height of the pixel.
_STOP_PERCENTILE = 10  # It stops at this percentile of the angles of the points in its way.

# Drawers.
_HOUSING_ABOVE_M = 0.008  # A drawer's housing is at least this far above its front's top.
_HOUSING_BELOW_M = 0.016  # Or else it is this far below its bottom.
_MIN_HOUSING_POINTS = 40  # The fewest points on what a drawer or door shuts against.
_TRAVEL_STEP_M = 0.005  # The resolution of a drawer's measured travel.
_MAX_TRAVEL_M = 0.5  # The furthest that a drawer stands open.
_MIN_LENGTH_M = 1e-3  # The least length of a motion, so that it can be divided by.

# The box of points that move with a panel.
_BEFORE_HOUSING_M = 0.005  # For a drawer, it ends this far in front of the housing.
_BEHIND_DOOR_M = 0.01  # For a door, it ends this far behind the back.
_SIDE_MARGIN_M = 0.012  # It reaches this far beyond each end.
_BOTTOM_MARGIN_M = 0.005  # It reaches this far below the face.
_TOP_MARGIN_M = 0.006  # It reaches this far above the face.

# Where to push. A share is of the panel's width.
_DRAWER_SHARES = (0.5, 0.3, 0.7, 0.12, 0.88)  # The best first.
_LOW_HINGE_SHARE = 0.65  # The best for a door that is hinged at its least y.
_HIGH_HINGE_SHARE = 0.35  # The best for one that is hinged at its greatest.
_DOOR_SHARE_OFFSETS = (0.0, -0.25, -0.12, 0.12, 0.25)  # From that best share.
_AT_HINGE_M = 0.01  # An end of a door that is this close to the hinge is the hinged one.
_BELOW_TOP_M = (0.018, 0.03)  # Heights to push at, from the face's top.
_BELOW_MIDDLE_M = 0.004  # One more, from its middle.
_TIP_HALF_WIDTH_M = 0.02  # The fingertips meet a handle that is this close along the panel.
_TIP_HALF_HEIGHT_M = 0.008  # It must also be this close in height.
_TIP_REACH_M = 0.012  # They are taken to touch from this far in front of the contact.
_TILTS_RAD = (0.0, 0.35, 0.7, 1.0, 1.3)  # Of the fingers, from straight down.
_YAWS_RAD = (0.0, 0.6, -0.6)  # Of the fingers, from straight at the panel.

# Ranking pushes.
_MIN_CLEARANCE_M = 0.002  # The clearance that the arm must keep before the push.
_GOOD_CLEARANCE_M = 0.02  # The clearance that it should keep throughout.
_END_DOUBT_M = 0.012  # How much further than expected a panel may go.
_CRAMPED_COST = 0.8  # For no clearance at all.
_OVERLAP_COST = 3  # For a stroke that would touch something.
_OVERLAP_COST_PER_M = 60  # For how deep.
_TILT_COST_PER_RAD = 0.25  # For the fingers' angle from straight down.
_TURN_COST_PER_RAD = 0.1  # For the end effector's rotation from its present pose.
_STRAIN_COST = 1.5  # For a fully strained posture.
_STROKE_POSES = 8  # The number of poses at which a stroke is checked.
_MAX_CHECKS = 400  # The most pushes for which the whole arm is checked.
_MAX_PLANS = 8  # The most to which a path is searched for.


@dataclass(frozen=True, eq=False)
class Closing:
    """The motion that shuts a panel, as far as the cameras can tell.

    Attributes:
        panel: The drawer's front, or the door.
        amount: The metres that a drawer slides. For a door, its radians, anticlockwise from above.
        hinge: A point of a door's upright hinge, in the world. None for a drawer.
        span: The least and greatest y of the moving panel, in its frame.
    """

    panel: FrontPanel
    amount: float
    hinge: Floats | None
    span: tuple[float, float]

    def carried(self, point: Floats, share: float) -> Floats:
        """Return where a world point of the panel is, after a share of the motion."""
        if self.hinge is None:
            return np.asarray(point - share * self.amount * self.panel.outward)
        return np.asarray(
            self.hinge + rotation_about(share * self.amount * UP) @ (point - self.hinge)
        )

    def length_at(self, point: Floats) -> float:
        """Return how far the whole motion takes a world point of the panel, in a straight line."""
        return max(math.dist(point, self.carried(point, 1)), _MIN_LENGTH_M)

    def push_direction(self, point: Floats) -> Floats:
        """Return the unit direction in which the panel shuts, at a world point."""
        if self.hinge is None:
            return -self.panel.outward
        tangent = np.cross(math.copysign(1, self.amount) * UP, point - self.hinge)
        return np.asarray(tangent / np.linalg.norm(tangent))


def find_closing(panel: FrontPanel) -> Closing | None:
    """Return how a panel shuts, or None if it does not stand open from anything."""
    return _door_closing(panel) or _drawer_closing(panel)


def opening_further(closing: Closing, angle: float) -> Closing:
    """Return the motion that swings a door `angle` radians further open, pushed from inside."""
    panel, flip = closing.panel, np.array([-1.0, -1.0, 1.0])
    frame = panel.frame @ pose_of([-_INNER_FACE_M, 0, 0], np.diag(flip))
    inside = replace(panel, frame=frame, face=panel.face * flip)
    span = -closing.span[1], -closing.span[0]
    return Closing(inside, -math.copysign(angle, closing.amount), closing.hinge, span)


def _drawer_closing(panel: FrontPanel) -> Closing | None:
    """Return the slide back to the housing that shows above or below a panel, if one does."""
    low, high = panel.face.min(axis=0), panel.face.max(axis=0)
    behind = np.concatenate([panel.body, panel.recessed])
    behind = behind[(behind[:, 1] > low[1]) & (behind[:, 1] < high[1])]
    is_above = behind[:, 2] > high[2] + _HOUSING_ABOVE_M
    is_below = behind[:, 2] < low[2] - _HOUSING_BELOW_M
    housing = behind[is_above | is_below]
    if len(housing) < _MIN_HOUSING_POINTS:
        return None
    # The housing's front is the depth that most of its points share.
    counts, edges = np.histogram(-housing[:, 0], np.arange(0, _MAX_TRAVEL_M, _TRAVEL_STEP_M))
    travel = edges[counts.argmax()] + _TRAVEL_STEP_M / 2
    return Closing(panel, float(travel), None, (low[1], high[1]))


def _door_ends(panel: FrontPanel) -> tuple[float, float] | None:
    """Return the y of a panel's free edge and of its hinge, or None if no end of it is free."""
    low, high = panel.face.min(axis=0), panel.face.max(axis=0)
    x, y, z = panel.body.T
    is_joined = x > -_ATTACHED_M
    is_joined &= (y > low[1] - _JOINED_BESIDE_M) & (y < high[1] + _JOINED_BESIDE_M)
    is_joined &= (z > low[2]) & (z < high[2] + _JOINED_ABOVE_M)
    if is_joined.sum() <= _STRAY_POINTS:
        return None
    first, last = np.percentile(y[is_joined], _JOINED_PERCENTILES)
    free_at_low, free_at_high = first - low[1], high[1] - last
    if max(free_at_low, free_at_high) <= _FREE_END_M:
        return None
    if free_at_low > free_at_high:
        return low[1], first
    return high[1], last


def _door_closing(panel: FrontPanel) -> Closing | None:
    """Return the swing until a panel meets the furniture behind it, if it is an open door."""
    ends = _door_ends(panel)
    if ends is None:
        return None
    free_y, hinge_y = ends
    hinge = np.array([-_DOOR_THICKNESS_M / 2, hinge_y, 0])
    toward_free = math.copysign(1, free_y - hinge_y)
    offsets = panel.body - hinge
    radii = np.linalg.norm(offsets[:, :2], axis=1)
    width = abs(free_y - hinge_y)
    swept = offsets[(radii > width / 2) & (radii < width) & (abs(offsets[:, 2]) < _SWEPT_HEIGHT_M)]
    if len(swept) < _MIN_HOUSING_POINTS:
        return None
    angle = np.percentile(np.arctan2(-swept[:, 0], toward_free * swept[:, 1]), _STOP_PERCENTILE)
    span = min(free_y, hinge_y), max(free_y, hinge_y)
    return Closing(panel, float(toward_free * angle), panel.in_world(hinge), span)


def plan_push(closing: Closing, planner: MotionPlanner) -> tuple[Floats, Path] | None:
    """Return the pose from which shut fingers can push a panel all the way, and a path to it."""
    points = planner.obstacles.points
    local = in_frame(closing.panel.frame, points)
    moves = _moves_with_panel(closing, local)
    approaching = replace(planner, gap=0.0)
    fixed = Obstacles.of(points[~moves], planner.obstacles.surface_z)
    pushing = replace(approaching, obstacles=fixed)

    usable: CostQueue[Floats] = CostQueue()
    for cost, contact, start in _push_candidates(closing, local[moves], approaching)[:_MAX_CHECKS]:
        if usable.count_under(cost) >= _MAX_PLANS:
            break
        posture = approaching.at(start)
        if not posture.is_clear_by(_MIN_CLEARANCE_M):
            continue
        poses = _stroke_poses(closing, contact, start)
        stroke = pushing.along(poses, posture.end_joints, SPARSE_ITERATIONS)
        if stroke.is_reachable:
            usable.add(_cost_with_stroke(cost, stroke, pushing), start)
    for start in usable.ranked()[:_MAX_PLANS]:
        path = approaching.path_to(start)
        if path is not None:
            return start, path
    return None


def _push_candidates(
    closing: Closing, moving: Floats, planner: MotionPlanner
) -> list[tuple[float, Floats, Floats]]:
    """Return the cost, contact and starting pose of each push that the gripper fits, best first."""
    outward = closing.panel.outward
    rotations = tilted([heading_of(-outward) + yaw for yaw in _YAWS_RAD], _TILTS_RAD)
    candidates = []
    for contact, contact_cost in _contacts(closing, moving):
        tip = contact + RUN_UP_M * outward
        for rotation in rotations:
            pose = pose_of(tip - planner.model.fingertip_z * rotation[:, 2], rotation)
            clearance = planner.gripper_clearance(pose[None])[0]
            if clearance < _MIN_CLEARANCE_M:
                continue
            for start in (pose, pose @ HALF_TURN):
                cost = (
                    contact_cost
                    + _TILT_COST_PER_RAD * tilt_of(pose)
                    + _TURN_COST_PER_RAD * angle_between(start, planner.pose)
                    + _cramped_cost(clearance)
                )
                candidates.append((cost, contact, start))
    return sorted(candidates, key=lambda entry: entry[0])


def _stroke_poses(closing: Closing, contact: Floats, start: Floats) -> Floats:
    """Return the end effector's poses as it pushes at a contact, shape (m, 4, 4)."""
    run_up = RUN_UP_M * closing.panel.outward
    touching = contact + (RUN_UP_M - _TIP_REACH_M) * closing.push_direction(contact) + run_up
    poses = []
    for share in np.linspace(0, 1, _STROKE_POSES):
        pose = shifted(start, closing.carried(touching, share) - contact - run_up)
        if closing.hinge is not None:
            yaw = share * closing.amount * HAND_TURN_SHARE
            pose[:3, :3] = rotation_about(yaw * UP) @ start[:3, :3]
        poses.append(pose)
    return np.array(poses)


def _cost_with_stroke(cost: float, stroke: Path, planner: MotionPlanner) -> float:
    """Return a push's cost, plus that of the closeness, strain and overlap along its stroke."""
    is_finger = np.array([bool(hull.finger) for hull in planner.hulls])
    at_end = stroke.clearances[-1, ~is_finger].min() - _END_DOUBT_M
    clearance = min(stroke.clearances.min(), at_end)
    cost = cost + _cramped_cost(clearance) + _STRAIN_COST * stroke.strains.max()
    if clearance < 0:
        cost = cost + _OVERLAP_COST - _OVERLAP_COST_PER_M * clearance
    return cost


def _cramped_cost(clearance: float) -> float:
    return _CRAMPED_COST * min(max(1 - clearance / _GOOD_CLEARANCE_M, 0), 1)


def _moves_with_panel(closing: Closing, local: Floats) -> NDArray[np.bool_]:
    """Return which points, in the panel's frame, move with it."""
    if closing.hinge is None:
        depth = closing.amount - _BEFORE_HOUSING_M
    else:
        depth = _DOOR_THICKNESS_M + _BEHIND_DOOR_M
    heights = closing.panel.face[:, 2]
    low = [-depth, closing.span[0] - _SIDE_MARGIN_M, heights.min() - _BOTTOM_MARGIN_M]
    high = [HANDLE_DEPTH_M, closing.span[1] + _SIDE_MARGIN_M, heights.max() + _TOP_MARGIN_M]
    return np.asarray(((local > low) & (local < high)).all(axis=1))


def _contact_shares(closing: Closing) -> list[float]:
    """Return where along a panel to push, as shares of its span, the best first."""
    if closing.hinge is None:
        return list(_DRAWER_SHARES)
    hinge_y = in_frame(closing.panel.frame, closing.hinge)[1]
    is_hinge_low = abs(hinge_y - closing.span[0]) < _AT_HINGE_M
    best = _LOW_HINGE_SHARE if is_hinge_low else _HIGH_HINGE_SHARE
    return [best + offset for offset in _DOOR_SHARE_OFFSETS]


def _contacts(closing: Closing, moving: Floats) -> list[tuple[Floats, float]]:
    """Return world points of the panel or its handle to push at, each with a cost.

    Args:
        closing: The panel's motion.
        moving: The points that move with the panel, in its frame. Shape (n, 3).
    """
    panel = closing.panel
    low, high = closing.span
    top, bottom = panel.face[:, 2].max(), panel.face[:, 2].min()
    heights = [top - below for below in _BELOW_TOP_M] + [(top + bottom) / 2 - _BELOW_MIDDLE_M]
    shares = _contact_shares(closing)
    contacts = []
    for share in shares:
        y = low + share * (high - low)
        for z in heights:
            is_met = abs(moving[:, 1] - y) < _TIP_HALF_WIDTH_M
            is_met &= abs(moving[:, 2] - z) < _TIP_HALF_HEIGHT_M
            x = moving[is_met, 0].max(initial=0)
            contacts.append((panel.in_world(np.array([x, y, z])), abs(share - shares[0])))
    return contacts
