"""Draw one camera's tile as a JPEG, and project a call's target and path onto it."""

import base64
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.images import jpeg
from rpent_nb.env.camera import Orbit, PinholeCamera, Point
from rpent_nb.env.frame import CameraImages
from rpent_nb.widgets.state.types import TARGET, DraftCall

SIDE = 512
"""The longer side of a tile's image, in pixels."""
THUMBNAIL = 112
"""The longer side of a call's thumbnail, in pixels."""

_DRAFT_SIDE = 224  # The longer side of a tile's image while the view is changing, in pixels.
_JPEG_QUALITY = 85  # On JPEG's scale, up to 100.
_PATH_POINTS = 60  # A longer path is thinned to about this many points.
_FAR_OFF = 1e6  # A coordinate this large is not drawn.


@dataclass(frozen=True)
class Marks:
    """A call to draw on a tile.

    Attributes:
        call: The call, whose arguments may give a target point, a pixel or a box.
        path: The end effector's path in world metres, or nothing if it is not known.
        image_size: The longer side of the images that the call's pixel arguments refer to.
    """

    call: DraftCall
    path: tuple[Point, ...]
    image_size: int


def data_url(image: Image) -> str:
    """Return an image as the data URL of a JPEG."""
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg(image, _JPEG_QUALITY)).decode()}"


def draw(
    frame: CameraImages, camera: str | Orbit, *, depth: bool, draft: bool
) -> tuple[bytes, str]:
    """Draw a tile in colour or in depth. A draft is smaller, and takes half as long.

    Returns:
        The JPEG, and a legend for the depth's colours. The legend is empty for a colour image.
    """
    size = _DRAFT_SIDE if draft else SIDE
    if depth:
        image, legend = _shade(frame.depth(camera, size))
        return jpeg(image, _JPEG_QUALITY), legend
    return jpeg(frame.render(camera, size, "draft" if draft else "fast"), _JPEG_QUALITY), ""


def project_marks(frame: CameraImages, camera: str | Orbit, marks: Marks) -> dict[str, Any]:
    """Find where a call's marks fall on a camera's image.

    Returns:
        Whichever of `target` (a point), `path` (points) and `box` (two corners) the call has. A
        point is [x, y], as fractions of the width and the height, or None if behind the camera.
    """
    arguments = marks.call.arguments
    found: dict[str, Any] = {}

    def fraction(pixel: Floats) -> list[float] | None:
        if not np.isfinite(pixel).all():
            return None
        return ((pixel + 0.5) / calibration().shape)[::-1].round(4).tolist()

    @functools.cache  # Most calls have no marks, and so need no calibration.
    def calibration() -> PinholeCamera:
        return frame.calibration(camera, marks.image_size)

    if target := _numbers(arguments.get(TARGET), 3):
        path = marks.path[:: len(marks.path) // _PATH_POINTS + 1] + marks.path[-1:]
        pixels = calibration().project([target, *path])
        found["target"], *found["path"] = (fraction(pixel) for pixel in pixels)
    if camera == arguments.get("camera", frame.cameras[0]):
        pixel = arguments.get("point") or [arguments.get("row"), arguments.get("col")]
        if pixel := _numbers(pixel, 2):
            found["target"] = fraction(np.array(pixel))
        rows, cols = (_numbers(arguments.get(f"{axis}_range"), 2) for axis in ("row", "col"))
        if rows and cols:
            found["box"] = [fraction(corner) for corner in np.array([rows, cols]).T]
    return found


def _numbers(value: Any, count: int) -> list[float] | None:
    """Return a value if it is a list of `count` sane numbers. A bad call's may be anything."""
    fits = isinstance(value, list) and len(value) == count
    plain = fits and all(isinstance(v, int | float) and abs(v) < _FAR_OFF for v in value)
    return value if plain else None


def _shade(depth: Floats) -> tuple[Image, str]:
    """Return a depth image in false colour, and its legend."""
    import matplotlib

    if np.isnan(depth).all():
        return np.zeros((*depth.shape, 3), np.uint8), "nothing in sight"
    near, far = np.nanmin(depth), np.nanpercentile(depth, 95)
    nearness = (1 / depth - 1 / far) / max(1 / near - 1 / far, 1e-6)
    colours = matplotlib.colormaps["turbo"](nearness, bytes=True)[..., :3]
    return np.ascontiguousarray(colours), f"red {near:.2f} m, dark blue {far:.2f} m"
