"""Draw short labels on an image, such as the numbers of the objects that a tool lists."""

import itertools
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from rpent_nb._util.arrays import Image
from rpent_nb.tools.result import ImageLabel

_BLACK = (0, 0, 0)
_YELLOW = (255, 235, 60)
_MIN_TEXT_PIXELS = 9
# Candidate offsets of a label from its dot, in label heights: near corners first, then far ones.
_OFFSETS = [(x * far, y * far) for far in (1, 2) for y, x in itertools.product((-1, 1), (1, -1))]


def draw_labels(image: Image, labels: Sequence[ImageLabel], side: int) -> Image:
    """Return a copy of an image with labels on it.

    Each label is offset from its dot, so that it hides neither a small object nor another label.

    Args:
        image: The image to draw on.
        labels: The texts, and the pixels that they point to.
        side: The longer side of the image that those pixels refer to.
    """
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
