"""`--enable-direct-action`: a tool that sends one raw action to the robot's controller."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb.config.options import Options
from rpent_nb.config.types import OptionGroup
from rpent_nb.errors import ToolError
from rpent_nb.robots.tools.base import ArmTools
from rpent_nb.robots.tools.motion import Motion
from rpent_nb.tools.definition import ToolGroup, tool_method

_Command = Annotated[float, Field(ge=-1, le=1)]


class DirectActionOptions(OptionGroup):
    """The option of a robot that can offer `execute_action`. The robot's own options inherit it."""

    enable_direct_action: bool = False
    """Also offer `execute_action(values)`, which takes one control step with a raw action."""


class DirectActionTools(ArmTools):
    """The tool that goes round the motion tools, for a Panda arm with or without a base."""

    @tool_method(deterministic=False)  # So an exported script has its step, and needs no option.
    def execute_action(self, values: list[_Command]) -> Motion:
        """Take one control step, of 0.05 s, with the controller's own action.

        Args:
            values: Numbers from -1 to 1. A fixed arm takes 7: the hand's translation x, y, z (1
                asks for 5 cm), its rotation vector x, y, z (1 asks for 0.5 rad), and the gripper
                (-1 opens, +1 closes). An arm on a base takes 12: those 7 in the base's frame, then
                the base's forward, left and turning speeds, the torso, and the mode (-1 for the
                arm, +1 for the base).
        """
        size = self.context.episode.spec.action_size
        if len(values) != size:
            raise ToolError(f"This robot's action has {size} numbers, not {len(values)}.")
        first_step = self.context.episode.steps
        for _ in self.context.steps(1):
            self.context.step(np.array(values))
        taken = self.context.episode.steps - first_step
        return Motion(stopped_by=self.context.cut_short, steps=taken, **self.hand_state())


OPTIONAL_TOOLS: dict[type[ToolGroup], str] = {DirectActionTools: "needs enable_direct_action=True"}
"""What a robot that has the option adds to its `optional_tools`."""


def direct_action_tools(options: Options) -> Sequence[type[ToolGroup]]:
    """Return the group of `execute_action` if the options ask for it, and otherwise none."""
    return (DirectActionTools,) if options.group(DirectActionOptions).enable_direct_action else ()
