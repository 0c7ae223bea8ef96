"""Split a depth image into surface patches, at depth discontinuities and concave creases."""

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb.robots.perception.view import CameraView, Pixels

Labels: TypeAlias = NDArray[np.int32]
"""A label for each pixel. 0 is the background."""
Float32s: TypeAlias = NDArray[np.float32]

# A depth step is a discontinuity if it exceeds both a fixed gap and some pixels' width.
_GAP_M = 0.004
_GAP_PIXELS = 2.5
_MAX_SLOPE_CHANGE = 0.15  # Consecutive steps that differ by a smaller fraction lie on one plane.
_CREASE_COS = np.cos(np.radians(40))  # Normals that differ by more than this form a crease.
_MIN_CORE_M2 = 1.5e-4  # The smallest crease-free region that seeds a patch.


def pairs(image: NDArray[Any], axis: int, apart: int = 1) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return two views of an image, offset by `apart` pixels along an axis."""
    return (image[:-apart], image[apart:]) if axis == 0 else (image[:, :-apart], image[:, apart:])


@dataclass(frozen=True, eq=False)
class DepthSurface:
    """A view's depth image as a surface. It uses inverse depth, which is linear across a plane."""

    view: CameraView

    @functools.cached_property
    def inverse_depth(self) -> Float32s:
        """The inverse depth of each pixel, in 1/m."""
        return np.reciprocal(self.view.depth.astype(np.float32))

    @functools.cached_property
    def areas(self) -> Float32s:
        """The square metres that each pixel would cover if its surface faced the camera."""
        return (self.inverse_depth * np.float32(self.view.camera.focal)) ** -2

    @functools.cached_property
    def links(self) -> list[Pixels]:
        """For each axis, whether the surface is continuous from each pixel to the next."""
        depth = self.view.depth.astype(np.float32)
        gap = np.maximum(_GAP_M, depth * np.float32(_GAP_PIXELS / self.view.camera.focal))
        links = []
        for axis in (0, 1):
            link = abs(np.diff(depth, axis=axis)) < pairs(gap, axis)[0]
            before, after = pairs(np.diff(self.inverse_depth, axis=axis), axis)
            # A plane that is seen edge-on has large depth steps, but they are even.
            edge_on = abs(before - after) < _MAX_SLOPE_CHANGE * abs(before)
            for end in pairs(link, axis):
                end |= edge_on
            links.append(link)
        return links

    @functools.cached_property
    def occluding_edges(self) -> Pixels:
        """The mask of occluding edges, where a surface ends in front of something else."""
        found = np.zeros(self.inverse_depth.shape, bool)
        for axis, link in enumerate(self.links):
            near, marks = pairs(self.inverse_depth, axis), pairs(found, axis)
            marks[0][~link & (near[0] > near[1])] = True
            marks[1][~link & (near[1] > near[0])] = True
        return found

    @functools.cached_property
    def normals(self) -> Float32s:
        """The unit normals in the camera's frame, facing the camera. Shape (3, rows, columns)."""
        camera, slopes = self.view.camera, []
        for axis in (0, 1):
            ahead = np.diff(self.inverse_depth, axis=axis, append=np.float32(np.nan))
            behind = np.roll(ahead, 1, axis=axis)
            slopes.append(np.where((abs(ahead) < abs(behind)) | np.isnan(behind), ahead, behind))
        rows, cols = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in camera.shape)
        forward = self.inverse_depth - rows[:, None] * slopes[0] - cols * slopes[1]
        normals = np.stack([slopes[1], slopes[0], forward / np.float32(camera.focal)])
        return normals / -np.sqrt((normals**2).sum(axis=0))

    @functools.cached_property
    def upward(self) -> Float32s:
        """The vertical component of each normal: 1 on a level top, and 0 on a wall."""
        up = self.view.camera.rotation[2].astype(np.float32)
        return np.nan_to_num(np.einsum("i,ijk->jk", up, self.normals))

    def creases(self) -> Pixels:
        """Return the mask of concave creases, which appear wherever two objects meet."""
        reach = max(1, round(max(self.view.camera.shape) / 256))
        found = np.zeros(self.inverse_depth.shape, bool)
        for axis in (0, 1):
            before, after = pairs(self.inverse_depth, axis, 2 * reach)
            middle, marks = (
                pairs(pairs(image, axis, reach)[1], axis, reach)[0]
                for image in (self.inverse_depth, found)
            )
            cosine = sum(np.multiply(*pairs(part, axis, 2 * reach)) for part in self.normals)
            marks |= (cosine < _CREASE_COS) & (before + after > 2 * middle)
        return found

    def connected_components(self, pixels: Pixels) -> Labels:
        """Label the connected components of a mask from 1, without crossing discontinuities."""
        lattice = np.zeros([2 * side - 1 for side in pixels.shape], bool)
        lattice[::2, ::2] = pixels
        lattice[1::2, ::2] = self.links[0] & pixels[:-1] & pixels[1:]
        lattice[::2, 1::2] = self.links[1] & pixels[:, :-1] & pixels[:, 1:]
        return np.ascontiguousarray(ndimage.label(lattice)[0][::2, ::2])

    def patches(self, pixels: Pixels) -> Labels:
        """Label the patches within a mask. Crease pixels join the nearest patch."""
        cores = self.connected_components(pixels & ~self.creases())
        kept = np.bincount(cores[pixels], self.areas[pixels], minlength=1) > _MIN_CORE_M2
        kept[0] = False
        labels = self._grow_labels((np.cumsum(kept) * kept).astype(np.int32)[cores], pixels)
        rest = self.connected_components(pixels & (labels == 0))
        return np.where(rest > 0, rest + labels.max(), labels)

    def _grow_labels(self, labels: Labels, pixels: Pixels) -> Labels:
        """Grow the labels along continuous surface, into the unlabelled pixels of a mask."""
        side, flat = labels.shape[1], labels.ravel()
        down = np.pad(self.links[0], ((0, 1), (0, 0))).ravel()
        right = np.pad(self.links[1], ((0, 0), (0, 1))).ravel()
        neighbours = ((side, 0, down), (-side, -side, down), (1, 0, right), (-1, -1, right))
        todo = np.flatnonzero(pixels & (labels == 0))
        while True:
            taken = np.zeros(len(todo), np.int32)
            for step, link, links in neighbours:
                taken = np.maximum(taken, flat.take(todo + step, mode="wrap") * links[todo + link])
            if not taken.any():
                return labels
            flat[todo] = taken
            todo = todo[taken == 0]
