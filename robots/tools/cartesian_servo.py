"""Drive the hand to a pose, closed-loop on the robot's own sensors."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EndEffectorState, rotation_vector
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.tools.context import StopReason, ToolContext

Stop = Literal["arrived", "stalled", "max_steps", StopReason]

# A move has stalled when neither error has shrunk by this much: within a few steps if the hand has
# also come to rest, and within many if it still swings or slides.
_LEAST_METRES, _LEAST_RADIANS = 0.0008, 0.004
_FEW_STEPS, _MANY_STEPS = 6, 20
_AT_REST = 5
"""A hand that moves less than this many times the least progress is at rest."""
_PROGRESS_PER_STEP = 0.25
"""The share of the way to its goal that the controller covers in one step."""


@dataclass(frozen=True)
class Target:
    """Where the hand should go, and how.

    Attributes:
        rotation: None leaves the controller holding the orientation that it has.
        step_clip: How far ahead of the hand, on any axis, the controller's goal may be.
        turn_rate: About how many radians the hand may turn in a step.
        along: The direction of a line to keep to. Straying from it is corrected at full strength.
    """

    position: Floats
    rotation: Floats | None
    tol: float
    ori_tol: float
    step_clip: float
    action_scale: float
    turn_rate: float
    along: Floats | None = None

    def errors(self, hand: EndEffectorState) -> Floats:
        """What is left to do, in the world frame: a translation over a rotation vector."""
        errors = np.zeros((2, 3))
        errors[0] = self.position - hand.position
        if self.rotation is not None:
            errors[1] = rotation_vector(self.rotation @ hand.rotation.T)
        return errors

    def reached(self, errors: Floats) -> bool:
        """Whether such errors count as being there."""
        return math.hypot(*errors[0]) <= self.tol and math.hypot(*errors[1]) <= self.ori_tol


def _capped(vector: Floats, size: float, limit: float) -> Floats:
    return vector * (limit / size) if size > limit else vector


def _stalled(errors: list[Floats], least: Floats) -> bool:
    """Judge a history of errors, each a translation over a rotation vector."""

    def no_progress(steps: int) -> bool:
        if len(errors) <= steps + 1:
            return False
        then, now = np.linalg.norm([errors[-1 - steps], errors[-1]], axis=2)
        return bool((then - now < least).all())

    if not no_progress(_FEW_STEPS):
        return False
    moved = np.linalg.norm(errors[-1] - errors[-1 - _FEW_STEPS], axis=1)
    return bool((moved < _AT_REST * least).all()) or no_progress(_MANY_STEPS)


def servo(
    context: ToolContext, arm: ArmInterface, target: Target, grip: float, max_steps: int
) -> Stop:
    """Move along a straight line until the hand is there or stops getting closer."""
    shift_scale, turn_scale = arm.spec.translation_scale, arm.spec.rotation_scale
    reach = min(target.step_clip, target.action_scale)
    lead = min(target.turn_rate / _PROGRESS_PER_STEP, turn_scale)
    # Slow moves get a lower bar, so that they are not taken for stalled ones.
    pace = _PROGRESS_PER_STEP * shift_scale / target.action_scale * min(reach, target.tol)
    least = np.minimum([_LEAST_METRES, _LEAST_RADIANS], [pace, target.turn_rate])

    errors = [target.errors(arm.end_effector())]
    for index in context.steps(max_steps):
        # A new gripper command needs a step to take effect, even with nowhere to go.
        if index == 0 and target.reached(errors[0]) and grip == arm.end_effector().grip:
            return "arrived"
        shift, turn = errors[-1]
        ahead = shift if target.along is None else target.along * (shift @ target.along)
        push = (_capped(ahead, np.abs(ahead).max(), reach) + (shift - ahead)) / target.action_scale
        twist = _capped(turn, math.hypot(*turn), lead) / turn_scale
        context.step(arm.action(push.clip(-1, 1), twist, grip))
        errors.append(target.errors(arm.end_effector()))
        if target.reached(errors[-1]):
            return "arrived"
        if _stalled(errors, least):
            return "stalled"
    return context.cut_short or "max_steps"
