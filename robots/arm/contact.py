"""Estimate where an arm is touched, from its force sensors and the shape of its links.

A force at a point gives known torques at the wrist sensor and at the joints. So each point of the
robot's surface is tried, and the one that best explains the readings by a push is taken. At most
one contact is found on the gripper and one on the arm: several there appear as their resultant.
"""

from dataclasses import dataclass

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M, EndEffectorState
from rpent_nb.robots.arm.sensing import ForceReading, LinkSurface

MIN_FORCE_N = 1.0
"""The least force that counts as a contact: about what a real wrist sensor resolves on the move."""

_MIN_TORQUE_NM = 0.3  # The same for a joint torque sensor.
_MIN_FINGER_FORCE_N = 0.2  # The same for a finger's drive.
_FINGERTIP_M = 0.02  # The length of a finger that counts as its tip.
_PALM_M = 0.012  # The depth of the gripper's body, behind the fingers, that counts as its palm.
_ELBOW_RADIUS_M = 0.13  # Points this near the elbow's axis belong to the elbow.
_ON_LINE_M = 0.006  # A point this near a force's line of action may be where it acts.
_ON_SURFACE_M = 0.003  # A point this near the table's height touches the table.
_MIN_PUSH_COSINE = 0.2  # Friction can't turn a push further from the inward normal: 78 degrees.
_HEAD_ON_COSINE = 0.85  # A push within 32 degrees of the fingers' axis meets them head on.
_TORQUE_NOISE = 0.02  # The share of the joint torques that a point between samples can't explain.
_NORMAL_LEVER_M = 0.1  # A likely push is about the torques' size over this lever,
_FRICTION_SHARE = 0.2  # and its friction about this share of it.


@dataclass(frozen=True)
class ContactEstimate:
    """A contact between the robot and something else.

    Attributes:
        part: The part of the robot, as a noun: "fingertips", "finger", "palm", "hand" (its sides
            and back), "wrist", "forearm", "elbow", "upper arm" or "held object" (which includes the
            fingers that hold it). For a head-on push that two parts would feel alike, it is "palm
            or fingertips", or "held object or palm".
        force: The force on that part, in world newtons. Shape (3,).
        point: Where it acts, in world metres. None if the readings don't tell.
    """

    part: str
    force: Floats
    point: Floats | None = None


def elbow_index(reading: ForceReading) -> int:
    """Return the elbow's index among the joints: the last one before a wrist of three."""
    return len(reading.angles) - 4


def link_torques(reading: ForceReading, tool_point: Floats) -> Floats | None:
    """Return the joint torques that the load on the gripper does not explain, or None if slight.

    Args:
        reading: The sensors' values.
        tool_point: The point between the fingertips, in world metres.
    """
    moments = reading.wrist_torque + np.cross(tool_point - reading.anchors, reading.wrist_force)
    torques: Floats = reading.joint_torques - (reading.axes * moments).sum(axis=1)
    return torques if np.linalg.norm(torques) >= _MIN_TORQUE_NM else None


def locate_on_arm(reading: ForceReading, surface: LinkSurface, torques: Floats) -> ContactEstimate:
    """Find the push on one of the arm's links that best explains a result of `link_torques`.

    Near the base, few joints feel a push, and many pushes would fit. Of those, this prefers a small
    one along the surface's normal.
    """
    count = len(torques)
    on_arm = surface.links < count
    points, normals, links = surface.points[on_arm], surface.normals[on_arm], surface.links[on_arm]
    levers = np.cross(reading.axes, points[:, None] - reading.anchors)  # Shape (m, n, 3).
    levers *= (np.arange(count) <= links[:, None])[..., None]

    # Regularised least squares for the force at each point, in units of the torques' size.
    size = np.linalg.norm(torques)
    along = normals[:, :, None] * normals[:, None, :]
    prior = _NORMAL_LEVER_M**2 * (along + (np.eye(3) - along) / _FRICTION_SHARE**2)
    transposed = levers.transpose(0, 2, 1) / _TORQUE_NOISE**2
    wanted = torques / size
    forces = np.linalg.solve(transposed @ levers + prior, (transposed @ wanted)[..., None])
    misfit = np.square((levers @ forces)[..., 0] - wanted).sum(axis=1) / _TORQUE_NOISE**2
    cost = misfit + (forces * (prior @ forces)).sum(axis=(1, 2))
    pulls = (forces[..., 0] * normals).sum(axis=1) >= 0
    best = int(np.where(pulls, np.inf, cost).argmin())
    part = arm_part(reading, points[best], int(links[best]))
    return ContactEstimate(part, size * forces[best, :, 0], points[best])


