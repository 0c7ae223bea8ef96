"""The tools that find a plan's objects and points again. Models are not offered them."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from rpent_nb.errors import ToolError, short_repr
from rpent_nb.robots.perception.point_cloud import PointCloud
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.tools.base import CameraName, Step, Xyz
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

if TYPE_CHECKING:
    from rpent_nb.robots.perception.icp import TemplateMatcher

MatchJobs = list[tuple[str, PointCloud, "TemplateMatcher"]]
"""For each object to find: its name, its template, and the matcher that searches for it."""
Pose = Annotated[list[Annotated[float, Field(ge=-10, le=10)]], Field(min_length=4, max_length=4)]
"""x, y and z in world metres, then yaw in radians."""

_SCENE_SIZE_PX = 384
_WRIST_SIZE_PX = 224
# Only points in this region are searched. Heights are above the table or floor.
_MIN_HEIGHT_M = 0.003
_MAX_HEIGHT_M = 0.5
_MAX_BASE_DISTANCE_M = 1.05


class PoseMatch(ToolOutput):
    """One pose at which a template fits the scene.

    Attributes:
        xyz: The position of the template's origin, in world metres.
        turn: The yaw since the template was captured, in radians.
        score: The quality of the fit, from 0 to 1.
    """

    xyz: list[Number]
    turn: Number
    score: Number


class PoseMatches(ToolOutput):
    """The output of `locate`: each template's matches by name, best first."""

    places: dict[str, list[PoseMatch]]


class NearestPixel(ToolOutput):
    """The output of `find_pixel`. Both fields are None if the camera sees only empty space.

    Attributes:
        point: The pixel's row and column.
        distance: How far the surface that it shows is from the wanted point, in metres.
    """

    point: list[int] | None = None
    distance: Number | None = None


class LocateTools(CameraToolBase):
    """Template matching from colour, depth and calibration alone."""

    @tool_method(listed=False)
    def locate(
        self,
        looks: Annotated[dict[str, str], Field(max_length=32)],
        near: dict[str, Pose] | None = None,
        search: bool = True,
        camera: CameraName | None = None,
        step: Step = -1,
    ) -> PoseMatches:
        """Find objects again from their looks, as a plan stores them. Each may fit in many places.

        Args:
            looks: The look of each object, by any name.
            near: For any of the names, the x, y, z and turn to try first.
            search: Whether to try everywhere else too.
            camera: Use only this camera.
            step: Use the images from after this many calls; -1 is now.
        """
        templates = {name: _decode_template(name, text) for name, text in looks.items()}
        jobs = self.candidates(templates, [camera] if camera else self.depth_cameras(), step)
        return PoseMatches(
            places={
                name: [
                    PoseMatch(xyz=match.position.tolist(), turn=match.yaw, score=match.score)
                    for match in matcher.find(template, (near or {}).get(name), search=search)
                ]
                for name, template, matcher in jobs
            }
        )

    @tool_method(listed=False)
    def find_pixel(
        self, xyz: Xyz, camera: CameraName = "agentview", step: Step = -1
    ) -> NearestPixel:
        """Find the pixel that shows the surface nearest to a world point.

        Args:
            xyz: The point, in world metres.
            camera: The image to search.
            step: Use the image from after this many calls; -1 is now.
        """
        rows, cols = np.indices(self.image_shape(camera))
        distances = np.linalg.norm(self.points_at(step, camera, rows, cols) - xyz, axis=2)
        if np.isnan(distances).all():
            return NearestPixel()
        row, col = np.unravel_index(np.nanargmin(distances), distances.shape)
        return NearestPixel(point=[int(row), int(col)], distance=float(distances[row, col]))

    def candidates(
        self, templates: Mapping[str, PointCloud], cameras: Sequence[str], step: int
    ) -> MatchJobs:
        """Pair each named template with a matcher for the given cameras' images at `step`.

        Raises:
            ToolError: If `--no-images` is set, or a camera gives no depth.
        """
        from rpent_nb.robots.perception.icp import TemplateMatcher

        if self.context.options.no_images:
            raise ToolError("locate needs colour, which --no-images rules out.")
        views = [self.view(step, camera, search_size(camera)) for camera in cameras]
        matcher = TemplateMatcher([(view, self._in_reach(view)) for view in views])
        return [(name, template, matcher) for name, template in templates.items()]

    def _in_reach(self, view: CameraView) -> Pixels:
        """Return the mask of pixels that are above the surface, ahead of the arm and in reach."""
        arm = self.selected_arm.spec
        x, y, z = np.moveaxis(view.points - [*arm.base_position[:2], view.surface_z], 2, 0)
        ahead = x * math.cos(arm.base_yaw) + y * math.sin(arm.base_yaw)
        return (
            (z > _MIN_HEIGHT_M)
            & (z < _MAX_HEIGHT_M)
            & (ahead > 0)
            & (np.hypot(x, y) < _MAX_BASE_DISTANCE_M)
        )


def search_size(camera: str) -> int:
    """Return the longer side, in pixels, of the image in which a camera's view is searched."""
    return _WRIST_SIZE_PX if camera == "wrist" else _SCENE_SIZE_PX


def _decode_template(name: str, text: str) -> PointCloud:
    try:
        return PointCloud.from_text(text)
    except ValueError as error:
        raise ToolError(f"The look of {short_repr(name)} can't be read: {error}.") from None
