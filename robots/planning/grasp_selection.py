"""Choose among proposed grasps by clearance and reach, and plan the way to the best."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.cost_queue import CostQueue
from rpent_nb.robots.planning.grasp_proposals import Grasp
from rpent_nb.robots.planning.motion_planner import (
    SPARSE_ITERATIONS,
    MotionPlanner,
    Path,
    is_like_any,
)
from rpent_nb.robots.planning.poses import HALF_TURN, angle_between, backed_off

STANDOFF_M = 0.06
"""The length of the straight way in to a grasp."""

_WAY_IN_SHARES = (0, 0.15, 0.4, 0.7, 1)  # Where along that way the clearance is measured.
_SPARE_GAPS_M = (0.03, 0.018, 0.01)  # How much wider than the object the fingers may come in.
_GAP_STEP_M = 0.002  # Gaps are rounded to this, so that grasps share collision shapes.
_MIN_CLEARANCE_M = 0.0005  # The clearance that the gripper must keep on the way in.
_GOOD_CLEARANCE_M = 0.007  # The clearance that it should keep.
_CRAMPED_COST = 1.2  # For a grasp with no clearance at all.
_TURN_COST_PER_RAD = 0.12  # For the end effector's rotation from its present pose.
_STRAIN_COST = 1.5  # For a fully strained posture.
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

    @functools.cache
    def opened_to(gap: float) -> MotionPlanner:
        return replace(planner, gap=gap, obstacles=lowered)

    checked: CostQueue[tuple[Grasp, float]] = CostQueue()
    for grasp in grasps:
        yield from checked.pop_up_to(grasp.cost)
        gap, clearance = _clearest_gap(grasp, opened_to, max_gap)
        if clearance > _MIN_CLEARANCE_M:
            cost = grasp.cost + _CRAMPED_COST * max(1 - clearance / _GOOD_CLEARANCE_M, 0)
            checked.add(cost, (replace(grasp, cost=cost), gap))
    yield from checked.ranked()


def _clearest_gap(
    grasp: Grasp, opened_to: Callable[[float], MotionPlanner], max_gap: float
) -> tuple[float, float]:
    """Return the widest gap with good clearance, or else the clearest, and its clearance."""
    way_in = np.array([backed_off(grasp.pose, STANDOFF_M * share) for share in _WAY_IN_SHARES])
    best_gap, best_clearance = 0.0, -math.inf
    for spare in _SPARE_GAPS_M:
        gap = min(round((grasp.width + spare) / _GAP_STEP_M) * _GAP_STEP_M, max_gap)
        opened = opened_to(gap)
        # Most fail at the grasp itself, so that pose is tested alone first.
        if opened.gripper_clearance(way_in[:1])[0] > max(best_clearance, 0):
            clearance = opened.gripper_clearance(way_in).min()
            if clearance > best_clearance:
                best_gap, best_clearance = gap, clearance
        if best_clearance > _GOOD_CLEARANCE_M:
            break
    return best_gap, best_clearance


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
        if is_like_any(grasp.pose, failed):
            continue
        opened = replace(planner, gap=gap)
        start = backed_off(grasp.pose, STANDOFF_M)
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
    checked: CostQueue[tuple[Grasp, float]] = CostQueue()
    for grasp, gap in itertools.islice(clear_grasps(grasps, planner, max_gap), _MAX_CHECKS):
        yield from checked.pop_up_to(grasp.cost)
        opened = replace(planner, gap=gap)
        for pose in (grasp.pose, grasp.pose @ HALF_TURN):
            posture = opened.at(pose)
            if not posture.is_clear_by(-_TABLE_ALLOWANCE_M / 2):
                continue
            standoff = backed_off(pose, STANDOFF_M)
            start = opened.along(standoff[None], posture.end_joints, SPARSE_ITERATIONS)
            if not start.is_reachable:
                continue
            added = extra_cost(replace(grasp, pose=pose))
            if added < math.inf:
                added += _TURN_COST_PER_RAD * angle_between(pose, planner.pose)
                added += _STRAIN_COST * max(posture.strains[0], start.strains[0])
                cost = grasp.cost + added
                checked.add(cost, (Grasp(pose, grasp.width, cost), gap))
    yield from checked.ranked()
