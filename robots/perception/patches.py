"""Cut a depth image into patches of unbroken surface."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb.robots.perception.view import Pixels, View

Labels: TypeAlias = NDArray[np.int32]
"""A number for each pixel. 0 is for those that belong to nothing."""
Links: TypeAlias = tuple[Pixels, Pixels]
"""Whether each pixel is joined to the one below it, and to the one on its right."""

_GAP_M = 0.004
_GAP_PIXELS = 2.5
_STRAIGHT = 0.15
_LEVEL_SLOPE = 0.03


def pairs(image: NDArray[np.generic], axis: int) -> tuple[NDArray, NDArray]:
    """Each pixel's value, and its next neighbour's along an axis."""
    return (image[:-1], image[1:]) if axis == 0 else (image[:, :-1], image[:, 1:])


def unbroken(view: View) -> Links:
    """Neighbours are joined if they are close in depth, or lie on one surface seen edge-on."""
    depth = view.depth.astype(np.float32)
    gap = np.maximum(_GAP_M, depth * np.float32(_GAP_PIXELS / view.camera.focal))
    links = []
    for axis in (0, 1):
        step = np.diff(1 / depth, axis=axis)  # Constant across a plane.
        before, after = pairs(step, axis)
        even = abs(before - after) < _STRAIGHT * abs(before)
        link = abs(np.diff(depth, axis=axis)) < pairs(gap, axis)[0]
        for end in pairs(link, axis):
            end |= even
        links.append(link)
    return links[0], links[1]


def level(view: View) -> Pixels:
    """The pixels that are as high as a neighbour along each axis of the image."""
    height = view.points[..., 2].astype(np.float32)
    limit = view.depth.astype(np.float32) * np.float32(_LEVEL_SLOPE / view.camera.focal)
    found = np.ones(height.shape, bool)
    for axis in (0, 1):
        same = abs(np.diff(height, axis=axis)) < pairs(limit, axis)[0]
        either = np.zeros_like(found)
        for end in pairs(either, axis):
            end |= same
        found &= either
    return found


def connect(pixels: Pixels, links: Links) -> Labels:
    """Number the groups of pixels that links hold together, from 1."""
    rows, cols = pixels.shape
    lattice = np.zeros((2 * rows - 1, 2 * cols - 1), bool)
    lattice[::2, ::2] = pixels
    lattice[1::2, ::2] = links[0] & pixels[:-1] & pixels[1:]
    lattice[::2, 1::2] = links[1] & pixels[:, :-1] & pixels[:, 1:]
    return np.ascontiguousarray(ndimage.label(lattice)[0][::2, ::2])
