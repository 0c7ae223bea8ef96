"""Mark an image with short labels and tinted regions, to show what a tool found or measured."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
from numpy.typing import NDArray

from rpent_nb._util.arrays import Image
from rpent_nb.tools.result import ImageLabel, ImageMark, ImageRegion

_BLACK = (0, 0, 0)
_YELLOW = (255, 235, 60)
_MAGENTA = (255, 0, 255)
_TINT_SHARE = 0.4  # How much of a highlighted pixel's colour is the tint's.
_MIN_TEXT_PIXELS = 9
# Candidate offsets of a label from its dot, in label heights: near corners first, then far ones.
_OFFSETS = [(x * far, y * far) for far in (1, 2) for y, x in itertools.product((-1, 1), (1, -1))]


def region_of(mask: NDArray[np.bool_]) -> ImageRegion:
    """Return the true pixels of a mask, which has the image's shape, as a region."""
    edges = np.argwhere(np.diff(mask, axis=1, prepend=False, append=False)).reshape(-1, 4)
    return ImageRegion([(row, first, end - 1) for row, first, _, end in edges.tolist()])


def draw_labels(image: Image, labels: Sequence[ImageMark], side: int) -> Image:
    """Return a copy of an image with labels and regions on it.

    Each label is offset from its dot, so that it hides neither a small object nor another label.

    Args:
        image: The image to draw on.
        labels: The texts, and the pixels that they point to; and the regions to tint.
        side: The longer side of the image that those pixels refer to.
    """
    for region in labels:
        if isinstance(region, ImageRegion):
            image = _tinted(image, region, side)
    return _labelled(image, [label for label in labels if isinstance(label, ImageLabel)], side)


def _tinted(image: Image, region: ImageRegion, side: int) -> Image:
    scale = max(image.shape[:2]) / side
    inside = np.zeros(image.shape[:2], np.bool_)
    for row, first, last in region.spans:
        rows = slice(int(row * scale), math.ceil((row + 1) * scale))
        inside[rows, int(first * scale) : math.ceil((last + 1) * scale)] = True
    tinted = image.copy()
    tinted[inside] = (1 - _TINT_SHARE) * image[inside] + np.multiply(_TINT_SHARE, _MAGENTA)
    return tinted


def _labelled(image: Image, labels: Sequence[ImageLabel], side: int) -> Image:
    picture = PIL.Image.fromarray(image)
    size = max(picture.size)
    height = max(size // 32, _MIN_TEXT_PIXELS)
    pen = PIL.ImageDraw.Draw(picture)
    font = PIL.ImageFont.load_default(height)
    dots = [(np.array([label.col, label.row]) + 0.5) * size / side - 0.5 for label in labels]
    taken = list(dots)
    for label, dot in zip(labels, dots, strict=True):
        half = np.array([pen.textlength(label.text, font) / 2 + 2, height / 2])
        far_corner = np.array(picture.size) - 1 - half
        places = np.clip(dot + np.multiply(_OFFSETS, 1.1 * height), half, far_corner)
        clearance = abs(places[:, None] - np.array(taken)).max(axis=2).min(axis=1)
        # Take the first candidate that is clear of all dots and labels, or else the clearest.
        place = places[np.minimum(clearance, 1.05 * height).argmax()]
        taken.append(place)
        pen.line([*dot, *place], _YELLOW, max(size // 512, 1))
        pen.ellipse([*(dot - height / 6), *(dot + height / 6)], _YELLOW, _BLACK)
        pen.rectangle([*(place - half), *(place + half)], _YELLOW, _BLACK)
        pen.text((place[0] + 0.5, place[1] + 0.5), label.text, _BLACK, font, anchor="mm")
    return np.array(picture)
