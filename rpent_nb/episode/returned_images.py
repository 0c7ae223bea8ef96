"""Recognise the images in what a user-defined tool returns, and encode them."""

import io
import sys
from typing import Any

import numpy as np
import PIL.Image

from rpent_nb._util.pixels import to_rgb
from rpent_nb.env.cell_images import encode_picture
from rpent_nb.errors import ToolError, short_repr

MAX_SIDE_PX = 2000
"""A larger image is scaled down to this. It is the most that every provider accepts."""

# A smaller uint8 array is taken for numbers, such as a few colours or an occupancy grid.
_MIN_COLOUR_SIDE_PX = 4
_MIN_GREY_SIDE_PX = 64
_COLOUR_CHANNELS = ((3,), (4,))
_WIDE_MODES = ("I", "F", "I;16", "I;16B")  # Pillow would clip these to 255.


def is_image(value: Any) -> bool:
    """Return whether a value is a PIL image, a Matplotlib plot, or a uint8 array that shows one."""
    if isinstance(value, PIL.Image.Image) or _figure_of(value) is not None:
        return True
    if not hasattr(type(value), "__array__"):
        return False
    if not str(getattr(value, "dtype", "")).endswith("uint8"):
        return False
    shape = tuple(value.shape)
    if len(shape) == 2:
        return min(shape) >= _MIN_GREY_SIDE_PX
    return shape[2:] in _COLOUR_CHANNELS and min(shape[:2]) >= _MIN_COLOUR_SIDE_PX


def encode(value: Any, name: str | None) -> bytes:
    """Return an image as a picture for `CellImages`.

    Args:
        value: A PIL image, a Matplotlib plot, or a grey or colour array of any numbers.
        name: What to call it in the result's `images`, if anything.

    Raises:
        ToolError: If the value is none of those.
    """
    image = _to_pil(value)
    if not (image.width and image.height):
        raise ToolError(f"An image needs at least one pixel, not the size {image.size}.")
    if image.has_transparency_data:
        white = PIL.Image.new("RGBA", image.size, "white")
        image = PIL.Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")  # A copy, so that the caller's image is not scaled.
    image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
    return encode_picture(np.asarray(image), name)


def _to_pil(value: Any) -> PIL.Image.Image:
    if isinstance(value, PIL.Image.Image) and value.mode not in _WIDE_MODES:
        return value
    if (figure := _figure_of(value)) is not None:
        file = io.BytesIO()
        figure.savefig(file, format="png")
        return PIL.Image.open(file)
    pixels = np.asarray(value.cpu() if hasattr(value, "cpu") else value)
    has_shape = pixels.ndim == 2 or pixels.shape[2:] in _COLOUR_CHANNELS
    if not (has_shape and pixels.size and pixels.dtype.kind in "buif"):
        raise ToolError(
            "An image is an HxW or HxWx3 array, a PIL image or a Matplotlib figure, "
            f"not {short_repr(value)}."
        )
    if pixels.dtype != np.uint8:
        pixels = to_rgb(pixels if pixels.ndim == 2 else pixels[..., :3])
    return PIL.Image.fromarray(pixels)


def _figure_of(value: Any) -> Any:
    """Return the Matplotlib figure that a value is or is drawn on, or None."""
    artists = sys.modules.get("matplotlib.artist")  # Without it there is none, so don't import it.
    return value.figure if artists and isinstance(value, artists.Artist) else None
