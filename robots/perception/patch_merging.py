"""Merge surface patches into objects, by how they touch and support each other."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.depth_patches import DepthSurface, Labels, pairs

_ANGLES = np.radians(np.arange(0, 180, 11.25))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # The normals of a footprint's sides.
_MAX_SAMPLES = 1500  # The most pixels of a piece that are measured.

_MIN_LEVEL_COS = 0.95  # The least vertical component of a level surface's normal.
_MIN_HEIGHT_M = 0.012  # How far an object must rise above a surface to rest on it.
_GROUNDED_M = 0.009  # A piece that comes this close to the table or floor stands on it.
_MIN_WIDTH_M = 0.022  # A narrower piece is not an object by itself.
_MIN_LEDGE_M = 0.06  # A shorter level surface does not count as a support.
_MIN_AREA_M2 = 3e-4  # A smaller piece is not an object by itself.
_NEAR_M = 0.015  # The loose tolerance when a part is compared with a whole.
_SLACK_M = 0.004  # The tight tolerance when a part is compared with a whole.


@dataclass(frozen=True, eq=False)
class Footprint:
    """A convex polygon around 2D points, stored as their extent along fixed directions."""

    low: Floats
    high: Floats

    @classmethod
    def around(cls, points: Floats) -> Footprint:
        """Return the footprint of points of shape (n, 2), with n > 0."""
        spans = points @ _DIRECTIONS
        return cls(spans.min(axis=0), spans.max(axis=0))

    @property
    def width(self) -> float:
        """The smallest extent in any direction."""
        return float((self.high - self.low).min())

    @property
    def length(self) -> float:
        """The greatest extent in any direction."""
        return float((self.high - self.low).max())

    def outside(self, points: Floats) -> Floats:
        """Return how far each 2D point is outside the polygon. It is negative inside."""
        spans = points @ _DIRECTIONS
        return np.asarray(np.maximum(self.low - spans, spans - self.high).max(axis=1))


@dataclass(frozen=True, eq=False)
class Piece:
    """A patch or a group of patches. `pixels` holds indices into the flattened image."""

    surface: DepthSurface
    pixels: NDArray[np.intp]

    @functools.cached_property
    def sample(self) -> NDArray[np.intp]:
        """An evenly spaced subset of `pixels`, which bounds the cost of measuring the piece."""
        return self.pixels[:: len(self.pixels) // _MAX_SAMPLES + 1]

    @functools.cached_property
    def points(self) -> Floats:
        """The world points of the sampled pixels, shape (n, 3)."""
        return self.surface.view.points.reshape(-1, 3)[self.sample]

    @functools.cached_property
    def pixel_coordinates(self) -> Floats:
        """The row and column of each sampled pixel, shape (n, 2)."""
        return np.column_stack(np.divmod(self.sample, self.surface.view.camera.size)).astype(float)

    @functools.cached_property
    def footprint(self) -> Footprint:
        """The piece's outline as seen from above."""
        return Footprint.around(self.points[:, :2])

    @functools.cached_property
    def area(self) -> float:
        """The area that the piece presents to the camera, in square metres."""
        return float(self.surface.areas.ravel()[self.pixels].sum())

    @functools.cached_property
    def bottom(self) -> float:
        """The z of the lowest sampled point, in metres."""
        return float(self.points[:, 2].min())

    @functools.cached_property
    def top(self) -> float:
        """The z of the highest sampled point, in metres."""
        return float(self.points[:, 2].max())

    @property
    def is_solid(self) -> bool:
        """Whether the piece is large and wide enough to be an object by itself."""
        return self.area > _MIN_AREA_M2 and self.footprint.width > _MIN_WIDTH_M

    @property
    def is_grounded(self) -> bool:
        """Whether the piece visibly reaches the table or floor."""
        return self.bottom < self.surface.view.surface_z + _GROUNDED_M

    @functools.cached_property
    def is_perched(self) -> bool:
        """Whether the piece is a top whose sides are hidden: its border mostly occludes."""
        if not self.is_solid or self.fraction_facing_up(0.85) < 0.7:
            return False
        edge = self.pixels[self.surface.occluding_edges.ravel()[self.pixels]]
        border = np.sqrt(self.surface.areas.ravel()[edge]).sum()
        return bool(border > 0.8 * (self.footprint.length + self.footprint.width))

    def fraction_facing_up(self, cosine: float) -> float:
        """Return the fraction of the piece whose normal has a vertical component above `cosine`."""
        return float(np.mean(self.surface.upward.ravel()[self.sample] > cosine))

    def fraction_over(self, other: Piece, margin: float = 0) -> float:
        """Return the fraction of the piece that is within `margin` of another's footprint."""
        return float(np.mean(other.footprint.outside(self.points[:, :2]) < margin))

    def fraction_framed(self, other: Piece) -> float:
        """Return the fraction of the piece that is inside another's outline in the image."""
        return float(
            np.mean(Footprint.around(other.pixel_coordinates).outside(self.pixel_coordinates) < 1)
        )


@dataclass(frozen=True, eq=False)
class Side:
    """One side of a seam between two pieces: the piece, and its pixels along the seam."""

    piece: Piece
    edge: NDArray[np.intp]


