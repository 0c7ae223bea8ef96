"""`MotionPlanner`: finds end-effector paths that keep the whole arm clear and within its limits."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.interface import ArmSpec
from rpent_nb.robots.arm.model import ArmModel, Chain, Hull
from rpent_nb.robots.planning.collision import HullSet, Obstacles, clearances, least_clearances
from rpent_nb.robots.planning.kinematics import forward, track
from rpent_nb.robots.planning.poses import (
    angle_between,
    angles_between,
    in_frame,
    rotation_about,
    swing,
    transformed,
)
from rpent_nb.robots.planning.routes import STRAIGHT, Route, random_routes, standard_routes

METRES_PER_RADIAN = 0.1
"""The weight of rotation in a path's length. The arm takes about as long over either."""

SPARSE_ITERATIONS = 8
"""The `iterations` for `MotionPlanner.along` when its poses are several centimetres apart."""

# Reach.
_SPACING_M = 0.012  # Between the poses of a path.
_MIN_LEG_M = 1e-6  # Added to each leg of a route, so that every leg has a length.
_PATH_ITERATIONS = 4  # Of the inverse kinematics, for each pose of a path.
_POSE_ITERATIONS = 40  # For a single pose, which may be far from the present one.
_REACHED_M = 0.003  # A goal is within reach if the inverse kinematics come this close.
_ON_PATH_M = 0.008  # How far the arm may fall short of a pose on the way.
_AT_LIMIT_RAD = 0.13  # The controller stalls when a joint is this close to its limit.
_LIMIT_SLACK_RAD = 0.02  # A joint that starts as close as that may go this much closer.
_RETURN_POSES = 8  # An arm that starts past its limits has this many poses to return.

# Clearance.
_GRIPPER_FAR_M = 0.016  # By default, the gripper's clearance is measured up to this.
_MARGIN_M = 0.022  # The clearance that a path should keep, since the arm cuts corners.
_MIN_CLEARANCE_M = 0.003  # The clearance that it must keep.
_MARGIN_GROWTH = 0.3  # Away from a path's ends, the margin grows by this much for each metre.
_END_SLACK_M = 0.012  # Near an end, the clearance may fall this far below that growing margin.
_CRAMPED_COST = 4.0  # What a pose with too little margin adds to a path's length, for each metre.

# Strain.
_STRAIN_COST_M = 0.03  # What a fully strained pose adds to a path's length.
_RETRY_STRAIN = 0.5  # A pose with this much strain is solved again, from the home posture.
_STRAIN_PER_M = 1e3  # Between those two solutions, full strain counts as a millimetre's shortfall.
_EASY_RAD = 0.6  # A joint that is this far from its limits is under no strain.
_LAST_JOINT_SHARE = 0.45  # The last joint keeps a wider margin, because most rotation falls to it.
_WRIST_JOINTS = 3  # The number of joints, at the chain's end, that make up a wrist.

# Poses that are closer than both of these are expected to fail alike.
_ALIKE_M = 0.02
_ALIKE_RAD = 0.3


class Path(NamedTuple):
    """End-effector poses about a centimetre apart, and what the arm does along them.

    Attributes:
        poses: Shape (m, 4, 4).
        clearances: Each hull's distance to the nearest obstacle at each pose. Shape (m, hulls).
        shortfalls: How far the arm's limits keep it from each pose, in metres. Shape (m,).
        strains: How near the arm is to a joint's limit or a singularity at each pose, from 0 to 1.
            The controller tracks poorly there.
        end_joints: The joint positions at the last pose.
    """

    poses: Floats
    clearances: Floats
    shortfalls: Floats
    strains: Floats
    end_joints: Floats

    @property
    def is_reachable(self) -> bool:
        """Whether the arm can follow it to its end."""
        return bool(self.shortfalls.max() < _ON_PATH_M and self.shortfalls[-1] < _REACHED_M)

    def is_clear_by(self, margin: float) -> bool:
        """Return whether the arm can follow it with at least `margin` metres of clearance."""
        return self.is_reachable and not self.clearances.min() < margin

    def distances(self) -> Floats:
        """Return the length of the path up to each pose, with rotation counted. Shape (m,)."""
        moves = np.linalg.norm(np.diff(self.poses[:, :3, 3], axis=0), axis=1)
        rotations = METRES_PER_RADIAN * angles_between(self.poses[1:], self.poses[:-1])
        return np.concatenate([[0], np.cumsum(np.maximum(moves, rotations))])


