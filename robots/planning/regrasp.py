"""Plan a change of grasp, for a place that the object fits but the present grasp can't reach."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import SceneMap, thinned
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.collision import Obstacles
from rpent_nb.robots.planning.grasp_proposals import Grasp, all_around, grasps_of
from rpent_nb.robots.planning.grasp_selection import STANDOFF_M, clear_grasps
from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.motion_planner import MotionPlanner, Path
from rpent_nb.robots.planning.placement import Placement, placements, plan_placement
from rpent_nb.robots.planning.poses import (
    HALF_TURN,
    UP,
    backed_off,
    pose_of,
    principal_axes,
    rotation_about,
    transformed,
)
from rpent_nb.robots.planning.receptacles import Receptacle, find_receptacle
from rpent_nb.robots.planning.resting_poses import RestingPose, resting_poses

# Judging a grasp.
_MAX_POSES = 150  # The most resting poses against which a grasp is judged.
_MAX_CHECKS = 8  # The most of those at which the whole arm is checked.
_MAX_TRIED = 200  # The most grasps that are judged.
_MAX_SUITABLE = 24  # Judging ends once this many suit the receptacle.
_MAX_GRASPS = 8  # The best of those, for which a stopover is searched.
_NEARBY_M = 0.35  # Obstacles further from the receptacle are ignored when a grasp is judged.
_SAME_TRY_M = 0.025  # Of similar grasps in a cube of this side, only the first is judged.
_SAME_COST_M = 0.015  # Similar grasps in a cube of this side share a cached cost.
_AXIS_STEPS = 2.5  # Grasps are similar if their axes round alike, at this many steps to a unit.

# Finding a stopover.
_EASY_REACH_M = 0.55  # From the base: where an arm can take an object from the most sides.
_SPOT_RANGE_M = 0.3  # How far from there a stopover may be, along x and y.
_SPOT_STEP_M = 0.05  # Between the spots that are tried.
_MIN_REACH_M = 0.42  # A spot is at least this far from the base.
_SPOT_ROOM_M = 0.055  # The free space around the object there.
_SCENE_SPACING_M = 0.01  # To measure that space, the scene is downsampled to this.
_OUTLINE_SPACING_M = 0.02  # The object is downsampled to this.
_MAX_SPOTS = 6  # The most free spots that are tried.
_YAWS_RAD = np.linspace(-math.pi, math.pi, 12, endpoint=False)  # Tried at each spot.
_YAW_ERRORS_RAD = (0.0, 0.13, -0.13)  # The object may not stand quite as it was planned to.
_CLEARANCE_M = 0.002  # The clearance that the arm must keep as it takes the object again.
_STRAIN_COST = 3.0  # For a fully strained posture there.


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
        points = planner.obstacles.points
        nearby = points[np.linalg.norm(points - receptacle.map.frame[:3, 3], axis=1) < _NEARBY_M]
        self._at_receptacle = replace(
            planner, obstacles=Obstacles.of(nearby, planner.obstacles.surface_z)
        )
        self._receptacle = receptacle
        self._max_gap = max_gap
        self._fits: dict[Solid, tuple[Floats, list[RestingPose]]] = {}
        self._costs: dict[tuple[float, ...], float] = {}

    def stopover(
        self, held: HeldObject, poses: Sequence[RestingPose], scene: SceneMap
    ) -> Stopover | None:
        """Return how to stand the object where a suitable grasp of it is in reach, or None."""
        suitable = itertools.islice(self._suitable_grasps(held, poses), _MAX_SUITABLE)
        grasps = sorted(suitable, key=lambda entry: entry[0].cost)[:_MAX_GRASPS]
        if not grasps:
            return None
        for spot, free_poses in itertools.islice(self._free_spots(held, scene), _MAX_SPOTS):
            standing = self._graspable_poses(free_poses, grasps)
            if not standing:
                continue
            table = find_receptacle(scene, spot, UP)
            plan = plan_placement(standing, table, held, self._planner)
            if plan is None:
                continue
            placement, path = plan
            pose = placement.release @ held.pose
            rotations = [
                rotation_about(error * UP) @ (pose @ grasp.pose)[:3, :3]
                for grasp, _ in grasps
                for error in _YAW_ERRORS_RAD
            ]
            return Stopover(placement, path, table, list(np.unique(rotations, axis=0)))
        return None

    def grasp_cost(self, grasp: Grasp, solid: Solid) -> float:
        """Return the cost of the best placement after a grasp, or infinity if there is none."""
        if solid not in self._fits:
            points = solid.shell()
            long_side = np.append(principal_axes(points[:, :2])[0], 0)
            self._fits[solid] = points, _spread(resting_poses(points, self._receptacle, long_side))
            self._costs.clear()
        points, poses = self._fits[solid]
        key = _likeness(grasp, _SAME_COST_M)
        if key not in self._costs:
            held = HeldObject(points, np.linalg.inv(grasp.pose) @ pose_of(solid.base))
            self._costs[key] = self._placement_cost(held, poses, grasp.width)
        return self._costs[key]

    def _graspable_poses(
        self, poses: Sequence[Floats], grasps: Sequence[tuple[Grasp, float]]
    ) -> list[RestingPose]:
        """Return the object's poses in which one of some grasps is in reach, best first."""
        graspable = []
        for pose in poses:
            costs = [
                grasp.cost + self._taking_cost(pose @ grasp.pose, gap) for grasp, gap in grasps
            ]
            if min(costs) < math.inf:
                share_in_reach = np.isfinite(costs).mean()
                graspable.append(RestingPose(pose, 0.0, min(costs) - share_in_reach))
        return sorted(graspable, key=lambda resting: resting.cost)

    def _placement_cost(self, held: HeldObject, poses: Sequence[RestingPose], gap: float) -> float:
        """Return the cost of the best placement with a grasp, or infinity if there is none."""
        planner = replace(self._at_receptacle, gap=gap, held=held.hull)
        first = next(placements(poses, self._receptacle, held, planner, _MAX_CHECKS), None)
        return math.inf if first is None else first.cost

    def _suitable_grasps(
        self, held: HeldObject, poses: Sequence[RestingPose]
    ) -> Iterator[tuple[Grasp, float]]:
        """Yield grasps, in the object's frame, with which it can be placed, each with its gap."""
        alone = replace(self._planner, obstacles=Obstacles.of(held.points, 0.0), held=None)
        solid = Solid(held.points, np.zeros(3), held.points)
        proposals = grasps_of(solid, all_around(), alone.model, self._max_gap)
        poses, tried = _spread(poses), set()
        for grasp, gap in clear_grasps(proposals, alone, self._max_gap):
            key = _likeness(grasp, _SAME_TRY_M)
            if key in tried:
                continue
            tried.add(key)
            for pose in (grasp.pose, grasp.pose @ HALF_TURN):
                regrasped = HeldObject(held.points, np.asarray(np.linalg.inv(pose), np.float64))
                cost = self._placement_cost(regrasped, poses, grasp.width)
                if cost < math.inf:
                    yield Grasp(pose, grasp.width, grasp.cost + cost), gap
            if len(tried) == _MAX_TRIED:
                return

    def _free_spots(
        self, held: HeldObject, scene: SceneMap
    ) -> Iterator[tuple[Floats, list[Floats]]]:
        """Yield places on the table, the easiest to reach first, with the poses that have room."""
        others = cKDTree(thinned(scene.points * [1, 1, 0], _SCENE_SPACING_M))
        outline = thinned(held.points * [1, 1, 0], _OUTLINE_SPACING_M)
        for spot in self._table_spots(scene):
            free = []
            for yaw in _YAWS_RAD:
                pose = pose_of(spot, rotation_about(yaw * UP))
                footprint = transformed(pose, outline) * [1, 1, 0]
                gaps = others.query(footprint, distance_upper_bound=_SPOT_ROOM_M)[0]
                if np.isinf(gaps).all():
                    free.append(pose)
            if free:
                yield spot, free

    def _table_spots(self, scene: SceneMap) -> Floats:
        """Return a grid of places on the table, shape (n, 3), the easiest to reach first."""
        along = np.arange(-_SPOT_RANGE_M, _SPOT_RANGE_M + 1e-6, _SPOT_STEP_M)
        offsets = np.stack(np.meshgrid(along, along, [0]), axis=-1).reshape(-1, 3)
        offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]
        spec = self._planner.spec
        ahead = rotation_about(spec.base_yaw * UP)[:, 0]
        spots = spec.base_position + offsets + _EASY_REACH_M * ahead
        spots[:, 2] = scene.surface_z
        is_table = scene.seen_on_table(spots[:, :2])
        is_table &= np.linalg.norm((spots - spec.base_position)[:, :2], axis=1) > _MIN_REACH_M
        return spots[is_table]

    def _taking_cost(self, pose: Floats, gap: float) -> float:
        """Return the cost of the arm's strain at a grasp, or infinity if it can't be taken."""
        planner = replace(self._planner, gap=gap, held=None)
        strain = 0.0
        for waypoint in (pose, backed_off(pose, 2 * STANDOFF_M)):
            posture = planner.at(waypoint)
            if not posture.is_clear_by(_CLEARANCE_M):
                return math.inf
            strain = max(strain, posture.strains[0])
        return _STRAIN_COST * strain


def _likeness(grasp: Grasp, size: float) -> tuple[float, ...]:
    """Return a key that grasps share if they are turned alike, and within about `size` metres."""
    return *np.round(grasp.pose[:3, 1:3] * _AXIS_STEPS).ravel(), *np.round(grasp.pose[:3, 3] / size)


def _spread(poses: Sequence[RestingPose]) -> list[RestingPose]:
    """Return at most `_MAX_POSES` of some poses, evenly chosen, in their order."""
    return list(poses[:: len(poses) // _MAX_POSES + 1])
