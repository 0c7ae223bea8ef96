"""A pinhole camera: pixels of an upright image to world points."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rpent_nb.robot import Floats


@dataclass(frozen=True)
class Camera:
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
        rays = (
            np.stack([cols, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(self.intrinsics).T
        )
        return (rays * depth[rows, cols][..., None]) @ self.rotation.T + self.position