@dataclass(frozen=True, eq=False)
class MotionPlanner:
    """Checks poses and plans paths for one arm among fixed obstacles.

    Attributes:
        model: The arm's kinematics and shapes.
        spec: Its base and workspace.
        pose: The end effector's present pose. Shape (4, 4).
        joints: The present joint positions. It is empty if the model has no chain.
        gap: The distance between the pads, in metres.
        obstacles: What to keep clear of.
        held: The shape of what the fingers hold, if anything.
    """

    model: ArmModel
    spec: ArmSpec
    pose: Floats
    joints: Floats
    gap: float
    obstacles: Obstacles
    held: Hull | None = None

    @property
    def hulls(self) -> tuple[Hull, ...]:
        """The shapes that move, in the order of a path's clearances."""
        if self.held is None:
            return tuple(self.model.hulls)
        return (*self.model.hulls, self.held)

    def gripper_clearance(self, poses: Floats, far: float = _GRIPPER_FAR_M) -> Floats:
        """Return the clearance of the gripper and what it holds at each pose, without the arm.

        It is measured up to `far` metres, and any negative value stands for an overlap.
        """
        return np.asarray(least_clearances(self._gripper_hulls, poses, self.obstacles, far))

    def at(self, pose: Floats) -> Path:
        """Return the arm's posture at one pose, as a path of that pose alone."""
        found = self.along(pose[None], self.joints, _POSE_ITERATIONS, _REACHED_M)
        if (found.is_reachable and found.strains[0] < _RETRY_STRAIN) or self.model.chain is None:
            return found
        from_home = self.along(pose[None], self.model.chain.home, _POSE_ITERATIONS, _REACHED_M)
        return min(found, from_home, key=_posture_cost)

    def along(
        self,
        poses: Floats,
        joints: Floats,
        iterations: int = _PATH_ITERATIONS,
        give_up: float = math.inf,
    ) -> Path:
        """Follow poses from some joint positions, and measure clearance and reach at each.

        Args:
            poses: Shape (m, 4, 4).
            joints: Where the arm begins.
            iterations: Of the inverse kinematics, for each pose.
            give_up: If the arm falls this many metres short of a pose, no clearance is measured.
        """
        if self.model.chain is None:
            low, high = np.transpose(self.spec.target_bounds())
            positions = poses[:, :3, 3]
            shortfalls = np.linalg.norm(positions - positions.clip(low, high), axis=1)
            frames, strains = poses[:, None], np.zeros(len(poses))
        else:
            postures, frames, shortfalls = track(self.model.chain, joints, poses, iterations)
            shortfalls += _ON_PATH_M * self._is_at_limit(postures, joints)
            joints, strains = postures[-1], _strains(self.model.chain, postures, frames)
        if shortfalls.max() > give_up:
            return Path(poses, np.zeros((len(poses), len(self.hulls))), shortfalls, strains, joints)
        return Path(
            poses, clearances(self._all_hulls, frames, self.obstacles), shortfalls, strains, joints
        )

    def straight(self, start: Floats, end: Floats, joints: Floats | None = None) -> Path:
        """Return the straight path between two poses, by default from the present posture."""
        poses = _interpolate(start, end, STRAIGHT)
        return self.along(poses, self.joints if joints is None else joints)

    def through(self, poses: Sequence[Floats], joints: Floats) -> Path:
        """Return the path along straight lines through several poses, from some joint positions."""
        legs = [_interpolate(start, end, STRAIGHT) for start, end in itertools.pairwise(poses)]
        return self.along(np.concatenate(legs), joints, give_up=_ON_PATH_M)

    def path_to(self, goal: Floats) -> Path | None:
        """Return a short path to a pose that touches nothing, or None if none was found."""
        routes = list(standard_routes(self.pose, goal, self.spec))
        return (
            self._best_path(goal, routes)
            or self._best_path(goal, routes, long_way=True)
            or self._best_path(goal, random_routes(self.pose, goal))
        )

    def deepest_overlap(self, posture: Path) -> tuple[str, Floats | None]:
        """Name the part with the least clearance in a result of `at`, and give its nearest point.

        The point is None if the table or floor is nearer.
        """
        index = int(posture.clearances[0].argmin())
        hull, frame = self.hulls[index], posture.poses[0]
        if self.model.chain is not None:
            frame = forward(self.model.chain, posture.end_joints)[hull.link]
        shift = np.array([0, hull.finger * self.gap / 2, 0])
        distances = hull.distances(in_frame(frame, self.obstacles.points) - shift)
        to_surface = transformed(frame, hull.corners + shift)[:, 2].min() - self.obstacles.surface_z
        if distances.min(initial=np.inf) > to_surface:
            return hull.name, None
        return hull.name, self.obstacles.points[distances.argmin()]

    def _best_path(
        self, goal: Floats, routes: Iterable[Route], *, long_way: bool = False
    ) -> Path | None:
        """Return the cheapest path along one of some routes, or None if all are blocked."""
        best, best_cost = None, math.inf
        # The arm may be past the limits that plans keep to. It is given a few poses to return.
        overreach = 2 * self.along(self.pose[None], self.joints).shortfalls[0]
        for route in routes:
            points = [self.pose[:3, 3], *route.corners, goal[:3, 3]]
            length = sum(math.dist(start, end) for start, end in itertools.pairwise(points))
            if length > best_cost:
                continue
            poses = _interpolate(self.pose, goal, route, long_way=long_way)
            path = self.along(poses, self.joints, give_up=_ON_PATH_M + overreach)
            is_returning = np.arange(len(poses)) < min(_RETURN_POSES, len(poses) - 1)
            path = path._replace(shortfalls=path.shortfalls - overreach * is_returning)
            cost = _path_cost(path)
            if cost < best_cost:
                best, best_cost = path, cost
        return best

    def _is_at_limit(self, postures: Floats, start: Floats) -> NDArray[np.bool_]:
        """Return which postures need a joint at its limit, where the controller would stall."""
        assert self.model.chain is not None
        chain = self.model.chain
        margins = _limit_margins(chain, postures)
        if self.model.elbow is not None:  # Its limit already keeps a margin.
            margins[:, self.model.elbow] = np.inf
        needed = np.minimum(_AT_LIMIT_RAD, _limit_margins(chain, start) - _LIMIT_SLACK_RAD)
        return np.asarray((margins < np.where(chain.slides, 0, needed)).any(axis=1))

    @functools.cached_property
    def _all_hulls(self) -> HullSet:
        return HullSet.of(self.hulls, self.gap)

    @functools.cached_property
    def _gripper_hulls(self) -> HullSet:
        return HullSet.of([hull for hull in self.hulls if hull.link == -1], self.gap)


