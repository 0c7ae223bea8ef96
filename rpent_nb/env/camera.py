"""A pinhole camera, between pixels of an upright image and world points, and a free one."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import UsageError, short_repr

Point: TypeAlias = tuple[float, float, float]


@dataclass(frozen=True)
class PinholeCamera:
    """The calibration for one square image. Pixel centres have whole coordinates.

    Attributes:
        position: The camera in the world frame, in metres.
        rotation: Its axes as columns: x right, y down, z forward, as in OpenCV.
        focal: The focal length in pixels.
        size: The image's side in pixels.
    """

    position: Floats
    rotation: Floats
    focal: float
    size: int

    @classmethod
    def from_mujoco(cls, position: Floats, axes: Floats, fovy: float, size: int) -> Self:
        """Convert from MuJoCo's frame (y up, looking along -z) and field of view in degrees."""
        focal = size / 2 / math.tan(math.radians(fovy) / 2)
        return cls(position.copy(), axes * [1, -1, -1], focal, size)

    @property
    def intrinsics(self) -> Floats:
        """The 3x3 matrix from camera coordinates to (column, row, 1)."""
        middle = (self.size - 1) / 2
        return np.array([[self.focal, 0, middle], [0, self.focal, middle], [0, 0, 1]])

    @property
    def pose(self) -> Floats:
        """The 4x4 matrix from camera coordinates to the world."""
        return np.block([[self.rotation, self.position[:, None]], [np.array([0, 0, 0, 1.0])]])

    def back_project(self, rows: ArrayLike, cols: ArrayLike, depth: Floats) -> Floats:
        """The world points, shape (..., 3), that pixels of a depth image show."""
        rows, cols = np.asarray(rows), np.asarray(cols)
        along, middle = depth[rows, cols], (self.size - 1) / 2
        right, down = (cols - middle) / self.focal, (rows - middle) / self.focal
        axes = zip(self.rotation, self.position, strict=True)
        return np.stack([(x * right + y * down + z) * along + at for (x, y, z), at in axes], -1)

    def project(self, points: ArrayLike) -> Floats:
        """The row and column, shape (..., 2), of world points. NaN for those behind the camera."""
        seen = (np.asarray(points) - self.position) @ self.rotation @ self.intrinsics.T
        return seen[..., 1::-1] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan)


@dataclass(frozen=True)
class Orbit:
    """A free camera that looks at a point.

    Attributes:
        azimuth: Where it looks, in degrees anticlockwise from the world's x axis.
        elevation: Degrees above the horizontal that it looks. -90 is straight down.
        distance: Metres from the point.
        target: The point, in world metres. By default, the middle of the workspace.
    """

    azimuth: float = 135
    elevation: float = -25
    distance: float = 1.6
    target: Point | None = None

    def __post_init__(self) -> None:
        try:
            if self.target is not None:
                x, y, z = map(float, self.target)
                object.__setattr__(self, "target", (x, y, z))
            numbers = (self.azimuth, self.elevation, self.distance, *(self.target or ()))
            valid = all(map(math.isfinite, numbers)) and self.distance > 0
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise UsageError(
                f"{short_repr(self, 120)} needs finite numbers, a distance over 0, and x, y and z for "
                "any target."
            )

    def around(self, default: Point) -> Self:
        """This camera, with a target if it had none."""
        return self if self.target else replace(self, target=default)

    def calibration(self, fovy: float, size: int) -> PinholeCamera:
        """As a pinhole camera with a field of view in degrees. It must have a target."""
        turn, tilt = math.radians(self.azimuth), math.radians(self.elevation)
        right = np.array([math.sin(turn), -math.cos(turn), 0])
        forward = np.array([-right[1] * math.cos(tilt), right[0] * math.cos(tilt), math.sin(tilt)])
        axes = np.column_stack([right, np.cross(right, forward), -forward])
        return PinholeCamera.from_mujoco(
            np.array(self.target) - self.distance * forward, axes, fovy, size
        )
