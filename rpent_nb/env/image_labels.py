"""Short labels on a picture, such as the numbers of the objects that a tool lists."""

import itertools
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from rpent_nb._util.arrays import Image
from rpent_nb.tools.result import ImageLabel

_INK, _PAPER = (0, 0, 0), (255, 235, 60)
_MIN_TEXT_PIXELS = 9
_OFFSETS = [(x * far, y * far) for far in (1, 2) for y, x in itertools.product((-1, 1), (1, -1))]


def draw_labels(image: Image, tags: Sequence[ImageLabel], side: int) -> Image:
    """A copy of a square image, with tags whose pixels are those of an image of `side`.

    Each label stands off from its dot, so as to hide neither a small object nor another label.
    """
    picture, size = PIL.Image.fromarray(image), len(image)
    height = max(size // 32, _MIN_TEXT_PIXELS)
    pen, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(height)
    dots = [(np.array([tag.col, tag.row]) + 0.5) * size / side - 0.5 for tag in tags]
    taken = list(dots)
    for tag, dot in zip(tags, dots, strict=True):
        half = np.array([pen.textlength(tag.text, font) / 2 + 2, height / 2])
        places = np.clip(dot + np.multiply(_OFFSETS, 1.1 * height), half, size - 1 - half)
        room = abs(places[:, None] - np.array(taken)).max(axis=2).min(axis=1)
        place = places[np.minimum(room, 1.05 * height).argmax()]
        taken.append(place)
        pen.line([*dot, *place], _PAPER, max(size // 512, 1))
        pen.ellipse([*(dot - height / 6), *(dot + height / 6)], _PAPER, _INK)
        pen.rectangle([*(place - half), *(place + half)], _PAPER, _INK)
        pen.text((place[0] + 0.5, place[1] + 0.5), tag.text, _INK, font, anchor="mm")
    return np.array(picture)
