"""Choose among an object's resting poses by what the arm can do with its present grasp."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path, is_like_any
from rpent_nb.robots.planning.poses import UP, rotation_about, shifted, transformed
from rpent_nb.robots.planning.receptacles import Receptacle
from rpent_nb.robots.planning.resting_poses import RestingPose

RELEASE_GAP_M = 0.016
"""How much the fingers must be able to open, to let go."""

_DROPS_M = np.array([0.0, 0.008, 0.018, 0.03, 0.045, 0.065, 0.09])
"""From how high an object may be let go, if the hand can't go lower. Walls allow the higher ones."""
_UPRIGHT_DROP_M = 0.018  # The highest of those for an object that could topple,
_FLAT_DROP_M = 0.045  # and for a flat one.
_CARRY_HEIGHT_M = 0.008  # How far above a recess's floor an object is carried in.
_DROP_COST = 14.0  # For each metre.
_TURN_COST = 0.15  # For each radian that the hand must turn.
_MIN_CLEARANCE_M = 0.002
_GOOD_CLEARANCE_M = 0.01
_CRAMPED_COST = 0.4
_ABOVE_RIM_M = 0.04  # The straight way down begins this far above a rim.
_EXTRA_RISES_M = (0.0, 0.02, 0.04, 0.07, 0.1)
_QUICK_TESTS_M = (0.0, 0.04, 0.09)
_OUTSIDE_M = 0.03  # The way into a recess begins with the object this far outside.
_ENTRY_TURNS_RAD = (0.0, 0.25, -0.25)
_STRAIN_COST = 1.0
_MAX_PLANS = 8


@dataclass(frozen=True, eq=False)
class Placement:
    """A way to bring the held object to rest.

    Attributes:
        release: The end effector's pose as it lets go. Shape (4, 4).
        way_in: Its poses on the way there, joined by straight lines.
        drop: How far the object then falls, in metres.
        above_rim: How far its lowest point is above the receptacle's rim at the release.
        cost: How poor it is. About 1 is one clear flaw.
    """

    release: Floats
    way_in: list[Floats]
    drop: float
    above_rim: float
    cost: float


def placements(
    poses: Sequence[RestingPose],
    receptacle: Receptacle,
    held: HeldObject,
    planner: MotionPlanner,
    max_checks: int = 400,
) -> Iterator[Placement]:
    """Yield the placements that are clear and within reach, best first.

    Args:
        poses: Where the object could rest, best first.
        receptacle: What it rests in.
        held: The object, and where it sits in the fingers.
        planner: The arm, with its fingers closed on the object.
        max_checks: The most poses, of those where the gripper fits, to check the whole arm at.
    """
    if not poses:
        return
    closed = replace(planner, held=None)
    opened = replace(closed, gap=planner.gap + RELEASE_GAP_M)
    normal = receptacle.map.frame[:3, 2]
    hands = np.array([resting.pose for resting in poses]) @ np.linalg.inv(held.pose)
    cosines = ((hands[:, :3, :3] * planner.pose[:3, :3]).sum(axis=(1, 2)) - 1) / 2
    costs = np.array([resting.cost for resting in poses]) + _TURN_COST * np.arccos(
        cosines.clip(-1, 1)
    )

    width, length, height = np.ptp(held.points, axis=0)
    max_drop = _FLAT_DROP_M if height < min(width, length) / 2 else _UPRIGHT_DROP_M
    drops = _DROPS_M[max(max_drop, receptacle.rim - receptacle.floor + 0.02) >= _DROPS_M]
    raised = np.repeat(hands[:, None], len(drops), axis=1)
    raised[:, :, :3, 3] += np.outer(drops, normal)
    clearances = opened.gripper_clearance(raised.reshape(-1, 4, 4), _GOOD_CLEARANCE_M).reshape(
        len(poses), -1
    )
    costs = (
        costs[:, None] + _DROP_COST * drops + _CRAMPED_COST * (1 - clearances / _GOOD_CLEARANCE_M)
    )
    costs[clearances < _MIN_CLEARANCE_M] = np.inf
    best_drops, costs = costs.argmin(axis=1), costs.min(axis=1)
    if receptacle.kind == "recess":  # Most poses fail this quick test of the way in.
        for outward in _QUICK_TESTS_M:
            left = np.flatnonzero(np.isfinite(costs))
            carried = raised[left, best_drops[left]]
            carried[:, :3, 3] += _CARRY_HEIGHT_M * UP + outward * receptacle.entrance
            costs[
                left[planner.gripper_clearance(carried, _GOOD_CLEARANCE_M) < _MIN_CLEARANCE_M]
            ] = np.inf

    waiting: list[Placement] = []
    for index in np.argsort(costs, kind="stable")[: min(np.isfinite(costs).sum(), max_checks)]:
        waiting.sort(key=lambda placement: -placement.cost)
        while waiting and waiting[-1].cost <= costs[index]:
            yield waiting.pop()
        release = raised[index, best_drops[index]]
        posture = opened.at(release)
        if not posture.is_reachable or posture.clearances.min() < _MIN_CLEARANCE_M:
            continue
        # Over anything but a recess, the height map has shown that the object itself passes.
        carrying = planner if receptacle.kind == "recess" else closed
        for way_in in _ways_in(release, poses[index], receptacle, held, planner):
            way = carrying.through(way_in[::-1], posture.end_joints)
            if way.is_reachable and way.clearances.min() > _MIN_CLEARANCE_M:
                cost = costs[index] + _STRAIN_COST * max(way.strains.max(), posture.strains[0])
                drop = drops[best_drops[index]]
                above_rim = receptacle.floor + poses[index].height + drop - receptacle.rim
                waiting.append(Placement(release, way_in, drop, above_rim, cost))
                break
    yield from sorted(waiting, key=lambda placement: placement.cost)


