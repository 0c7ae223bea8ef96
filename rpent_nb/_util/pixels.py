"""Turn any array of numbers into an RGB image. The sandbox imports this, so it needs only NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_rgb(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Return an array of shape (height, width) or (height, width, 3) as a uint8 RGB image.

    Numbers of another type than uint8 are scaled so that the lowest is black and the highest white.
    NaN and infinities are black.
    """
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(float)
        known = np.isfinite(pixels)
        low, high = (pixels[known].min(), pixels[known].max()) if known.any() else (0, 0)
        pixels = (np.where(known, pixels - low, 0) * 255 / (high - low or 1)).round()
    rows, cols = pixels.shape[:2]
    return np.broadcast_to(pixels.reshape(rows, cols, -1), (rows, cols, 3)).astype(np.uint8)
