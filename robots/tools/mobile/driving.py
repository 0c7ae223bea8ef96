"""Tools that drive the base and raise the torso."""

import math
from collections import deque
from collections.abc import Callable
from typing import Annotated, cast

import numpy as np
from pydantic import Field

from rpent_nb._util.arrays import Floats
from rpent_nb.errors import ToolError
from rpent_nb.robots.arm.end_effector import axis_rotation
from rpent_nb.robots.arm.mobile_base import HasTorso
from rpent_nb.robots.arm.omron import PIVOT_BEHIND_M, TOP_SPEED, pivot_of
from rpent_nb.robots.tools.base import Angle, TiltedArmStatus
from rpent_nb.robots.tools.cartesian_servo import Stop
from rpent_nb.robots.tools.mobile.base import GripOrHold, MobileToolBase
from rpent_nb.robots.tools.motion import Steps
from rpent_nb.tools.definition import Number, tool_method

Share = Annotated[float, Field(ge=-1, le=1)]
Coordinate = Annotated[float, Field(ge=-100, le=100)]
Place = Annotated[list[Coordinate], Field(min_length=2, max_length=3)]

_GAIN_PER_S = 4.0  # The speed that is asked for, for each metre or radian that remains.
_CRUISING_SHARE = 0.7  # Of the top speed. Any faster, and a held object swings.
_SPEED_CHANGE = 0.15  # The most by which a share of the top speed changes in one step.
_FACING_RAD = 0.3  # With the target further to one side, the base turns before it drives.
_HEADING_TOL_RAD = 0.02
_AIM_BEYOND_M = 0.01  # The base aims this far inside the tolerance, or it would never get there.
_AT_REST_M = 0.002  # A base that moves less than this in a step has stopped.
_STALL_STEPS = 12  # A base is blocked if, over this many steps, it moves less than the next value.
_STALL_M = 0.004
_METRES_PER_RADIAN = 0.3  # The weight of a turn, against a translation.
_MAX_BRAKING_STEPS = 8
_TORSO_TOL_M = 0.005
_TORSO_FULL_SPEED_M = 0.01  # With more than this to go, the torso moves at its top speed.
_MAX_TORSO_STEPS = 200
_BLOCKED = "The base or the arm ran into something. Back away, or go round by another point."


class Drive(TiltedArmStatus):
    """The output of a tool that moves the base or the torso.

    Attributes:
        base_xy: Where the arm is mounted now, in world metres.
        base_heading: Where the robot faces, in radians from +x toward +y.
        torso: How far the torso has risen, in metres, if the robot can tell.
        moved_m: How far the base is from where it began.
        arrived: Whether the target was reached. None if there was none.
        error_m: The remaining distance to the target.
        stopped_by: Why the motion ended early, if it did.
        problem: What to do about a motion that stalled.
        steps: The number of control steps taken.
    """

    base_xy: list[Number]
    base_heading: Number
    torso: Number | None = None
    moved_m: Number
    arrived: bool | None = None
    error_m: Number | None = None
    stopped_by: Stop | None = None
    problem: str | None = None
    steps: int

    def pictured_step(self) -> int:
        return -1

    def summary_line(self) -> str:
        return f"did not arrive ({self.stopped_by})" if self.arrived is False else ""


class _DriveToolBase(MobileToolBase):
    def _report(
        self, start: Floats, first_step: int, stop: Stop | None, error_m: float | None = None
    ) -> Drive:
        """Build the output of a motion. `error_m` is None if it had no target."""
        return Drive(
            moved_m=math.dist(start[:2], self.mobile_arm.base_pose()[:2]),
            arrived=None if error_m is None else stop == "arrived",
            error_m=error_m,
            stopped_by=None if stop == "arrived" else stop,
            problem=_BLOCKED if stop == "stalled" else None,
            steps=self.context.episode.steps - first_step,
            **self.base_state(),
            **self.hand_state(),
        )


