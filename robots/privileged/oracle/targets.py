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
_FLOOR_GAP_M = 0.04  # The surface that carries an object may be this far below its region.
_WALL_GAP_M = 0.025  # A container's walls may be this far outside its region.
_NO_BODY = -1  # The label of what is drawn but is no body, such as a flame.


def edge_distance(mask: Pixels) -> Floats:
    """Return each pixel's distance from the nearest one outside a mask or the image, in pixels."""
    from scipy.ndimage import distance_transform_edt, find_objects

    distance = np.zeros(mask.shape)
    for box in find_objects(mask.astype(np.uint8)):
        distance[box] = distance_transform_edt(np.pad(mask[box], 1))[1:-1, 1:-1]
    return distance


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
        self._pixel_side = depth / camera.focal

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
        return float(np.nansum(self._pixel_side[mask] ** 2))

    def inradius(self, mask: Pixels) -> float:
        """Return the radius of the largest disc that fits in some pixels, in metres."""
        return float(np.nanmax(edge_distance(mask) * self._pixel_side, initial=0))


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
        is_flat: Whether it stands on a patch of an open surface, and not the inside of a container.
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
        height = local[..., 2]
        outside = (abs(local[..., :2]) - self.half_size[:2]).max(axis=2)
        level = (-self.half_size[2] - _FLOOR_GAP_M < height) & (height < self.half_size[2])
        if self.is_flat:  # Normals are ignored, so that the grooves of a burner don't split it.
            surface = view.mask([*self.bodies, _NO_BODY]) & level & (outside < 0)
            return [surface & self._is_free(view), surface]
        own = view.mask(self.bodies) & level
        normals = view.normals @ self.axes
        floor = own & (outside < 0) & (height < 0) & (normals[..., 2] > _FACING_COSINE)
        faces_in = (normals[..., :2] * local[..., :2]).sum(axis=2) < 0
        is_wall = faces_in & (abs(normals[..., 2]) < _FACING_COSINE)
        return [floor & self._is_free(view), floor, own & (outside < _WALL_GAP_M) & is_wall]

    def _is_free(self, view: LabelledView) -> Pixels:
        """Return the pixels where nothing stands now. An earlier image shows the floor there."""
        free = np.ones(view.bodies.shape, bool)
        for x, y, radius in self.taken:
            free &= np.hypot(view.points[..., 0] - x, view.points[..., 1] - y) > radius
        return free
