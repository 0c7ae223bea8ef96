"""The optional capabilities by which an arm feels a contact: force sensors, and its own model."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats


@dataclass(frozen=True)
class ForceReading:
    """What an arm's encoders and force sensors read. All vectors are in the world frame.

    Forces and torques are external: the arm's own weight, inertia, joint friction and joint stops
    are left out. The n joints are revolute, and ordered from the base. An arm with only a wrist
    sensor may give n = 0.

    Attributes:
        angles: The joint positions, in radians. Shape (n,).
        limits: Each joint's lowest and highest position, infinite if it has none. Shape (n, 2).
        axes: Each joint's unit axis. Shape (n, 3).
        anchors: A point on each axis, in metres. Shape (n, 3).
        joint_torques: The torque about each axis, in N m. Shape (n,).
        wrist_force: The force on the gripper and on what it holds, in newtons. Shape (3,).
        wrist_torque: The torque on them about the point between the fingertips, in N m. Shape (3,).
        finger_force: The largest force on a finger along its travel, in newtons.
    """

    angles: Floats
    limits: Floats
    axes: Floats
    anchors: Floats
    joint_torques: Floats
    wrist_force: Floats
    wrist_torque: Floats
    finger_force: float


@dataclass(frozen=True)
class LinkSurface:
    """Points spread over the robot's moving links, from its own model, in the world frame.

    Attributes:
        points: The points, in metres. Shape (m, 3).
        normals: The outward unit normal at each. Shape (m, 3).
        links: For a point on the arm, the index of the last joint that moves it. For the gripper's
            body it is n, the number of joints, and for a finger n + 1. Shape (m,).
    """

    points: Floats
    normals: Floats
    links: NDArray[np.int64]


@runtime_checkable
class SensesContact(Protocol):
    """An arm with a wrist force/torque sensor, and perhaps joint torque sensors.

    Without this, a tool can't say why a motion stalled, or whether a push touched anything.
    """

    def force_reading(self) -> ForceReading:
        """Read the sensors. Tools may call this after every step, and it must change nothing."""

    def link_surface(self) -> LinkSurface:
        """Return the surface of the arm and the gripper, as they are posed now."""


@runtime_checkable
class PredictsMotion(Protocol):
    """An arm that has a model of its own dynamics, and so can tell that it was deflected.

    Without this, `push` can miss a tap that begins and ends between two force readings.
    """

    def free_position(self, state: Floats, action: Floats) -> Floats:
        """Return where one step would leave the end effector if nothing touched the robot.

        Args:
            state: The state before the step, from `Env.reset` or `Env.step`.
            action: The action for `Env.step`. It is not taken, and nothing changes.
        """
