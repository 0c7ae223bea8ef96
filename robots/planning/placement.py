"""Choose among an object's resting poses by what the arm can do with its present grasp."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.poses import UP, angle_between, rotation_about, shifted, transformed
from rpent_nb.robots.planning.receptacles import Receptacle
from rpent_nb.robots.planning.resting_poses import RestingPose

RELEASE_GAP_M = 0.016
"""How much the fingers must be able to open, to let go."""
CARRY_HEIGHT_M = 0.012
"""How far above a recess's floor an object is carried in."""

_DROPS_M = np.array([0.0, 0.008, 0.018, 0.03, 0.045, 0.065, 0.09])
"""From how high an object may be let go, if the hand can't go lower. Walls allow the higher ones."""
_UPRIGHT_DROP_M = 0.018  # The highest of those for an object that could topple,
_FLAT_DROP_M = 0.045  # and for a flat one.
_DROP_COST = 14.0  # For each metre.
_TURN_COST = 0.15  # For each radian that the hand must turn.
_MIN_CLEARANCE_M = 0.002
_GOOD_CLEARANCE_M = 0.01
_CRAMPED_COST = 0.4
_ABOVE_RIM_M = 0.04  # The straight way down begins this far above a rim.
_OUTSIDE_M = 0.03  # The way into a recess begins with the object this far outside.
_ENTRY_TURNS_RAD = (0.0, 0.25, -0.25)
_STRAIN_COST = 1.0
_MAX_PLANS = 8


@dataclass(frozen=True, eq=False)
class Placement:
    """A way to bring the held object to rest.

    Attributes:
        release: The end effector's pose as it lets go. Shape (4, 4).
        entry: Its pose where the straight way in begins.
        drop: How far the object then falls, in metres.
        cost: How poor it is. About 1 is one clear flaw.
    """

    release: Floats
    entry: Floats
    drop: float
    cost: float


def placements(
    poses: Sequence[RestingPose],
    receptacle: Receptacle,
    held: HeldObject,
    planner: MotionPlanner,
    *,
    in_order: bool = True,
) -> Iterator[Placement]:
    """Yield the placements that are clear and within reach, best first.

    Args:
        poses: Where the object could rest, best first.
        receptacle: What it rests in.
        held: The object, and where it sits in the fingers.
        planner: The arm, with its fingers closed on the object.
        in_order: False yields each as soon as it is found, which is quicker.
    """
    if not poses:
        return
    opened = replace(planner, gap=planner.gap + RELEASE_GAP_M, held=None)
    normal = receptacle.map.frame[:3, 2]
    hands = np.array([resting.pose for resting in poses]) @ np.linalg.inv(held.pose)
    costs = np.array([resting.cost for resting in poses])
    costs += _TURN_COST * np.array([angle_between(hand, planner.pose) for hand in hands])
    width, length, height = np.ptp(held.points, axis=0)
    max_drop = _FLAT_DROP_M if height < min(width, length) / 2 else _UPRIGHT_DROP_M
    drops = _DROPS_M[max(max_drop, receptacle.rim - receptacle.floor + 0.02) >= _DROPS_M]

    waiting: list[Placement] = []
    for index in np.argsort(costs, kind="stable"):
        waiting.sort(key=lambda placement: -placement.cost)
        while waiting and (waiting[-1].cost <= costs[index] or not in_order):
            yield waiting.pop()
        raised = np.tile(hands[index], (len(drops), 1, 1))
        raised[:, :3, 3] += np.outer(drops, normal)
        clearances = opened.gripper_clearance(raised)
        extra = _DROP_COST * drops + _CRAMPED_COST * (1 - clearances / _GOOD_CLEARANCE_M).clip(0)
        extra[clearances < _MIN_CLEARANCE_M] = np.inf
        if np.isinf(extra[lowest := extra.argmin()]):
            continue
        release = raised[lowest]
        posture = opened.at(release)
        if not posture.is_reachable or posture.clearances.min() < _MIN_CLEARANCE_M:
            continue
        way = _way_out(release, poses[index], receptacle, held, planner, posture.end_joints)
        if way is not None:
            cost = costs[index] + extra[lowest] + _STRAIN_COST * way.strains.max()
            waiting.append(Placement(release, way.poses[-1], drops[lowest], cost))
    yield from sorted(waiting, key=lambda placement: placement.cost)


def plan_placement(
    poses: Sequence[RestingPose], receptacle: Receptacle, held: HeldObject, planner: MotionPlanner
) -> tuple[Placement, Path] | None:
    """Return the best placement that the arm can get to and the path to its entry, or None."""
    for _, placement in zip(
        range(_MAX_PLANS), placements(poses, receptacle, held, planner), strict=False
    ):
        path = planner.path_to(placement.entry)
        if (
            path
            and planner.straight(placement.entry, placement.release, path.end_joints).is_reachable
        ):
            return placement, path
    return None


def _way_out(
    release: Floats,
    resting: RestingPose,
    receptacle: Receptacle,
    held: HeldObject,
    planner: MotionPlanner,
    joints: Floats,
) -> Path | None:
    """Return a clear, straight way from a release pose out of a receptacle, or None."""
    if receptacle.kind != "recess":
        rise = max(receptacle.rim - receptacle.floor - resting.height, 0) + _ABOVE_RIM_M
        entry = shifted(resting.pose @ np.linalg.inv(held.pose), rise * receptacle.map.frame[:3, 2])
        entry[2, 3] = max(entry[2, 3], release[2, 3] + 0.01)
        # The height map has shown that the object itself passes.
        way = replace(planner, held=None).straight(release, entry, joints)
        return way if way.is_reachable and way.clearances.min() > _MIN_CLEARANCE_M else None
    carried = shifted(release, CARRY_HEIGHT_M * UP)
    points = transformed(resting.pose, held.points)
    for turn in _ENTRY_TURNS_RAD:
        outward = rotation_about(turn * UP) @ receptacle.entrance
        depth = receptacle.mouth - (points @ receptacle.entrance).min()
        entry = shifted(carried, (max(depth, 0) + _OUTSIDE_M) / math.cos(turn) * outward)
        way = planner.straight(carried, entry, joints)
        if way.is_reachable and way.clearances.min() > _MIN_CLEARANCE_M:
            return way
    return None