def is_like_any(pose: Floats, others: Sequence[Floats]) -> bool:
    """Return whether a pose is so near to one of some others that it would fail as they did."""
    return any(
        math.dist(pose[:3, 3], other[:3, 3]) < _ALIKE_M and angle_between(pose, other) < _ALIKE_RAD
        for other in others
    )


def _limit_margins(chain: Chain, joints: Floats) -> Floats:
    """Return how far each joint position, shape (..., n), is from its nearer limit."""
    return abs(joints[..., None] - chain.limits).min(axis=-1)


def _strains(chain: Chain, postures: Floats, frames: Floats) -> Floats:
    """Return how near each posture is to a joint's limit or a wrist singularity, from 0 to 1."""
    margins = _limit_margins(chain, postures)
    margins[:, -1] *= _LAST_JOINT_SHARE
    margins = margins[:, ~chain.slides]
    if len(chain.axes) > _WRIST_JOINTS and not chain.slides[-_WRIST_JOINTS:].any():
        # A wrist is singular where its first and last axes line up.
        first = frames[:, -_WRIST_JOINTS - 1, :3, :3] @ chain.axes[-_WRIST_JOINTS]
        last = frames[:, -2, :3, :3] @ chain.axes[-1]  # The last frame is the end effector's.
        bend = np.arccos(abs((first * last).sum(axis=1)).clip(max=1))
        margins = np.column_stack([margins, bend])
    return np.asarray((1 - margins.min(axis=1, initial=_EASY_RAD) / _EASY_RAD) ** 2)


