"""Arm motions that RPent offers for RoboCasa: a move by an offset, and a plain grasp from above."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M
from rpent_nb.robots.tools.base import Xyz
from rpent_nb.robots.tools.mobile.base import GripOrHold, MobileToolBase
from rpent_nb.robots.tools.motion import Length, Motion, MotionTools, Steps
from rpent_nb.robots.tools.skills.base import Distance, SkillResult, SkillTools, blocked_message
from rpent_nb.robots.tools.skills.geometry import UP
from rpent_nb.robots.tools.skills.primitives import APPROACH_TOL_M, CONTACT_TOL_M, MotionPrimitives
from rpent_nb.tools.definition import tool_method

_STEP_CLIP_M = 0.02  # RPent's default.
_FULL_STEP_CLIP_M = 0.032  # The step clip that stands for a skill's full speed.
_EXTRA_LIFT_M = 0.05  # A grasp ends this far above where it hovered.


class RelativeTools(MobileToolBase, SkillTools):
    """Moves that are given relative to the hand, or to a target."""

    @tool_method
    def move_delta(
        self,
        dxyz: Xyz,
        gripper: GripOrHold = "hold",
        step_clip: Length = _STEP_CLIP_M,
        max_steps: Steps = 80,
    ) -> Motion:
        """Move the hand by an offset, along a straight line, avoiding nothing.

        Args:
            dxyz: The offset in metres, along the world's axes.
            gripper: -1 opens, +1 closes, and "hold" keeps the last command.
            step_clip: Sets speed and force: 0.01 is gentle, 0.05 is the most.
            max_steps: The most control steps.
        """
        target = (self.selected_arm.end_effector().position + dxyz).round(6).tolist()
        self.position(target, "The hand's position plus dxyz")
        motion: Motion = MotionTools.tools["move_to"].function(
            MotionTools(self.context),
            xyz=target,
            gripper=self.grip(gripper),
            step_clip=step_clip,
            max_steps=max_steps,
        )
        return motion

    @tool_method
    def scripted_grasp(
        self,
        xyz: Xyz,
        approach_z: Distance = 0.1,
        grasp_z_offset: Annotated[float, Field(ge=-0.3, le=0.3)] = 0,
        step_clip: Length = _STEP_CLIP_M,
    ) -> SkillResult:
        """Open the fingers, go straight to above a point, descend, close them, and lift.

        The hand keeps its orientation. ok is false if it was blocked, or holds nothing.

        Args:
            xyz: Where the fingers meet, in world metres.
            approach_z: How far above it to begin the descent.
            grasp_z_offset: Added to the height at which the fingers close.
            step_clip: Sets speed and force: 0.01 is gentle, 0.05 is the most.
        """
        point = self.position(xyz)
        primitives = MotionPrimitives(self.context, self.selected_arm)
        speed = min(step_clip / _FULL_STEP_CLIP_M, 1)
        primitives.set_opening(self.selected_arm.spec.max_opening)
        for height, tol in ((approach_z, APPROACH_TOL_M), (grasp_z_offset, CONTACT_TOL_M)):
            remaining = primitives.move_line(point + height * UP, tol, speed)
            if problem := blocked_message(primitives, remaining):
                return self.outcome(primitives, problem)
        primitives.squeeze()
        above = point + np.multiply(approach_z + _EXTRA_LIFT_M, UP)
        problem = blocked_message(primitives, primitives.move_line(above, APPROACH_TOL_M, speed))
        if primitives.end_effector.opening <= EMPTY_OPENING_M:
            problem = "The fingers hold nothing."
        return self.outcome(primitives, problem)
