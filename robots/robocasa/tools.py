"""The kitchen robot's tools: the arm's own, and those of its base."""

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from rpent_nb.config.options import Options
from rpent_nb.errors import UsageError
from rpent_nb.robots.privileged.segmentation_tools import GroundTruthSegmentationTools
from rpent_nb.robots.robocasa.outline import CAMERAS
from rpent_nb.robots.tools.adapt import adapt_tools
from rpent_nb.robots.tools.mobile.driving import DrivingTools, TorsoTools
from rpent_nb.robots.tools.mobile.relative import RelativeTools
from rpent_nb.robots.tools.mobile.world_map import MobileCameraTools, WorldMapTools
from rpent_nb.robots.tools.motion import MotionTools
from rpent_nb.robots.tools.pointing.joint_tools import JointTools
from rpent_nb.robots.tools.pointing.object_tools import ObjectTools
from rpent_nb.robots.tools.pointing.reach_tools import ReachTools
from rpent_nb.robots.tools.read_image import ImageFileTools
from rpent_nb.robots.tools.rpent_arguments import close_by_default, kitchen_pitch
from rpent_nb.robots.tools.segmentation import SegmentationTools
from rpent_nb.robots.tools.skills.articulated import MechanismTools
from rpent_nb.robots.tools.skills.pick_place import PickPlaceTools
from rpent_nb.robots.toolsets import ARM_TOOLSETS
from rpent_nb.tools.definition import ToolGroup

# The tools that drive are in no toolset, and so are offered under every one.
TOOLSETS = MappingProxyType(
    {
        "objects": ARM_TOOLSETS["objects"],
        "skills": ARM_TOOLSETS["skills"] | {*WorldMapTools.tools},
        "primitives": ARM_TOOLSETS["primitives"] | {*WorldMapTools.tools, *RelativeTools.tools},
    }
)


class KitchenMotionTools(MotionTools):
    """The arm's motions. RPent gives two of them other arguments in a kitchen than on LIBERO."""

    tools = MotionTools.tools | {
        "set_gripper": replace(MotionTools.tools["set_gripper"], translate=close_by_default),
        "rotate_pitch": replace(MotionTools.tools["rotate_pitch"], translate=kitchen_pitch),
    }


def kitchen_tools(options: Options) -> Sequence[type[ToolGroup]]:
    """Return the tool groups of a run with these options.

    Raises:
        UsageError: If they name a VLA, whose actions would be for LIBERO's robot.
    """
    if options.vla_endpoint or options.vla is not None:
        raise UsageError(
            "RoboCasa has no tool that runs a VLA. RPent's rldx_skill and rldx_arm are missing. "
            "Leave out --vla and --vla-endpoint."
        )
    groups: list[type[ToolGroup]] = [DrivingTools, TorsoTools, KitchenMotionTools, RelativeTools]
    groups += [PickPlaceTools, MechanismTools, MobileCameraTools, WorldMapTools]
    groups += [ObjectTools, JointTools, ReachTools, ImageFileTools]
    groups.append(
        GroundTruthSegmentationTools if options.perception == "sim" else SegmentationTools
    )
    return tuple(adapt_tools(group, CAMERAS, ("arm",)) for group in groups)
