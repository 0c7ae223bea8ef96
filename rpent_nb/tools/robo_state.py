"""What `robo.state()` and `robo.region_center()` return. A model reads these docstrings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rpent_nb.errors import ToolError

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

_DECIMALS = 4
_POINTING_DOWN: Quaternion = (1, 0, 0, 0)


@dataclass(frozen=True)
class RobotState:
    """What the robot senses of itself at one step.

    `eef_pos` is the point between the fingertips, and `eef_quat` the hand's x, y, z and w.
    `gripper_opening` is 0.08 when wide open, and under 0.002 when shut on nothing.
    """

    step: int
    task: str
    eef_pos: Vector
    eef_quat: Quaternion
    gripper_qpos: tuple[float, float]
    gripper_opening: float
    terminated: bool | None
    truncated: bool
    _object_names: tuple[str, ...] | None = field(repr=False)

    @property
    def object_names(self) -> tuple[str, ...]:
        """The names of the loose objects."""
        if self._object_names is None:
            raise ToolError(
                "state().object_names is ground truth. It needs --perception sim, which marks the "
                "result as privileged, and a simulator that can name its objects."
            )
        return self._object_names

    @property
    def eef_yaw(self) -> float:
        """The hand's turn about z. At 0 the fingers close along y."""
        return angles_of(self.eef_quat)[0]

    @property
    def eef_pitch(self) -> float:
        """The hand's tilt about x. At 0 it points down, and at 1.57 toward +y."""
        return angles_of(self.eef_quat)[1]

    @property
    def eef_approach(self) -> Vector:
        """The unit vector along which the fingers point."""
        x, y, z, w = self.eef_quat
        return 2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)

    @property
    def eef_tilt(self) -> float:
        """The fingers' angle from straight down."""
        x, y, z = self.eef_approach
        return math.atan2(math.hypot(x, y), -z)


@dataclass(frozen=True)
class MobileRobotState(RobotState):
    """What the robot senses of itself at one step.

    `eef_pos` is the point between the fingertips, and `base_pos` the arm's mount. Quaternions are
    x, y, z and w. `gripper_opening` is 0.08 when wide open, and under 0.002 when shut on nothing.
    `success` equals `terminated`. `vla_desync` is false only just after a VLA has moved the robot.
    `task_progress` is empty.
    """

    base_pos: Vector
    base_quat: Quaternion
    success: bool | None
    vla_desync: bool
    task_progress: dict[str, Any] = field(default_factory=dict)

    @property
    def base_yaw(self) -> float:
        """Where the robot faces, from +x toward +y."""
        return math.remainder(2 * math.atan2(self.base_quat[2], self.base_quat[3]), math.tau)


@dataclass(frozen=True)
class RegionCenter:
    """A measured window of pixels.

    `center_xyz` is halfway between the extremes of x and of y, at the median z. `n_valid` counts
    the pixels that were used.
    """

    center_xyz: Vector
    median_xyz: Vector
    n_valid: int
    camera: str
    step: int


def rotated(quaternion: Quaternion, axis: Vector, angle: float) -> Quaternion:
    """Return an orientation after a rotation by `angle` radians about a unit axis of the world."""
    (a, b, c), d = (part * math.sin(angle / 2) for part in axis), math.cos(angle / 2)
    x, y, z, w = quaternion
    return (
        d * x + a * w + b * z - c * y,
        d * y + b * w + c * x - a * z,
        d * z + c * w + a * y - b * x,
        d * w - a * x - b * y - c * z,
    )


def angles_of(quaternion: Quaternion) -> Vector:
    """Return the yaw, pitch and roll that the motion tools take for a hand's orientation."""
    x, y, z, w = quaternion
    return (
        math.atan2(2 * (x * y - z * w), w * w + x * x - y * y - z * z),
        math.atan2(2 * (y * z - x * w), x * x + y * y - z * z - w * w),
        math.asin(min(max(-2 * (x * z + y * w), -1), 1)),
    )


def state_from(reading: Mapping[str, Any], task: str) -> RobotState:
    """Build a state from the answer to the query `state`."""
    quaternion = _POINTING_DOWN
    for name, axis in (("yaw", (0, 0, 1)), ("roll", (0, 1, 0)), ("pitch", (1, 0, 0))):
        quaternion = rotated(quaternion, axis, reading[name])
    opening, names = reading["opening"], reading["object_names"]
    fields = {
        "step": reading["step"],
        "task": task,
        "eef_pos": tuple(reading["hand_xyz"]),
        "eef_quat": _rounded(quaternion),
        "gripper_qpos": (opening / 2, -opening / 2),
        "gripper_opening": opening,
        "terminated": reading["terminated"],
        "truncated": reading["truncated"],
        "_object_names": None if names is None else tuple(names),
    }
    if "base_heading" not in reading:
        return RobotState(**fields)
    return MobileRobotState(
        **fields,
        base_pos=tuple(reading["base_xyz"]),
        base_quat=_rounded(rotated((0, 0, 0, 1), (0, 0, 1), reading["base_heading"])),
        success=reading["terminated"],
        vla_desync=not reading["after_vla"],
    )


def _rounded(quaternion: Quaternion) -> Quaternion:
    x, y, z, w = (round(part, _DECIMALS) + 0.0 for part in quaternion)
    return x, y, z, w
