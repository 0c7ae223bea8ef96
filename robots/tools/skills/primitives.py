"""The moves that skills are made of. They read the hand's pose and opening, and nothing else."""

import math
from collections.abc import Iterator

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import EMPTY, EndEffectorState
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.robots.tools.cartesian_servo import Target, servo
from rpent_nb.robots.tools.skills.geometry import UP
from rpent_nb.tools.context import ToolContext

PASSING, CLOSE, EXACT = 0.025, 0.008, 0.003
"""How near counts as arrived: at a corner of a path, before going in, and at the object."""

_FULL_PUSH = 0.032
"""The error that gives the strongest action. Any less, and the hand overshoots."""
_TURN_RATE, _TURNED, _ANY_TURN = 0.125, 0.04, math.pi
_MAX_STEPS, _MAX_FINGER_STEPS = 150, 25
_FINGERS_STILL = 0.0005
_FINGER_LAG = 2.0
"""After the command stops changing, the fingers go on for about this many steps' travel."""
_FINGER_START = 4
"""The steps in which a command that was squeezing hard may not yet move the fingers."""


class MotionPrimitives:
    """Moves the hand during one call. Once the call is cut short, its methods do nothing.

    Attributes:
        rotation: The orientation that moves hold.
        grip: The gripper command that moves keep.
    """

    def __init__(self, context: ToolContext, arm: ArmInterface) -> None:
        context.episode.require_steps(context.options.max_episode_steps)
        self._context = context
        self._arm = arm
        self._first_step = context.episode.steps
        self.rotation, self.grip = self.hand.rotation, self.hand.grip

    @property
    def hand(self) -> EndEffectorState:
        return self._arm.end_effector()

    @property
    def steps(self) -> int:
        """How many it has taken."""
        return self._context.episode.steps - self._first_step

    @property
    def holding(self) -> bool:
        """Whether something keeps the closing fingers apart."""
        return self.grip > 0 and self.hand.opening > EMPTY

    def go(self, place: Floats, tol: float, speed: float = 1.0, *, turned: bool = False) -> float:
        """Follow a straight line, and return the metres that are left when the hand stops.

        Args:
            place: The line's end.
            tol: How near counts as arrived.
            speed: The share of the full speed and force.
            turned: Whether to wait for the orientation too.
        """
        line = place - self.hand.position
        along = line / length if (length := math.hypot(*line)) > PASSING else None
        turn_tol, clip = _TURNED if turned else _ANY_TURN, speed * _FULL_PUSH
        target = Target(place, self.rotation, tol, turn_tol, clip, _FULL_PUSH, _TURN_RATE, along)
        if self._may_move():
            servo(self._context, self._arm, target, self.grip, _MAX_STEPS)
        return math.dist(place, self.hand.position)

    def travel(self, place: Floats, rotation: Floats, height: float) -> float:
        """Go up to a height, across while turning, and down. Returns the metres that are left."""
        here, height = self.hand.position, max(height, place[2])
        if math.dist(here[:2], place[:2]) > PASSING:
            if here[2] < height - PASSING:
                self.go(here + UP * (height - here[2]), PASSING)
            self.rotation = rotation
            if height > place[2] + PASSING:
                self.go(place + UP * (height - place[2]), 2 * CLOSE, turned=True)
        self.rotation = rotation
        return self.go(place, CLOSE, turned=True)

    def squeeze(self) -> None:
        """Close the fingers until they stop."""
        for index, (opening, change) in enumerate(self._work_fingers(1)):
            may_be_empty = EMPTY - _FINGERS_STILL / 5 < opening < 2 * EMPTY  # The pads meet slowly.
            if index >= _FINGER_START and abs(change) < _FINGERS_STILL and not may_be_empty:
                return

    def spread(self, width: float) -> None:
        """Bring the fingers to about a width, and leave them there."""
        widest = self._arm.spec.max_opening
        gap, grip = min(width, widest) - self.hand.opening, 0.0
        if width >= widest or width <= EMPTY:
            grip = -1.0 if width > EMPTY else 1.0
        if abs(gap) > CLOSE / 2:
            for index, (opening, change) in enumerate(self._work_fingers(-math.copysign(1, gap))):
                left = (width - opening - _FINGER_LAG * change) * math.copysign(1, gap)
                if left < CLOSE / 2 or (index > 2 * _FINGER_START and abs(change) < _FINGERS_STILL):
                    break
        self.grip = grip

    def _work_fingers(self, grip: float) -> Iterator[tuple[float, float]]:
        """Hold the hand still, and give the opening and its change after each step."""
        self.grip, before = grip, self.hand
        place = before.position
        for _ in self._context.steps(_MAX_FINGER_STEPS) if self._may_move() else ():
            drift = np.clip((place - before.position) / _FULL_PUSH, -1, 1)
            self._context.step(self._arm.action(drift, np.zeros(3), grip))
            now = self.hand
            yield now.opening, now.opening - before.opening
            before = now

    def _may_move(self) -> bool:
        context = self._context
        if context.episode.steps >= context.options.max_episode_steps:
            context.cut_short = "episode_steps"
        return not context.cut_short
