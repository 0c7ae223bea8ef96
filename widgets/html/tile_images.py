"""One camera's tile: its picture, and where a call's marks fall on it."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.images import jpeg
from rpent_nb.env.camera import Orbit, Point
from rpent_nb.env.frame import CameraImages
from rpent_nb.widgets.state.types import TARGET, DraftCall

SIDE, THUMBNAIL = 512, 112
"""The sides of a camera's picture and of a call's small one, in pixels."""

_DRAFT_SIDE = 224
_QUALITY = 85
_PATH_POINTS = 60
_FAR_OFF = 1e6


@dataclass(frozen=True)
class Marks:
    """A call, the hand's way if it is known, and the side of the images that its pixels are of."""

    aim: DraftCall
    path: tuple[Point, ...]
    side: int


def data_url(image: Image) -> str:
    """An image as an address that holds it."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(image, _QUALITY)).decode()}"


def draw(
    frame: CameraImages, camera: str | Orbit, *, depth: bool, draft: bool
) -> tuple[bytes, str]:
    """A JPEG of colour or depth, and what the depth's colours mean. A draft takes half as long."""
    size = _DRAFT_SIDE if draft else SIDE
    if depth:
        image, legend = _shade(frame.depth(camera, size))
        return jpeg(image, _QUALITY), legend
    return jpeg(frame.render(camera, size, "draft" if draft else "fast"), _QUALITY), ""


def place(frame: CameraImages, camera: str | Orbit, marks: Marks) -> dict[str, Any]:
    """The marks as x and y, from 0 to 1 across the picture. A point behind the camera is None."""
    arguments, found = marks.aim.arguments, dict[str, Any]()
    if target := _numbers(arguments.get(TARGET), 3):
        way = marks.path[:: len(marks.path) // _PATH_POINTS + 1] + marks.path[-1:]
        pixels = frame.calibration(camera, marks.side).project([target, *way])
        found["target"], *found["path"] = (_fraction(pixel, marks.side) for pixel in pixels)
    if camera == arguments.get("camera", frame.cameras[0]):
        pixel = arguments.get("point") or [arguments.get("row"), arguments.get("col")]
        if pixel := _numbers(pixel, 2):
            found["target"] = _fraction(np.array(pixel), marks.side)
        rows, cols = (_numbers(arguments.get(f"{axis}_range"), 2) for axis in ("row", "col"))
        if rows and cols:
            found["box"] = [_fraction(corner, marks.side) for corner in np.array([rows, cols]).T]
    return found


def _numbers(value: Any, count: int) -> list[float] | None:
    """A bad call keeps its arguments as they were given, so they may be anything."""
    fits = isinstance(value, list) and len(value) == count
    plain = fits and all(isinstance(v, int | float) and abs(v) < _FAR_OFF for v in value)
    return value if plain else None


def _fraction(pixel: Floats, side: int) -> list[float] | None:
    return ((pixel[::-1] + 0.5) / side).round(4).tolist() if np.isfinite(pixel).all() else None


def _shade(depth: Floats) -> tuple[Image, str]:
    import matplotlib

    if np.isnan(depth).all():
        return np.zeros((*depth.shape, 3), np.uint8), "nothing in sight"
    near, far = np.nanmin(depth), np.nanpercentile(depth, 95)
    nearness = (1 / depth - 1 / far) / max(1 / near - 1 / far, 1e-6)
    colours = matplotlib.colormaps["turbo"](nearness, bytes=True)[..., :3]
    return np.ascontiguousarray(colours), f"red {near:.2f} m, dark blue {far:.2f} m"
