"""`ElbowGuard`: changes the commands that would straighten the arm's elbow."""

import math

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import rotation_vector
from rpent_nb.robots.arm.model import Chain
from rpent_nb.robots.planning.kinematics import forward
from rpent_nb.robots.tools.pointing.path_following import GAIN

_SHOULDER = 1  # The index of the joint from which reach is measured.
_STRETCHED_RAD = 0.35  # An elbow this close to its straightest allowed angle is stretched.
_BRAKING_M_PER_STEP2 = 0.0003  # The deceleration that the wrist can be relied on for.
_CREEP_M_PER_STEP = 0.0005  # The outward speed that is allowed even at full reach.
_BRAKING_ONSET = 2  # Braking's share of the command, for each unit of relative excess speed.
_BRAKING_GAIN = 3.0  # Full braking commands this multiple of the latest motion, reversed.
_OUTWARD_GAIN = 2 * GAIN  # The most outward offset, for each metre of reach that is left.
_UNSNAP_M = 0.02  # The outward offset that stretches an elbow that has snapped through.


class ElbowGuard:
    """Keeps an arm's elbow bent, for the length of one call.

    A nearly straight arm is heavy along its length, so it must slow down well before the end of
    its reach. Otherwise the elbow may snap through, and bend the other way.

    Args:
        chain: The arm's joints.
        elbow: The index of the elbow among them.
    """

    def __init__(self, chain: Chain, elbow: int) -> None:
        self._chain = chain
        self._elbow = elbow
        self._wrist = elbow + 2
        self._previous_frames: Floats | None = None  # The joints' poses before the latest step.

    def is_stretched(self, joints: Floats) -> bool:
        """Return whether the elbow is nearly as straight as plans allow, or straighter."""
        straightest = min(abs(self._chain.limits[self._elbow]))
        return bool(abs(joints[self._elbow]) < straightest + _STRETCHED_RAD)

    def limit(self, joints: Floats, offset: Floats, rotation: Floats) -> tuple[Floats, Floats]:
        """Return an offset and a rotation that won't straighten the elbow. Call it once a step.

        Args:
            joints: The present joint positions.
            offset: The commanded translation, in metres.
            rotation: The commanded rotation vector, which moves the wrist too.
        """
        stretched = joints.copy()
        stretched[self._elbow] = min(self._chain.limits[self._elbow], key=abs)
        now, furthest = forward(self._chain, joints), forward(self._chain, stretched)
        before = now if self._previous_frames is None else self._previous_frames
        self._previous_frames = now

        reach = self._reach(now)
        outward = (now[self._wrist] - now[_SHOULDER])[:3, 3] / reach
        if self._bend(now) * self._bend(furthest) < 0:
            # The elbow has snapped through, so drawing the hand in would only fold it further.
            # Once stretched, the arm falls back to its usual posture.
            return _UNSNAP_M * outward, np.zeros(3)

        reach_left = self._reach(furthest) - reach
        allowed_speed = math.sqrt(2 * _BRAKING_M_PER_STEP2 * max(reach_left, 0)) + _CREEP_M_PER_STEP
        excess = (reach - self._reach(before)) / allowed_speed - 1
        if excess > 0:
            share = min(_BRAKING_ONSET * excess, 1)
            moved = (now - before)[-1, :3, 3]
            rotated = rotation_vector(now[-1, :3, :3] @ before[-1, :3, :3].T)
            offset = (1 - share) * offset - share * _BRAKING_GAIN * moved
            rotation = (1 - share) * rotation - share * _BRAKING_GAIN * rotated

        wrist_offset = offset + np.cross(rotation, (now[self._wrist] - now[-1])[:3, 3])
        beyond = wrist_offset @ outward - _OUTWARD_GAIN * reach_left
        return offset - max(beyond, 0) * outward, rotation

    def _reach(self, frames: Floats) -> float:
        """Return the distance from the shoulder to the wrist, given the joints' poses."""
        return math.dist(frames[_SHOULDER, :3, 3], frames[self._wrist, :3, 3])

    def _bend(self, frames: Floats) -> float:
        """Return a number whose sign says which way the elbow is bent, given the joints' poses."""
        elbow = self._elbow
        upper, fore = np.diff(frames[[_SHOULDER, elbow, self._wrist], :3, 3], axis=0)
        return float(np.cross(upper, fore) @ frames[elbow, :3, :3] @ self._chain.axes[elbow])
