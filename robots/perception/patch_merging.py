"""Decide which patches of surface make up one thing."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.depth_patches import Labels, Relief, pairs

_ANGLES = np.radians(np.arange(0, 180, 11.25))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SAMPLES = 1500

_LEVEL = 0.95
_MIN_HEIGHT_M = 0.012
_GROUNDED_M = 0.009
_MIN_WIDTH_M = 0.022
_MIN_LEDGE_M = 0.06
_SCRAP_M2 = 3e-4
_NEAR_M = 0.015
_SLACK_M = 0.004


@dataclass(frozen=True, eq=False)
class Footprint:
    """A convex polygon around points in a plane, as their extent in each of some directions."""

    low: Floats
    high: Floats

    @classmethod
    def around(cls, points: Floats) -> Footprint:
        """From points of shape (n, 2), with n > 0."""
        spans = points @ _DIRECTIONS
        return cls(spans.min(axis=0), spans.max(axis=0))

    @property
    def width(self) -> float:
        """The least extent."""
        return float((self.high - self.low).min())

    @property
    def length(self) -> float:
        """The greatest extent."""
        return float((self.high - self.low).max())

    def outside(self, points: Floats) -> Floats:
        """How far outside each point is. Negative within."""
        spans = points @ _DIRECTIONS
        return np.asarray(np.maximum(self.low - spans, spans - self.high).max(axis=1))


@dataclass(frozen=True, eq=False)
class Piece:
    """Some pixels, as indices into the flattened image."""

    relief: Relief
    pixels: NDArray[np.intp]

    @functools.cached_property
    def sample(self) -> NDArray[np.intp]:
        return self.pixels[:: len(self.pixels) // _SAMPLES + 1]

    @functools.cached_property
    def points(self) -> Floats:
        return self.relief.view.points.reshape(-1, 3)[self.sample]

    @functools.cached_property
    def places(self) -> Floats:
        """Rows and columns."""
        return np.column_stack(np.divmod(self.sample, self.relief.view.camera.size)).astype(float)

    @functools.cached_property
    def footprint(self) -> Footprint:
        return Footprint.around(self.points[:, :2])

    @functools.cached_property
    def area(self) -> float:
        return float(self.relief.areas.ravel()[self.pixels].sum())

    @functools.cached_property
    def bottom(self) -> float:
        return float(self.points[:, 2].min())

    @functools.cached_property
    def top(self) -> float:
        return float(self.points[:, 2].max())

    @property
    def is_solid(self) -> bool:
        """Whether it could be a thing by itself."""
        return self.area > _SCRAP_M2 and self.footprint.width > _MIN_WIDTH_M

    @property
    def is_grounded(self) -> bool:
        """Whether it is seen to reach the table or floor."""
        return self.bottom < self.relief.view.surface_z + _GROUNDED_M

    @functools.cached_property
    def is_perched(self) -> bool:
        """Whether it is the top of something whose sides are hidden: most of its border drops."""
        if not self.is_solid or self.share_facing_up(0.85) < 0.7:
            return False
        brink = self.pixels[self.relief.brinks.ravel()[self.pixels]]
        border = np.sqrt(self.relief.areas.ravel()[brink]).sum()
        return bool(border > 0.8 * (self.footprint.length + self.footprint.width))

    def share_facing_up(self, cosine: float) -> float:
        """How much of it is within some angle of level."""
        return float(np.mean(self.relief.upward.ravel()[self.sample] > cosine))

    def share_over(self, other: Piece, margin: float = 0) -> float:
        """How much of it is within another's footprint."""
        return float(np.mean(other.footprint.outside(self.points[:, :2]) < margin))

    def share_framed(self, other: Piece) -> float:
        """How much of it is within another's outline in the image."""
        return float(np.mean(Footprint.around(other.places).outside(self.places) < 1))


@dataclass(frozen=True, eq=False)
class Side:
    """A piece, and its pixels along a seam with another."""

    piece: Piece
    edge: NDArray[np.intp]


def _rests_on(upper: Side, lower: Side) -> bool:
    relief, thing, base = upper.piece.relief, upper.piece, lower.piece
    height = np.median(relief.view.points.reshape(-1, 3)[lower.edge, 2])
    level = abs(base.points[:, 2] - height) < _MIN_HEIGHT_M / 2
    level &= relief.upward.ravel()[base.sample] > _LEVEL
    if not (thing.is_solid and thing.top > height + _MIN_HEIGHT_M and level.sum() > 3):
        return False
    if thing.bottom < height - _MIN_HEIGHT_M or base.share_framed(thing) > 0.9:
        return False  # It is a wall, beside a ledge or around a floor of its own.
    ledge = Footprint.around(base.points[level, :2])
    overlap = max(thing.share_over(base), base.share_over(thing))
    is_groove = ledge.width < _MIN_WIDTH_M and not base.is_grounded
    return ledge.length > _MIN_LEDGE_M and overlap > 0.2 and not is_groove


