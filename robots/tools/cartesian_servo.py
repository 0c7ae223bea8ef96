"""A Cartesian servo that drives end effectors to poses, using the robot's own sensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.tools.context import StopReason, ToolContext

Stop = Literal["arrived", "stalled", "max_steps", StopReason]
"""Why a motion ended."""

# A motion has stalled when neither error has shrunk by its minimum progress: over the short window
# if the end effector is also at rest, and over the long window if it still swings or slides.
_MIN_PROGRESS_M = 0.0008
_MIN_PROGRESS_RAD = 0.004
_SHORT_WINDOW_STEPS = 6
_LONG_WINDOW_STEPS = 20
_AT_REST_FACTOR = 5
"""The end effector is at rest if it moves less than this many times the minimum progress."""
_PROGRESS_PER_STEP = 0.25
"""The fraction of the distance to its goal that the controller covers in one step."""


@dataclass(frozen=True)
class Target:
    """A goal pose for the end effector, with the tolerances and speed limits of the motion.

    Attributes:
        position: The goal position, in world metres. Shape (3,).
        rotation: The goal orientation, shape (3, 3). With None, the controller holds the present
            one.
        tol: The position error that counts as arrived, in metres.
        ori_tol: The orientation error that counts as arrived, in radians.
        step_clip: How far the controller's goal may lead the end effector on any axis, in metres.
        action_scale: The position error that gives an action of 1, in metres.
        rotation_rate: The approximate limit on rotation, in radians per step.
        along: The unit direction of a line to follow. Sideways error is corrected without the
            `step_clip` limit.
        axis_rates: Further limits on rotation about the world's x, y and z, in radians per step.
        per_axis: Whether to limit each axis by itself, which bends the path, and never to stall.
    """

    position: Floats
    rotation: Floats | None
    tol: float
    ori_tol: float
    step_clip: float
    action_scale: float
    rotation_rate: float
    along: Floats | None = None
    axis_rates: tuple[float, float, float] = (math.inf, math.inf, math.inf)
    per_axis: bool = False

    @property
    def max_lead_m(self) -> float:
        """How far the controller's goal can lead the end effector, in metres."""
        return min(self.step_clip, self.action_scale)

    def errors(self, end_effector: EndEffectorState) -> Floats:
        """Return the remaining translation and rotation vector in the world frame, shape (2, 3)."""
        errors = np.zeros((2, 3))
        errors[0] = self.position - end_effector.position
        if self.rotation is not None:
            errors[1] = rotation_vector(self.rotation @ end_effector.rotation.T)
        return errors

    def reached(self, errors: Floats) -> bool:
        """Return whether a result of `errors()` is within both tolerances."""
        return math.hypot(*errors[0]) <= self.tol and math.hypot(*errors[1]) <= self.ori_tol


@dataclass(frozen=True)
class ArmGoal:
    """One arm's part in a motion of several.

    Attributes:
        arm: The arm. Its `action` gives only its own part of an action.
        target: Its goal pose and the limits of its motion.
        grip: The gripper command to send with every step.
    """

    arm: ArmInterface
    target: Target
    grip: float

    def errors(self) -> Floats:
        """Return `Target.errors` for the arm as it is now."""
        return self.target.errors(self.arm.end_effector())


def _capped(vector: Floats, size: float, limit: float) -> Floats:
    return vector * (limit / size) if size > limit else vector


def _lead(target: Target, offset: Floats) -> Floats:
    """Return the controller's goal, in metres from an end effector that has `offset` to go."""
    if target.per_axis:
        return offset.clip(-target.max_lead_m, target.max_lead_m)
    ahead = offset if target.along is None else target.along * (offset @ target.along)
    return _capped(ahead, np.abs(ahead).max(), target.max_lead_m) + (offset - ahead)


def _rotation_command(arm: ArmInterface, target: Target, rotation: Floats) -> Floats:
    """Return the `drot` that turns an arm by a rotation vector, at the target's rate at most."""
    scale = arm.spec.rotation_scale
    max_lead_rad = min(target.rotation_rate / _PROGRESS_PER_STEP, scale)
    axis_leads = np.divide(target.axis_rates, _PROGRESS_PER_STEP)
    rotation = rotation.clip(-axis_leads, axis_leads)
    return _capped(rotation, math.hypot(*rotation), max_lead_rad) / scale


def _min_progress(arm: ArmInterface, target: Target) -> Floats:
    """Return the metres and radians that count as progress. A slow move needs less."""
    gain = _PROGRESS_PER_STEP * arm.spec.translation_scale / target.action_scale
    pace = gain * min(target.max_lead_m, target.tol)
    rate = min(target.rotation_rate, *target.axis_rates)
    return np.minimum([_MIN_PROGRESS_M, _MIN_PROGRESS_RAD], [pace, rate])


