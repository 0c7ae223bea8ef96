"""`MotionPlanner`: finds end-effector paths that keep the whole arm clear and within its limits."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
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
    UP,
    angle_between,
    in_frame,
    level,
    rotation_about,
    swing,
    transformed,
)

METRES_PER_RADIAN = 0.1
"""The weight of rotation in a path's length. The arm takes about as long over either."""

_SPACING_M = 0.012  # Between the poses of a path.
_REACHED_M = 0.003  # A goal is within reach if the inverse kinematics come this close.
_ON_PATH_M = 0.008  # How far the arm may fall short of a pose on the way.
_MARGIN_M = 0.022  # The clearance that a path should keep, since the arm cuts corners.
_MIN_CLEARANCE_M = 0.003  # The clearance that it must keep.
_MARGIN_GROWTH = 0.3  # Away from a path's ends, the margin grows by this much for each metre.
_CRAMPED_COST = 4.0  # What a pose with too little margin adds to a path's length, for each metre.
_STRAIN_COST = 0.03  # What a fully strained pose adds to a path's length.
_LAST_JOINT_SHARE = 0.45  # The last joint keeps a wider margin, because most turns fall to it.
_EASY_RAD = 0.6  # A joint that is this far from its limits is under no strain.
_WRIST_JOINTS = 3
_ALIKE_M = 0.02
_ALIKE_RAD = 0.3
_AT_LIMIT_RAD = 0.13
_RETURN_POSES = 8
_DETOURS = 40
_DETOUR_M = 0.22  # The furthest that a random corner is from its end of the route, on each axis.
_RISES_M = (0.0, 0.04, 0.09, 0.16, 0.26)
_RETREATS_M = (0.0, 0.07, 0.16)
_DETOUR_RADIUS_M = 0.42  # A detour passes this far from the base, where the arm turns freely.
_DETOUR_HEIGHT_M = 0.36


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

    def distances(self) -> Floats:
        """Return the length of the path up to each pose, with rotation counted. Shape (m,)."""
        moves = np.linalg.norm(np.diff(self.poses[:, :3, 3], axis=0), axis=1)
        cosines = ((self.poses[1:, :3, :3] * self.poses[:-1, :3, :3]).sum(axis=(1, 2)) - 1) / 2
        turns = METRES_PER_RADIAN * np.arccos(cosines.clip(-1, 1))
        return np.concatenate([[0], np.cumsum(np.maximum(moves, turns))])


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
        return (*self.model.hulls, *([self.held] if self.held else []))

    def gripper_clearance(self, poses: Floats, far: float = 0.016) -> Floats:
        """Return the clearance of the gripper and what it holds at each pose, without the arm.

        It is measured up to `far` metres, and any negative value stands for an overlap.
        """
        return np.asarray(least_clearances(self._gripper, poses, self.obstacles, far))

    def at(self, pose: Floats) -> Path:
        """Return the arm's posture at one pose, as a path of that pose alone."""
        found = self.along(pose[None], self.joints, 40, _REACHED_M)
        if (found.is_reachable and found.strains[0] < 0.5) or self.model.chain is None:
            return found
        again = self.along(pose[None], self.model.chain.home, 40, _REACHED_M)
        return min(
            found, again, key=lambda at: max(at.shortfalls[0], _REACHED_M) + at.strains[0] / 1e3
        )

    def along(
        self, poses: Floats, joints: Floats, iterations: int = 4, give_up: float = math.inf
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
            poses, clearances(self._all, frames, self.obstacles), shortfalls, strains, joints
        )

    def straight(self, start: Floats, end: Floats, joints: Floats | None = None) -> Path:
        """Return the straight path between two poses, by default from the present posture."""
        poses = interpolate(start, end, [], 0, 1)
        return self.along(poses, self.joints if joints is None else joints)

    def through(self, poses: Sequence[Floats], joints: Floats) -> Path:
        """Return the path along straight lines through several poses, from some joint positions."""
        legs = [interpolate(start, end, [], 0, 1) for start, end in itertools.pairwise(poses)]
        return self.along(np.concatenate(legs), joints, give_up=_ON_PATH_M)

    def path_to(self, goal: Floats) -> Path | None:
        """Return a short path to a pose that touches nothing, or None if none was found."""
        best, best_cost = None, math.inf
        # The arm may be past the limits that plans keep to. It is given a few poses to return.
        overreach = 2 * self.along(self.pose[None], self.joints).shortfalls[0]
        for routes, long_way in (
            (self._routes, False),
            (self._routes, True),
            (self._detours, False),
        ):
            for corners, first, last in routes(goal):
                ends = [self.pose[:3, 3], *corners, goal[:3, 3]]
                if sum(itertools.starmap(math.dist, itertools.pairwise(ends))) > best_cost:
                    continue
                poses = interpolate(self.pose, goal, corners, first, last, long_way=long_way)
                path = self.along(poses, self.joints, give_up=_ON_PATH_M + overreach)
                excused = overreach * (np.arange(len(poses)) < min(_RETURN_POSES, len(poses) - 1))
                path = path._replace(shortfalls=path.shortfalls - excused)
                if (cost := _cost(path)) < best_cost:
                    best, best_cost = path, cost
            if best is not None:
                break
        return best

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

    def _is_at_limit(self, postures: Floats, start: Floats) -> NDArray[np.bool_]:
        """Return which postures need a joint at its limit, where the controller would stall."""
        assert self.model.chain is not None
        limits = self.model.chain.limits
        margins, at_start = (abs(at[..., None] - limits).min(axis=-1) for at in (postures, start))
        if self.model.elbow is not None:  # Its limit already keeps a margin.
            margins[:, self.model.elbow] = np.inf
        needed = np.where(self.model.chain.slides, 0, np.minimum(_AT_LIMIT_RAD, at_start - 0.02))
        return np.asarray((margins < needed).any(axis=1))

    def _routes(self, goal: Floats) -> Iterator[tuple[list[Floats], int, int]]:
        """Yield the corners of routes, and the two points of each between which the hand turns."""
        start, end = self.pose[:3, 3], goal[:3, 3]
        yield [], 0, 1
        points_down = self.pose[2, 2] < -0.9
        for retreat in _RETREATS_M[:1] if points_down else _RETREATS_M:
            back = start - retreat * self.pose[:3, 2]
            for rise in _RISES_M:
                height = max(back[2], end[2]) + rise
                over_start, over_end = (at + (height - at[2]) * UP for at in (back, end))
                yield [back, over_start, over_end], 2, 3
                yield [back, over_end], 1, 2
                if rise in _RISES_M[1:3]:  # At the limit of reach, the arm can't come from above.
                    inward = level(self.spec.base_position - end)
                    yield [back, over_start, over_end + 1.5 * rise * inward], 2, 3
            outward = level((start + end) / 2 - self.spec.base_position)
            detour = self.spec.base_position + _DETOUR_RADIUS_M * outward
            detour[2] = self.spec.surface_z + _DETOUR_HEIGHT_M
            before_end = end - 0.08 * goal[:3, 2]
            yield [back, back + 0.08 * UP, detour, before_end + 0.08 * UP], 2, 4
            yield [back, detour, before_end], 1, 3

    def _detours(self, goal: Floats) -> Iterator[tuple[list[Floats], int, int]]:
        """Yield routes as `_routes` does, through random corners. They are the same on every call."""
        random = np.random.default_rng(0)
        for _ in range(_DETOURS):
            steps = random.uniform([-1, -1, -0.2], 1, (2, 3)) * random.uniform(0.06, _DETOUR_M)
            corners = [self.pose[:3, 3] + steps[0], goal[:3, 3] + steps[1] * [0.5, 0.5, 1]]
            yield corners, 1, int(random.integers(2, 4))

    @functools.cached_property
    def _all(self) -> HullSet:
        return HullSet.of(self.hulls, self.gap)

    @functools.cached_property
    def _gripper(self) -> HullSet:
        return HullSet.of([hull for hull in self.hulls if hull.link == -1], self.gap)