def _lies_in(thing: Piece, holder: Piece) -> bool:
    return holder.bottom < thing.bottom and thing.is_perched and thing.share_over(holder) > 0.5


def _stand_apart(one: Piece, other: Piece) -> bool:
    return all(
        piece.is_solid and piece.is_grounded and piece.share_over(beside) < 0.5
        for piece, beside in ((one, other), (other, one))
    )


def _seams(
    relief: Relief, labels: Labels
) -> Iterator[tuple[int, int, NDArray[np.intp], NDArray[np.intp]]]:
    """Each two patches that touch, and the pixels on either side. The longest seam is first."""
    ends = []
    for axis, link in enumerate(relief.links):
        one, other = pairs(labels, axis)
        rows, cols = np.nonzero(link & (one != other) & (one > 0) & (other > 0))
        first = rows * labels.shape[1] + cols
        ends.append(np.stack([first, first + (1 if axis else labels.shape[1])]))
    pixels = np.concatenate(ends, axis=1)
    pixels = np.take_along_axis(pixels, labels.ravel()[pixels].argsort(axis=0), axis=0)
    one, other = labels.ravel()[pixels].astype(np.int64)
    keys = one * labels.size + other
    found, lengths = np.unique(keys, return_counts=True)
    for key in found[np.argsort(-lengths, kind="stable")]:
        seam = pixels[:, keys == key]
        yield int(key // labels.size), int(key % labels.size), seam[0], seam[1]


def _is_part(part: Piece, whole: Piece) -> bool:
    """Whether a piece that touches nothing in the image belongs to a larger one."""
    if part.top > whole.top + _NEAR_M or part.top < whole.bottom - _NEAR_M:
        return False
    if part.area < _SCRAP_M2:
        return part.share_over(whole, _NEAR_M) > 0.8
    is_wall = part.share_facing_up(0.5) < 0.15
    if is_wall and abs(part.top - whole.top) < _SLACK_M and part.share_over(whole, _SLACK_M):
        return True  # The other side of one rim.
    is_sheet = max(abs(part.top - whole.top), part.top - part.bottom) < _SLACK_M / 2
    if is_sheet and not part.is_perched and part.share_over(whole, _NEAR_M) > 0.5:
        return True  # More of one top, behind what stands on it.
    if part.share_over(whole, _SLACK_M) < (0.95 if part.is_solid else 0.8):
        return False
    is_low = part.top < whole.bottom + _NEAR_M
    if is_low and part.is_solid and part.bottom < whole.bottom - _NEAR_M:
        return False  # It is what the other stands on.
    if part.top > whole.bottom and (is_wall or not part.is_solid):
        return True
    return is_low and part.share_framed(whole) > 0.9 and not part.is_perched


def pieces_of(relief: Relief, labels: Labels) -> dict[int, Piece]:
    """Each number's pixels."""
    pixels = np.flatnonzero(labels)
    pixels = pixels[np.argsort(labels.ravel()[pixels], kind="stable")]
    numbers, starts = np.unique(labels.ravel()[pixels], return_index=True)
    groups = np.split(pixels, starts[1:])
    return {int(n): Piece(relief, group) for n, group in zip(numbers, groups, strict=False)}


def join_touching(relief: Relief, labels: Labels) -> Labels:
    """Join patches that touch, unless one rests on the other or each stands on its own."""
    pieces, seams = pieces_of(relief, labels), []
    apart = []
    for one, other, *edges in _seams(relief, labels):
        sides = Side(pieces[one], edges[0]), Side(pieces[other], edges[1])
        on = any(_rests_on(a, b) or _lies_in(a.piece, b.piece) for a, b in (sides, sides[::-1]))
        if on or _stand_apart(pieces[one], pieces[other]):
            apart.append((one, other))
        else:
            seams.append((one, other))
    owners, rivals = (
        np.arange(labels.max() + 1, dtype=np.int32),
        np.array(apart, int).reshape(-1, 2),
    )
    for one, other in seams:
        joined = np.where(owners == owners[other], owners[one], owners)
        if not np.equal(*joined[rivals].T).any():
            owners = joined
    return owners[labels]


def join_parts(pieces: list[Piece]) -> list[Piece]:
    """Give each loose part, such as the floor of a basket, to the smallest thing that holds it."""
    wholes: dict[Piece, list[NDArray[np.intp]]] = {}
    for piece in sorted(pieces, key=lambda piece: -piece.area):
        owner = next((whole for whole in reversed(wholes) if _is_part(piece, whole)), piece)
        wholes.setdefault(owner, []).append(piece.pixels)
    return [Piece(whole.relief, np.concatenate(parts)) for whole, parts in wholes.items()]
