"""The stub's `Robot` plug-ins, and their tasks."""

import functools
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from rpent_nb.env.camera import Orbit
from rpent_nb.env.inspector import Inspector
from rpent_nb.env.interface import CameraSpec, Env
from rpent_nb.env.oracle import Oracle
from rpent_nb.env.robot import Task
from rpent_nb.robots.base_arm_robot import BaseArmRobot
from rpent_nb.robots.privileged.locate_tools import GroundTruthLocateTools
from rpent_nb.robots.privileged.oracle.advisor import PointingOracle
from rpent_nb.robots.privileged.segmentation_tools import GroundTruthSegmentationTools
from rpent_nb.robots.tools.waypoints import WaypointTools
from rpent_nb.testing.stub import world
from rpent_nb.testing.stub.env import BareStubEnv, StubCamera, StubEnv
from rpent_nb.testing.stub.inspector import StubInspector
from rpent_nb.testing.stub.oracle_goal import read_situation
from rpent_nb.tools.definition import ToolGroup

_INSTRUCTIONS = {
    "stub_basket": "pick the {} and place it in the basket",
    "stub_lift": "lift the {}",
}
_FRONT = Orbit(180, -31.92, 1.229, (-0.147, 0, 0))  # The viewpoint of LIBERO's agentview.
_OVERHEAD = Orbit(180, -90, 1.2, (0, 0, 0))


class StubRobot(BaseArmRobot):
    """A kinematic arm among boxes, with every capability and no need for MuJoCo: `--robot stub`.

    Task n of `stub_basket` is to put object n in the basket, and task n of `stub_lift` is to lift
    it. `known_episode` solves task 0 of `stub_basket` with seed 0.

    Attributes:
        env_class: The environment that `load` makes. A test may put a subclass here.
        camera_mounts: The resolution and viewpoint of each of `spec_cameras`.
    """

    packages = ("numpy",)
    scene_mb = 1
    env_class: type[BareStubEnv] = StubEnv
    camera_mounts: Mapping[str, StubCamera] = MappingProxyType(
        {
            "agentview": StubCamera(CameraSpec(512, 512), _FRONT),
            "wrist": StubCamera(CameraSpec(512, 512), None),
        }
    )

    def suites(self) -> Sequence[str]:
        return list(_INSTRUCTIONS)

    def tasks(self, suite: str) -> Sequence[Task]:
        names = [item.name.removesuffix("_1") for item in world.OBJECTS[: world.BASKET]]
        return [
            Task(suite, index, _INSTRUCTIONS[suite].format(name.replace("_", " ")))
            for index, name in enumerate(names)
        ]

    def load(self, task: Task) -> Env:
        goal = world.is_in_basket if task.suite == "stub_basket" else world.is_lifted
        return self.env_class(
            functools.partial(goal, index=task.index), self.camera_mounts, self.spec_arms
        )

    def ground_truth_tools(self) -> Sequence[type[ToolGroup]]:
        return (GroundTruthLocateTools, WaypointTools, GroundTruthSegmentationTools)

    def oracle(self) -> Oracle | None:
        return PointingOracle(read_situation)

    def inspector(self, task: Task, loaded: Any) -> Inspector | None:
        return StubInspector(task, loaded) if isinstance(loaded, StubEnv) else None


class BareStubRobot(StubRobot):
    """The stub as a real robot would be: it can't restore, redraw, be edited or give ground truth.

    Its cameras are not square, and `overhead` has no depth. Name it with `rp.register_robot`.
    """

    env_class = BareStubEnv
    camera_mounts = MappingProxyType(
        {
            "front": StubCamera(CameraSpec(320, 240), _FRONT),
            "gripper": StubCamera(CameraSpec(120, 160), None),
            "overhead": StubCamera(CameraSpec(64, 48, has_depth=False), _OVERHEAD),
        }
    )
    spec_cameras = tuple(camera_mounts)

    def ground_truth_tools(self) -> Sequence[type[ToolGroup]]:
        return ()

    def oracle(self) -> Oracle | None:
        return None


class TwoArmStubRobot(StubRobot):
    """The stub with two arms, and 14 numbers in an action. Name it with `rp.register_robot`."""

    spec_arms = ("left", "right")
