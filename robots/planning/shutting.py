"""Work out how an open drawer or door shuts, and where the fingertips can push it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.grasp_proposals import tilted
from rpent_nb.robots.planning.grasp_selection import HALF_TURN
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.panels import HANDLE_DEPTH_M, FrontPanel
from rpent_nb.robots.planning.poses import (
    UP,
    angle_between,
    heading_of,
    in_frame,
    pose_of,
    rotation_about,
    shifted,
)

RUN_UP_M = 0.022
"""The push begins with the fingertips this far from the panel."""

_ATTACHED_M = 0.055  # Furniture this close behind a panel is joined to it there.
_FREE_END_M = 0.06  # An end of a panel with nothing joined within this is a door's free edge.
_HOUSING_STEP_M = 0.008  # A drawer's housing is at least this much higher or lower than its front.
_MIN_HOUSING_POINTS = 40
_ON_FACE_M = 0.005
_DOOR_THICKNESS_M = 0.035
_TILTS_RAD = (0.0, 0.35, 0.7, 1.0, 1.3)
_TURNS_RAD = (0.0, 0.6, -0.6)
_BELOW_TOP_M = (0.018, 0.03)
_MIN_CLEARANCE_M = 0.002
_GOOD_CLEARANCE_M = 0.02
_STROKE_POSES = 8
_MAX_CHECKS = 400
_END_DOUBT_M = 0.012  # How much further than expected a panel may go.
_MAX_PLANS = 8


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
        return max(math.dist(point, self.carried(point, 1)), 1e-3)

    def push_direction(self, point: Floats) -> Floats:
        """Return the unit direction in which the panel shuts, at a world point."""
        if self.hinge is None:
            return -self.panel.outward
        tangent = np.cross(math.copysign(1, self.amount) * UP, point - self.hinge)
        return np.asarray(tangent / np.linalg.norm(tangent))


def find_closing(panel: FrontPanel) -> Closing | None:
    """Return how a panel shuts, or None if it does not stand open from anything."""
    low, high = panel.face.min(axis=0), panel.face.max(axis=0)
    body = panel.body
    beside = body[(body[:, 2] > low[2]) & (body[:, 2] < high[2] + 0.01)]
    joined = beside[
        (beside[:, 0] > -_ATTACHED_M)
        & (beside[:, 1] > low[1] - 0.05)
        & (beside[:, 1] < high[1] + 0.05),
        1,
    ]
    if len(joined) > 5:
        first, last = np.percentile(joined, [2, 98])
        free_lengths = first - low[1], high[1] - last
        if max(free_lengths) > _FREE_END_M and (
            door := _door(
                panel, *((low[1], first) if free_lengths[0] > free_lengths[1] else (high[1], last))
            )
        ):
            return door
    behind = np.concatenate([body, panel.recessed])
    behind = behind[(behind[:, 1] > low[1]) & (behind[:, 1] < high[1])]
    housing = behind[
        (behind[:, 2] > high[2] + _HOUSING_STEP_M) | (behind[:, 2] < low[2] - 2 * _HOUSING_STEP_M)
    ]
    if len(housing) < _MIN_HOUSING_POINTS:
        return None
    # The housing's front is the depth that most of its points share.
    counts, edges = np.histogram(-housing[:, 0], np.arange(0, 0.5, _ON_FACE_M))
    travel = edges[counts.argmax()] + _ON_FACE_M / 2
    return Closing(panel, float(travel), None, (low[1], high[1]))


def opening_further(closing: Closing, angle: float) -> Closing:
    """Return the motion that swings a door `angle` radians further open, pushed from inside."""
    panel, flip = closing.panel, np.array([-1.0, -1.0, 1.0])
    frame = panel.frame @ pose_of([-_DOOR_THICKNESS_M * 0.75, 0, 0], np.diag(flip))
    inside = replace(panel, frame=frame, face=panel.face * flip)
    span = -closing.span[1], -closing.span[0]
    return Closing(inside, -math.copysign(angle, closing.amount), closing.hinge, span)


def _door(panel: FrontPanel, free_y: float, hinge_y: float) -> Closing | None:
    """Return a door's closing: it swings until it meets the furniture behind it."""
    hinge = np.array([-_DOOR_THICKNESS_M / 2, hinge_y, 0])
    toward_free = math.copysign(1, free_y - hinge_y)
    offsets = panel.body - hinge
    radii = np.linalg.norm(offsets[:, :2], axis=1)
    width = abs(free_y - hinge_y)
    swept = offsets[(radii > width / 2) & (radii < width) & (abs(offsets[:, 2]) < 0.2)]
    if len(swept) < _MIN_HOUSING_POINTS:
        return None
    angle = np.percentile(np.arctan2(-swept[:, 0], toward_free * swept[:, 1]), 10)
    span = min(free_y, hinge_y), max(free_y, hinge_y)
    return Closing(panel, float(toward_free * angle), panel.in_world(hinge), span)


