"""The things that an oracle points at, and which pixels of an image show each of them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.env.camera import PinholeCamera
from rpent_nb.robots.perception.view import Pixels

_FACING_COSINE = 0.7  # A surface faces a direction if its normal is within 45 degrees of it.
_PANEL_TOLERANCE_M = 0.004  # How far a drawn panel may lie behind its collision box.
_PANEL_THICKNESS_M = 0.025  # The thickest front of a drawer or door.
_SURFACE_GAP_M = 0.05  # A flat region's site may be this far from the surface that it marks.
_FLOOR_GAP_M = 0.04  # A container's floor may be this far below its region.
_WALL_GAP_M = 0.025  # A container's walls may be this far outside its region.


class LabelledView:
    """One camera image, with the ground-truth body and the world point that each pixel shows.

    Attributes:
        bodies: The id of the body at each pixel, or -1. Shape (rows, cols).
        points: World points in metres, NaN where nothing is seen. Shape (rows, cols, 3).
    """

    def __init__(self, bodies: NDArray[np.int32], depth: Floats, camera: PinholeCamera) -> None:
        self.bodies = bodies
        rows, cols = np.indices(depth.shape)
        self.points = camera.back_project(rows, cols, depth)
        self._pixel_area = (depth / camera.focal) ** 2

    @functools.cached_property
    def normals(self) -> Floats:
        """Unit surface normals that face the camera. Shape (rows, cols, 3)."""
        normals = np.cross(*np.gradient(self.points, axis=(0, 1)))
        return normals / np.linalg.norm(normals, axis=2, keepdims=True).clip(1e-12)

    def mask(self, bodies: Sequence[int]) -> Pixels:
        """Return the pixels that show any of some bodies."""
        return np.isin(self.bodies, bodies)

    def area(self, mask: Pixels) -> float:
        """Return the area that some pixels cover, across the line of sight, in square metres."""
        return float(np.nansum(self._pixel_area[mask]))


class PixelTarget(Protocol):
    """Something to point at."""

    @property
    def bodies(self) -> Sequence[int]:
        """The bodies that show it. An earlier image serves only if they have not moved since."""

    @property
    def centre(self) -> Floats:
        """Where to look if it can't be seen, in world metres. Shape (3,)."""

    def masks(self, view: LabelledView) -> list[Pixels]:
        """Return the sets of pixels that would do, best first, and as many for any view."""


@dataclass(frozen=True, eq=False)
class BodyTarget:
    """An object or a knob: any pixel of its bodies."""

    bodies: Sequence[int]
    centre: Floats

    def masks(self, view: LabelledView) -> list[Pixels]:
        return [view.mask(self.bodies)]


@dataclass(frozen=True, eq=False)
class SupportTarget:
    """An object that another is put on: what faces up, or else any of it."""

    bodies: Sequence[int]
    centre: Floats

    def masks(self, view: LabelledView) -> list[Pixels]:
        mask = view.mask(self.bodies)
        return [mask & (view.normals[..., 2] > _FACING_COSINE), mask]


@dataclass(frozen=True, eq=False)
class FrontTarget:
    """A drawer or door: its handle and the outside of its front, or else the rest of the front.

    Attributes:
        centre: The middle of the front's outer face.
        outward: The unit normal of that face. Shape (3,).
    """

    bodies: Sequence[int]
    centre: Floats
    outward: Floats

    def masks(self, view: LabelledView) -> list[Pixels]:
        mask = view.mask(self.bodies)
        ahead = (view.points - self.centre) @ self.outward
        # The back of a thin panel is within the tolerance too, but it faces the other way.
        is_back = (view.normals @ self.outward < -_FACING_COSINE) & (ahead < _PANEL_TOLERANCE_M)
        outside = mask & (ahead > -_PANEL_TOLERANCE_M) & ~is_back
        return [outside, mask & (ahead > -_PANEL_THICKNESS_M)]


@dataclass(frozen=True, eq=False)
class RegionTarget:
    """A box in which an object is to stand: the surface that would carry it, or else the walls.

    Attributes:
        bodies: The bodies that may be its floor or walls.
        axes: The box's axes as columns, with the last one pointing up. Shape (3, 3).
        half_size: Half its extent along each axis, in metres. Shape (3,).
        is_flat: Whether it marks a patch of a surface, and not the inside of a container.
        taken: The x, y and radius, in metres, of each object that stands in it. Shape (n, 3).
    """

    bodies: Sequence[int]
    centre: Floats
    axes: Floats
    half_size: Floats
    is_flat: bool
    taken: Sequence[Floats] = ()

    def masks(self, view: LabelledView) -> list[Pixels]:
        local = (view.points - self.centre) @ self.axes
        normals = view.normals @ self.axes
        height = local[..., 2]
        outside = (abs(local[..., :2]) - self.half_size[:2]).max(axis=2)
        own = view.mask(self.bodies)
        faces_up = normals[..., 2] > _FACING_COSINE
        if self.is_flat:
            fallback = own & (outside < 0) & (abs(height) < self.half_size[2] + _SURFACE_GAP_M)
            floor = fallback & faces_up
        else:
            within = own & (-self.half_size[2] - _FLOOR_GAP_M < height)
            floor = within & (outside < 0) & (height < 0) & faces_up
            faces_in = (normals[..., :2] * local[..., :2]).sum(axis=2) < 0
            is_wall = faces_in & (abs(normals[..., 2]) < _FACING_COSINE)
            fallback = within & (outside < _WALL_GAP_M) & (height < self.half_size[2]) & is_wall
        free = floor.copy()
        for x, y, radius in self.taken:  # An earlier image still shows the floor under them.
            free &= np.hypot(view.points[..., 0] - x, view.points[..., 1] - y) > radius
        return [free, floor, fallback]
