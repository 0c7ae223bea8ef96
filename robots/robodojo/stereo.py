"""Geometry for cameras without depth: where a ray meets a level plane, or another ray."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rpent_nb._util.arrays import Floats, Image
from rpent_nb.env.camera import PinholeCamera

_PATCH_RADIUS_PX = 7
_PATCH_SIGMA_PX = 4.0  # Pixels near the middle count most, since the rest may lie behind it.
_NEAREST_M = 0.03  # The range of depths that a match is sought in.
_FARTHEST_M = 3.0
_SAMPLES = 1500  # Along the ray, evenly in inverse depth and so in the other image.
_STEEP_COSINE = 0.3  # A patch is taken to be level, unless the ray is more nearly level than this.
_MAX_COST = 0.12  # The colours' root mean square difference, as a share of full scale.
_RIVAL_RATIO = 1.5  # Any other place must differ this many times as much as the best,
_RIVAL_MARGIN = 0.01  # and by this much more, which is more than the noise of a plain surface.
_RIVAL_DISTANCE_PX = 6  # A place this far from the best is another one.


class Crossing(NamedTuple):
    """Where two rays come closest.

    Attributes:
        point: The point midway between them there, in world metres.
        gap: The distance between them, in metres.
        angle: The angle between them, in radians.
        is_ahead: Whether the point is in front of both cameras.
    """

    point: Floats
    gap: float
    angle: float
    is_ahead: bool


def on_plane(camera: PinholeCamera, pixel: tuple[float, float], z: float) -> Floats | None:
    """Return the point at height `z` that a pixel looks at, or None if it looks at none."""
    ray = camera.rays(*pixel)
    rise = z - camera.position[2]
    return camera.position + ray * rise / ray[2] if rise * ray[2] > 0 else None


def cross_rays(
    camera: PinholeCamera,
    pixel: tuple[float, float],
    other: PinholeCamera,
    other_pixel: tuple[float, float],
) -> Crossing:
    """Triangulate a point from its pixel in each of two views."""
    rays = np.array([camera.rays(*pixel), other.rays(*other_pixel)])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    lengths = np.linalg.lstsq(rays.T * [1, -1], other.position - camera.position, rcond=None)[0]
    ends = [camera.position, other.position] + lengths[:, None] * rays
    angle = math.acos(min(abs(rays[0] @ rays[1]), 1))
    return Crossing(ends.mean(axis=0), math.dist(*ends), angle, bool((lengths > 0).all()))


def find_match(
    image: Image,
    camera: PinholeCamera,
    pixel: tuple[float, float],
    other_image: Image,
    other: PinholeCamera,
    lowest_z: float,
) -> Floats | None:
    """Find a pixel's surroundings in another view, by trying each depth along its ray.

    Args:
        image: The first view.
        camera: Its calibration.
        pixel: The row and column in it.
        other_image: The view to search.
        other: Its calibration.
        lowest_z: No point is sought below this height.

    Returns:
        The row and column in the other view, or None unless one place clearly fits best.
    """
    span = slice(-_PATCH_RADIUS_PX, _PATCH_RADIUS_PX + 1)
    offsets = np.mgrid[span, span].reshape(2, -1).T
    weights = np.exp(-(offsets**2).sum(axis=1) / (2 * _PATCH_SIGMA_PX**2))
    patch = offsets + pixel
    ray, rays = camera.rays(*pixel), camera.rays(*patch.T)
    depths = 1 / np.linspace(1 / _NEAREST_M, 1 / _FARTHEST_M, _SAMPLES)
    centres = camera.position + depths[:, None] * ray
    found = other.project(centres)
    is_seen = ((found >= 0) & (found <= np.subtract(other.shape, 1))).all(axis=1)
    if not (kept := is_seen & (centres[:, 2] >= lowest_z)).any():
        return None
    depths, found = depths[kept], found[kept]
    is_steep = abs(ray[2]) > _STEEP_COSINE * np.linalg.norm(ray)
    normal = np.array([0.0, 0, 1]) if is_steep else ray
    on_patch = rays * ((ray @ normal) / (rays @ normal))[:, None]
    seen = other.project(camera.position + depths[:, None, None] * on_patch)
    differences = _colours(other_image, np.nan_to_num(seen)) - _colours(image, patch)
    costs = np.sqrt((differences**2).mean(axis=2) @ weights / weights.sum())
    best = costs.argmin()
    rivals = costs[np.linalg.norm(found - found[best], axis=1) > _RIVAL_DISTANCE_PX]
    is_clear = rivals.size > 0 and rivals.min() > _RIVAL_RATIO * costs[best] + _RIVAL_MARGIN
    return found[best] if is_clear and costs[best] < _MAX_COST else None


def _colours(image: Image, pixels: Floats) -> Floats:
    """Interpolate an image at rows and columns of shape (..., 2), to colours from 0 to 1."""
    at = np.moveaxis(pixels, -1, 0)
    channels = np.moveaxis(image / 255, 2, 0)
    return np.stack([ndimage.map_coordinates(c, at, order=1, mode="nearest") for c in channels], -1)
