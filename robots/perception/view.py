"""What one camera saw, and the interface that every way of segmenting it has."""

import functools
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import PinholeCamera

Pixels: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class CameraView:
    """Plain arrays, with no way back to the simulator.

    Attributes:
        colour: Upright. None under `--no-images`.
        depth: Metres along the optical axis; NaN where nothing is seen.
        surface_z: The height of the table or floor, which is part of the calibration.
    """

    colour: Image | None
    depth: Floats
    camera: PinholeCamera
    surface_z: float

    @functools.cached_property
    def points(self) -> Floats:
        """The world point that each pixel shows, shape (rows, columns, 3)."""
        rows, cols = np.indices(self.depth.shape)
        return self.camera.back_project(rows, cols, self.depth)

    @functools.cached_property
    def normals(self) -> Floats:
        """The unit normal at each pixel, toward the camera. At an edge it is the nearer side's."""
        tangents = []
        for axis in (0, 1):
            ahead = np.diff(self.points, axis=axis, append=np.nan)
            behind = np.roll(ahead, 1, axis=axis)
            lengths = np.nan_to_num([(ahead**2).sum(2), (behind**2).sum(2)], nan=np.inf)
            tangents.append(np.where((lengths[0] < lengths[1])[..., None], ahead, behind))
        normals = np.cross(tangents[0], tangents[1])
        return normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)


@dataclass(frozen=True, eq=False)
class Mask:
    """The pixels of one thing, and how sure the segmenter is of them, from 0 to 1."""

    pixels: Pixels
    score: float


class Segmenter(Protocol):
    """Picks one thing out of a view. None means that it is not there.

    A question that it can't answer, such as words to a model that takes only points, raises
    `ToolError`, as does a service that fails.
    """

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        """The thing at a pixel."""

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        """The thing that some words describe."""