def _posture_cost(posture: Path) -> float:
    """Rank the solutions for one pose by their shortfall, and those in reach by their strain."""
    return max(posture.shortfalls[0], _REACHED_M) + posture.strains[0] / _STRAIN_PER_M


def _path_cost(path: Path) -> float:
    """Return a path's length plus costs for closeness and strain, or infinity if blocked."""
    if not path.is_reachable:
        return math.inf
    from_start = path.distances()[:, None]
    # An end may be close to something, or touch it. From there, the clearance must only not shrink.
    ramp = np.minimum(
        path.clearances[0] + _MARGIN_GROWTH * from_start,
        path.clearances[-1] + _MARGIN_GROWTH * (from_start[-1] - from_start),
    )
    if (path.clearances < np.minimum(ramp - _END_SLACK_M, _MIN_CLEARANCE_M)).any():
        return math.inf
    cramped = (np.minimum(ramp, _MARGIN_M) - path.clearances).clip(0).max(axis=1)
    return float(
        from_start[-1, 0] + _CRAMPED_COST * cramped.sum() + _STRAIN_COST_M * path.strains.sum()
    )


def _interpolate(start: Floats, end: Floats, route: Route, *, long_way: bool = False) -> Floats:
    """Return closely spaced poses along straight lines, shape (m, 4, 4).

    Args:
        start: The first pose.
        end: The last pose.
        route: The way between them.
        long_way: Whether to turn about the fingers the other way, around the wrist's limit.
    """
    corners, first, last = route
    points = np.array([start[:3, 3], *corners, end[:3, 3]])
    tilt = swing(start[:3, 2], end[:3, 2])
    relative = (rotation_about(tilt) @ start[:3, :3]).T @ end[:3, :3]
    twist = math.atan2(relative[1, 0], relative[0, 0])
    if long_way:
        twist -= math.copysign(math.tau, twist)
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1) + _MIN_LEG_M
    # The legs on which it rotates count as longer, if the rotation needs more poses than they do.
    turning = METRES_PER_RADIAN * max(angle_between(start, end), abs(twist))
    lengths[first:last] *= max(turning / lengths[first:last].sum(), 1)
    marks = np.concatenate([[0], np.cumsum(lengths)])
    along = np.linspace(0, marks[-1], math.ceil(marks[-1] / _SPACING_M) + 1)
    turned = np.interp(along, marks[[first, last]], [0, 1])[:, None]
    poses = np.tile(np.eye(4), (len(along), 1, 1))
    poses[:, :3, 3] = np.column_stack([np.interp(along, marks, axis) for axis in points.T])
    poses[:, :3, :3] = (
        Rotation.from_rotvec(turned * tilt).as_matrix()
        @ start[:3, :3]
        @ Rotation.from_rotvec(turned * [0, 0, twist]).as_matrix()
    )
    return poses
