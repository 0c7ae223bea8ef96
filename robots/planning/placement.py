"""Choose among an object's resting poses by what the arm can do with its present grasp."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.cost_queue import CostQueue
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path, is_like_any
from rpent_nb.robots.planning.poses import UP, angles_between, rotation_about, shifted, transformed
from rpent_nb.robots.planning.receptacles import Receptacle
from rpent_nb.robots.planning.resting_poses import RestingPose

RELEASE_GAP_M = 0.016
"""How much the fingers must be able to open, to let go."""

# Letting go.
_DROPS_M = np.array([0.0, 0.008, 0.018, 0.03, 0.045, 0.065, 0.09])
"""From how high an object may be let go, if the gripper can't go lower."""
_UPRIGHT_DROP_M = 0.018  # The highest of those for an object that could topple.
_FLAT_DROP_M = 0.045  # The highest for a flat one.
_OVER_RIM_DROP_M = 0.02  # Walls allow higher drops, from up to this far above their rim.
_MIN_CLEARANCE_M = 0.002  # The clearance that the arm must keep.
_GOOD_CLEARANCE_M = 0.01  # The clearance that the open gripper should keep.

# The way down.
_ABOVE_RIM_M = 0.04  # The straight way down begins this far above a rim.
_MIN_RISE_M = 0.015  # It begins at least this far above the release.
_EXTRA_RISES_M = (0.0, 0.02, 0.04, 0.07, 0.1)  # How much higher it may begin, to be clear.
_LAST_STRETCH_M = 0.01  # Its last pose is this far above the release.

# The way into a recess.
_CARRY_HEIGHT_M = 0.008  # How far above the release an object is carried in.
_QUICK_TESTS_M = (0.0, 0.04, 0.09)  # How far out along that way the gripper alone is tested.
_OUTSIDE_M = 0.03  # The way begins with the object this far outside.
_ENTRY_YAWS_RAD = (0.0, 0.25, -0.25)  # Its directions, from straight in.

# Ranking.
_DROP_COST_PER_M = 14.0  # For the height of the drop.
_TURN_COST_PER_RAD = 0.15  # For the end effector's rotation from its present pose.
_CRAMPED_COST = 0.4  # For a release with no clearance at all.
_STRAIN_COST = 1.0  # For a fully strained posture.
_MAX_CHECKS = 400  # By default, the most poses at which the whole arm is checked.
_MAX_PLANS = 8  # The most placements to which a path is searched for.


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
    max_checks: int = _MAX_CHECKS,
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
    releases, drops, costs = _releases(poses, receptacle, held, opened)
    if receptacle.kind == "recess":
        costs[_is_entry_blocked(releases, np.isfinite(costs), receptacle, planner)] = np.inf
    # Over anything but a recess, the height map has shown that the object itself passes.
    carrying = planner if receptacle.kind == "recess" else closed

    checked: CostQueue[Placement] = CostQueue()
    count = min(np.isfinite(costs).sum(), max_checks)
    for index in np.argsort(costs, kind="stable")[:count]:
        yield from checked.pop_up_to(costs[index])
        resting, release, drop = poses[index], releases[index], drops[index]
        posture = opened.at(release)
        if not posture.is_clear_by(_MIN_CLEARANCE_M):
            continue
        if receptacle.kind == "recess":
            ways_in = _ways_into_recess(release, resting, receptacle, held)
        else:
            ways_in = [_way_down(release, resting, receptacle, held, planner)]
        for way_in in ways_in:
            way_out = carrying.through(way_in[::-1], posture.end_joints)
            if way_out.is_reachable and way_out.clearances.min() > _MIN_CLEARANCE_M:
                cost = costs[index] + _STRAIN_COST * max(way_out.strains.max(), posture.strains[0])
                above_rim = receptacle.floor + resting.height + drop - receptacle.rim
                checked.add(cost, Placement(release, way_in, drop, above_rim, cost))
                break
    yield from checked.ranked()


def plan_placement(
    poses: Sequence[RestingPose], receptacle: Receptacle, held: HeldObject, planner: MotionPlanner
) -> tuple[Placement, Path] | None:
    """Return the best placement that the arm can get to and the path to its way in, or None."""
    failed: list[Floats] = []
    for placement in placements(poses, receptacle, held, planner):
        if is_like_any(placement.release, failed):
            continue
        path = planner.path_to(placement.way_in[0])
        way = [*placement.way_in, placement.release]
        if path and planner.through(way, path.end_joints).is_reachable:
            return placement, path
        failed.append(placement.release)
        if len(failed) == _MAX_PLANS:
            break
    return None


