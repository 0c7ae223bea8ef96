"""The tool that finds an object again by its look. Plans use it; no model is told of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from rpent_nb.config.options import Options
from rpent_nb.errors import ToolError, short_repr
from rpent_nb.robots.perception.point_cloud import PointCloud
from rpent_nb.robots.perception.view import CameraView, Pixels
from rpent_nb.robots.privileged.pose_tools import GroundTruthTools
from rpent_nb.robots.tools.base import CameraName, Step
from rpent_nb.robots.tools.camera import CameraToolBase
from rpent_nb.robots.tools.waypoints import WaypointTools
from rpent_nb.tools.definition import Number, ToolGroup, ToolOutput, tool_method

if TYPE_CHECKING:
    from rpent_nb.robots.perception.icp import TemplateMatcher

Jobs = list[tuple[str, PointCloud, "TemplateMatcher"]]
Pose = Annotated[list[Annotated[float, Field(ge=-10, le=10)]], Field(min_length=4, max_length=4)]

_SIDES = {"agentview": 384, "wrist": 224}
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
        found = self.candidates(clouds, [camera] if camera else list(_SIDES), step)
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
        views = [self.view(step, camera, _SIDES[camera]) for camera in cameras]
        sight = TemplateMatcher([(view, self._in_reach(view)) for view in views])
        return [(name, cloud, sight) for name, cloud in clouds.items()]

    def _in_reach(self, view: CameraView) -> Pixels:
        x, y, z = np.moveaxis(view.points - [*self.simulator.scene.base[:2], view.surface_z], 2, 0)
        return (z > _ABOVE) & (z < _HIGHEST) & (x > 0) & (np.hypot(x, y) < _FURTHEST)


class GroundTruthLocateTools(LocateTools):
    """With `--perception sim`, a look is sought only in the mask of the object of its name."""

    tools = {"locate": replace(LocateTools.tools["locate"], privileged=True)}  # noqa: RUF012

    def candidates(
        self, clouds: Mapping[str, PointCloud], cameras: Sequence[str], step: int
    ) -> Jobs:
        from rpent_nb.robots.perception.icp import TemplateMatcher

        simulator, state, jobs = self.simulator, self.state(step), []
        if not clouds.keys() <= simulator.scene.objects.keys():
            return super().candidates(clouds, cameras, step)
        views = []
        for camera in cameras:
            bodies, depth = simulator.bodies(state, camera, _SIDES[camera])
            lens = simulator.camera(state, camera, _SIDES[camera])
            black = np.zeros((*depth.shape, 3), np.uint8)
            views.append((CameraView(black, depth, lens, simulator.scene.surface_z), bodies))
        for name, cloud in clouds.items():
            own = simulator.scene.objects[name]
            sight = TemplateMatcher([(view, np.isin(bodies, own)) for view, bodies in views])
            jobs.append((name, replace(cloud, colours=0 * cloud.colours), sight))
        return jobs


def groups(options: Options) -> Sequence[type[ToolGroup]]:
    """Those that the options allow."""
    recording = (GroundTruthLocateTools, GroundTruthTools, WaypointTools)
    return recording if options.perception == "sim" else (LocateTools,)


def _read(name: str, text: str) -> PointCloud:
    try:
        return PointCloud.from_text(text)
    except ValueError as error:
        raise ToolError(f"The look of {short_repr(name)} can't be read: {error}.") from None
