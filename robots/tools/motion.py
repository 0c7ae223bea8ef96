"""Tools that move the end effector and the gripper."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M
from rpent_nb.robots.tools.base import Angle, ArmTools, TiltedArmStatus, Xyz
from rpent_nb.robots.tools.cartesian_servo import Stop, Target, servo
from rpent_nb.robots.tools.rpent_arguments import (
    hold_as_last_command,
    open_by_default,
    steps_as_wait,
)
from rpent_nb.robots.tools.stall import describe_limits, explain_stall
from rpent_nb.tools.definition import Number, tool_method

Grip = Annotated[float, Field(ge=-1, le=1)]
Steps = Annotated[int, Field(ge=1, le=1000)]
Length = Annotated[float, Field(ge=0.0005, le=0.5)]
SmallAngle = Annotated[float, Field(ge=0.001, le=1)]

# The defaults of `move_to`. The other motion tools use them too.
TOL_M = 0.012
STEP_CLIP_M = 0.025
_ACTION_SCALE_M = 0.05
ROTATION_RAD_PER_STEP = 0.1
_ROTATION_TOL_RAD = 0.02


class Motion(TiltedArmStatus):
    """The output of a motion tool: how the motion ended.

    Attributes:
        arrived: Whether the target was reached. None if only the gripper was commanded.
        stopped_by: Why the motion ended early, if it did.
        problem: What stopped a motion that stalled, or the limit that one out of steps is at.
        error_m: The remaining distance to the target.
        error_rad: The remaining rotation, if the target has an orientation.
        steps: The number of control steps taken.
    """

    arrived: bool | None = None
    stopped_by: Stop | None = None
    problem: str | None = None
    error_m: Number | None = None
    error_rad: Number | None = None
    steps: int

    def pictured_step(self) -> int:
        return -1

    def summary_line(self) -> str:
        return f"did not arrive ({self.stopped_by})" if self.arrived is False else ""


class MotionTools(ArmTools):
    """Tools that move the end effector and the gripper, in world metres and radians."""

    @tool_method(unlisted_arguments=("yaw_tol", "per_axis"), translate=hold_as_last_command)
    def move_to(
        self,
        xyz: Xyz,
        gripper: Grip | None = None,
        tol: Length = TOL_M,
        step_clip: Length = STEP_CLIP_M,
        max_steps: Steps = 80,
        action_scale: Length = _ACTION_SCALE_M,
        target_yaw: Angle | None = None,
        yaw_step_clip: SmallAngle = ROTATION_RAD_PER_STEP,
        yaw_tol: SmallAngle = _ROTATION_TOL_RAD,
        per_axis: bool = False,
    ) -> Motion:
        """Move the point between the fingertips along a straight line, avoiding nothing.

        The hand keeps its orientation unless target_yaw is given. A blocked move gives up soon,
        and `problem` says what stopped it.

        Args:
            xyz: The target in metres, world frame.
            gripper: -1 opens, +1 closes, during the move. Leave it out to keep the last command.
            tol: How close counts as arrived, in metres.
            step_clip: Sets speed and force: 0.01 is gentle, 0.05 is the most.
            max_steps: The most control steps. At the default speed, 80 cover about 0.45 m.
            action_scale: The metres that an action of 1 stands for. Best left alone.
            target_yaw: Also turn to this yaw, in radians.
            yaw_step_clip: About how many radians to turn in a step.
            yaw_tol: How close the yaw must come, in radians.
            per_axis: Limit each axis by itself, and push on when blocked, as RPent does on LIBERO.
        """
        position, rotation = self.position(xyz), self._rotation(yaw=target_yaw)
        target = Target(position, rotation, tol, yaw_tol, step_clip, action_scale, yaw_step_clip)
        return self._servo_to(replace(target, per_axis=per_axis), gripper, max_steps)

    @tool_method(
        unlisted_arguments=("step_clip", "pitch_step", "yaw_step", "action_scale", "per_axis"),
        translate=hold_as_last_command,
    )
    def move_pose(
        self,
        xyz: Xyz,
        target_pitch: Angle | None = None,
        target_yaw: Angle | None = None,
        gripper: Grip | None = None,
        max_steps: Steps = 150,
        ori_tol: SmallAngle = 0.05,
        target_roll: Angle | None = None,
        tol: Length = TOL_M,
        step_clip: Length = STEP_CLIP_M,
        pitch_step: SmallAngle | None = None,
        yaw_step: SmallAngle | None = None,
        action_scale: Length = _ACTION_SCALE_M,
        per_axis: bool = False,
    ) -> Motion:
        """Move and turn the hand at once. An angle that is left out stays as it is.

        Args:
            xyz: The target in metres, world frame.
            target_pitch: Tilt about the world's x axis. 0 points down, 1.57 toward +y.
            target_yaw: Turn about the fingers' own direction. At 0 they close along y.
            gripper: -1 opens, +1 closes, during the move. Leave it out to keep the last command.
            max_steps: The most control steps.
            ori_tol: How close the orientation must come, in radians.
            target_roll: Tilt about the world's y axis. 0 points down, -1.57 toward +x.
            tol: How close the position must come, in metres.
            step_clip: Sets speed and force: 0.01 is gentle, 0.05 is the most.
            pitch_step: About how many radians to tilt in a step, if not 0.1.
            yaw_step: About how many radians to turn in a step, if not 0.1.
            action_scale: The metres that an action of 1 stands for. Best left alone.
            per_axis: Limit each axis by itself, and push on when blocked, as RPent does on LIBERO.
        """
        rotation = self._rotation(yaw=target_yaw, pitch=target_pitch, roll=target_roll)
        rate = ROTATION_RAD_PER_STEP
        target = Target(self.position(xyz), rotation, tol, ori_tol, step_clip, action_scale, rate)
        if pitch_step or yaw_step:
            axis_rates = (pitch_step or rate, rate, yaw_step or rate)
            target = replace(target, rotation_rate=max(axis_rates), axis_rates=axis_rates)
        return self._servo_to(replace(target, per_axis=per_axis), gripper, max_steps)

    @tool_method(unlisted_arguments=("tol", "step_clip", "pos_tol"), translate=hold_as_last_command)
    def rotate_wrist(
        self,
        target_yaw: Angle | None = None,
        delta_yaw: Angle | None = None,
        gripper: Grip | None = None,
        max_steps: Steps = 40,
        tol: SmallAngle = _ROTATION_TOL_RAD,
        step_clip: SmallAngle = ROTATION_RAD_PER_STEP,
        pos_tol: Length = TOL_M,
    ) -> Motion:
        """Turn the hand in place, the short way round. Give target_yaw or delta_yaw.

        Args:
            target_yaw: Radians, anticlockwise seen from above. At 0 the fingers close along y.
            delta_yaw: Radians to add to the present yaw.
            gripper: -1 opens, +1 closes, during the turn. Leave it out to keep the last command.
            max_steps: The most control steps.
            tol: How close counts as arrived, in radians.
            step_clip: About how many radians to turn in a step.
            pos_tol: How far from where it began the hand may end, in metres.
        """
        target = self._in_place("yaw", target_yaw, delta_yaw, tol, step_clip, pos_tol)
        return self._servo_to(target, gripper, max_steps)

    @tool_method(unlisted_arguments=("tol", "step_clip", "pos_tol"), translate=hold_as_last_command)
    def rotate_pitch(
        self,
        target_pitch: Angle | None = None,
        delta_pitch: Angle | None = None,
        gripper: Grip | None = None,
        max_steps: Steps = 40,
        tol: SmallAngle = _ROTATION_TOL_RAD,
        step_clip: SmallAngle = ROTATION_RAD_PER_STEP,
        pos_tol: Length = TOL_M,
    ) -> Motion:
        """Tilt the hand in place, about the world's x axis. Give target_pitch or delta_pitch.

        Args:
            target_pitch: Radians. 0 points down, 1.57 toward +y, -1.57 toward -y.
            delta_pitch: Radians to add to the present pitch.
            gripper: -1 opens, +1 closes, during the tilt. Leave it out to keep the last command.
            max_steps: The most control steps.
            tol: How close counts as arrived, in radians.
            step_clip: About how many radians to turn in a step.
            pos_tol: How far from where it began the hand may end, in metres.
        """
        target = self._in_place("pitch", target_pitch, delta_pitch, tol, step_clip, pos_tol)
        return self._servo_to(target, gripper, max_steps)

    @tool_method(translate=open_by_default)
    def set_gripper(self, gripper: Grip, steps: Annotated[int, Field(ge=1, le=200)] = 5) -> Motion:
        """Open or close the fingers while the hand holds still.

        Args:
            gripper: -1 opens, +1 closes, 0 leaves the fingers where they are.
            steps: Control steps to wait, at 20 Hz. A firm grasp takes about 12.
        """
        return self._drive_gripper(gripper, steps, is_done=lambda: False)

    @tool_method(unlisted_arguments=["wait"], translate=steps_as_wait)
    def release(self, max_steps: Steps = 20, wait: bool = False) -> Motion:
        """Open the fingers fully while the hand holds still.

        Args:
            max_steps: The most control steps.
            wait: Go on after the fingers are open, so that what they held can land.
        """
        arm, context = self.selected_arm, self.context

        def is_done() -> bool:
            if wait:  # With success hidden, an early end would give it away.
                return context.episode.success and not context.options.hide_success
            return arm.end_effector().opening >= arm.spec.max_opening

        return self._drive_gripper(-1, max_steps, is_done)

    def _rotation(self, **angles: float | None) -> Floats | None:
        """Return the present orientation with the given angles replaced, or None without any."""
        given = {name: angle for name, angle in angles.items() if angle is not None}
        return self.selected_arm.end_effector().angles._replace(**given).matrix() if given else None

    def _in_place(
        self,
        name: str,
        angle: float | None,
        delta: float | None,
        tol: float,
        rate: float,
        pos_tol: float,
    ) -> Target:
        """Return the target that sets one angle, or adds to it, and keeps the position."""
        if (angle is None) == (delta is None):
            raise ToolError(f"Give exactly one of target_{name} and delta_{name}.")
        end_effector = self.selected_arm.end_effector()
        rotation = self._rotation(
            **{name: angle if delta is None else getattr(end_effector.angles, name) + delta}
        )
        position = end_effector.position
        return Target(position, rotation, pos_tol, tol, STEP_CLIP_M, _ACTION_SCALE_M, rate)

    def _servo_to(self, target: Target, grip: float | None, max_steps: int) -> Motion:
        first_step = self.context.episode.steps
        grip = self.selected_arm.end_effector().grip if grip is None else grip
        was_shut = self.selected_arm.end_effector().opening <= EMPTY_OPENING_M
        stop = servo(self.context, self.selected_arm, target, grip, max_steps)
        position_error, rotation_error = target.errors(self.selected_arm.end_effector())
        problem = None
        if stop == "stalled":
            is_off = math.hypot(*position_error) > target.tol
            toward = position_error if is_off else None
            problem = explain_stall(self.selected_arm, toward, empty=was_shut)
        elif stop == "max_steps":  # With a joint at its limit, the hand may wander and never stall.
            problem = describe_limits(self.selected_arm)
        return Motion(
            arrived=stop == "arrived",
            stopped_by=None if stop == "arrived" else stop,
            problem=problem,
            error_m=math.hypot(*position_error),
            error_rad=None if target.rotation is None else math.hypot(*rotation_error),
            steps=self.context.episode.steps - first_step,
            **self.hand_state(),
        )

    def _drive_gripper(self, grip: float, steps: int, is_done: Callable[[], bool]) -> Motion:
        """Command the gripper in place, for `steps` or until `is_done`."""
        first_step = self.context.episode.steps
        hold_position = self.selected_arm.end_effector().position
        for _ in self.context.steps(steps):
            drift = hold_position - self.selected_arm.end_effector().position
            self.context.step(self.selected_arm.action(drift / _ACTION_SCALE_M, np.zeros(3), grip))
            if is_done():
                break
        taken = self.context.episode.steps - first_step
        return Motion(stopped_by=self.context.cut_short, steps=taken, **self.hand_state())
