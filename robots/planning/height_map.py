"""`HeightMap`: the top of the scene around a place, as a grid."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.planning.poses import in_frame, transformed

Cells: TypeAlias = NDArray[np.bool_]
"""A mask over a height map."""

CELL_M = 0.004
"""The side of a cell."""
HALF_CELLS = 64
"""The grid reaches this many cells from its middle one, each way."""

_SIDE = 2 * HALF_CELLS + 1  # The number of cells along the grid.
_CROSS = ndimage.generate_binary_structure(2, 1)  # A cell and its four neighbours.
_GAP_CELLS = 3  # Narrower gaps are filled, since points are about as far apart as cells.
_RIM_GAP_CELLS = 5  # Narrower gaps in a rim are taken to be unseen, and hold water.
_AROUND_CELLS = 5  # The side of the window that gives an unseen cell the points around it.
_UNDER_M = 0.005  # Free space this far under a ceiling shows that what is above it overhangs.
_OVER_SURFACE_M = 0.012  # If a camera saw through this height, the table shows there.
_WAY_DOWN_SHARES = (0.5, 1.0)  # Where the way from there up to the map's plane is tested too.


def cells_of(xy: Floats) -> tuple[NDArray[np.intp], ...]:
    """Return the grid indices of points in a map's frame, shape (..., 2), clipped to the grid."""
    indices = (np.round(xy / CELL_M).astype(np.intp) + HALF_CELLS).clip(0, _SIDE - 1)
    return indices[..., 0], indices[..., 1]


def centres_of(cells: Cells) -> Floats:
    """Return the x and y of the cells of a mask, shape (n, 2)."""
    return np.asarray((np.argwhere(cells) - HALF_CELLS) * CELL_M, np.float64)


def within(xy: Floats, radius: float) -> Cells:
    """Return the cells within `radius` metres of a point."""
    along = (np.arange(_SIDE) - HALF_CELLS) * CELL_M
    return np.asarray((along[:, None] - xy[0]) ** 2 + (along - xy[1]) ** 2 <= radius**2)


def depth_inside(cells: Cells) -> Floats:
    """Return how far each cell is inside a mask, in metres."""
    return np.asarray(ndimage.distance_transform_edt(cells) * CELL_M)


def centre_nearest(cells: Cells, xy: Floats) -> Floats:
    """Return the x and y of the cell of a mask that is nearest to a point. It must not be empty."""
    centres = centres_of(cells)
    return centres[np.linalg.norm(centres - xy, axis=1).argmin()]


def part_nearest(cells: Cells, xy: Floats) -> Cells:
    """Return the connected part of a mask that is nearest to a point. It must not be empty."""
    labels = ndimage.label(cells)[0]
    nearest = np.linalg.norm(centres_of(cells) - xy, axis=1).argmin()
    return np.asarray(labels == labels[cells][nearest])


@dataclass(frozen=True, eq=False)
class HeightMap:
    """The highest surface over each cell of a square grid.

    Attributes:
        frame: The pose of the grid's middle. Heights are along its z axis. Shape (4, 4).
        heights: Metres. A cell that no camera saw is as low as the lowest point around it.
        unseen: Those cells.
        roofs: The height of the lowest point over each cell that was left out, or infinity.
    """

    frame: Floats
    heights: Floats
    unseen: Cells
    roofs: Floats

    @classmethod
    def of(cls, scene: SceneMap, frame: Floats, ceiling: float = np.inf) -> Self:
        """Build the map of a scene in a frame, leaving out whatever is higher than `ceiling`."""
        points = in_frame(frame, scene.points)
        inside = abs(points[:, :2]).max(axis=1) < HALF_CELLS * CELL_M
        above = points[inside & (points[:, 2] >= ceiling)]
        below = points[inside & (points[:, 2] < ceiling)]
        roofs = ndimage.grey_opening(_lowest(above), _GAP_CELLS)
        tops = ndimage.grey_closing(_highest(below), _GAP_CELLS)
        lows = _lowest(below)

        table, is_open = _table_under(scene, frame)
        bare = np.isinf(tops) & is_open
        tops[bare] = lows[bare] = table[bare]
        return cls(frame, np.maximum(_filled(tops, lows), table), np.isinf(tops), roofs)

    def without_overhangs(self, scene: SceneMap, ceiling: float) -> Self:
        """Return the map without what is above `ceiling`, where free space was seen under that."""
        low = type(self).of(scene, self.frame, ceiling)
        is_high = self.heights > ceiling
        under = np.column_stack([centres_of(is_high), np.full(is_high.sum(), ceiling - _UNDER_M)])
        hangs = np.zeros_like(is_high)
        hangs[is_high] = scene.seen_empty(transformed(self.frame, under))
        hangs = ndimage.binary_closing(hangs) & is_high
        return replace(
            self,
            heights=np.where(hangs, low.heights, self.heights),
            roofs=np.where(hangs, np.minimum(low.roofs, self.heights), np.inf),
        )

    def water_level(self, radius: float) -> Floats:
        """Return the level to which water would stand in each cell, if it drains `radius` away."""
        inside = within(np.zeros(2), radius)
        sealed = ndimage.grey_closing(self.heights, _RIM_GAP_CELLS)
        water = np.where(inside, sealed.max(), sealed)
        while True:
            lower = np.maximum(ndimage.grey_erosion(water, footprint=_CROSS), sealed)
            if np.array_equal(lower, water):
                return np.where(water > sealed, water, self.heights)
            water = lower


def _highest(points: Floats) -> Floats:
    """Return the greatest z of the points over each cell, or minus infinity."""
    heights = np.full((_SIDE, _SIDE), -np.inf)
    np.maximum.at(heights, cells_of(points[:, :2]), points[:, 2])
    return heights


def _lowest(points: Floats) -> Floats:
    """Return the least z of the points over each cell, or infinity."""
    heights = np.full((_SIDE, _SIDE), np.inf)
    np.minimum.at(heights, cells_of(points[:, :2]), points[:, 2])
    return heights


def _table_under(scene: SceneMap, frame: Floats) -> tuple[Floats, Cells]:
    """Return the table's height in each cell of a map, and the cells where it was seen bare."""
    everywhere = centres_of(np.ones((_SIDE, _SIDE), bool))
    on_plane = transformed(frame, np.column_stack([everywhere, np.zeros(len(everywhere))]))
    table = (scene.surface_z - on_plane[:, 2]) / frame[2, 2]
    over_table = on_plane + np.outer(table + _OVER_SURFACE_M, frame[:3, 2])
    is_open = scene.seen_empty(over_table)
    # A side view may see the table under a drawer, so the way down to it must be seen too.
    is_plane_higher = on_plane[:, 2:] > over_table[:, 2:]
    for share in _WAY_DOWN_SHARES:
        is_open &= scene.seen_empty(over_table + share * (on_plane - over_table) * is_plane_higher)
    return table.reshape(_SIDE, _SIDE), is_open.reshape(_SIDE, _SIDE)


def _filled(tops: Floats, lows: Floats) -> Floats:
    """Return `tops` with each unseen region as low as the lowest of `lows` around it."""
    regions, count = ndimage.label(np.isinf(tops))
    if not count:
        return tops
    lowest = ndimage.minimum(ndimage.minimum_filter(lows, _AROUND_CELLS), regions, range(count + 1))
    guessed = np.nan_to_num(lowest, posinf=-np.inf)[regions]
    return np.where(regions > 0, guessed, tops)
