"""Draw one camera's tile as a JPEG."""

import base64

import numpy as np

from rpent_nb._util.arrays import Floats, Image
from rpent_nb._util.images import jpeg
from rpent_nb.env.camera import Orbit
from rpent_nb.env.frame import CameraImages

SIDE = 512
"""The longer side of a tile's image, in pixels."""
THUMBNAIL = 112
"""The longer side of a call's thumbnail, in pixels."""

_DRAFT_SIDE = 224  # The longer side of a tile's image while the view is changing, in pixels.
_JPEG_QUALITY = 85  # On JPEG's scale, up to 100.


def data_url(image: Image) -> str:
    """Return an image as the data URL of a JPEG."""
    return jpeg_url(jpeg(image, _JPEG_QUALITY))


def jpeg_url(encoded: bytes) -> str:
    """Return the data URL of a JPEG."""
    return f"data:image/jpeg;base64,{base64.b64encode(encoded).decode()}"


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


def _shade(depth: Floats) -> tuple[Image, str]:
    """Return a depth image in false colour, and its legend."""
    import matplotlib

    if np.isnan(depth).all():
        return np.zeros((*depth.shape, 3), np.uint8), "nothing in sight"
    near, far = np.nanmin(depth), np.nanpercentile(depth, 95)
    nearness = (1 / depth - 1 / far) / max(1 / near - 1 / far, 1e-6)
    colours = matplotlib.colormaps["turbo"](nearness, bytes=True)[..., :3]
    return np.ascontiguousarray(colours), f"red {near:.2f} m, dark blue {far:.2f} m"
