"""Turn planned postures into calls of the robot's ordinary tools."""

import math
from collections.abc import Generator, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.env.oracle import OracleCall
from rpent_nb.robots.arm.end_effector import Angles, axis_rotation
from rpent_nb.robots.planning.poses import angle_between
from rpent_nb.robots.robocasa.env import KitchenArm
from rpent_nb.robots.robocasa.oracle.rehearsal import Posture, Rehearsal, poses_between

Calls: TypeAlias = Generator[OracleCall, None, str | None]
"""The calls of one attempt. It ends with what went wrong, or None."""

_DECIMALS = 4
_LEG_M, _LEG_RAD = 0.2, 0.8  # A longer move of the arm is split, to keep it near its line.
_PASSING_M, _PASSING_RAD = 0.025, 0.15  # The tolerances on the way.
_ARRIVED_M, _ARRIVED_RAD = 0.004, 0.04  # Those at the end.
_ASTRAY_M = 0.06  # With the hand further from where it should be, the plan is made again.
_BASE_TOL_M = 0.008
_OPENING_PER_STEP_M = 0.008  # By how much the fingers' goal moves in one step.
_SQUEEZE_STEPS = 14


def follow(
    rehearsal: Rehearsal, start: Posture, route: Sequence[Posture], purpose: str
) -> Generator[OracleCall, None, bool]:
    """Yield the calls that go through some postures, and return whether the hand kept to them.

    The fingers keep their last command.
    """
    for end in route:
        if abs(end.torso - start.torso) > _ARRIVED_M:
            yield _call("set_torso", purpose, height=max(end.torso, 0))
        if not np.allclose(end.base, start.base, atol=1e-3):
            heading = math.remainder(end.base[2], math.tau)
            yield _call("navigate_to", purpose, xy=end.base[:2], heading=heading, tol=_BASE_TOL_M)
        if not np.allclose(end.hand, start.hand):
            distance = math.dist(start.hand[:3, 3], end.hand[:3, 3])
            legs = math.ceil(max(distance / _LEG_M, angle_between(start.hand, end.hand) / _LEG_RAD))
            for pose in rehearsal.mount(end) @ poses_between(start.hand, end.hand, legs or 1):
                yield move_hand(pose, purpose, precisely=bool(end.moved))  # Keep to a joint's arc.
                if _is_astray(rehearsal.arm, pose):
                    return False
        if _is_astray(rehearsal.arm, rehearsal.hand_in_world(end)):
            return False
        start = end
    return True


def move_hand(pose: Floats, purpose: str, *, precisely: bool = True) -> OracleCall:
    """Return the call that brings the end effector to a world pose."""
    angles = _angles_of(pose[:3, :3])
    tol, ori_tol = (_ARRIVED_M, _ARRIVED_RAD) if precisely else (_PASSING_M, _PASSING_RAD)
    return _call(
        "move_pose",
        purpose,
        xyz=pose[:3, 3],
        **{f"target_{name}": angle for name, angle in angles._asdict().items()},
        tol=tol,
        ori_tol=ori_tol,
    )


def set_opening(arm: KitchenArm, opening: float, purpose: str) -> Iterator[OracleCall]:
    """Yield the calls that bring the fingers to about an opening, and leave them there."""
    hand = arm.end_effector()
    if opening >= arm.spec.max_opening:
        if hand.opening < opening - _OPENING_PER_STEP_M:
            yield _call("release", purpose)
        return
    if not opening:
        yield squeeze(purpose)
        return
    aimed = 0 if hand.grip > 0 else hand.opening  # Squeezing fingers aim to be shut.
    if steps := round((opening - aimed) / _OPENING_PER_STEP_M):
        yield _call("set_gripper", purpose, gripper=-np.sign(steps).item(), steps=abs(steps))
    if steps or hand.grip:
        yield _call("set_gripper", purpose, gripper=0, steps=3)


def squeeze(purpose: str) -> OracleCall:
    """Return the call that closes the fingers on something."""
    return _call("set_gripper", purpose, gripper=1, steps=_SQUEEZE_STEPS)


def wait(steps: int, purpose: str) -> OracleCall:
    """Return a call during which nothing moves but what is settling."""
    return _call("move_base", purpose, steps=steps)


def _is_astray(arm: KitchenArm, pose: Floats) -> bool:
    return math.dist(arm.end_effector().position, pose[:3, 3]) > _ASTRAY_M


def _angles_of(rotation: Floats) -> Angles:
    """Return an orientation's angles, even where the fingers point along x and pitch is yaw."""
    relative = rotation @ Angles(0, 0, 0).matrix()
    pitch = math.atan2(-relative[1, 2], relative[2, 2])
    rest = axis_rotation(0, -pitch) @ relative
    return Angles(math.atan2(rest[1, 0], rest[1, 1]), pitch, math.atan2(rest[0, 2], rest[2, 2]))


def _call(tool: str, purpose: str, **arguments: Any) -> OracleCall:
    rounded = {name: np.round(value, _DECIMALS).tolist() for name, value in arguments.items()}
    return OracleCall(tool, rounded, purpose)
