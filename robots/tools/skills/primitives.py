"""The motion primitives that skills are built from. They read only the arm's own sensors."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EMPTY_OPENING_M, EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.robots.tools.cartesian_servo import Target, servo
from rpent_nb.robots.tools.skills.geometry import UP
from rpent_nb.robots.tools.stall import explain_stall
from rpent_nb.tools.context import ToolContext

WAYPOINT_TOL_M = 0.025  # The position tolerance at a corner of a path.
APPROACH_TOL_M = 0.008  # The position tolerance just before the final approach.
CONTACT_TOL_M = 0.003  # The position tolerance at the object.

_SATURATION_ERROR_M = 0.032
"""The position error that gives the strongest action. With a smaller value, the arm overshoots."""
_ROTATION_RAD_PER_STEP = 0.125
_ROTATION_TOL_RAD = 0.04  # The orientation tolerance of a move that waits for its rotation.
_ANY_ROTATION_RAD = math.pi  # A tolerance that every orientation meets.
_MAX_STEPS = 150
_MAX_FINGER_STEPS = 25
_FINGERS_STILL_M = 0.0005  # Fingers whose opening changes less than this in a step have stopped.
_FINGER_LAG_STEPS = 2.0
"""After the command stops changing, the fingers coast for about this many steps' travel."""
_FINGER_START_STEPS = 4
"""After a hard squeeze, a new command may take this many steps to start moving the fingers."""


class MotionPrimitives:
    """Moves the end effector and the gripper during one tool call.

    Once the call is cut short, its methods no longer move anything.

    Attributes:
        rotation: The orientation to hold during moves. Shape (3, 3).
        grip: The gripper command to keep during moves.
        stall: What stopped the latest move, as a sentence, or None if it arrived.
    """

    def __init__(self, context: ToolContext, arm: ArmInterface) -> None:
        context.episode.require_steps(context.options.max_episode_steps)
        self._context = context
        self._arm = arm
        self._first_step = context.episode.steps
        self.rotation = self.end_effector.rotation
        self.grip = self.end_effector.grip
        self.stall: str | None = None

    @property
    def end_effector(self) -> EndEffectorState:
        """The end effector's present state."""
        return self._arm.end_effector()

    @property
    def steps(self) -> int:
        """The number of control steps taken since this object was created."""
        return self._context.episode.steps - self._first_step

    @property
    def holding(self) -> bool:
        """Whether the gripper is commanded to close and an object keeps the fingers apart."""
        return self.grip > 0 and self.end_effector.opening > EMPTY_OPENING_M

    def move_line(
        self,
        position: Floats,
        tol: float,
        speed: float = 1.0,
        *,
        wait_for_rotation: bool = False,
        after_step: Callable[[Floats], None] | None = None,
    ) -> float:
        """Move along a straight line, and return the distance that remains, in metres.

        Args:
            position: The end of the line, in world metres.
            tol: The distance that counts as arrived, in metres.
            speed: The fraction of the full speed and force.
            wait_for_rotation: Whether the orientation must be reached too.
            after_step: Called with each action after it is taken.
        """
        line = position - self.end_effector.position
        along = line / length if (length := math.hypot(*line)) > WAYPOINT_TOL_M else None
        rotation_tol = _ROTATION_TOL_RAD if wait_for_rotation else _ANY_ROTATION_RAD
        clip = speed * _SATURATION_ERROR_M
        target = Target(
            position,
            self.rotation,
            tol,
            rotation_tol,
            clip,
            _SATURATION_ERROR_M,
            _ROTATION_RAD_PER_STEP,
            along,
        )
        stop = None
        empty = not self.holding
        if self._may_move():
            stop = servo(self._context, self._arm, target, self.grip, _MAX_STEPS, after_step)
        remaining = math.dist(position, self.end_effector.position)
        self.stall = None
        if stop in ("stalled", "max_steps"):
            toward = position - self.end_effector.position if remaining > tol else None
            self.stall = explain_stall(self._arm, toward, empty=empty)
        return remaining

    def with_cause(self, problem: str) -> str:
        """Return a sentence about the latest move, followed by what stopped it, if anything did."""
        return f"{problem} {self.stall}" if self.stall else problem

    def travel(self, position: Floats, rotation: Floats, height: float) -> float:
        """Rise to `height`, cross over while rotating, and descend to `position`.

        Returns:
            The distance that remains, in metres.
        """
        here = self.end_effector.position
        height = max(height, position[2])
        if math.dist(here[:2], position[:2]) > WAYPOINT_TOL_M:
            if here[2] < height - WAYPOINT_TOL_M:
                self.move_line(here + UP * (height - here[2]), WAYPOINT_TOL_M)
            self.rotation = rotation
            if height > position[2] + WAYPOINT_TOL_M:
                self.move_line(
                    position + UP * (height - position[2]),
                    2 * APPROACH_TOL_M,
                    wait_for_rotation=True,
                )
        self.rotation = rotation
        return self.move_line(position, APPROACH_TOL_M, wait_for_rotation=True)

    def squeeze(self) -> None:
        """Close the fingers until they stop."""
        for index, (opening, change) in enumerate(self._drive_gripper(1)):
            # The pads meet slowly, so nearly shut fingers may look still while they are closing.
            may_be_empty = EMPTY_OPENING_M - _FINGERS_STILL_M / 5 < opening < 2 * EMPTY_OPENING_M
            if index >= _FINGER_START_STEPS and abs(change) < _FINGERS_STILL_M and not may_be_empty:
                return

    def set_opening(self, width: float) -> None:
        """Open or close the fingers to about `width` metres, and hold them there."""
        widest = self._arm.spec.max_opening
        gap = min(width, widest) - self.end_effector.opening
        grip = 0.0
        if width >= widest or width <= EMPTY_OPENING_M:
            grip = -1.0 if width > EMPTY_OPENING_M else 1.0
        if abs(gap) > APPROACH_TOL_M / 2:
            for index, (opening, change) in enumerate(self._drive_gripper(-math.copysign(1, gap))):
                remaining = (width - opening - _FINGER_LAG_STEPS * change) * math.copysign(1, gap)
                if remaining < APPROACH_TOL_M / 2 or (
                    index > 2 * _FINGER_START_STEPS and abs(change) < _FINGERS_STILL_M
                ):
                    break
        self.grip = grip

    def _drive_gripper(self, grip: float) -> Iterator[tuple[float, float]]:
        """Command the gripper in place, yielding the opening and its change after each step."""
        self.grip = grip
        before = self.end_effector
        position = before.position
        if not self._may_move():
            return
        for _ in self._context.steps(_MAX_FINGER_STEPS):
            drift = np.clip((position - before.position) / _SATURATION_ERROR_M, -1, 1)
            self._context.step(self._arm.action(drift, np.zeros(3), grip))
            now = self.end_effector
            yield now.opening, now.opening - before.opening
            before = now

    def _may_move(self) -> bool:
        context = self._context
        if context.episode.steps >= context.options.max_episode_steps:
            context.cut_short = "episode_steps"
        return not context.cut_short
