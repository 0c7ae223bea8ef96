"""`Solid`: an object's whole shape, with what no camera saw filled in."""

import base64
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import SceneMap, thinned

_CELL_M = 0.005  # The side of the cells in which a shape is filled and measured.
_ABOVE_SUPPORT_M = 0.001  # The lowest filled layer is this far above the support.
_PADDING_CELLS = 3  # The empty border around an outline, which closing its gaps needs.
_THICK_SHARE = 0.75  # A shape's thickest part has more than this share of its greatest depth,
_THICK_CELLS = 2  # and is within this many cells of that depth.
_RING_GAP_M = 0.008  # The support is looked for this far outside the object's outline.
_RING_SAMPLES = 32  # It is looked for at this many places.
_MIN_SUPPORT_SAMPLES = _RING_SAMPLES / 4  # If fewer are level, the object stands on the table.
_MAX_STORED_POINTS = 900  # The most points of a shell, which is stored in a call's memo.
_SPACING_GROWTH = 1.1  # A shell's spacing grows by this factor until it has that few.
_STORED_UNIT_M = 0.0001  # The resolution of stored points.


@dataclass(frozen=True, eq=False)
class Solid:
    """An object that stands on something.

    Attributes:
        points: Its seen surface, and the unseen space between that and its support. Shape (n, 3).
        base: The point of its support that is under its middle. Shape (3,).
        surface: Those of its points that were seen.
    """

    points: Floats
    base: Floats
    surface: Floats

    @classmethod
    def complete(cls, surface: Floats, scene: SceneMap) -> Self:
        """Build an object from the points of its seen surface, and the scene that it stands in."""
        bottom = _support_height(surface, scene)
        filling = _columns_under(surface, bottom)
        points = np.concatenate([surface, filling[~scene.seen_empty(filling)]])
        return cls(points, np.array([*middle_of(surface[:, :2]), bottom]), surface)

    @property
    def top(self) -> float:
        """The height of its highest point."""
        return float(self.points[:, 2].max())

    def shell(self) -> Floats:
        """Return a few hundred points of its outside, relative to `base`."""
        cells = np.floor((self.points - self.points.min(axis=0)) / _CELL_M).astype(int)
        filled = np.zeros(cells.max(axis=0) + 1, bool)
        filled[tuple(cells.T)] = True
        outside = self.points[~ndimage.binary_erosion(filled)[tuple(cells.T)]]
        size = _CELL_M
        while len(fewer := thinned(outside, size)) > _MAX_STORED_POINTS:
            size *= _SPACING_GROWTH
        return np.asarray(fewer - self.base)


def middle_of(outline: Floats) -> Floats:
    """Return the centre of the thickest part of a 2D shape: that of a pan, whatever its handle.

    Args:
        outline: Points that cover the shape or surround it. Shape (n, 2).
    """
    origin = outline.min(axis=0) - _PADDING_CELLS * _CELL_M
    cells = np.floor((outline - origin) / _CELL_M).astype(int)
    filled = np.zeros(cells.max(axis=0) + 1 + _PADDING_CELLS, bool)
    filled[tuple(cells.T)] = True
    filled = ndimage.binary_fill_holes(ndimage.binary_closing(filled, np.ones((3, 3))))
    depth = ndimage.distance_transform_edt(filled)
    thickest = np.argwhere(depth > max(_THICK_SHARE * depth.max(), depth.max() - _THICK_CELLS))
    return np.asarray(origin + (thickest.mean(axis=0) + 0.5) * _CELL_M)


def _columns_under(surface: Floats, bottom: float) -> Floats:
    """Return points that fill the space from the height `bottom` up to a surface's top side."""
    highest_first = surface[np.argsort(-surface[:, 2], kind="stable")]
    cells = np.floor(highest_first[:, :2] / _CELL_M)
    tops = highest_first[np.unique(cells, axis=0, return_index=True)[1]]
    heights = np.arange(bottom + _ABOVE_SUPPORT_M, surface[:, 2].max(), _CELL_M)
    column, level = np.nonzero(heights < tops[:, 2:] - _CELL_M / 2)
    return np.column_stack([tops[column, :2], heights[level]])


def _support_height(surface: Floats, scene: SceneMap) -> float:
    """Return the level of most of what lies just around an object, and lower than all of it."""
    middle = middle_of(surface[:, :2])
    angles = np.linspace(-np.pi, np.pi, _RING_SAMPLES, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    extents = ((surface[:, :2] - middle) @ rays.T).max(axis=0)
    ring = middle + rays * (extents + _RING_GAP_M)[:, None]
    lowest = surface[:, 2].min()
    lower = scene.points[scene.points[:, 2] < lowest + _CELL_M]
    columns = cKDTree(lower[:, :2]).query_ball_point(ring, _CELL_M)
    heights = np.array([lower[column, 2].max() for column in columns if column])
    if len(heights) < _MIN_SUPPORT_SAMPLES:
        return scene.surface_z
    counts = (abs(heights[:, None] - heights) < _CELL_M / 2).sum(axis=1)
    if counts.max() < _MIN_SUPPORT_SAMPLES:
        return scene.surface_z
    return float(min(heights[counts.argmax()], lowest))


def encode_points(points: Floats) -> str:
    """Encode points within 3 m of the origin as base64, in tenths of a millimetre."""
    return base64.b64encode(np.round(points / _STORED_UNIT_M).astype("<i2").tobytes()).decode()


def decode_points(text: str) -> Floats:
    """Decode the result of `encode_points`."""
    return np.frombuffer(base64.b64decode(text), "<i2").reshape(-1, 3) * _STORED_UNIT_M
