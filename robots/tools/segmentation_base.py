"""What `segment` and `list_objects` share, whether they use the cameras or ground truth."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb.errors import ToolError
from rpent_nb.robots.perception.shape import SurfaceStats
from rpent_nb.robots.perception.view import Pixels
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.tools.definition import Number

Prompt = Annotated[str, Field(min_length=1, max_length=200)]
MinScore = Annotated[float, Field(ge=0, le=1)]


class Segment(SurfaceStats):
    """An object that was found. `box` is its first row, first column, last row and last column."""

    found: bool = True
    score: Number
    box: list[int]

    def summary_line(self) -> str:
        return "found"


def box_of(mask: Pixels) -> list[int]:
    """The first row, first column, last row and last column of some pixels."""
    rows, cols = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return [int(rows[0]), int(cols[0]), int(rows[-1]), int(cols[-1])]


class SegmentationToolBase(CameraToolBase):
    """Tools among which is a `segment`."""

    def check_question(self, camera: str, prompt: str | None, point: list[int] | None) -> None:
        """Refuse both or neither, and a point outside the image."""
        if (prompt is None) == (point is None):
            raise ToolError("segment takes either prompt or point.")
        if point:
            self.check_pixels(camera, row=point[0], col=point[1])
