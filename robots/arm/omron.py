"""robosuite's PandaOmron, which is RoboCasa's robot: its actions, cameras and geometry."""

import abc
import math
from dataclasses import dataclass

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.arm.interface import ArmSpec

ACTION_SIZE = 12
"""The end effector (0-5), the gripper (6), the base (7-9), the torso (10) and the mode (11)."""
KITCHEN_CAMERAS = {
    "agentview": "robot0_agentview_left",
    "wrist": "robot0_eye_in_hand",
    "navview": "robot0_agentview_center",
}
"""RoboCasa's name for each of our cameras. It has no `navview`, so a spare one stands in."""
PIVOT_BEHIND_M = 0.21
"""The base turns about a point this far behind the arm's mount, which is its reported position."""
TOP_SPEED = np.array([0.75, 0.75, 1.33])
"""The base's steady speeds under a command of 1: forward and sideways in m/s, and in rad/s."""

# Friction holds each of the base's joints still under a smaller command.
_DEAD_BAND = np.array([0.25, 0.25, 1 / 9])
_ARM_MODE, _BASE_MODE = -1.0, 1.0  # In base mode the arm keeps its goal, and so does not lag.
_WORKSPACE_RADIUS_M = 1.5  # Well beyond the arm's reach, because it only has to stop blunders.
_WORKSPACE_HEIGHTS_M = (0.0, 2.5)


@dataclass(frozen=True)
class OmronDrive:
    """Builds actions from offsets in the world frame, and from speeds in the base's.

    The base's actions make up for the friction in its joints, so that any speed moves it. Its two
    sliding joints keep the heading that it had at reset.

    Attributes:
        start_heading: The base's heading at reset, in radians.
    """

    start_heading: float

    def arm_action(self, heading: float, dpos: Floats, drot: Floats, grip: float) -> Floats:
        """Return the action of `ArmInterface.action`, for a base with this heading."""
        to_base = axis_rotation(2, -heading)
        offsets = (_within_one(to_base @ offset) for offset in (dpos, drot))
        return np.concatenate([*offsets, [grip, 0, 0, 0, 0, _ARM_MODE]])

    def base_action(
        self, heading: float, forward: float, lateral: float, turn: float, grip: float
    ) -> Floats:
        """Return the action of `MobileArm.base_action`, for a base with this heading."""
        turned = heading - self.start_heading
        speeds = _within_one(axis_rotation(2, turned) @ [forward, lateral, turn])
        joints = _DEAD_BAND * np.sign(speeds.round(3)) + (1 - _DEAD_BAND) * speeds
        command = _within_one(axis_rotation(2, -turned) @ joints)
        return np.concatenate([np.zeros(6), [grip], command, [0, _BASE_MODE]])

    def torso_action(self, speed: float, grip: float) -> Floats:
        """Return the action of `HasTorso.torso_action`."""
        return np.concatenate([np.zeros(6), [grip, 0, 0, 0, speed, _BASE_MODE]])


class OmronArm(abc.ABC):
    """The actions of a PandaOmron's arm, base and torso. A subclass reads its sensors."""

    def __init__(self, drive: OmronDrive) -> None:
        self._drive = drive

    @abc.abstractmethod
    def base_pose(self, state: Floats | None = None) -> Floats:
        """Return the base's x, y and heading, as `MobileArm.base_pose` does."""

    def action(self, dpos: Floats, drot: Floats, grip: float) -> Floats:
        return self._drive.arm_action(self.base_pose()[2], dpos, drot, grip)

    def base_action(self, forward: float, lateral: float, turn: float, grip: float) -> Floats:
        return self._drive.base_action(self.base_pose()[2], forward, lateral, turn, grip)

    def torso_action(self, speed: float, grip: float) -> Floats:
        return self._drive.torso_action(speed, grip)

    def spec_at(self, mount: Floats, counter_height: float, max_opening: float) -> ArmSpec:
        """Return the arm's spec in a kitchen, given its mount's present position."""
        x, y, heading = self.base_pose().tolist()
        reach = _WORKSPACE_RADIUS_M
        return ArmSpec(
            mount,
            counter_height,
            max_opening,
            base_yaw=heading,
            floor_z=0.0,
            workspace=((x - reach, x + reach), (y - reach, y + reach), _WORKSPACE_HEIGHTS_M),
        )


def backed_up(base: Floats, distance: float) -> Floats:
    """Return a base's x, y and heading after it has reversed by `distance` metres."""
    return base - distance * np.array([math.cos(base[2]), math.sin(base[2]), 0])


def pivot_of(base: Floats) -> Floats:
    """Return the x and y about which a base turns, given its x, y and heading."""
    return backed_up(base, PIVOT_BEHIND_M)[:2]


def _within_one(vector: Floats) -> Floats:
    """Shorten a vector until no component exceeds 1. Clipping each would change its direction."""
    return vector / max(np.abs(vector).max(), 1)