def _rests_on(upper: Side, lower: Side) -> bool:
    """Return whether one side of a seam is an object standing on a level part of the other."""
    surface, piece, base = upper.piece.surface, upper.piece, lower.piece
    height = np.median(surface.view.points.reshape(-1, 3)[lower.edge, 2])
    level = abs(base.points[:, 2] - height) < _MIN_HEIGHT_M / 2
    level &= surface.upward.ravel()[base.sample] > _MIN_LEVEL_COS
    if not (piece.is_solid and piece.top > height + _MIN_HEIGHT_M and level.sum() > 3):
        return False
    if piece.bottom < height - _MIN_HEIGHT_M or base.fraction_framed(piece) > 0.9:
        return False  # It is a wall, beside a ledge or around a floor of its own.
    ledge = Footprint.around(base.points[level, :2])
    overlap = max(piece.fraction_over(base), base.fraction_over(piece))
    is_groove = ledge.width < _MIN_WIDTH_M and not base.is_grounded
    return ledge.length > _MIN_LEDGE_M and overlap > 0.2 and not is_groove


def _lies_in(piece: Piece, container: Piece) -> bool:
    """Return whether a piece is the top of an object that lies inside a container."""
    return (
        container.bottom < piece.bottom
        and piece.is_perched
        and piece.fraction_over(container) > 0.5
    )


def _stand_apart(first: Piece, second: Piece) -> bool:
    """Return whether two touching pieces each stand on the table, side by side."""
    return all(
        piece.is_solid and piece.is_grounded and piece.fraction_over(beside) < 0.5
        for piece, beside in ((first, second), (second, first))
    )


def _seams(
    surface: DepthSurface, labels: Labels
) -> Iterator[tuple[int, int, NDArray[np.intp], NDArray[np.intp]]]:
    """Yield the labels of each pair of touching patches and their seam pixels, longest first."""
    ends = []
    for axis, link in enumerate(surface.links):
        first_label, second_label = pairs(labels, axis)
        rows, cols = np.nonzero(
            link & (first_label != second_label) & (first_label > 0) & (second_label > 0)
        )
        first = rows * labels.shape[1] + cols
        ends.append(np.stack([first, first + (1 if axis else labels.shape[1])]))
    pixels = np.concatenate(ends, axis=1)
    pixels = np.take_along_axis(pixels, labels.ravel()[pixels].argsort(axis=0), axis=0)
    first_label, second_label = labels.ravel()[pixels].astype(np.int64)
    keys = first_label * labels.size + second_label
    found, lengths = np.unique(keys, return_counts=True)
    for key in found[np.argsort(-lengths, kind="stable")]:
        seam = pixels[:, keys == key]
        yield int(key // labels.size), int(key % labels.size), seam[0], seam[1]


def _is_part(part: Piece, whole: Piece) -> bool:
    """Return whether a piece that touches nothing in the image belongs to a larger one."""
    if part.top > whole.top + _NEAR_M or part.top < whole.bottom - _NEAR_M:
        return False
    if part.area < _MIN_AREA_M2:
        return part.fraction_over(whole, _NEAR_M) > 0.8
    is_wall = part.fraction_facing_up(0.5) < 0.15
    if is_wall and abs(part.top - whole.top) < _SLACK_M and part.fraction_over(whole, _SLACK_M):
        return True  # It is the opposite side of the same rim.
    is_sheet = max(abs(part.top - whole.top), part.top - part.bottom) < _SLACK_M / 2
    if is_sheet and not part.is_perched and part.fraction_over(whole, _NEAR_M) > 0.5:
        return True  # It is more of the same top, behind an object that stands on it.
    if part.fraction_over(whole, _SLACK_M) < (0.95 if part.is_solid else 0.8):
        return False
    is_low = part.top < whole.bottom + _NEAR_M
    if is_low and part.is_solid and part.bottom < whole.bottom - _NEAR_M:
        return False  # It is the support that the larger piece stands on.
    if part.top > whole.bottom and (is_wall or not part.is_solid):
        return True
    return is_low and part.fraction_framed(whole) > 0.9 and not part.is_perched


def pieces_of(surface: DepthSurface, labels: Labels) -> dict[int, Piece]:
    """Return the piece for each non-zero label."""
    pixels = np.flatnonzero(labels)
    pixels = pixels[np.argsort(labels.ravel()[pixels], kind="stable")]
    numbers, starts = np.unique(labels.ravel()[pixels], return_index=True)
    groups = np.split(pixels, starts[1:])
    return {int(n): Piece(surface, group) for n, group in zip(numbers, groups, strict=False)}


def join_touching(surface: DepthSurface, labels: Labels) -> Labels:
    """Merge patches that touch, unless one rests on the other or each stands on its own."""
    pieces, seams = pieces_of(surface, labels), []
    apart = []
    for first_label, second_label, *edges in _seams(surface, labels):
        sides = Side(pieces[first_label], edges[0]), Side(pieces[second_label], edges[1])
        on = any(_rests_on(a, b) or _lies_in(a.piece, b.piece) for a, b in (sides, sides[::-1]))
        if on or _stand_apart(pieces[first_label], pieces[second_label]):
            apart.append((first_label, second_label))
        else:
            seams.append((first_label, second_label))
    owners = np.arange(labels.max() + 1, dtype=np.int32)
    separate_pairs = np.array(apart, int).reshape(-1, 2)
    for first_label, second_label in seams:
        joined = np.where(owners == owners[second_label], owners[first_label], owners)
        if not np.equal(*joined[separate_pairs].T).any():
            owners = joined
    return owners[labels]


def join_parts(pieces: list[Piece]) -> list[Piece]:
    """Merge each loose part, such as a basket's floor, into the smallest piece that holds it."""
    wholes: dict[Piece, list[NDArray[np.intp]]] = {}
    for piece in sorted(pieces, key=lambda piece: -piece.area):
        owner = next((whole for whole in reversed(wholes) if _is_part(piece, whole)), piece)
        wholes.setdefault(owner, []).append(piece.pixels)
    return [Piece(whole.surface, np.concatenate(parts)) for whole, parts in wholes.items()]
