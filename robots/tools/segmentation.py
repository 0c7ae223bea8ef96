"""Tools that locate objects from the cameras alone."""

import numpy as np

from rpent_nb.errors import pluralize
from rpent_nb.robots.perception.segmenter_factory import segmenter_for
from rpent_nb.robots.perception.shape import measure
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.tools.base import CameraName, Pair, Step
from rpent_nb.robots.tools.rpent_arguments import blank_prompt_as_none
from rpent_nb.robots.tools.segmentation_base import (
    MinScore,
    Prompt,
    Segment,
    SegmentationToolBase,
    box_of,
)
from rpent_nb.tools.definition import Number, ToolOutput, tool_method
from rpent_nb.tools.result import ImageLabel

_MIN_HEIGHT_M = 0.002  # A point must be this far above the table or floor to belong to an object.


class NotFound(ToolOutput):
    """The output of `segment` when nothing matches, with the reason."""

    found: bool = False
    reason: str

    def summary_line(self) -> str:
        return "not found"


class Detection(ToolOutput):
    """One object that `list_objects` found. That tool's docstring describes the fields."""

    number: int
    point: list[int]
    box: list[int]
    top_center: list[Number]
    top_size: list[Number]
    heading: Number
    size: list[Number]
    colour: list[int] | None


class Detections(ToolOutput):
    """The output of `list_objects`: the objects in one camera's image, labelled by number."""

    camera: str
    step: int
    objects: list[Detection]

    def pictured_step(self) -> int:
        return self.step

    def tags(self) -> dict[str, list[ImageLabel]]:
        return {
            self.camera: [ImageLabel(str(found.number), *found.point) for found in self.objects]
        }

    def summary_line(self) -> str:
        return pluralize(len(self.objects), "object")


class SegmentationTools(SegmentationToolBase):
    """Tools that segment objects in a `CameraView` from which the robot has been masked out."""

    @tool_method(service_argument="prompt", translate=blank_prompt_as_none)
    def segment(
        self,
        prompt: Prompt | None = None,
        point: Pair | None = None,
        camera: CameraName = "agentview",
        step: Step = -1,
        min_score: MinScore = 0.2,
    ) -> Segment | NotFound:
        """Find the object at a pixel, and measure its visible part.

        You get its bounds, and the centre, size and heading of its highest 1.5 cm. Check in `box`
        that it is the whole object and no more.

        Args:
            prompt: A few words in place of a point. Only if the run has a model that takes words.
            point: The row and column of a pixel on the object.
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
            min_score: The weakest match to accept.
        """
        self.check_query(camera, prompt, point)
        segmenter = segmenter_for(self.context.options, self.context.interrupted)
        view = self.view_past_robot(step, camera)
        if point is None:
            mask = segmenter.named(view, prompt or "", min_score)
        elif np.isnan(view.depth[point[0], point[1]]):
            return NotFound(reason="That pixel shows the robot itself, or empty space.")
        else:
            mask = segmenter.at(view, point[0], point[1], min_score)
        if mask is None or not (pixels := _measurable(view, mask.pixels)).any():
            reason = "No object stands at that pixel." if point else "Nothing matches those words."
            if "list_objects" not in self.context.missing_tools():
                reason += " list_objects shows what is in view."
            return NotFound(reason=reason)
        return Segment(score=mask.score, box=box_of(pixels), **dict(measure(view.points[pixels])))

    @tool_method
    def list_objects(self, camera: CameraName = "agentview", step: Step = -1) -> Detections:
        """Number the things that a camera sees, told apart by depth, and show them on its image.

        Each of `objects` has its `number`, a `point` on it and its `box` in pixels; the
        `top_center`, `top_size` and `heading` of its highest 1.5 cm; the `size` in x, y and z of
        its visible part; and its RGB `colour`. Numbers hold for this call only. Things that touch
        may come as one, and a partly hidden one as two.

        Args:
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
        """
        from rpent_nb.robots.perception.rgbd import propose  # SciPy is slow to import.

        view = self.view_past_robot(step, camera)
        labels = propose(view)
        objects = [_describe(view, labels == n, n) for n in range(1, labels.max() + 1)]
        return Detections(camera=camera, step=self.context.episode.count(step), objects=objects)


def _measurable(view: CameraView, mask: Pixels) -> Pixels:
    """Drop the pixels of a model's mask that spill onto the robot or the supporting surface."""
    seen = mask & np.isfinite(view.depth)
    raised = seen & (view.points[..., 2] > view.surface_z + _MIN_HEIGHT_M)
    return raised if 2 * raised.sum() > seen.sum() else seen


def _describe(view: CameraView, mask: Pixels, number: int) -> Detection:
    from scipy import ndimage

    top, left, bottom, right = box = box_of(mask)
    # Report the pixel that is deepest inside the mask, because the centroid may be outside it.
    inset = ndimage.distance_transform_cdt(np.pad(mask[top : bottom + 1, left : right + 1], 1))
    row, col = np.unravel_index(inset.argmax(), inset.shape)
    shape = measure(view.points[mask])
    return Detection(
        number=number,
        point=[top + int(row) - 1, left + int(col) - 1],
        box=box,
        top_center=shape.top_center,
        top_size=shape.top_size,
        heading=shape.heading,
        size=np.subtract(shape.max_xyz, shape.min_xyz).tolist(),
        colour=None if view.colour is None else np.median(view.colour[mask], 0).round().tolist(),
    )
