"""`PathFollower`: chooses the pose of a path to aim at, and notices when the arm has stalled."""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.motion_planner import METRES_PER_RADIAN, Path
from rpent_nb.robots.planning.poses import angle_between

GAIN = 1.5
"""The commanded offset for each unit of error. With more, the arm overshoots."""
FULL_LEAD_M = 0.04
"""How far ahead on a path the arm aims, where it has room."""

_MIN_LEAD_M = 0.016  # How far ahead it aims in a tight place.
_LEAD_PER_CLEARANCE = 2  # Between those two, the lead is this multiple of the clearance.
_LEAD_SLACK_M = 0.006  # The pose aimed at may exceed the lead by half the spacing of poses.
_WRIST_LEVER_M = 0.13  # How far behind the end effector the wrist is taken to be.
_AT_REST_M = 0.004  # An arm that stays within this distance is not moving.
_CREEP_STEPS = 2  # It is creeping if it has been at rest for this many steps.
_STALL_STEPS = 6  # An arm at rest has stalled if it makes no progress in this many steps.
_SWINGING_STALL_STEPS = 4 * _STALL_STEPS  # The same, for an arm that still swings.
_MIN_PROGRESS_M = 0.0006  # A smaller gain is no progress.
_BIAS_GAIN = 0.3  # The share of the offset that each creeping step adds to the bias.
_MAX_BIAS_M = 0.025  # The limit of that bias, on each axis.
_RETRACED_POSES = 4  # How far back along its path a stalled arm goes.


class PathFollower:
    """The progress of the arm along one path. Call `update` before each control step.

    Args:
        path: The poses.
        max_lead: The most by which the arm aims ahead, in metres.

    Attributes:
        bias: What to add to the commanded offset to overcome friction, in metres. Shape (3,).
    """

    def __init__(self, path: Path, max_lead: float) -> None:
        self.bias: Floats = np.zeros(3)
        self._poses = path.poses
        self._distances = path.distances()
        leads = _LEAD_PER_CLEARANCE * path.clearances.min(axis=1)
        self._leads = leads.clip(min(_MIN_LEAD_M, max_lead), max_lead)
        self._last = len(path.poses) - 1
        self._index = min(1, self._last)  # Of the pose aimed at.
        self._visited: list[Floats] = []  # The arm's pose at each update.
        self._remaining: list[float] = []  # The metres that were left at each update.

    @property
    def aim(self) -> Floats:
        """The pose to move toward. Shape (4, 4)."""
        return self._poses[self._index]

    @property
    def remaining(self) -> float:
        """The metres that were left at the latest update."""
        return self._remaining[-1]

    @property
    def has_stalled(self) -> bool:
        """Whether the arm gains nothing: for a while if at rest, or for long if still swinging."""
        if not self._gains_nothing(_STALL_STEPS):
            return False
        recent = self._visited[-1 - _STALL_STEPS :: 2]
        is_at_rest = all(_separation(self._visited[-1], pose) < _AT_REST_M for pose in recent)
        return is_at_rest or self._gains_nothing(_SWINGING_STALL_STEPS)

    @property
    def is_creeping(self) -> bool:
        """Whether the arm has had time to start, and has hardly moved in the latest steps."""
        if len(self._visited) <= _CREEP_STEPS + 1:
            return False
        return _separation(self._visited[-1], self._visited[-1 - _CREEP_STEPS]) < _AT_REST_M

    def update(self, pose: Floats) -> None:
        """Record the end effector's present pose, and move the aim ahead of it."""
        self._visited.append(pose)
        while self._index < self._last and self._is_next_within_lead(pose):
            self._index += 1
        beyond_aim = self._distances[self._last] - self._distances[self._index]
        self._remaining.append(beyond_aim + _separation(pose, self.aim))

    def aim_further(self, offset: Floats) -> None:
        """Skip a pose on the way, or add to `bias` at the last one, since friction holds the arm.

        Args:
            offset: The commanded offset that fails to move it, in metres.
        """
        if self._index == self._last:
            self.bias = capped(self.bias + _BIAS_GAIN * offset, _MAX_BIAS_M)
        elif _separation(self._visited[-1], self.aim) < FULL_LEAD_M:
            self._index += 1

    def _is_next_within_lead(self, pose: Floats) -> bool:
        lead = self._leads[self._index] + _LEAD_SLACK_M
        return _separation(pose, self._poses[self._index + 1]) < lead

    def _gains_nothing(self, steps: int) -> bool:
        if len(self._remaining) <= steps:
            return False
        return self._remaining[-1] > self._remaining[-1 - steps] - _MIN_PROGRESS_M


def retraced(path: Path, pose: Floats) -> Floats:
    """Return the pose of a path that is a little before where the arm is on it."""
    nearest = int(np.argmin([_separation(pose, on_path) for on_path in path.poses]))
    return np.asarray(path.poses[max(nearest - _RETRACED_POSES, 0)])


def capped(vector: Floats, limit: float) -> Floats:
    """Return a vector, scaled down so that no component exceeds a limit."""
    return vector * min(limit / max(abs(vector).max(), 1e-12), 1)


def _separation(first: Floats, second: Floats) -> float:
    """Return how far apart two poses are: at the fingers, at the wrist, or in angle as metres."""
    apart = first[:3] - second[:3]
    at_wrist = math.hypot(*(apart[:, 3] - _WRIST_LEVER_M * apart[:, 2]))
    return max(math.hypot(*apart[:, 3]), at_wrist, METRES_PER_RADIAN * angle_between(first, second))
