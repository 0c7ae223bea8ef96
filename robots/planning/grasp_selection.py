"""Choose among proposed grasps by clearance and reach, and plan the way to the best."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.grasp_proposals import Grasp
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path, is_like_any
from rpent_nb.robots.planning.poses import angle_between, backed_off

STANDOFF_M = 0.06
"""The length of the straight way in to a grasp."""

HALF_TURN = np.diag([-1.0, -1, 1, 1])
"""A half turn about the fingers, which gives the same grasp."""

_SPARE_GAPS_M = (0.03, 0.018, 0.01)  # How much wider than the object the fingers may come in.
_MIN_CLEARANCE_M = 0.0005
_GOOD_CLEARANCE_M = 0.007
_CRAMPED_COST = 1.2  # For a grasp with no clearance at all.
_TURN_COST = 0.12  # For each radian that the hand must turn.
_STRAIN_COST = 1.5
_TABLE_ALLOWANCE_M = 0.003  # The table can't be knocked over, so the fingers may come closer to it.
_MAX_CHECKS = 250  # The most grasps at which the whole arm is checked.
_MAX_PLANS = 8  # The most grasps to which a path is searched for.


@dataclass(frozen=True, eq=False)
class GraspPlan:
    """A grasp, and the way to it.

    Attributes:
        grasp: The grasp.
        gap: The distance between the pads on the way in, in metres.
        path: From the present pose to `STANDOFF_M` before the grasp.
    """

    grasp: Grasp
    gap: float
    path: Path


def clear_grasps(
    grasps: Sequence[Grasp], planner: MotionPlanner, max_gap: float
) -> Iterator[tuple[Grasp, float]]:
    """Yield the grasps that the gripper can come in to, best first, each with its pads' gap.

    Args:
        grasps: Proposals, best first.
        planner: Its obstacles include the object itself.
        max_gap: The distance between the open pads, in metres.
    """
    lowered = planner.obstacles._replace(surface_z=planner.obstacles.surface_z - _TABLE_ALLOWANCE_M)
    planners: dict[float, MotionPlanner] = {}
    waiting: list[tuple[Grasp, float]] = []
    for grasp in grasps:
        waiting.sort(key=lambda entry: -entry[0].cost)
        while waiting and waiting[-1][0].cost <= grasp.cost:
            yield waiting.pop()
        way_in = np.array([backed_off(grasp.pose, STANDOFF_M * f) for f in (0, 0.15, 0.4, 0.7, 1)])
        best_clearance, best_gap = -math.inf, 0.0
        for spare in _SPARE_GAPS_M:
            gap = min(round((grasp.width + spare) / 0.002) * 0.002, max_gap)
            if gap not in planners:
                planners[gap] = replace(planner, gap=gap, obstacles=lowered)
            if planners[gap].gripper_clearance(way_in[:1])[0] > max(best_clearance, 0):
                clearance = planners[gap].gripper_clearance(way_in).min()
                if clearance > best_clearance:
                    best_clearance, best_gap = clearance, gap
            if best_clearance > _GOOD_CLEARANCE_M:
                break
        if best_clearance > _MIN_CLEARANCE_M:
            cramped = max(1 - best_clearance / _GOOD_CLEARANCE_M, 0)
            waiting.append((replace(grasp, cost=grasp.cost + _CRAMPED_COST * cramped), best_gap))
    yield from sorted(waiting, key=lambda entry: entry[0].cost)


def plan_grasp(
    grasps: Sequence[Grasp],
    planner: MotionPlanner,
    max_gap: float,
    extra_cost: Callable[[Grasp], float] = lambda _: 0.0,
) -> GraspPlan | None:
    """Return the best grasp that the arm can get to, or None.

    Args:
        grasps: Proposals, best first.
        planner: Its obstacles include the object itself.
        max_gap: The distance between the open pads, in metres.
        extra_cost: Judges a reachable grasp by what is to follow it. Infinity rules it out.
    """
    failed: list[Floats] = []
    for grasp, gap in _reachable_grasps(grasps, planner, max_gap, extra_cost):
        if not is_like_any(grasp.pose, failed):
            opened, start = replace(planner, gap=gap), backed_off(grasp.pose, STANDOFF_M)
            path = opened.path_to(start)
            if path and opened.straight(start, grasp.pose, path.end_joints).is_reachable:
                return GraspPlan(grasp, gap, path)
            failed.append(grasp.pose)
            if len(failed) == _MAX_PLANS:
                break
    return None


def _reachable_grasps(
    grasps: Sequence[Grasp],
    planner: MotionPlanner,
    max_gap: float,
    extra_cost: Callable[[Grasp], float],
) -> Iterator[tuple[Grasp, float]]:
    """Yield the clear grasps that the whole arm can take, either way round, best first."""
    waiting: list[tuple[Grasp, float]] = []
    for grasp, gap in itertools.islice(clear_grasps(grasps, planner, max_gap), _MAX_CHECKS):
        # No later grasp can beat one that costs less than this one does before its extra costs.
        waiting.sort(key=lambda entry: -entry[0].cost)
        while waiting and waiting[-1][0].cost <= grasp.cost:
            yield waiting.pop()
        opened = replace(planner, gap=gap)
        for pose in (grasp.pose, grasp.pose @ HALF_TURN):
            posture = opened.at(pose)
            if not posture.is_reachable or posture.clearances.min() < -_TABLE_ALLOWANCE_M / 2:
                continue
            start = opened.along(backed_off(pose, STANDOFF_M)[None], posture.end_joints, 8)
            turned = replace(grasp, pose=pose)
            if start.is_reachable and (cost := extra_cost(turned)) < math.inf:
                cost += _TURN_COST * angle_between(pose, planner.pose)
                cost += _STRAIN_COST * max(posture.strains[0], start.strains[0])
                waiting.append((replace(turned, cost=grasp.cost + cost), gap))
    yield from sorted(waiting, key=lambda entry: entry[0].cost)
