"""Propose parallel-jaw grasps on a point cloud, and score how well each one fits.

For each orientation of the gripper, the cloud is cut into slabs as wide as a pad. Wherever the
points of a slab form a run that the fingers can span, with free space on both sides, there is a
grasp. That finds bodies, rims and handles alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.perception.point_cloud import voxel_keys
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.kinematics import compiled
from rpent_nb.robots.planning.poses import pose_of, rotation_about

_SLAB_STEP_M = 0.006
_DEPTH_STEP_M = 0.004
_MIN_DEPTH_M = 0.006  # The least that an object must reach in between the fingers.
_GOOD_DEPTH_M = 0.024
_FINGER_ROOM_M = 0.016  # Points that are closer together leave no room for a finger.
_PALM_ROOM_M = 0.004
_MIN_SPARE_M = 0.005  # The least by which the open fingers must exceed a run's width.
_TIP_BAND_M = 0.009  # Widths are compared between bands of this depth, to measure a taper.
_OFF_CENTRE_COST = 12.0  # For each metre between a grasp and a loose object's middle.
_TILT_COST = 1.0  # For each radian from straight down.
_SIDE_TILTS_RAD = (0.35, 0.75, 1.2)
_PART_M = 0.025
_STEEP_COS = 0.9
_THIN_M = 0.02  # A position-controlled gripper squeezes anything thinner weakly.


@dataclass(frozen=True, eq=False)
class Grasp:
    """One way to close the fingers on something.

    Attributes:
        pose: The end effector's pose. Shape (4, 4).
        width: The width of what is between the fingers, in metres.
        cost: How poor it is. About 1 is one clear flaw.
    """

    pose: Floats
    width: float
    cost: float


def straight_down(count: int = 24) -> list[Floats]:
    """Return orientations that point straight down, evenly spread over a half turn."""
    return [Angles(math.pi * index / count, 0, 0).matrix() for index in range(count)]


def tilted(headings: Sequence[float], tilts: Sequence[float]) -> list[Floats]:
    """Return orientations that lean toward each heading, and close across it or along it."""
    return [
        rotation_about(tilt * np.array([math.sin(heading), -math.cos(heading), 0]))
        @ Angles(heading + quarter_turns * math.pi / 2, 0, 0).matrix()
        for heading in headings
        for tilt in tilts
        for quarter_turns in (0, 1)
    ]


def all_around() -> list[Floats]:
    """Return orientations from above and from every side."""
    headings = np.linspace(-math.pi, math.pi, 16, endpoint=False)
    between = headings + math.pi / len(headings)
    across = tilted(list(between), _SIDE_TILTS_RAD)[::2]  # These must fit flat sides closely.
    return straight_down() + tilted(list(headings), _SIDE_TILTS_RAD) + across


def grasps_of(
    solid: Solid, rotations: Sequence[Floats], model: ArmModel, max_gap: float
) -> list[Grasp]:
    """Return the grasps of a loose object, best first: those from above, and near its middle."""
    # From the side, the fingers could close on what was only filled in, with nothing above it.
    steep = [rotation for rotation in rotations if rotation[2, 2] < -_STEEP_COS]
    shallow = [rotation for rotation in rotations if rotation[2, 2] >= -_STEEP_COS]
    proposals = [
        grasp
        for points, some in ((solid.points, steep), (solid.surface, shallow))
        if some
        for grasp in propose_grasps(
            points,
            some,
            model,
            max_gap,
            solid.base,
            _OFF_CENTRE_COST,
            1500 * len(some) // len(rotations),
        )
    ]
    grasps = (
        replace(grasp, cost=grasp.cost + _TILT_COST * math.acos(min(-grasp.pose[2, 2], 1)))
        for grasp in proposals
    )
    return sorted(grasps, key=lambda grasp: grasp.cost)


def propose_grasps(
    points: Floats,
    rotations: Sequence[Floats],
    model: ArmModel,
    max_gap: float,
    centre: Floats,
    off_centre_cost: float,
    limit: int = 1500,
) -> list[Grasp]:
    """Return grasps of an object, best first. Nothing else in the scene is considered.

    Args:
        points: The object. Shape (n, 3).
        rotations: The gripper's orientations to try.
        model: The gripper's dimensions.
        max_gap: The distance between its open pads, in metres.
        centre: Where it is best held. Shape (3,).
        off_centre_cost: The cost of each metre from there, measured horizontally.
        limit: The most grasps to return.
    """
    # A flat object can't reach in far. Tilting the fingers would only make it seem to.
    good_depth = min(_GOOD_DEPTH_M, max(0.7 * np.ptp(points[:, 2]), 0.012))
    is_flat = (
        good_depth < _GOOD_DEPTH_M * 2 / 3
    )  # A plate's sloping rim wedges out of a deep grasp.
    tables = []
    for index, rotation in enumerate(rotations):
        local = points @ rotation
        runs = _runs(
            local[np.argsort(local[:, 1], kind="stable")],
            model.pad_half_width + 0.002,
            model.fingertip_z - model.palm_z - _PALM_ROOM_M,
            max_gap - _MIN_SPARE_M,
        )
        positions = (runs[:, :3] - [0, 0, model.fingertip_z]) @ rotation.T
        width, depth, slant, taper, shear = runs[:, 3:].T
        is_thin = width < _THIN_M
        cost = (
            3.0 * slant
            + np.where(is_thin, 0.5, 1.2 * (taper - 0.25).clip(0, 1.5))
            + (0.0 if is_flat else 5.0) * (shear - 0.65).clip(0, 0.4)
            + 70 * (good_depth - depth).clip(0)
            + 60 * (width - max_gap + 0.016).clip(0)
            + np.where((depth < _TIP_BAND_M * 1.4) & (width < 1.5 * _THIN_M) & is_flat, 35.0, 2.0)
            * width
            + off_centre_cost * np.linalg.norm((positions - centre)[:, :2], axis=1)
        )
        tables.append(np.column_stack([cost, width, positions, np.full(len(runs), index)]))
    # Each orientation keeps its share, because the best few may all be blocked or out of reach.
    share = min(max(limit // len(rotations), 8), 30)
    table = np.concatenate([_best_and_varied(part, share) for part in tables])
    return [
        Grasp(pose_of(row[2:5], rotations[int(row[5])]), float(row[1]), float(row[0]))
        for row in table[np.argsort(table[:, 0], kind="stable")]
    ]


def _best_and_varied(table: Floats, count: int) -> Floats:
    """Return the cheapest rows of cost, width and position: overall, and in each part of the object."""
    table = table[np.argsort(table[:, 0], kind="stable")]
    firsts = np.sort(np.unique(voxel_keys(table[:, 2:5], _PART_M), return_index=True)[1])
    return np.asarray(table[np.union1d(firsts[:count], np.arange(min(count // 2, len(table))))])


@compiled
def _runs(points: Floats, half_width: float, finger_length: float, max_width: float) -> Floats:
    """Find the runs that fingers can span, in points in the gripper's axes, sorted by y.

    Returns:
        A row for each: the x, y and z between the fingertips; the run's width; how deep it reaches
        in; the mean slope of its two sides along the pad; how fast it widens toward the tips;
        and how far it leans along y, which makes it twist as the fingers close.
    """
    found, count = np.empty((20000, 8)), 0
    slab = np.empty((len(points), 3))
    x_low, x_high = points[:, 0].min(), points[:, 0].max()
    slabs = int((x_high - x_low) / _SLAB_STEP_M / 2)
    for slab_index in range(-slabs, slabs + 1):
        x = (x_low + x_high) / 2 + slab_index * _SLAB_STEP_M
        size, z_low, z_high = 0, np.inf, -np.inf
        for i in range(len(points)):
            if abs(points[i, 0] - x) < half_width:
                slab[size, 0], slab[size, 1], slab[size, 2] = (
                    points[i, 0] - x,
                    points[i, 1],
                    points[i, 2],
                )
                z_low, z_high = min(z_low, points[i, 2]), max(z_high, points[i, 2])
                size += 1
        tip = z_low + _MIN_DEPTH_M
        while tip < z_high + _GOOD_DEPTH_M / 2 and count < len(found) - size:
            first, last = -1, -1
            for i in range(size + 1):
                if i < size and slab[i, 2] > tip:
                    continue
                if first >= 0 and (i == size or slab[i, 1] - slab[last, 1] > _FINGER_ROOM_M):
                    if slab[last, 1] - slab[first, 1] < max_width:
                        row = found[count]
                        row[0], row[2] = x, tip
                        count += _measure(slab[first : last + 1], half_width, finger_length, row)
                    first = -1
                first, last = (i if first < 0 else first), i
            tip += _DEPTH_STEP_M
    return found[:count]


@compiled
def _measure(run: Floats, half_width: float, finger_length: float, row: Floats) -> int:
    """Fill in a row of `_runs` whose x and z are set. Return 1 if it is a grasp, and else 0."""
    tip, nearest, furthest = row[2], np.inf, -np.inf
    # The run's extent along y: on each half of the pad, at the tips, and just behind them.
    low, high = np.full(4, np.inf), np.full(4, -np.inf)
    for i in range(len(run)):
        x, y, z = run[i, 0], run[i, 1], run[i, 2]
        if z <= tip:
            nearest, furthest = min(nearest, z), max(furthest, z)
            if abs(x) > half_width / 5:
                half = 0 if x < 0 else 1
                low[half], high[half] = min(low[half], y), max(high[half], y)
            if z > tip - 2 * _TIP_BAND_M:
                band = 2 if z > tip - _TIP_BAND_M else 3
                low[band], high[band] = min(low[band], y), max(high[band], y)
    depth = tip - nearest
    if not _MIN_DEPTH_M <= depth <= finger_length or furthest < tip - 1.5 * _TIP_BAND_M:
        return 0
    row[1], row[3], row[4] = (run[0, 1] + run[-1, 1]) / 2, run[-1, 1] - run[0, 1], depth
    row[5], row[6], row[7] = 0.6, 0.0, 0.0
    if low[0] < np.inf and low[1] < np.inf:
        row[5] = (abs(low[0] - low[1]) + abs(high[0] - high[1])) / 2 / (1.2 * half_width)
    if low[2] < np.inf and low[3] < np.inf:
        row[6] = (high[2] - low[2] - high[3] + low[3]) / _TIP_BAND_M
        row[7] = abs(high[2] + low[2] - high[3] - low[3]) / 2 / _TIP_BAND_M
    return 1
