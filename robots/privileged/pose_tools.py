"""The tools that record a plan. They read ground truth, so they need `--perception sim`."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rpent_nb.env.camera import Orbit
from rpent_nb.errors import ToolError, unknown_name_message
from rpent_nb.robots.perception.point_cloud import PointCloud
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.tools.base import ArmTools, Step, Xyz
from rpent_nb.tools.definition import Number, ToolOutput, tool_method

if TYPE_CHECKING:
    from rpent_nb.robots.mujoco_sim.simulator import MujocoArmSimulator
    from rpent_nb.robots.privileged.object_poses import GroundTruthScene

_AROUND = [(azimuth, -35) for azimuth in range(0, 360, 72)] + [(180, -80)]
_SIDE, _UNDRAWN = 192, 0


class ObjectPose(ToolOutput):
    xyz: list[Number]
    axes: list[list[Number]]
    distance: Number | None
    part_of: str | None
    displaced: bool
    on: str | None


class ObjectPoses(ToolOutput):
    objects: dict[str, ObjectPose]


class TemplateCapture(ToolOutput):
    position: list[Number]
    symmetry: int
    look: str


class GroundTruthTools(ArmTools):
    """Tools that read object poses out of a MuJoCo scene."""

    simulator: "MujocoArmSimulator"

    @tool_method(privileged=True, listed=False)
    def survey(self, xyz: Xyz | None = None, step: Step = -1) -> ObjectPoses:
        """Give the true pose of every object and moving part, and what it stands on.

        Args:
            xyz: Also give each one's distance from this point.
            step: As they were after this many calls; -1 is now.
        """
        survey, things = self._survey(step), {}
        for name in self.simulator.scene.objects:
            origin, axes = survey.pose(name)
            things[name] = ObjectPose(
                xyz=origin.tolist(),
                axes=axes.tolist(),
                distance=None if xyz is None else survey.distance(name, np.array(xyz)),
                part_of=survey.whole(name),
                displaced=survey.is_displaced(name),
                on=None if survey.whole(name) else survey.support(name),
            )
        return ObjectPoses(objects=things)

    @tool_method(privileged=True, listed=False)
    def memorize(self, name: str, step: Step = -1) -> TemplateCapture:
        """Look at one object alone from all sides, and give the look by which locate finds it.

        Args:
            name: Its name in survey.
            step: As it was after this many calls; -1 is now.
        """
        from rpent_nb.robots.perception.template_capture import look_of

        simulator, survey, state = self.simulator, self._survey(step), self.state(step)
        if name not in simulator.scene.objects:
            raise ToolError(unknown_name_message("object", name, simulator.scene.objects))
        others = sorted(set(range(simulator.model.ngeom)) - set(survey.geoms(name)))
        edits = {**simulator.model_edits(), **{f"model.geom_group[{g}]": _UNDRAWN for g in others}}
        low, high = survey.bounds(name)
        middle, size, parts = (low + high) / 2, math.dist(low, high), []
        for azimuth, elevation in _AROUND:
            lens = (Orbit(azimuth, elevation, max(0.25, 1.5 * size), tuple(middle)), _SIDE)
            view = CameraView(
                simulator.render(state, edits, *lens, "fast"),
                simulator.depth(state, *lens, edits),
                simulator.camera(state, *lens),
                simulator.scene.surface_z,
            )
            near = (abs(view.points - middle) < (high - low) / 2 + 0.05).all(axis=2)
            parts.append((view, near & (view.points[..., 2] > view.surface_z + 0.003)))
        if not any(chosen.any() for _, chosen in parts):
            raise ToolError(f"Nothing of {name} shows above the surface.")
        look = look_of(PointCloud.seen(parts), survey.pose(name)[1])
        return TemplateCapture(
            position=look.origin.tolist(), symmetry=look.symmetry, look=look.cloud.to_text()
        )

    def _survey(self, step: int) -> "GroundTruthScene":
        from rpent_nb.robots.privileged.object_poses import GroundTruthScene

        return GroundTruthScene(self.simulator.scene, self.state(step))
