"""Tell things apart by depth and calibration alone."""

import numpy as np

from rpent_nb.errors import ToolError
from rpent_nb.robots.perception import patches
from rpent_nb.robots.perception.patches import Labels
from rpent_nb.robots.perception.view import Mask, View

_CLEAR_M = 0.002
_MIN_AREA_M2 = 1e-4


def propose(view: View) -> Labels:
    """Number the things that stand on the surface, from 1."""
    above = view.points[..., 2] > view.surface_z + _CLEAR_M
    labels = patches.connect(above, patches.unbroken(view))
    areas = np.bincount(labels[above], (view.depth[above] / view.camera.focal) ** 2, minlength=1)
    kept = areas > _MIN_AREA_M2
    return (np.cumsum(kept) * kept).astype(np.int32)[labels]


class RgbdSegmenter:
    """Implements `Segmenter`, by point only."""

    def at(self, view: View, row: int, col: int, min_score: float) -> Mask | None:
        """The proposal at a pixel. Its score is always 1."""
        labels = propose(view)
        return Mask(labels == labels[row, col], 1.0) if labels[row, col] else None

    def named(self, view: View, prompt: str, min_score: float) -> Mask | None:
        """Depth knows no words."""
        raise ToolError(
            "Nothing in this run can find a thing by words. Give point=[row, col], such as one "
            "from list_objects. Words need --sam3-endpoint or --molmo-endpoint."
        )
