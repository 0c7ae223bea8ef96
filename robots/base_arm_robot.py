"""`BaseArmRobot`: the base class for a robot with arms, on any simulator or on hardware."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType

from rpent_nb.config.options import Options
from rpent_nb.env.robot import Robot, Task
from rpent_nb.robots.tools.adapt import adapt_tools
from rpent_nb.robots.tools.base import DEFAULT_CAMERAS
from rpent_nb.robots.tools.camera import CameraTools
from rpent_nb.robots.tools.locate import LocateTools
from rpent_nb.robots.tools.motion import MotionTools
from rpent_nb.robots.tools.pointing.joint_tools import JointTools
from rpent_nb.robots.tools.pointing.object_tools import ObjectTools
from rpent_nb.robots.tools.pointing.reach_tools import ReachTools
from rpent_nb.robots.tools.policies.tools import PolicyChunkTools, try_policy
from rpent_nb.robots.tools.read_image import ImageFileTools
from rpent_nb.robots.tools.segmentation import SegmentationTools
from rpent_nb.robots.tools.several_arms import several_arm_tools
from rpent_nb.robots.tools.skills.articulated import MechanismTools
from rpent_nb.robots.tools.skills.pick_place import PickPlaceTools
from rpent_nb.robots.tools.vla import VlaTools
from rpent_nb.robots.toolsets import ARM_TOOLSETS
from rpent_nb.tools.definition import ToolGroup

_SHARED_GUIDES = Path(__file__).with_name("guides")


class BaseArmRobot(Robot):
    """A robot with arms, which inherits the tools that move, look and grasp.

    A subclass defines `suites`, `tasks` and `load`. The environment that `load` returns offers each
    arm through `arm(name)`: see `rpent_nb.robots.arm.ArmEnv`.

    Attributes:
        spec_cameras: The names in the environment's `spec.cameras`, in order. They are stated here
            too, because tools are described before any scene is loaded.
        spec_arms: The names in its `spec.arms`, in order. With several, tools take an `arm`,
            and `move_arms` moves them all at once.
    """

    guides = _SHARED_GUIDES
    spec_cameras: tuple[str, ...] = DEFAULT_CAMERAS
    spec_arms: tuple[str, ...] = ("arm",)
    optional_tools = MappingProxyType(
        dict.fromkeys((VlaTools, PolicyChunkTools), "runs a VLA, so it needs vla_endpoint or vla")
    )
    toolsets = ARM_TOOLSETS

    def camera_names(self, suite: str | None) -> tuple[str, ...]:
        """Return `spec_cameras`. Override this if they depend on the suite.

        Args:
            suite: The suite's name as the user spelled it, or None if none has been chosen.
        """
        return tuple(self.spec_cameras)

    def arm_names(self, suite: str | None) -> tuple[str, ...]:
        """Return `spec_arms`. Override this if they depend on the suite, as for `camera_names`."""
        return tuple(self.spec_arms)

    def guide_file(self, task: Task) -> Path:
        """Return the file with which the guide begins. The advice for any arm follows it."""
        return self.guides / "robot.md"

    def guide(self, task: Task) -> str:
        parts = [self.guide_file(task).read_text(encoding="utf-8").strip()]
        cameras, arms = self.camera_names(task.suite), self.arm_names(task.suite)
        if cameras != DEFAULT_CAMERAS:
            meaning = f"`agentview` stands for `{cameras[0]}`, and `wrist`"
            if cameras[0] == DEFAULT_CAMERAS[0]:
                meaning = "`wrist` stands"
            parts.append(
                f"The cameras are {_quoted(cameras)}. Below, {meaning} for a camera on the hand, "
                "if there is one."
            )
        if len(arms) > 1:
            parts.append(
                f"The arms are {_quoted(arms)}. A tool moves the one that its `arm` "
                "argument names, while the others hold still."
            )
            parts.append(
                "`move_arms` moves them at once and in step, as when they carry one thing."
            )
        parts.append((_SHARED_GUIDES / "arm.md").read_text(encoding="utf-8").strip())
        return "\n\n".join(parts)

    def tools(self, options: Options) -> Sequence[type[ToolGroup]]:
        cameras, arms = self.camera_names(options.suite), self.arm_names(options.suite)
        groups: list[type[ToolGroup]] = [MotionTools]
        if len(arms) > 1:
            groups.append(several_arm_tools(arms))
        groups += [PickPlaceTools, MechanismTools, CameraTools, ObjectTools, JointTools, ReachTools]
        groups.append(ImageFileTools)
        if options.perception == "sim" and (ground_truth := self.ground_truth_tools()):
            groups += ground_truth
        else:
            groups += [LocateTools, SegmentationTools]
        if options.vla_endpoint or options.vla is not None:
            groups.append(VlaTools)
            if options.policy_mode == "tools":  # A model's code would find it among `robo`'s.
                groups.append(PolicyChunkTools)
        return tuple(adapt_tools(group, cameras, arms) for group in groups)

    def try_policy(self, options: Options) -> str:
        return try_policy(options, len(self.arm_names(options.suite)))

    def ground_truth_tools(self) -> Sequence[type[ToolGroup]]:
        """Return the groups that replace `locate`, `segment` and `list_objects` with ground truth.

        They are used under `--perception sim`. By default there are none, and the cameras are used.
        """
        return ()


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