class DrivingTools(_DriveToolBase):
    """Tools that move the base. The arm keeps its pose on it."""

    @tool_method
    def navigate_to(
        self,
        xy: Place,
        tol: Annotated[float, Field(ge=0.005, le=3)] = 0.2,
        max_steps: Steps = 300,
        gripper: GripOrHold = "hold",
        heading: Angle | None = None,
    ) -> Drive:
        """Drive the base along a straight line, avoiding nothing. The arm rides along.

        Without heading, the robot faces the point and drives at it. With heading, it slides
        there, sideways or backward if need be, while it turns to that heading.

        Args:
            xy: Where the arm's mount is to go, in world metres. A third number is ignored.
            tol: Stop this far from it. To stand before something, give about 0.6.
            max_steps: The most control steps. 40 cover about a metre.
            gripper: -1 opens, +1 closes, and "hold" keeps the last command.
            heading: Where the robot is to face, in radians from +x toward +y.
        """
        start, first_step = self.mobile_arm.base_pose(), self.context.episode.steps
        target = np.array(xy[:2])

        def speeds(pose: Floats) -> Floats | None:
            if heading is None:
                return _speeds_toward(pose, target, tol)
            return _speeds_to_pose(pose, np.append(target, heading), tol)

        stop = self._drive(speeds, self.grip(gripper), max_steps)
        error_m = math.dist(target, self.mobile_arm.base_pose()[:2])
        return self._report(start, first_step, stop, error_m)

    @tool_method
    def move_base(
        self,
        forward: Share = 0,
        lateral: Share = 0,
        turn: Share = 0,
        steps: Steps = 10,
        gripper: GripOrHold = "hold",
    ) -> Drive:
        """Drive the base at fixed speeds for a time, avoiding nothing. The arm rides along.

        Args:
            forward: The share of the top speed, which is about 0.035 m a step. Under 0 backs up.
            lateral: The same, toward the robot's left.
            turn: The share of about 0.06 rad a step, anticlockwise seen from above.
            steps: For how many control steps, at 20 Hz.
            gripper: -1 opens, +1 closes, and "hold" keeps the last command.
        """
        start, first_step = self.mobile_arm.base_pose(), self.context.episode.steps
        grip = self.grip(gripper)
        for _ in self.context.steps(steps):
            self.context.step(self.mobile_arm.base_action(forward, lateral, turn, grip))
        self._brake(grip)
        return self._report(start, first_step, self.context.cut_short)

    def _drive(
        self, speeds: Callable[[Floats], Floats | None], grip: float, max_steps: int
    ) -> Stop:
        """Drive at the shares of the top speed that `speeds` gives a pose, until it gives None."""
        arm, shares = self.mobile_arm, np.zeros(3)
        poses = deque([arm.base_pose()], _STALL_STEPS + 1)
        stop: Stop | None = None
        for _ in self.context.steps(max_steps):
            if (wanted := speeds(poses[-1])) is None:
                break
            if len(poses) > _STALL_STEPS and _separation(poses[0], poses[-1]) < _STALL_M:
                stop = "stalled"
                break
            change = wanted - shares
            shares = shares + change * _SPEED_CHANGE / max(np.abs(change).max(), _SPEED_CHANGE)
            forward, lateral, turn = shares
            self.context.step(arm.base_action(forward, lateral, turn, grip))
            poses.append(arm.base_pose())
        if speeds(poses[-1]) is None:
            stop = "arrived"
        if shares.any():
            self._brake(grip)
        return stop or self.context.cut_short or "max_steps"

    def _brake(self, grip: float) -> None:
        """Wait for the base to stop, so that the pose which is reported lasts."""
        arm, context = self.mobile_arm, self.context
        for _ in range(_MAX_BRAKING_STEPS):
            if context.cut_short or context.episode.steps >= context.options.max_episode_steps:
                return
            before = arm.base_pose()
            context.step(arm.base_action(0, 0, 0, grip))
            if _separation(before, arm.base_pose()) < _AT_REST_M:
                return


class TorsoTools(_DriveToolBase):
    """The tool of an arm that is a `HasTorso` too."""

    @tool_method
    def set_torso(self, height: Annotated[float, Field(ge=0)]) -> Drive:
        """Raise or lower the arm's mount, to reach high or low. The arm rides along.

        Args:
            height: Metres above its lowest position.
        """
        torso, grip = cast(HasTorso, self.selected_arm), self.grip("hold")
        if height > torso.torso_travel:
            raise ToolError(f"height={height} is too high: choose from 0-{torso.torso_travel:g}.")
        start, first_step = self.mobile_arm.base_pose(), self.context.episode.steps
        errors = deque([height - torso.torso_height()], _STALL_STEPS + 1)
        stop: Stop | None = None
        for _ in self.context.steps(_MAX_TORSO_STEPS):
            if abs(errors[-1]) < _TORSO_TOL_M:
                stop = "arrived"
            elif len(errors) > _STALL_STEPS and abs(errors[0] - errors[-1]) < _STALL_M:
                stop = "stalled"
            if stop:
                break
            speed = float(np.clip(errors[-1] / _TORSO_FULL_SPEED_M, -1, 1))
            self.context.step(torso.torso_action(speed, grip))
            errors.append(height - torso.torso_height())
        stop = stop or self.context.cut_short or "max_steps"
        return self._report(start, first_step, stop, abs(errors[-1]))


def _separation(pose: Floats, other: Floats) -> float:
    """Return how far apart two poses of the base are, with a turn counted as a distance."""
    turn = math.remainder(pose[2] - other[2], math.tau)
    return math.dist(pose[:2], other[:2]) + _METRES_PER_RADIAN * abs(turn)


def _shares(pose: Floats, offset: Floats, turn: float) -> Floats:
    """Return the shares of the top speed that close a world offset and a turn together."""
    shares = _GAIN_PER_S * (axis_rotation(2, -pose[2]) @ [*offset, turn]) / TOP_SPEED
    return shares * _CRUISING_SHARE / max(np.abs(shares).max(), _CRUISING_SHARE)


def _speeds_toward(pose: Floats, target: Floats, tol: float) -> Floats | None:
    """Return the speeds that face a point and approach it, or None once it is within `tol`."""
    offset = target - pose[:2]
    if (distance := math.hypot(*offset)) <= tol:
        return None
    x, y = target - pivot_of(pose)
    if math.hypot(x, y) < 2 * PIVOT_BEHIND_M:  # Turning would swing the mount past the point.
        return _shares(pose, offset, 0)
    turn = math.remainder(math.atan2(y, x) - pose[2], math.tau)
    aimed = (distance - tol + _AIM_BEYOND_M) / distance
    return _shares(pose, offset * aimed * (abs(turn) < _FACING_RAD), turn)


def _speeds_to_pose(pose: Floats, goal: Floats, tol: float) -> Floats | None:
    """Return the speeds that slide and turn to a pose, or None once it is reached."""
    turn = math.remainder(goal[2] - pose[2], math.tau)
    if math.dist(pose[:2], goal[:2]) <= tol and abs(turn) < _HEADING_TOL_RAD:
        return None
    return _shares(pose, pivot_of(goal) - pivot_of(pose), turn)
