"""Camera geometry: a pinhole calibration, an RGB-D image, and a free orbiting camera."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.sanitize import to_jsonable
from rpent_nb.errors import UsageError, short_repr

Point: TypeAlias = tuple[float, float, float]
"""x, y and z in the world frame, in metres."""


def scaled_shape(height: int, width: int, size: int) -> tuple[int, int]:
    """Return the rows and columns of an image, scaled so that its longer side is `size`."""
    longer = max(height, width)
    return max(round(height * size / longer), 1), max(round(width * size / longer), 1)


@dataclass(frozen=True)
class PinholeCamera:
    """The calibration of one upright image, with the principal point at the image's centre.

    Pixel centres have whole coordinates.

    Attributes:
        position: The camera's position in the world frame, in metres. Shape (3,).
        rotation: Its axes as columns: x right, y down, z forward, as in OpenCV. Shape (3, 3).
        focal: The focal length, in pixels.
        size: The image's width, in pixels.
        height: The image's height, in pixels. None means that the image is square.
    """

    position: Floats
    rotation: Floats
    focal: float
    size: int
    height: int | None = None

    @classmethod
    def from_mujoco(cls, position: Floats, axes: Floats, fovy: float, size: int) -> Self:
        """Convert a MuJoCo camera that draws a square image.

        Args:
            position: Its `cam_xpos`.
            axes: Its `cam_xmat`, shape (3, 3): y is up, and it looks along -z.
            fovy: Its field of view, in degrees.
            size: The image's side, in pixels.
        """
        focal = size / 2 / math.tan(math.radians(fovy) / 2)
        return cls(position.copy(), axes * [1, -1, -1], focal, size)

    @classmethod
    def uncalibrated(cls, width: int, height: int) -> Self:
        """Return a camera of which only the image's size is known. All that it computes is NaN."""
        return cls(np.full(3, np.nan), np.full((3, 3), np.nan), math.nan, width, height)

    @property
    def is_calibrated(self) -> bool:
        """Whether its pose and focal length are known."""
        return not math.isnan(self.focal)

    @property
    def shape(self) -> tuple[int, int]:
        """The image's rows and columns."""
        return self.height or self.size, self.size

    @property
    def intrinsics(self) -> Floats:
        """The 3x3 matrix from camera coordinates to (column, row, 1)."""
        row, col = self._centre
        return np.array([[self.focal, 0, col], [0, self.focal, row], [0, 0, 1]])

    @property
    def pose(self) -> Floats:
        """The 4x4 matrix from camera coordinates to world coordinates."""
        return np.block([[self.rotation, self.position[:, None]], [np.array([0, 0, 0, 1.0])]])

    def resized(self, size: int) -> Self:
        """Return the calibration of the same image, scaled so that its longer side is `size`."""
        height, width = scaled_shape(*self.shape, size)
        return replace(self, focal=self.focal * size / max(self.shape), size=width, height=height)

    def back_project(self, rows: ArrayLike, cols: ArrayLike, depth: Floats) -> Floats:
        """Find the world points that some pixels show.

        Args:
            rows: The pixels' rows, in any shape.
            cols: Their columns, in the same shape.
            depth: The whole depth image, in metres along the optical axis.

        Returns:
            World points in metres, shape (..., 3). They are NaN where the depth is.
        """
        rows, cols = np.asarray(rows), np.asarray(cols)
        along = depth[rows, cols]
        centre_row, centre_col = self._centre
        right, down = (cols - centre_col) / self.focal, (rows - centre_row) / self.focal
        axes = zip(self.rotation, self.position, strict=True)
        return np.stack([(x * right + y * down + z) * along + at for (x, y, z), at in axes], -1)

    def rays(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        """Return the world directions in which some pixels look, from `position`.

        Args:
            rows: The pixels' rows, in any shape. They need not be whole.
            cols: Their columns, in the same shape.

        Returns:
            Vectors that advance one metre along the optical axis, shape (..., 3).
        """
        centre_row, centre_col = self._centre
        right = (np.asarray(cols) - centre_col) / self.focal
        down = (np.asarray(rows) - centre_row) / self.focal
        return np.stack([right, down, np.ones_like(right)], -1) @ self.rotation.T

    def project(self, points: ArrayLike) -> Floats:
        """Find the pixels at which world points appear.

        Args:
            points: World points in metres, shape (..., 3).

        Returns:
            Rows and columns, shape (..., 2). They are NaN for a point behind the camera.
        """
        seen = (np.asarray(points) - self.position) @ self.rotation @ self.intrinsics.T
        return seen[..., 1::-1] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan)

    @property
    def _centre(self) -> tuple[float, float]:
        height, width = self.shape
        return (height - 1) / 2, (width - 1) / 2


@dataclass(frozen=True, eq=False)
class RgbdImage:
    """What one camera saw at one moment.

    Attributes:
        colour: The upright RGB image, shape (height, width, 3).
        depth: Metres along the optical axis, shape (height, width), with NaN where nothing is
            seen. None for a camera without depth.
        camera: The calibration at that moment.
    """

    colour: Image
    depth: Floats | None
    camera: PinholeCamera


@dataclass(frozen=True)
class Orbit:
    """A free camera that looks at a point, for any view that the robot's cameras lack.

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
            for name in ("azimuth", "elevation", "distance"):
                if not isinstance(number := getattr(self, name), int | float):
                    object.__setattr__(self, name, to_jsonable(number))  # Such as a 0-d array.
            if self.target is not None:
                target = to_jsonable(self.target)
                x, y, z = map(float, target if isinstance(target, list) else self.target)
                object.__setattr__(self, "target", (x, y, z))
            numbers = (self.azimuth, self.elevation, self.distance, *(self.target or ()))
            valid = all(map(math.isfinite, numbers)) and self.distance > 0
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise UsageError(
                f"{short_repr(self, 120)} needs finite numbers, a distance over 0, and x, y and z "
                "for any target."
            )

    def around(self, default: Point) -> Self:
        """Return this camera, looking at `default` if it has no target of its own."""
        return self if self.target else replace(self, target=default)

    def calibration(self, fovy: float, size: int) -> PinholeCamera:
        """Convert to a pinhole camera. The orbit must have a target.

        Args:
            fovy: The vertical field of view, in degrees.
            size: The side of the square image, in pixels.
        """
        yaw, tilt = math.radians(self.azimuth), math.radians(self.elevation)
        right = np.array([math.sin(yaw), -math.cos(yaw), 0])
        forward = np.array([-right[1] * math.cos(tilt), right[0] * math.cos(tilt), math.sin(tilt)])
        axes = np.column_stack([right, np.cross(right, forward), -forward])
        position = np.array(self.target) - self.distance * forward
        return PinholeCamera.from_mujoco(position, axes, fovy, size)