def _stalled(errors: list[Floats], min_progress: Floats) -> bool:
    """Return whether a history of `Target.errors()` shows that the motion has stalled."""

    def no_progress(steps: int) -> bool:
        if len(errors) <= steps + 1:
            return False
        then, now = np.linalg.norm([errors[-1 - steps], errors[-1]], axis=2)
        return bool((then - now < min_progress).all())

    if not no_progress(_SHORT_WINDOW_STEPS):
        return False
    moved = np.linalg.norm(errors[-1] - errors[-1 - _SHORT_WINDOW_STEPS], axis=1)
    return bool((moved < _AT_REST_FACTOR * min_progress).all()) or no_progress(_LONG_WINDOW_STEPS)


def servo(
    context: ToolContext,
    arm: ArmInterface,
    target: Target,
    grip: float,
    max_steps: int,
    after_step: Callable[[Floats], None] | None = None,
) -> Stop:
    """Move the end effector along a straight line until it arrives or stops getting closer.

    Args:
        context: The running call, which steps the environment.
        arm: The arm to move.
        target: The goal pose and the limits of the motion.
        grip: The gripper command to send with every step.
        max_steps: The most control steps to take.
        after_step: Called with each action after it is taken, for example to read a sensor.

    Returns:
        Why the motion ended.
    """
    min_progress = _min_progress(arm, target)
    errors = [target.errors(arm.end_effector())]
    for index in context.steps(max_steps):
        # A new gripper command needs a step to take effect, even with nowhere to go.
        if index == 0 and target.reached(errors[0]) and grip == arm.end_effector().grip:
            return "arrived"
        offset, rotation = errors[-1]
        dpos = _lead(target, offset) / target.action_scale
        action = arm.action(dpos.clip(-1, 1), _rotation_command(arm, target, rotation), grip)
        context.step(action)
        if after_step:
            after_step(action)
        errors.append(target.errors(arm.end_effector()))
        if target.reached(errors[-1]):
            return "arrived"
        if not target.per_axis and _stalled(errors, min_progress):
            return "stalled"
    return context.cut_short or "max_steps"


def servo_together(
    context: ToolContext, goals: Sequence[ArmGoal], max_steps: int, min_steps: int = 0
) -> Stop:
    """Move all of a robot's arms along straight lines, so that they arrive at the same time.

    Each is led to the same fraction of its way, a little ahead of the arm that lags most. So a
    blocked arm holds the others back, and an object between them is not wrenched.

    Args:
        context: The running call, which steps the environment.
        goals: A goal for every arm, in the order of `EnvSpec.arms`.
        max_steps: The most control steps to take.
        min_steps: The steps to take even if the arms have arrived, so that fingers can move.

    Returns:
        Why the motion ended.
    """

    def have_arrived(errors: Sequence[Floats]) -> bool:
        return all(goal.target.reached(e) for goal, e in zip(goals, errors, strict=True))

    errors = [goal.errors() for goal in goals]
    ways = [offset for offset, _ in errors]
    min_progress = np.min([_min_progress(goal.arm, goal.target) for goal in goals], axis=0)
    history = [np.hstack(errors)]
    for index in context.steps(max_steps):
        if index == min_steps == 0 and have_arrived(errors):
            return "arrived"
        fraction = min(map(_fraction_in_reach, goals, ways, errors))
        parts = []
        for goal, way, (offset, rotation) in zip(goals, ways, errors, strict=True):
            lead = offset - (1 - fraction) * way
            dpos = _capped(lead, np.abs(lead).max(), goal.target.max_lead_m)
            drot = _rotation_command(goal.arm, goal.target, rotation)
            parts.append(goal.arm.action(dpos / goal.target.action_scale, drot, goal.grip))
        context.step(np.concatenate(parts))
        errors = [goal.errors() for goal in goals]
        history.append(np.hstack(errors))
        if index + 1 < min(min_steps, max_steps):
            continue
        if have_arrived(errors):
            return "arrived"
        if _stalled(history, min_progress):
            return "stalled"
    return context.cut_short or "max_steps"


def _fraction_in_reach(goal: ArmGoal, way: Floats, errors: Floats) -> float:
    """Return the fraction of its whole way, from 0 to 1, to which an arm can be led now."""
    length = math.hypot(*way)
    if length <= goal.target.tol:
        return 1.0
    left = errors[0] @ way / length - goal.target.max_lead_m
    return float(np.clip(1 - left / length, 0, 1))
