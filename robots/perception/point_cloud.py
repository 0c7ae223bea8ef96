"""`PointCloud`: coloured points with normals, for both object templates and observed scenes."""

import base64
import binascii
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.view import CameraView, Pixels

VOXEL_M = 0.005  # The side of the cubes in which observed points are averaged.
MAX_POINTS = 2000  # The most points that an encoded template may have.

_UNIT_M = 0.0001  # The resolution of encoded positions.
_RECORD = np.dtype([("point", "<i2", 3), ("normal", "i1", 3), ("colour", "u1", 3)])


def voxel_keys(points: Floats, size: float) -> NDArray[np.int64]:
    """Return an integer key for each point's cell in a grid of `size` metres.

    The lowest 8 bits of each key are zero, and free for the caller to use.
    """
    x, y, z = (np.floor(points / size).astype(np.int64) + 2**13).T
    return x << 40 | y << 24 | z << 8


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points with normals and colours. Each array has shape (n, 3).

    Attributes:
        points: Positions, in metres.
        normals: Unit normals.
        colours: RGB values, from 0 to 255.
    """

    points: Floats
    normals: Floats
    colours: Floats

    @classmethod
    def from_views(cls, masked_views: Iterable[tuple[CameraView, Pixels]]) -> Self:
        """Build a cloud from the masked pixels of some views. Views without colour are skipped.

        Points are averaged in each voxel, separately for each side of a surface.
        """
        rows = np.concatenate(
            [
                np.hstack([view.points[selection], view.normals[selection], view.colour[selection]])
                for view, selection in masked_views
                if view.colour is not None
            ]
        )
        rows = rows[np.isfinite(rows).all(axis=1)]
        keys = cls(*np.hsplit(rows, 3))._keys(VOXEL_M)
        _, voxel_ids, counts = np.unique(keys, return_inverse=True, return_counts=True)
        means = np.stack([np.bincount(voxel_ids, column) / counts for column in rows.T], axis=1)
        points, normals, colours = np.hsplit(means, 3)
        lengths = np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
        return cls(points, normals / lengths, colours)

    def downsampled(self, size: float) -> Self:
        """Return one point for each cube of `size` metres, and each side of a surface in it."""
        shuffled = self[np.random.default_rng(0).permutation(len(self))]
        return shuffled[np.sort(np.unique(shuffled._keys(size), return_index=True)[1])]

    def limited_to(self, max_points: int) -> Self:
        """Return at most `max_points` evenly spread points. Any prefix is evenly spread too."""
        size = VOXEL_M
        while len(fewer := self.downsampled(size)) > max_points:
            size *= 1.1
        return fewer

    def translated(self, shift: Floats) -> Self:
        """Return a copy that is translated by `shift` metres."""
        return type(self)(self.points + shift, self.normals, self.colours)

    def to_text(self) -> str:
        """Encode as base64, with 12 bytes a point: int16 tenths of a mm, an int8 normal, RGB."""
        records = np.empty(len(self), _RECORD)
        records["point"] = np.round(self.points / _UNIT_M)
        records["normal"] = np.round(self.normals * 127)
        records["colour"] = np.round(self.colours)
        return base64.b64encode(records.tobytes()).decode()

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Decode the result of `to_text`.

        Raises:
            ValueError: If the text is not such an encoding, or has no points or too many.
        """
        try:
            records = np.frombuffer(base64.b64decode(text, validate=True), _RECORD)
        except (binascii.Error, ValueError):
            raise ValueError("it is not base64 of 12 bytes a point") from None
        if not 0 < len(records) <= MAX_POINTS:
            raise ValueError(f"it has {len(records)} points, not 1-{MAX_POINTS}")
        return cls(records["point"] * _UNIT_M, records["normal"] / 127, records["colour"] * 1.0)

    def _keys(self, size: float) -> NDArray[np.int64]:
        side = np.argmax(np.hstack([self.normals, -self.normals]), axis=1)
        return voxel_keys(self.points, size) | side

    def __getitem__(self, selection: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(self.points[selection], self.normals[selection], self.colours[selection])

    def __len__(self) -> int:
        return len(self.points)
