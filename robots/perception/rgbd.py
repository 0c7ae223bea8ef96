"""Tell things apart by depth and calibration alone."""

import numpy as np
from scipy import ndimage

from rpent_nb.errors import ToolError
from rpent_nb.robots.perception.depth_patches import Labels, Relief
from rpent_nb.robots.perception.patch_merging import (
    Footprint,
    Piece,
    join_parts,
    join_touching,
    pieces_of,
)
from rpent_nb.robots.perception.view import CameraView, Mask

_CLEAR_M = 0.002
_FAR_M = 2.0
_MIN_AREA_M2 = 1e-4
_MIN_TOP_M = 0.006
_LOW_M = 0.015
_MAX_LENGTH_M = 0.8
_OVERHANG_M = 0.2


def propose(view: CameraView) -> Labels:
    """Number the things on the table or floor from 1, left to right in the image."""
    relief, heights = Relief(view), view.points[..., 2] - view.surface_z
    labels = join_touching(relief, relief.patches((heights > _CLEAR_M) & (view.depth < _FAR_M)))
    room = _Room(view)
    pieces = [piece for piece in pieces_of(relief, labels).values() if not room.includes(piece)]
    things = [thing for thing in join_parts(pieces) if thing.area > _MIN_AREA_M2]
    numbers = np.zeros(view.depth.shape, np.int32)
    for number, thing in enumerate(sorted(things, key=lambda one: one.places[:, 1].mean()), 1):
        numbers.flat[thing.pixels] = number
    return numbers


class _Room:
    """Tells walls, furniture beyond the table, and the table's own raised edge, from things."""

    def __init__(self, view: CameraView) -> None:
        self._surface_z, self._stride = view.surface_z, max(view.camera.shape) // 128 + 1
        points = view.points[:: self._stride, :: self._stride]
        heights = points[..., 2] - view.surface_z
        self._past_edge = ndimage.binary_dilation(heights < -_LOW_M, iterations=2)
        areas, count = ndimage.label((heights < _CLEAR_M) & (heights > -_LOW_M))
        self._table = None
        if count:  # A worktop may be as high as the table, but it is not near the largest area.
            largest = Footprint.around(
                points[areas == np.bincount(areas.flat)[1:].argmax() + 1, :2]
            )
            surface = points[areas > 0, :2]
            self._table = Footprint.around(surface[largest.outside(surface) < 2 * _OVERHANG_M])

    def includes(self, piece: Piece) -> bool:
        height = piece.top - self._surface_z
        if height < _MIN_TOP_M or piece.footprint.length > _MAX_LENGTH_M:
            return True
        rows, cols = piece.places.T.astype(int) // self._stride
        if height < _LOW_M and self._past_edge[rows, cols].mean() > 0.5:
            return True
        return bool(self._table and self._table.outside(piece.points[:, :2]).min() > _OVERHANG_M)


class RgbdSegmenter:
    """Implements `Segmenter`, by point only."""

    def at(self, view: CameraView, row: int, col: int, min_score: float) -> Mask | None:
        """The proposal at a pixel. Its score is always 1."""
        labels = propose(view)
        return Mask(labels == labels[row, col], 1.0) if labels[row, col] else None

    def named(self, view: CameraView, prompt: str, min_score: float) -> Mask | None:
        """Depth knows no words."""
        raise ToolError(
            "Nothing in this run can find a thing by words. Give point=[row, col], such as one "
            "from list_objects. Words need --sam3-endpoint or --molmo-endpoint."
        )
