"""The names that code written for PyRUA-Lean expects: its predefined ones, and its package."""

import io
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from rpent_nb.errors import ToolError
from rpent_nb.tools.pyrua import CLASSES, EpisodeFinished


def install(show: Callable[[Any], None]) -> dict[str, Any]:
    """Make `pyrualean` importable, and return the further names that its code starts with.

    Args:
        show: Sends an array with the cell's result.
    """

    def display(image: Any) -> None:
        """Send a picture with this code's result: an array of 0-255, a PIL image or a PNG file."""
        if isinstance(image, bytes | bytearray):
            import PIL.Image

            image = PIL.Image.open(io.BytesIO(image))
        pixels = np.asarray(image.convert("RGB") if hasattr(image, "convert") else image)
        if pixels.ndim == 3:
            pixels = pixels[..., :3]
        show(np.nan_to_num(pixels).clip(0, 255).astype(np.uint8))

    package = types.ModuleType("pyrualean", "The names that a policy may import.")
    vars(package).update(
        ToolError=ToolError,
        EpisodeFinished=EpisodeFinished,
        LiberoRobot=CLASSES["libero"],
        RobocasaRobot=CLASSES["robocasa"],
    )
    for name in ("pyrualean", *(f"pyrualean.{robot}" for robot in CLASSES)):
        sys.modules[name] = package
    return {"time": time, "log": print, "display": display, "EpisodeFinished": EpisodeFinished}
