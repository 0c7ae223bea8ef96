"""Draw boxes on a checked floor by casting a ray through each pixel."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import PinholeCamera

_FLOOR_HALF_SIDE_M = 2.0
_TILES_PER_M = 10
_NEAR_M = 0.001
_BACKGROUND_RGB = ((205, 220, 235), (150, 135, 115), (180, 165, 145))  # The sky, and two tiles.
_FACE_SHADES = np.array([0.8, 0.62, 1.0])  # For the faces across a box's x, y and z axes.
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


class Cuboid(NamedTuple):
    """One box to draw.

    Attributes:
        centre: Its centre in world metres, shape (3,).
        axes: Its axes as columns, shape (3, 3).
        half_size: Half its extent along each axis, in metres.
        rgb: Its colour, each channel from 0 to 1.
        body: What a segmentation image shows for it.
    """

    centre: Floats
    axes: Floats
    half_size: Floats
    rgb: Floats
    body: int


class RaycastImage:
    """What a camera sees of some boxes, and of the floor at z = 0 unless `floor` is false."""

    def __init__(self, camera: PinholeCamera, boxes: Sequence[Cuboid], floor: bool = True) -> None:
        self._camera = camera
        self._boxes = boxes
        self._down, self._right = (
            ((np.arange(side) - (side - 1) / 2) / camera.focal).astype(np.float32)
            for side in camera.shape
        )
        self._depth = np.full(camera.shape, np.inf, np.float32)
        self._faces = np.zeros(camera.shape, np.uint8)  # The background's colours, then 3 per box.
        with np.errstate(all="ignore"):  # A ray may be parallel to a face.
            if floor:
                self._draw_floor()
            for index, box in enumerate(boxes):
                self._draw_box(box, len(_BACKGROUND_RGB) + 3 * index)

    def colour(self) -> Image:
        """Return the RGB image."""
        faces = [255 * np.outer(_FACE_SHADES, box.rgb.clip(0, 1)) for box in self._boxes]
        palette = np.vstack([_BACKGROUND_RGB, *faces]).astype(np.uint8)
        return palette.take(self._faces, axis=0)

    def depth(self) -> Floats:
        """Return each pixel's metres along the optical axis, with NaN where nothing is seen."""
        return np.where(self._faces > 0, self._depth, np.nan).astype(np.float64)

    def bodies(self) -> NDArray[np.int32]:
        """Return the `body` of the box that each pixel shows, or -1."""
        bodies = np.array([-1, *(box.body for box in self._boxes)], np.int32)
        return bodies.repeat(3).take(self._faces)

    def _rays_along(self, axis: Floats, rows: slice, cols: slice) -> NDArray[Any]:
        """Return how far each ray goes along a world direction for each metre of depth."""
        x, y, z = (axis @ self._camera.rotation).tolist()
        return np.add.outer(y * self._down[rows] + z, x * self._right[cols])

    def _draw_floor(self) -> None:
        x, y, z = self._camera.position.tolist()
        along_x, along_y, along_z = (
            self._rays_along(axis, slice(None), slice(None)) for axis in np.eye(3)
        )
        depth = np.divide(-z, along_z, out=along_z)
        seen = depth > 0
        tiles = np.zeros(depth.shape, np.uint8)
        for start, coordinate in ((x, along_x), (y, along_y)):  # In place, for speed.
            coordinate *= depth
            coordinate += start + _FLOOR_HALF_SIDE_M
            seen &= (coordinate > 0) & (coordinate < 2 * _FLOOR_HALF_SIDE_M)
            coordinate *= _TILES_PER_M
            tiles += coordinate.astype(np.uint8)
        np.copyto(self._depth, depth, where=seen)
        self._faces = ((tiles & 1) + 1) * seen

    def _draw_box(self, box: Cuboid, first_face: int) -> None:
        if (window := self._window(box)) is None:
            return
        origin = ((self._camera.position - box.centre) @ box.axes).tolist()
        entries, exits = [], []
        for axis, start, half in zip(box.axes.T, origin, box.half_size.tolist(), strict=True):
            rays = self._rays_along(axis, *window)
            low, high = (-half - start) / rays, (half - start) / rays
            entries.append(np.minimum(low, high))
            exits.append(np.maximum(low, high))
        entry = np.maximum(np.maximum(entries[0], entries[1]), entries[2])
        leave = np.minimum(np.minimum(exits[0], exits[1]), exits[2])
        depth, faces = self._depth[window], self._faces[window]
        hit = (entry <= leave) & (entry > _NEAR_M) & (entry < depth)
        np.copyto(depth, entry, where=hit)
        for face in range(3):
            np.copyto(faces, first_face + face, where=hit & (entry == entries[face]))

    def _window(self, box: Cuboid) -> tuple[slice, slice] | None:
        """Return the rows and columns that a box may cover, or None if it is out of view."""
        pixels = self._camera.project(box.centre + (_CORNERS * box.half_size) @ box.axes.T)
        behind = np.isnan(pixels[:, 0])
        if behind.all():
            return None
        if behind.any():
            return slice(None), slice(None)
        top, left = np.ceil(pixels.min(axis=0)).clip(0, self._camera.shape).astype(int)
        bottom, right = np.ceil(pixels.max(axis=0)).clip(0, self._camera.shape).astype(int)
        if top == bottom or left == right:
            return None
        return slice(top, bottom), slice(left, right)
