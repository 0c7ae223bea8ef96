"""The tool that finds an object again by its look. Plans use it; no model is told of it."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from rpent_nb.errors import ToolError, short_repr
from rpent_nb.robots.perception.point_cloud import PointCloud
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.tools.base import CameraName, Step
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

if TYPE_CHECKING:
    from rpent_nb.robots.perception.icp import TemplateMatcher

Jobs = list[tuple[str, PointCloud, "TemplateMatcher"]]
Pose = Annotated[list[Annotated[float, Field(ge=-10, le=10)]], Field(min_length=4, max_length=4)]

_SCENE_SIZE = 384
_WRIST_SIZE = 224
_ABOVE, _HIGHEST, _FURTHEST = 0.003, 0.5, 1.05


class PoseMatch(ToolOutput):
    """Where a look fits, and how far it has turned since it was taken."""

    xyz: list[Number]
    turn: Number
    score: Number


class PoseMatches(ToolOutput):
    places: dict[str, list[PoseMatch]]


class LocateTools(CameraToolBase):
    """From colour, depth and calibration alone."""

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
        clouds = {name: _read(name, text) for name, text in looks.items()}
        found = self.candidates(clouds, [camera] if camera else self.depth_cameras(), step)
        return PoseMatches(
            places={
                name: [
                    PoseMatch(xyz=match.position.tolist(), turn=match.turn, score=match.score)
                    for match in sight.find(cloud, (near or {}).get(name), search=search)
                ]
                for name, cloud, sight in found
            }
        )

    def candidates(
        self, clouds: Mapping[str, PointCloud], cameras: Sequence[str], step: int
    ) -> Jobs:
        """For each name, the look and what it is to be looked for in."""
        from rpent_nb.robots.perception.icp import TemplateMatcher

        if self.context.options.no_images:
            raise ToolError("locate needs colour, which --no-images rules out.")
        views = [self.view(step, camera, search_size(camera)) for camera in cameras]
        sight = TemplateMatcher([(view, self._in_reach(view)) for view in views])
        return [(name, cloud, sight) for name, cloud in clouds.items()]

    def _in_reach(self, view: CameraView) -> Pixels:
        arm = self.arm.spec
        x, y, z = np.moveaxis(view.points - [*arm.base_position[:2], view.surface_z], 2, 0)
        ahead = x * math.cos(arm.base_yaw) + y * math.sin(arm.base_yaw)
        return (z > _ABOVE) & (z < _HIGHEST) & (ahead > 0) & (np.hypot(x, y) < _FURTHEST)


def search_size(camera: str) -> int:
    """Return the longer side, in pixels, of the image in which a camera's view is searched."""
    return _WRIST_SIZE if camera == "wrist" else _SCENE_SIZE


def _read(name: str, text: str) -> PointCloud:
    try:
        return PointCloud.from_text(text)
    except ValueError as error:
        raise ToolError(f"The look of {short_repr(name)} can't be read: {error}.") from None
