"""Coloured, oriented points: what objects are remembered as, and what they are looked for in."""

import base64
import binascii
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.view import CameraView, Pixels

VOXEL = 0.005
MAX_POINTS = 2000

_UNIT = 0.0001
_RECORD = np.dtype([("point", "<i2", 3), ("normal", "i1", 3), ("colour", "u1", 3)])


def cells_of(points: Floats, size: float) -> NDArray[np.int64]:
    """A number for the cube of a grid that each point lies in. Its lowest 8 bits are free."""
    x, y, z = (np.floor(points / size).astype(np.int64) + 2**13).T
    return x << 40 | y << 24 | z << 8


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Arrays of shape (n, 3): metres, unit normals, and RGB from 0 to 255."""

    points: Floats
    normals: Floats
    colours: Floats

    @classmethod
    def seen(cls, parts: Iterable[tuple[CameraView, Pixels]]) -> Self:
        """The chosen pixels of some views, averaged in each voxel for each side of a surface."""
        rows = np.concatenate(
            [
                np.hstack([view.points[chosen], view.normals[chosen], view.colour[chosen]])
                for view, chosen in parts
                if view.colour is not None
            ]
        )
        rows = rows[np.isfinite(rows).all(axis=1)]
        keys = cls(*np.hsplit(rows, 3))._keys(VOXEL)
        _, owners, counts = np.unique(keys, return_inverse=True, return_counts=True)
        means = np.stack([np.bincount(owners, column) / counts for column in rows.T], axis=1)
        points, normals, colours = np.hsplit(means, 3)
        lengths = np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
        return cls(points, normals / lengths, colours)

    def spaced(self, size: float) -> Self:
        """One point for each cube of a size, and for each side of a surface in it."""
        shuffled = self[np.random.default_rng(0).permutation(len(self))]
        return shuffled[np.sort(np.unique(shuffled._keys(size), return_index=True)[1])]

    def thinned(self, most: int) -> Self:
        """At most so many points, evenly spread, and in an order whose beginning is so too."""
        size = VOXEL
        while len(fewer := self.spaced(size)) > most:
            size *= 1.1
        return fewer

    def moved(self, shift: Floats) -> Self:
        return type(self)(self.points + shift, self.normals, self.colours)

    def to_text(self) -> str:
        """Base64 of 12 bytes a point: int16 tenths of a millimetre, an int8 normal, and RGB."""
        records = np.empty(len(self), _RECORD)
        records["point"] = np.round(self.points / _UNIT)
        records["normal"] = np.round(self.normals * 127)
        records["colour"] = np.round(self.colours)
        return base64.b64encode(records.tobytes()).decode()

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Undo `to_text`. Raises `ValueError` for any other text."""
        try:
            records = np.frombuffer(base64.b64decode(text, validate=True), _RECORD)
        except (binascii.Error, ValueError):
            raise ValueError("it is not base64 of 12 bytes a point") from None
        if not 0 < len(records) <= MAX_POINTS:
            raise ValueError(f"it has {len(records)} points, not 1-{MAX_POINTS}")
        return cls(records["point"] * _UNIT, records["normal"] / 127, records["colour"] * 1.0)

    def _keys(self, size: float) -> NDArray[np.int64]:
        side = np.argmax(np.hstack([self.normals, -self.normals]), axis=1)
        return cells_of(self.points, size) | side

    def __getitem__(self, chosen: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return type(self)(self.points[chosen], self.normals[chosen], self.colours[chosen])

    def __len__(self) -> int:
        return len(self.points)
