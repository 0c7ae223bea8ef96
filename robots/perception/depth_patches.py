"""Cut a depth image into patches, at its gaps and its inward creases."""

import functools
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb.robots.perception.view import CameraView, Pixels

Labels: TypeAlias = NDArray[np.int32]
"""A number for each pixel. 0 is for those that belong to nothing."""
Singles: TypeAlias = NDArray[np.float32]

_GAP_M = 0.004
_GAP_PIXELS = 2.5
_EVEN = 0.15
_CREASE_COS = np.cos(np.radians(40))
_MIN_CORE_M2 = 1.5e-4


def pairs(image: NDArray[Any], axis: int, apart: int = 1) -> tuple[NDArray[Any], NDArray[Any]]:
    """Views of each pixel, and of the one that is `apart` further along an axis."""
    return (image[:-apart], image[apart:]) if axis == 0 else (image[:, :-apart], image[:, apart:])


@dataclass(frozen=True, eq=False)
class Relief:
    """A view's depth as a surface. It works on inverse depth, which is linear across a plane."""

    view: CameraView

    @functools.cached_property
    def nearness(self) -> Singles:
        """One over the depth."""
        return np.reciprocal(self.view.depth.astype(np.float32))

    @functools.cached_property
    def areas(self) -> Singles:
        """The square metres that each pixel would cover if its surface faced the camera."""
        return (self.nearness * np.float32(self.view.camera.focal)) ** -2

    @functools.cached_property
    def links(self) -> list[Pixels]:
        """For each axis, whether the surface goes on unbroken from a pixel to the next."""
        depth = self.view.depth.astype(np.float32)
        gap = np.maximum(_GAP_M, depth * np.float32(_GAP_PIXELS / self.view.camera.focal))
        links = []
        for axis in (0, 1):
            link = abs(np.diff(depth, axis=axis)) < pairs(gap, axis)[0]
            before, after = pairs(np.diff(self.nearness, axis=axis), axis)
            edge_on = abs(before - after) < _EVEN * abs(before)  # Long steps, but even ones.
            for end in pairs(link, axis):
                end |= edge_on
            links.append(link)
        return links

    @functools.cached_property
    def brinks(self) -> Pixels:
        """Where the surface ends in front of something else."""
        found = np.zeros(self.nearness.shape, bool)
        for axis, link in enumerate(self.links):
            near, marks = pairs(self.nearness, axis), pairs(found, axis)
            marks[0][~link & (near[0] > near[1])] = True
            marks[1][~link & (near[1] > near[0])] = True
        return found

    @functools.cached_property
    def normals(self) -> Singles:
        """Unit normals in the camera's frame, toward it. Shape (3, rows, columns)."""
        camera, slopes = self.view.camera, []
        for axis in (0, 1):
            ahead = np.diff(self.nearness, axis=axis, append=np.float32(np.nan))
            behind = np.roll(ahead, 1, axis=axis)
            slopes.append(np.where((abs(ahead) < abs(behind)) | np.isnan(behind), ahead, behind))
        rows, cols = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in camera.shape)
        forward = self.nearness - rows[:, None] * slopes[0] - cols * slopes[1]
        normals = np.stack([slopes[1], slopes[0], forward / np.float32(camera.focal)])
        return normals / -np.sqrt((normals**2).sum(axis=0))

    @functools.cached_property
    def upward(self) -> Singles:
        """The normals' vertical part: 1 on a level top, 0 on a wall."""
        up = self.view.camera.rotation[2].astype(np.float32)
        return np.nan_to_num(np.einsum("i,ijk->jk", up, self.normals))

    def creases(self) -> Pixels:
        """Where the surface folds inward, as it does wherever two things meet."""
        reach = max(1, round(max(self.view.camera.shape) / 256))
        found = np.zeros(self.nearness.shape, bool)
        for axis in (0, 1):
            before, after = pairs(self.nearness, axis, 2 * reach)
            middle, marks = (
                pairs(pairs(image, axis, reach)[1], axis, reach)[0]
                for image in (self.nearness, found)
            )
            turn = sum(np.multiply(*pairs(part, axis, 2 * reach)) for part in self.normals)
            marks |= (turn < _CREASE_COS) & (before + after > 2 * middle)
        return found

    def connect(self, pixels: Pixels) -> Labels:
        """Number the unbroken groups of some pixels, from 1."""
        lattice = np.zeros([2 * side - 1 for side in pixels.shape], bool)
        lattice[::2, ::2] = pixels
        lattice[1::2, ::2] = self.links[0] & pixels[:-1] & pixels[1:]
        lattice[::2, 1::2] = self.links[1] & pixels[:, :-1] & pixels[:, 1:]
        return np.ascontiguousarray(ndimage.label(lattice)[0][::2, ::2])

    def patches(self, pixels: Pixels) -> Labels:
        """Number the patches among some pixels. Creases go to the patch that is nearest."""
        cores = self.connect(pixels & ~self.creases())
        kept = np.bincount(cores[pixels], self.areas[pixels], minlength=1) > _MIN_CORE_M2
        kept[0] = False
        labels = self._spread((np.cumsum(kept) * kept).astype(np.int32)[cores], pixels)
        rest = self.connect(pixels & (labels == 0))
        return np.where(rest > 0, rest + labels.max(), labels)

    def _spread(self, labels: Labels, pixels: Pixels) -> Labels:
        side, flat = labels.shape[1], labels.ravel()
        down = np.pad(self.links[0], ((0, 1), (0, 0))).ravel()
        right = np.pad(self.links[1], ((0, 0), (0, 1))).ravel()
        ways = ((side, 0, down), (-side, -side, down), (1, 0, right), (-1, -1, right))
        todo = np.flatnonzero(pixels & (labels == 0))
        while True:
            taken = np.zeros(len(todo), np.int32)
            for step, link, links in ways:
                taken = np.maximum(taken, flat.take(todo + step, mode="wrap") * links[todo + link])
            if not taken.any():
                return labels
            flat[todo] = taken
            todo = todo[taken == 0]
