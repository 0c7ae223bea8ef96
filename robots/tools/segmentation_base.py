"""Code shared by the camera-based and ground-truth versions of `segment` and `list_objects`."""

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
    """The output of `segment` when it finds an object.

    Attributes:
        found: Always true.
        score: The confidence of the match, from 0 to 1.
        box: The object's first row, first column, last row and last column.
    """

    found: bool = True
    score: Number
    box: list[int]

    def summary_line(self) -> str:
        return "found"


def box_of(mask: Pixels) -> list[int]:
    """Return the first row, first column, last row and last column of a non-empty mask."""
    rows, cols = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return [int(rows[0]), int(cols[0]), int(rows[-1]), int(cols[-1])]


class SegmentationToolBase(CameraToolBase):
    """The base class of tool groups that have a `segment` tool."""

    def check_query(self, camera: str, prompt: str | None, point: list[int] | None) -> None:
        """Validate the arguments of `segment`.

        Raises:
            ToolError: Unless exactly one of `prompt` and `point` is given, or if the point is
                outside the image.
        """
        if (prompt is None) == (point is None):
            raise ToolError("segment takes either prompt or point.")
        if point:
            self.check_pixels(camera, row=point[0], col=point[1])
