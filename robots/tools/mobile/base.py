"""What the tools of a mobile arm share: the `gripper` argument, and the base's readings."""

from typing import Any, Literal, TypeAlias, cast

from rpent_nb.robots.arm.mobile_base import HasTorso, MobileArm
from rpent_nb.robots.tools.base import ArmTools
from rpent_nb.robots.tools.motion import Grip

GripOrHold: TypeAlias = Grip | Literal["hold"]
"""A gripper command, or `hold` for the last one."""


class MobileToolBase(ArmTools):
    """The base class of tool groups for an arm that is a `MobileArm`."""

    @property
    def mobile_arm(self) -> MobileArm:
        """`selected_arm`, as what can drive."""
        return cast(MobileArm, self.selected_arm)

    def grip(self, gripper: GripOrHold) -> float:
        """Return the command that a `gripper` argument stands for."""
        return self.selected_arm.end_effector().grip if gripper == "hold" else float(gripper)

    def base_state(self, step: int = -1) -> dict[str, Any]:
        """Return `base_xy`, `base_heading` and `torso` after `step` calls, for a tool's output."""
        state = None if step == -1 else self.state(step)
        x, y, heading = self.mobile_arm.base_pose(state).tolist()
        arm = self.selected_arm
        torso = arm.torso_height(state) if isinstance(arm, HasTorso) else None
        return {"base_xy": [x, y], "base_heading": heading, "torso": torso}
