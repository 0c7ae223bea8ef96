"""Ground-truth tools for recording a plan. They need `--perception sim`."""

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

_VIEWPOINTS_DEG = [(azimuth, -35) for azimuth in range(0, 360, 72)] + [(180, -80)]
"""The azimuth and elevation of each view of a template: five around it, and one from above."""
_IMAGE_SIZE_PX = 192
_HIDDEN_GROUP = 0  # The renderer does not draw this geom group.


class ObjectPose(ToolOutput):
    """The true pose of one object or moving part.

    Attributes:
        xyz: Its origin, in world metres.
        axes: Its (3, 3) rotation matrix.
        distance: Its distance from the queried point in metres, if one was given.
        part_of: For a moving part, the object that it belongs to.
        displaced: Whether it is a part whose joint is away from zero, such as an open drawer.
        on: The object or part that supports it. None for a part, or an object on the table.
    """

    xyz: list[Number]
    axes: list[list[Number]]
    distance: Number | None
    part_of: str | None
    displaced: bool
    on: str | None


class ObjectPoses(ToolOutput):
    """The output of `survey`: the pose of every object and moving part, by name."""

    objects: dict[str, ObjectPose]


class TemplateCapture(ToolOutput):
    """The output of `memorize`: an object's template.

    Attributes:
        position: The template's origin, in world metres.
        symmetry: The order of its rotational symmetry about the vertical, or 0 if it is round.
        look: The template's points, encoded by `PointCloud.to_text`.
    """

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
        truth = self._ground_truth(step)
        poses = {}
        for name in self.simulator.scene.objects:
            origin, axes = truth.pose(name)
            poses[name] = ObjectPose(
                xyz=origin.tolist(),
                axes=axes.tolist(),
                distance=None if xyz is None else truth.distance(name, np.array(xyz)),
                part_of=truth.parent(name),
                displaced=truth.is_displaced(name),
                on=None if truth.parent(name) else truth.support(name),
            )
        return ObjectPoses(objects=poses)

    @tool_method(privileged=True, listed=False)
    def memorize(self, name: str, step: Step = -1) -> TemplateCapture:
        """Look at one object alone from all sides, and give the look by which locate finds it.

        Args:
            name: Its name in survey.
            step: As it was after this many calls; -1 is now.
        """
        from rpent_nb.robots.perception.template_capture import build_template

        simulator = self.simulator
        truth = self._ground_truth(step)
        state = self.state(step)
        if name not in simulator.scene.objects:
            raise ToolError(unknown_name_message("object", name, simulator.scene.objects))
        others = sorted(set(range(simulator.model.ngeom)) - set(truth.geoms(name)))
        edits = {
            **simulator.model_edits(),
            **{f"model.geom_group[{g}]": _HIDDEN_GROUP for g in others},
        }
        low, high = truth.bounds(name)
        middle = (low + high) / 2
        diagonal = math.dist(low, high)
        masked_views = []
        for azimuth, elevation in _VIEWPOINTS_DEG:
            camera_and_size = (
                Orbit(azimuth, elevation, max(0.25, 1.5 * diagonal), tuple(middle)),
                _IMAGE_SIZE_PX,
            )
            view = CameraView(
                simulator.render(state, edits, *camera_and_size, "fast"),
                simulator.depth(state, *camera_and_size, edits),
                simulator.camera(state, *camera_and_size),
                simulator.scene.surface_z,
            )
            near = (abs(view.points - middle) < (high - low) / 2 + 0.05).all(axis=2)
            masked_views.append((view, near & (view.points[..., 2] > view.surface_z + 0.003)))
        if not any(mask.any() for _, mask in masked_views):
            raise ToolError(f"Nothing of {name} shows above the surface.")
        template = build_template(PointCloud.from_views(masked_views), truth.pose(name)[1])
        return TemplateCapture(
            position=template.origin.tolist(),
            symmetry=template.symmetry,
            look=template.cloud.to_text(),
        )

    def _ground_truth(self, step: int) -> "GroundTruthScene":
        from rpent_nb.robots.privileged.object_poses import GroundTruthScene

        return GroundTruthScene(self.simulator.scene, self.state(step))