def arm_part(reading: ForceReading, point: Floats, link: int) -> str:
    """Name the part of the arm that a point belongs to, given the last joint that moves it."""
    elbow = elbow_index(reading)
    if link > elbow + 1:
        return "wrist"
    if np.linalg.norm(point - reading.anchors[elbow]) < _ELBOW_RADIUS_M:
        return "elbow"
    return "forearm" if link >= elbow else "upper arm"


def locate_on_gripper(
    reading: ForceReading, surface: LinkSurface, end_effector: EndEffectorState, surface_z: float
) -> ContactEstimate:
    """Find where the wrist sensor's force acts: where its line of action enters the gripper.

    Args:
        reading: The sensors' values, with a `wrist_force` of at least `MIN_FORCE_N`.
        surface: The robot's surface.
        end_effector: The gripper's pose and state.
        surface_z: The height of the table, in metres.
    """
    force = reading.wrist_force
    size = np.linalg.norm(force)
    direction, forward = force / size, end_effector.rotation[:, 2]
    on_gripper = surface.links >= len(reading.angles)
    points, normals = surface.points[on_gripper], surface.normals[on_gripper]
    on_finger = surface.links[on_gripper] > len(reading.angles)
    on_tip = on_finger & (points @ forward > (points @ forward).max() - _FINGERTIP_M)

    on_line = end_effector.position + np.cross(direction, reading.wrist_torque) / size
    misses = np.linalg.norm(np.cross(points - on_line, direction), axis=1)
    misses[normals @ direction > -_MIN_PUSH_COSINE] = np.inf
    near = np.flatnonzero(misses <= max(misses.min(), _ON_LINE_M))
    best = near[(points[near] @ direction).argmin()]
    hits = misses[best] <= _ON_LINE_M
    if on_finger[best]:
        part = "fingertips" if on_tip[best] else "finger"
    else:
        depth = (points[~on_finger] @ forward).max() - points[best] @ forward
        part = "palm" if depth < _PALM_M else "hand"

    # A load on both fingers, or on what they hold, has its line of action between them.
    between_tips = _surrounds(points[on_tip], on_line, direction)
    if end_effector.grip > 0 and end_effector.opening > EMPTY_OPENING_M:
        if on_finger[best] or between_tips or not hits:
            return ContactEstimate("held object", force)
        if part == "palm" and direction @ forward < -_HEAD_ON_COSINE:
            return ContactEstimate("held object or palm", force)
    elif between_tips and not (hits and on_finger[best]):
        on_table = points[on_tip, 2].min() < surface_z + _ON_SURFACE_M
        felt = on_table or reading.finger_force >= _MIN_FINGER_FORCE_N or part != "palm"
        return ContactEstimate("fingertips" if felt else "palm or fingertips", force)
    return ContactEstimate(part, force, points[best] if hits else None)


def _surrounds(points: Floats, on_line: Floats, direction: Floats) -> bool:
    """Return whether a line passes through the convex hull of some points."""
    first = np.cross(direction, np.eye(3)[np.abs(direction).argmin()])
    offsets = points - on_line
    bearings = np.sort(np.arctan2(offsets @ np.cross(direction, first), offsets @ first))
    return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < np.pi)