def is_like_any(pose: Floats, others: Sequence[Floats]) -> bool:
    """Return whether a pose is so near to one of some others that it would fail as they did."""
    return any(
        math.dist(pose[:3, 3], other[:3, 3]) < _ALIKE_M and angle_between(pose, other) < _ALIKE_RAD
        for other in others
    )


def _strains(chain: Chain, postures: Floats, frames: Floats) -> Floats:
    margins = abs(postures[:, :, None] - chain.limits).min(axis=2)
    margins[:, -1] *= _LAST_JOINT_SHARE
    margins = margins[:, ~chain.slides]
    if len(chain.axes) > _WRIST_JOINTS and not chain.slides[-_WRIST_JOINTS:].any():
        # A wrist is singular where its first and last axes line up.
        first, last = (
            frames[:, joint - 1, :3, :3] @ chain.axes[joint] for joint in (-_WRIST_JOINTS, -1)
        )
        bend = np.arccos(abs((first * last).sum(axis=1)).clip(max=1))
        margins = np.column_stack([margins, bend])
    return np.asarray((1 - margins.min(axis=1, initial=_EASY_RAD) / _EASY_RAD) ** 2)


def _cost(path: Path) -> float:
    """Return a path's length plus a penalty for passing close, or infinity if it is blocked."""
    if not path.is_reachable:
        return math.inf
    from_start = path.distances()[:, None]
    # An end may be close to something, or touch it. From there, the clearance must only not shrink.
    ramp = np.minimum(
        path.clearances[0] + _MARGIN_GROWTH * from_start,
        path.clearances[-1] + _MARGIN_GROWTH * (from_start[-1] - from_start),
    )
    if (path.clearances < np.minimum(ramp - 0.012, _MIN_CLEARANCE_M)).any():
        return math.inf
    cramped = (np.minimum(ramp, _MARGIN_M) - path.clearances).clip(0).max(axis=1)
    return float(
        from_start[-1, 0] + _CRAMPED_COST * cramped.sum() + _STRAIN_COST * path.strains.sum()
    )


def interpolate(
    start: Floats,
    end: Floats,
    corners: Sequence[Floats],
    first: int,
    last: int,
    *,
    long_way: bool = False,
) -> Floats:
    """Return closely spaced poses along straight lines, shape (m, 4, 4).

    Args:
        start: The first pose.
        end: The last pose.
        corners: The positions in between.
        first: The point at which the rotation begins, where `start` is 0.
        last: The point at which it ends.
        long_way: Whether to turn about the fingers the other way, around the wrist's limit.
    """
    points = np.array([start[:3, 3], *corners, end[:3, 3]])
    tilt = swing(start[:3, 2], end[:3, 2])
    relative = (rotation_about(tilt) @ start[:3, :3]).T @ end[:3, :3]
    twist = math.atan2(relative[1, 0], relative[0, 0])
    if long_way:
        twist -= math.copysign(math.tau, twist)
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1) + 1e-6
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