def plan_push(closing: Closing, planner: MotionPlanner) -> tuple[Floats, Path] | None:
    """Return the pose from which shut fingers can push a panel all the way, and a path to it."""
    panel, points = closing.panel, planner.obstacles.points
    local = in_frame(panel.frame, points)
    fixed = replace(
        planner,
        gap=0.0,
        obstacles=Obstacles.of(points[~_moves(closing, local)], planner.obstacles.surface_z),
    )
    shut = replace(planner, gap=0.0)
    inward = heading_of(-panel.outward)
    rotations = tilted([inward + turn for turn in _TURNS_RAD], _TILTS_RAD)

    is_finger = np.array([bool(hull.finger) for hull in fixed.hulls])

    candidates = []
    for contact, contact_cost in _contacts(closing, local):
        for rotation in rotations:
            tip = contact + RUN_UP_M * panel.outward
            pose = pose_of(tip - planner.model.fingertip_z * rotation[:, 2], rotation)
            clearance = shut.gripper_clearance(pose[None])[0]
            if clearance < _MIN_CLEARANCE_M:
                continue
            for start in (pose, pose @ HALF_TURN):
                cost = (
                    contact_cost
                    + 0.25 * math.acos(min(-rotation[2, 2], 1))
                    + 0.1 * angle_between(start, planner.pose)
                )
                candidates.append((cost + _cramped(clearance), contact, start))
    candidates = sorted(candidates, key=lambda entry: entry[0])[:_MAX_CHECKS]

    usable: list[tuple[float, Floats]] = []
    for cost, contact, start in candidates:
        if sum(known < cost for known, _ in usable) >= _MAX_PLANS:
            break
        posture = shut.at(start)
        if not posture.is_reachable or posture.clearances.min() < _MIN_CLEARANCE_M:
            continue
        stroke = fixed.along(stroke_poses(closing, contact, start), posture.end_joints, 8)
        clearance = min(
            stroke.clearances.min(), stroke.clearances[-1, ~is_finger].min() - _END_DOUBT_M
        )
        if stroke.is_reachable:
            usable.append(
                (
                    cost
                    + _cramped(clearance)
                    + 1.5 * stroke.strains.max()
                    + 3 * (clearance < 0)
                    - 60 * min(clearance, 0),
                    start,
                )
            )
    usable.sort(key=lambda entry: entry[0])
    for _, start in usable[:_MAX_PLANS]:
        if path := shut.path_to(start):
            return start, path
    return None


def stroke_poses(closing: Closing, contact: Floats, start: Floats) -> Floats:
    """Return the end effector's poses as it pushes. It turns half as far as a door does."""
    poses = []
    for share in np.linspace(0, 1, _STROKE_POSES):
        touching = (
            contact
            + (RUN_UP_M - 0.012) * closing.push_direction(contact)
            + RUN_UP_M * closing.panel.outward
        )
        pose = shifted(
            start, closing.carried(touching, share) - contact - RUN_UP_M * closing.panel.outward
        )
        if closing.hinge is not None:
            pose[:3, :3] = (
                rotation_about(share * closing.amount * HAND_TURN_SHARE * UP) @ start[:3, :3]
            )
        poses.append(pose)
    return np.array(poses)


HAND_TURN_SHARE = 0.6


def _cramped(clearance: float) -> float:
    return 0.8 * min(max(1 - clearance / _GOOD_CLEARANCE_M, 0), 1)


def _moves(closing: Closing, local: Floats) -> Floats:
    """Return which points, in the panel's frame, move with it."""
    face = closing.panel.face
    depth = closing.amount - 0.005 if closing.hinge is None else _DOOR_THICKNESS_M + 0.01
    low = [-depth, closing.span[0] - 0.012, face[:, 2].min() - 0.005]
    high = [HANDLE_DEPTH_M, closing.span[1] + 0.012, face[:, 2].max() + 0.006]
    return np.asarray(((local > low) & (local < high)).all(axis=1))


def _contacts(closing: Closing, local: Floats) -> list[tuple[Floats, float]]:
    """Return world points of the panel or its handle to push at, each with a cost."""
    panel = closing.panel
    low, high = closing.span
    ideal, shares = 0.5, (0.5, 0.3, 0.7, 0.12, 0.88)
    if closing.hinge is not None:
        hinge_is_low = abs(in_frame(panel.frame, closing.hinge)[1] - low) < 0.01
        ideal = 0.65 if hinge_is_low else 0.35
        shares = (ideal, *(ideal + offset for offset in (-0.25, -0.12, 0.12, 0.25)))
    top, bottom = panel.face[:, 2].max(), panel.face[:, 2].min()
    heights = [*(top - below for below in _BELOW_TOP_M), (top + bottom) / 2 - 0.004]
    own = local[_moves(closing, local)]
    contacts = []
    for share in shares:
        y = low + share * (high - low)
        for z in heights:
            ahead = own[(abs(own[:, 1] - y) < 0.02) & (abs(own[:, 2] - z) < 0.008), 0]
            contacts.append(
                (panel.in_world(np.array([ahead.max(initial=0), y, z])), abs(share - ideal))
            )
    return contacts