def plan_placement(
    poses: Sequence[RestingPose], receptacle: Receptacle, held: HeldObject, planner: MotionPlanner
) -> tuple[Placement, Path] | None:
    """Return the best placement that the arm can get to and the path to its way in, or None."""
    failed: list[Floats] = []
    for placement in placements(poses, receptacle, held, planner):
        if is_like_any(placement.release, failed):
            continue
        path = planner.path_to(placement.way_in[0])
        if (
            path
            and planner.through(
                [*placement.way_in, placement.release], path.end_joints
            ).is_reachable
        ):
            return placement, path
        failed.append(placement.release)
        if len(failed) == _MAX_PLANS:
            break
    return None


def _ways_in(
    release: Floats,
    resting: RestingPose,
    receptacle: Receptacle,
    held: HeldObject,
    planner: MotionPlanner,
) -> Iterator[list[Floats]]:
    """Yield ways into a receptacle, each as the end effector's poses before the release."""
    if receptacle.kind == "recess":
        carried = shifted(release, _CARRY_HEIGHT_M * UP)
        points = transformed(resting.pose, held.points)
        depth = max(receptacle.mouth - (points @ receptacle.entrance).min(), 0) + _OUTSIDE_M
        for turn in _ENTRY_TURNS_RAD:
            outward = rotation_about(turn * UP) @ receptacle.entrance
            yield [shifted(carried, depth / math.cos(turn) * outward), carried]
        return
    normal = receptacle.map.frame[:3, 2]
    dropped = (release - resting.pose @ np.linalg.inv(held.pose))[:3, 3] @ normal
    rise = max(receptacle.rim - receptacle.floor - resting.height, 0) + _ABOVE_RIM_M - dropped
    beside = np.zeros(3) if resting.sidestep is None else resting.sidestep * [1, 1, 0]
    # The way down begins where the object is clear of the taller things around it too.
    starts = np.array(
        [shifted(release, beside + (max(rise, 0.015) + more) * normal) for more in _EXTRA_RISES_M]
    )
    above = starts[np.argmax(planner.gripper_clearance(starts, _GOOD_CLEARANCE_M))]
    if resting.sidestep is None:
        yield [above, shifted(release, 0.01 * normal)]
    else:
        yield [
            above,
            shifted(release, beside + max(resting.sidestep[2] - dropped, 0) * UP),
        ]