def _releases(
    poses: Sequence[RestingPose], receptacle: Receptacle, held: HeldObject, opened: MotionPlanner
) -> tuple[Floats, Floats, Floats]:
    """Choose the best height to let go from for each of n resting poses, by the gripper alone.

    Returns:
        The end effector's poses, shape (n, 4, 4); the drops in metres, shape (n,); and the costs,
        shape (n,), which are infinite where the open gripper fits at no height.
    """
    at_rest = np.array([resting.pose for resting in poses]) @ np.linalg.inv(held.pose)
    pose_costs = np.array([resting.cost for resting in poses])
    pose_costs = pose_costs + _TURN_COST_PER_RAD * angles_between(at_rest, opened.pose)

    drops = _allowed_drops(receptacle, held)
    raised = np.repeat(at_rest[:, None], len(drops), axis=1)
    raised[:, :, :3, 3] += np.outer(drops, receptacle.map.frame[:3, 2])
    clearances = opened.gripper_clearance(raised.reshape(-1, 4, 4), _GOOD_CLEARANCE_M)
    clearances = clearances.reshape(len(poses), -1)
    cramped = 1 - clearances / _GOOD_CLEARANCE_M
    costs = pose_costs[:, None] + _DROP_COST_PER_M * drops + _CRAMPED_COST * cramped
    costs[clearances < _MIN_CLEARANCE_M] = np.inf
    best = costs.argmin(axis=1)
    return raised[np.arange(len(poses)), best], drops[best], costs.min(axis=1)


def _allowed_drops(receptacle: Receptacle, held: HeldObject) -> Floats:
    """Return the heights from which an object may be let go, in metres."""
    width, length, height = np.ptp(held.points, axis=0)
    is_flat = height < min(width, length) / 2
    in_the_open = _FLAT_DROP_M if is_flat else _UPRIGHT_DROP_M
    highest = max(in_the_open, receptacle.depth + _OVER_RIM_DROP_M)
    return _DROPS_M[highest >= _DROPS_M]


def _is_entry_blocked(
    releases: Floats, is_usable: NDArray[np.bool_], receptacle: Receptacle, planner: MotionPlanner
) -> NDArray[np.bool_]:
    """Return which usable releases fail a quick test of the way into a recess. Most do."""
    is_blocked = np.zeros(len(releases), bool)
    for outward in _QUICK_TESTS_M:
        left = np.flatnonzero(is_usable & ~is_blocked)
        carried = releases[left]
        carried[:, :3, 3] += _CARRY_HEIGHT_M * UP + outward * receptacle.entrance
        is_blocked[left] = planner.gripper_clearance(carried, _GOOD_CLEARANCE_M) < _MIN_CLEARANCE_M
    return is_blocked


def _ways_into_recess(
    release: Floats, resting: RestingPose, receptacle: Receptacle, held: HeldObject
) -> list[list[Floats]]:
    """Return level ways into a recess, each as the end effector's poses before the release."""
    carried = shifted(release, _CARRY_HEIGHT_M * UP)
    points = transformed(resting.pose, held.points)
    depth = max(receptacle.mouth - float((points @ receptacle.entrance).min()), 0) + _OUTSIDE_M
    ways = []
    for yaw in _ENTRY_YAWS_RAD:
        outward = rotation_about(yaw * UP) @ receptacle.entrance
        ways.append([shifted(carried, depth / math.cos(yaw) * outward), carried])
    return ways


def _way_down(
    release: Floats,
    resting: RestingPose,
    receptacle: Receptacle,
    held: HeldObject,
    planner: MotionPlanner,
) -> list[Floats]:
    """Return the end effector's poses before a release from above, or beside an overhang."""
    normal = receptacle.map.frame[:3, 2]
    drop = float((release - resting.pose @ np.linalg.inv(held.pose))[:3, 3] @ normal)
    rise = max(max(receptacle.depth - resting.height, 0) + _ABOVE_RIM_M - drop, _MIN_RISE_M)
    if resting.sidestep is None:
        beside = np.zeros(3)
        last = shifted(release, _LAST_STRETCH_M * normal)
    else:
        beside = resting.sidestep * [1, 1, 0]
        last = shifted(release, beside + max(resting.sidestep[2] - drop, 0) * UP)
    # The way down begins where the object is clear of the taller things around it too.
    starts = np.array(
        [shifted(release, beside + (rise + more) * normal) for more in _EXTRA_RISES_M]
    )
    return [starts[np.argmax(planner.gripper_clearance(starts, _GOOD_CLEARANCE_M))], last]
