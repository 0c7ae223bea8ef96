"""`Fingers`: opens the gripper to a given gap, and closes it on an object."""

from collections.abc import Callable

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.interface import ArmInterface
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.planning.poses import backed_off
from rpent_nb.robots.tools.pointing.sight import hand_pose
from rpent_nb.robots.tools.skills.primitives import MotionPrimitives

# The gripper's commands.
_CLOSE = 1.0
_HOLD = 0.0
_OPEN = -1.0

_EXTRA_GAP_M = 0.002  # What `max_gap` adds to the arm's nominal opening.
_FULLY_OPEN_M = 0.003  # A gap this close to `max_gap` is made by opening all the way.
_RUN_ON_M = 0.028  # How far the gap may run on after the command stops.
_MAX_TOO_NARROW_M = 0.004  # How much narrower than asked the gap may end.
_MAX_TOO_WIDE_M = 0.0075  # How much wider. One pulse moves it by about the sum of the two.
_STILL_M = 0.001  # Fingers whose gap changes less in a step are still.
_BLOCKED_STEPS = 8  # Fingers that are still for longer are blocked.
_MAX_STEPS = 25  # For one change of the gap.
_PRESSING_STEPS = 8  # How long the hand presses inward while the fingers close.


class Fingers:
    """A parallel gripper whose only commands are to open, to close and to hold.

    Args:
        arm: The arm's sensors.
        model: Its shapes.
        primitives: Holds the gripper command that every step sends.
        hold_at: Takes one control step that keeps the end effector at a pose.
    """

    def __init__(
        self,
        arm: ArmInterface,
        model: ArmModel,
        primitives: MotionPrimitives,
        hold_at: Callable[[Floats], None],
    ) -> None:
        self._arm = arm
        self._model = model
        self._primitives = primitives
        self._hold_at = hold_at
        self._gap_before = self.gap  # When the latest command was chosen.

    @property
    def gap(self) -> float:
        """The distance between the pads, in metres."""
        return self._arm.end_effector().opening + self._model.gap_when_shut

    @property
    def max_gap(self) -> float:
        """The distance between the pads when they are fully open, in metres."""
        return self._arm.spec.max_opening + self._model.gap_when_shut + _EXTRA_GAP_M

    def steer_toward(self, gap: float) -> None:
        """Set the next step's command to bring the pads toward `gap` metres. It takes no step."""
        self._primitives.grip = self._next_command(gap)

    def set_gap(self, gap: float) -> None:
        """Open or close the fingers until the pads are `gap` metres apart, and hold them there."""
        pose, still_steps = hand_pose(self._arm.end_effector()), 0
        for _ in range(_MAX_STEPS):
            is_still = abs(self.gap - self._gap_before) < _STILL_M
            still_steps = still_steps + 1 if is_still else 0
            previous = self._primitives.grip
            self.steer_toward(gap)
            # Fingers are also still just before a new command takes effect.
            is_settled = is_still and self._primitives.grip in (previous, _HOLD)
            is_near = _is_tolerated(self.gap - min(gap, self.max_gap))
            if (is_near and is_settled) or still_steps > _BLOCKED_STEPS:
                break
            self._hold_at(pose)
        if 0 < gap < self.max_gap - _FULLY_OPEN_M:
            self._primitives.grip = _HOLD

    def squeeze(self, press: float = 0.0) -> None:
        """Close the fingers until they stop, at first while aiming `press` metres further in."""
        if press:
            aim = backed_off(hand_pose(self._arm.end_effector()), -press)
            self._primitives.grip = _CLOSE
            for _ in range(_PRESSING_STEPS):
                self._hold_at(aim)
        self._primitives.squeeze()

    def _next_command(self, gap: float) -> float:
        """Return the command that brings the pads toward `gap`, or holds them once they are near.

        The fingers lag behind their command, so the last part of the way is made in pulses.
        """
        excess, speed = self.gap - gap, abs(self.gap - self._gap_before)
        self._gap_before = self.gap
        if gap <= 0:
            return _CLOSE
        if gap >= self.max_gap - _FULLY_OPEN_M:
            return _OPEN
        needs_pulse = not _is_tolerated(excess) and speed < _STILL_M
        if abs(excess) > _RUN_ON_M or needs_pulse:
            return _CLOSE if excess > 0 else _OPEN
        return _HOLD


def _is_tolerated(excess: float) -> bool:
    """Return whether a gap that is `excess` metres wider than asked is near enough."""
    return -_MAX_TOO_NARROW_M < excess < _MAX_TOO_WIDE_M
