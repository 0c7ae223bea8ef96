"""Plan a change of grasp, for a place that the object fits but the hand can't reach as it is."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.grasp_proposals import Grasp, all_around, grasps_of
from rpent_nb.robots.planning.grasp_selection import HALF_TURN, STANDOFF_M, clear_grasps
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.placement import Placement, placements, plan_placement
from rpent_nb.robots.planning.poses import UP, backed_off, pose_of, rotation_about
from rpent_nb.robots.planning.receptacles import Receptacle, find_receptacle
from rpent_nb.robots.planning.resting_poses import RestingPose, resting_poses

_MAX_POSES = 160  # The most resting poses against which a grasp is judged.
_MAX_CHECKS = 8  # The most of those at which the whole arm is checked.
_MAX_TRIED = 500  # The most grasps that are judged.
_MAX_GRASPS = 12  # The most new grasps for which a stopover is searched.
_EASY_REACH_M = 0.55  # From the base: where an arm can take an object from the most sides.
_SPOT_RANGE_M = 0.3  # How far from there a stopover may be, along x and y.
_SPOT_STEP_M = 0.05
_SPOT_ROOM_M = 0.03  # The free space around the object there.
_MAX_SPOTS = 12
_YAWS = np.linspace(-math.pi, math.pi, 12, endpoint=False)
_CLEARANCE_M = 0.004


class Stopover(NamedTuple):
    """How to stand the object on the table, for a new grasp.

    Attributes:
        placement: Where it is let go.
        path: The way there.
        table: The receptacle that it stands on.
        rotations: The gripper's orientations in the grasps that suit its destination.
    """

    placement: Placement
    path: Path
    table: Receptacle
    rotations: list[Floats]


class RegraspPlanner:
    """Finds a grasp that suits a receptacle, and a place on the table at which to change to it.

    Args:
        planner: The arm among the scene's obstacles.
        receptacle: Where the object is to go.
        max_gap: The distance between the open pads, in metres.
    """

    def __init__(self, planner: MotionPlanner, receptacle: Receptacle, max_gap: float) -> None:
        self._planner = planner
        self._receptacle = receptacle
        self._max_gap = max_gap
        self._fits: dict[Solid, tuple[Floats, list[RestingPose]]] = {}

    def stopover(
        self, held: HeldObject, poses: Sequence[RestingPose], scene: SceneMap
    ) -> Stopover | None:
        """Return how to stand the object where a suitable grasp of it is in reach, or None."""
        grasps = list(itertools.islice(self._suitable_grasps(held, poses), _MAX_GRASPS))
        if not grasps:
            return None
        for spot in self._free_spots(held, scene):
            standing = []
            for yaw in _YAWS:
                pose = pose_of(spot, rotation_about(yaw * UP))
                usable = [self._can_take(pose @ grasp.pose, gap) for grasp, gap in grasps]
                if any(usable):
                    standing.append(
                        RestingPose(pose, 0.0, 0.1 * usable.index(True) + 1 - np.mean(usable))
                    )
            if standing:
                table = find_receptacle(scene, spot, UP)
                standing.sort(key=lambda resting: resting.cost)
                if plan := plan_placement(standing, table, held, self._planner):
                    pose = plan[0].release @ held.pose
                    rotations = [(pose @ grasp.pose)[:3, :3] for grasp, _ in grasps]
                    return Stopover(*plan, table, list(np.unique(rotations, axis=0)))
        return None

    def grasp_cost(self, grasp: Grasp, solid: Solid) -> float:
        """Return the cost of the best placement after a grasp, or infinity if there is none."""
        if solid not in self._fits:
            points = solid.shell()
            side = np.append(
                np.linalg.svd(points[:, :2] - points[:, :2].mean(axis=0), full_matrices=False)[2][
                    0
                ],
                0,
            )
            self._fits[solid] = points, _spread(resting_poses(points, self._receptacle, side))
        points, poses = self._fits[solid]
        held = HeldObject(points, np.linalg.inv(grasp.pose) @ pose_of(solid.base))
        return self._placement_cost(held, poses, grasp.width)

    def _placement_cost(self, held: HeldObject, poses: Sequence[RestingPose], gap: float) -> float:
        planner = replace(self._planner, gap=gap, held=held.hull)
        first = next(placements(poses, self._receptacle, held, planner, _MAX_CHECKS), None)
        return math.inf if first is None else first.cost

    def _suitable_grasps(
        self, held: HeldObject, poses: Sequence[RestingPose]
    ) -> Iterator[tuple[Grasp, float]]:
        """Yield grasps, in the object's frame, with which it can be placed, each with its gap."""
        alone = replace(self._planner, obstacles=Obstacles.of(held.points, 0.0), held=None)
        solid = Solid(held.points, np.zeros(3), 0.0)
        proposals = grasps_of(solid, all_around(), alone.model, self._max_gap)
        poses, tried = _spread(poses), set()
        for grasp, gap in clear_grasps(proposals, alone, self._max_gap):
            key = (grasp.pose[:3, :3].tobytes(), *np.round(grasp.pose[:3, 3] / 0.03))
            if key not in tried and len(tried) < _MAX_TRIED:
                tried.add(key)
                for pose in (grasp.pose, grasp.pose @ HALF_TURN):
                    regrasped = HeldObject(held.points, np.linalg.inv(pose))
                    if self._placement_cost(regrasped, poses, grasp.width) < math.inf:
                        yield replace(grasp, pose=pose), gap

    def _free_spots(self, held: HeldObject, scene: SceneMap) -> Floats:
        """Return places on the table with room for the object, those in easiest reach first."""
        along = np.arange(-_SPOT_RANGE_M, _SPOT_RANGE_M + 1e-6, _SPOT_STEP_M)
        offsets = np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)
        offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]
        spec = self._planner.spec
        ahead = np.array([math.cos(spec.base_yaw), math.sin(spec.base_yaw)])
        xy = spec.base_position[:2] + _EASY_REACH_M * ahead + offsets
        spots = np.column_stack([xy, np.full(len(xy), scene.surface_z)])
        room = np.linalg.norm(held.points[:, :2], axis=1).max() + _SPOT_ROOM_M
        is_free = np.isinf(cKDTree(scene.points[:, :2]).query(xy, distance_upper_bound=room)[0])
        is_table = scene.seen_empty(spots + 0.015 * UP) & ~scene.seen_empty(spots - 0.015 * UP)
        return np.asarray(spots[is_free & is_table][:_MAX_SPOTS])

    def _can_take(self, pose: Floats, gap: float) -> bool:
        planner = replace(self._planner, gap=gap, held=None)
        postures = (planner.at(hand) for hand in (pose, backed_off(pose, 2 * STANDOFF_M)))
        return all(at.is_reachable and at.clearances.min() > _CLEARANCE_M for at in postures)


def _spread(poses: Sequence[RestingPose]) -> list[RestingPose]:
    """Return at most `_MAX_POSES` of some poses, evenly chosen, in their order."""
    return list(poses[:: len(poses) // _MAX_POSES + 1])
