"""Propose parallel-jaw grasps on a point cloud, and score how well each one fits.

For each orientation of the gripper, the cloud is cut into slabs as wide as a pad. Wherever the
points of a slab form a run that the fingers can span, with free space on both sides, there is a
grasp. That finds bodies, rims and handles alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.arm.end_effector import Angles
from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.perception.point_cloud import voxel_keys
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.jit import compiled
from rpent_nb.robots.planning.poses import pose_of, rotation_about, tilt_of

# Orientations.
_SIDE_HEADINGS = 16  # The number of directions from which an object is approached.
_SIDE_TILTS_RAD = (0.35, 0.75, 1.2)  # From straight down, for each of those.
_STEEP_COS = 0.9  # Fingers with a greater downward component come from above.

# Finding runs.
_SLAB_STEP_M = 0.006  # Between neighbouring slabs, which overlap.
_SLAB_MARGIN_M = 0.002  # A slab is this much wider than a pad, on each side.
_DEPTH_STEP_M = 0.004  # Between the depths at which the fingertips are tried.
_MIN_DEPTH_M = 0.006  # The least that an object must reach in between the fingers.
_FINGER_ROOM_M = 0.016  # Points that are closer together leave no room for a finger.
_PALM_ROOM_M = 0.004  # The least gap between the object and the palm.
_MIN_SPARE_M = 0.005  # The least by which the open fingers must exceed a run's width.
_MAX_RUNS = 20000  # The most that are found for one orientation.

# Measuring a run.
_TIP_BAND_M = 0.009  # Widths are compared between bands of this depth, to measure a taper.
_MAX_TIP_OVERSHOOT_M = 1.5 * _TIP_BAND_M  # How far the fingertips may reach past a run's end.
_PAD_MIDDLE_DIVISOR = 5  # The middle fifth of a pad belongs to neither of its halves.
_HALVES_APART = 1.2  # Between the middles of those halves, in half widths of a slab.
_UNKNOWN_SLANT = 0.6  # Assumed for a run that touches only one half.
_X, _Y, _Z, _WIDTH, _DEPTH, _SLANT, _TAPER, _SHEAR = range(8)  # The columns of `_runs`.

# Scoring a run. Slant, taper and shear are slopes, without a unit.
_SLANT_COST = 3.0  # For sides that are not parallel to the pads.
_THIN_M = 0.02  # A position-controlled gripper squeezes anything thinner weakly.
_THIN_COST = 0.5  # For a thin run, in place of its taper's cost.
_TAPER_COST = 1.2  # For a run that widens toward the tips, and so slips out.
_FREE_TAPER = 0.25  # Only the excess over this costs.
_MAX_EXCESS_TAPER = 1.5  # More costs no more.
_SHEAR_COST = 5.0  # For a run that leans, and so twists as the fingers close.
_FREE_SHEAR = 0.65  # Only the excess over this costs.
_MAX_EXCESS_SHEAR = 0.4  # More costs no more.
_GOOD_DEPTH_M = 0.024  # How far an object should reach in between the fingers.
_GOOD_DEPTH_SHARE = 0.7  # A low object need reach in only this share of its height.
_MIN_GOOD_DEPTH_M = 0.012  # Even the lowest should reach in this far.
_FLAT_DEPTH_M = _GOOD_DEPTH_M * 2 / 3  # An object whose good depth is less is flat.
_SHALLOW_COST_PER_M = 70  # For falling short of the good depth.
_GOOD_SPARE_M = 0.016  # By how much the open fingers should exceed a run's width.
_TIGHT_COST_PER_M = 60  # For falling short of that.
_WIDTH_COST_PER_M = 2.0  # A narrow run is slightly better than a wide one.
_RIM_WIDTH_COST_PER_M = 35.0  # Replaces that on a flat object's rim, which wedges out if wide.
_RIM_DEPTH_M = _TIP_BAND_M * 1.4  # A run on a rim is shallower than this.
_RIM_WIDTH_M = 1.5 * _THIN_M  # It is also narrower than this.
_OFF_CENTRE_COST_PER_M = 12.0  # For the distance between a grasp and a loose object's middle.
_TILT_COST_PER_RAD = 1.0  # For the angle from straight down.

# Choosing which to return.
_GRASP_BUDGET = 1500  # Shared among the orientations.
_MIN_PER_ORIENTATION = 8  # The least share of one orientation.
_MAX_PER_ORIENTATION = 30  # The greatest.
_PART_M = 0.025  # Each cube of this side keeps its best grasp, for variety.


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
    headings = np.linspace(-math.pi, math.pi, _SIDE_HEADINGS, endpoint=False)
    # Fingers that close across a heading must fit flat sides closely, so they get more headings.
    between = headings + math.pi / len(headings)
    across = tilted(list(between), _SIDE_TILTS_RAD)[::2]
    return straight_down() + tilted(list(headings), _SIDE_TILTS_RAD) + across


def grasps_of(
    solid: Solid, rotations: Sequence[Floats], model: ArmModel, max_gap: float
) -> list[Grasp]:
    """Return the grasps of a loose object, best first: those from above, and near its middle.

    Args:
        solid: The object.
        rotations: The gripper's orientations to try, each of shape (3, 3).
        model: The gripper's dimensions.
        max_gap: The distance between its open pads, in metres.
    """
    steep = [rotation for rotation in rotations if rotation[2, 2] < -_STEEP_COS]
    shallow = [rotation for rotation in rotations if rotation[2, 2] >= -_STEEP_COS]
    grasps = []
    # From the side, the fingers could close on what was only filled in, with nothing above it.
    for points, group in ((solid.points, steep), (solid.surface, shallow)):
        if not group:
            continue
        limit = _GRASP_BUDGET * len(group) // len(rotations)
        proposals = propose_grasps(
            points, group, model, max_gap, solid.base, _OFF_CENTRE_COST_PER_M, limit
        )
        for grasp in proposals:
            tilt_cost = _TILT_COST_PER_RAD * tilt_of(grasp.pose)
            grasps.append(replace(grasp, cost=grasp.cost + tilt_cost))
    return sorted(grasps, key=lambda grasp: grasp.cost)


def propose_grasps(
    points: Floats,
    rotations: Sequence[Floats],
    model: ArmModel,
    max_gap: float,
    centre: Floats,
    off_centre_cost: float,
    limit: int = _GRASP_BUDGET,
) -> list[Grasp]:
    """Return grasps of an object, best first. Nothing else in the scene is considered.

    Args:
        points: The object. Shape (n, 3).
        rotations: The gripper's orientations to try.
        model: The gripper's dimensions.
        max_gap: The distance between its open pads, in metres.
        centre: Where it is best held. Shape (3,).
        off_centre_cost: The cost of each metre from there, measured horizontally.
        limit: About how many grasps to return. It is shared among the orientations.
    """
    # A flat object can't reach in far. Tilting the fingers would only make it seem to.
    good_depth = min(
        _GOOD_DEPTH_M, max(_GOOD_DEPTH_SHARE * np.ptp(points[:, 2]), _MIN_GOOD_DEPTH_M)
    )
    # Each orientation keeps its share, because the best few may all be blocked or out of reach.
    share = min(max(limit // len(rotations), _MIN_PER_ORIENTATION), _MAX_PER_ORIENTATION)
    grasps = []
    for rotation in rotations:
        local = points @ rotation
        runs = _runs(
            local[np.argsort(local[:, 1], kind="stable")],
            model.pad_half_width + _SLAB_MARGIN_M,
            model.fingertip_z - model.palm_z - _PALM_ROOM_M,
            max_gap - _MIN_SPARE_M,
        )
        positions = (runs[:, :3] - [0, 0, model.fingertip_z]) @ rotation.T
        off_centre = np.linalg.norm((positions - centre)[:, :2], axis=1)
        costs = _fit_costs(runs, good_depth, max_gap) + off_centre_cost * off_centre
        for index in _best_and_varied(costs, positions, share):
            pose = pose_of(positions[index], rotation)
            grasps.append(Grasp(pose, float(runs[index, _WIDTH]), float(costs[index])))
    return sorted(grasps, key=lambda grasp: grasp.cost)


def _fit_costs(runs: Floats, good_depth: float, max_gap: float) -> Floats:
    """Return how poorly the fingers would hold each row of `_runs`."""
    width, depth, slant, taper, shear = runs[:, _WIDTH:].T
    is_flat = good_depth < _FLAT_DEPTH_M
    is_on_rim = (depth < _RIM_DEPTH_M) & (width < _RIM_WIDTH_M) & is_flat
    taper_cost = _TAPER_COST * (taper - _FREE_TAPER).clip(0, _MAX_EXCESS_TAPER)
    shear_weight = 0.0 if is_flat else _SHEAR_COST  # A plate's rim always leans.
    return (
        _SLANT_COST * slant
        + np.where(width < _THIN_M, _THIN_COST, taper_cost)
        + shear_weight * (shear - _FREE_SHEAR).clip(0, _MAX_EXCESS_SHEAR)
        + _SHALLOW_COST_PER_M * (good_depth - depth).clip(0)
        + _TIGHT_COST_PER_M * (width - max_gap + _GOOD_SPARE_M).clip(0)
        + np.where(is_on_rim, _RIM_WIDTH_COST_PER_M, _WIDTH_COST_PER_M) * width
    )


def _best_and_varied(costs: Floats, positions: Floats, count: int) -> NDArray[np.intp]:
    """Return the indices of the cheapest grasps: overall, and in each part of the object."""
    order = np.argsort(costs, kind="stable")
    parts = voxel_keys(positions[order], _PART_M)
    best_of_parts = np.sort(np.unique(parts, return_index=True)[1])[:count]
    best_overall = np.arange(min(count // 2, len(order)))
    return order[np.union1d(best_of_parts, best_overall)]


@compiled
def _runs(points: Floats, half_width: float, finger_length: float, max_width: float) -> Floats:
    """Find the runs that fingers can span, in points in the gripper's axes, sorted by y.

    Returns:
        A row for each, shape (n, 8): the x, y and z between the fingertips; the run's width; its
        depth between the fingers; its slant, the mean slope of its two sides along the pad; its
        taper, how fast it widens toward the tips; and its shear, how far it leans along y.
    """
    found, count = np.empty((_MAX_RUNS, 8)), 0
    slab = np.empty((len(points), 3))
    x_low, x_high = points[:, 0].min(), points[:, 0].max()
    slabs = int((x_high - x_low) / _SLAB_STEP_M / 2)
    for slab_index in range(-slabs, slabs + 1):
        x = (x_low + x_high) / 2 + slab_index * _SLAB_STEP_M
        size, z_low, z_high = 0, np.inf, -np.inf
        for i in range(len(points)):
            if abs(points[i, 0] - x) < half_width:
                slab[size, 0] = points[i, 0] - x
                slab[size, 1] = points[i, 1]
                slab[size, 2] = points[i, 2]
                z_low, z_high = min(z_low, points[i, 2]), max(z_high, points[i, 2])
                size += 1
        tip = z_low + _MIN_DEPTH_M
        while tip < z_high + _GOOD_DEPTH_M / 2 and count < len(found) - size:
            first, last = -1, -1  # The ends of the present run, or -1 if there is none.
            for i in range(size + 1):  # The extra pass ends the last run.
                if i < size and slab[i, 2] > tip:
                    continue
                if first >= 0 and (i == size or slab[i, 1] - slab[last, 1] > _FINGER_ROOM_M):
                    if slab[last, 1] - slab[first, 1] < max_width:
                        row = found[count]
                        row[_X], row[_Z] = x, tip
                        count += _measure(slab[first : last + 1], half_width, finger_length, row)
                    first = -1
                if first < 0:
                    first = i
                last = i
            tip += _DEPTH_STEP_M
    return found[:count]


@compiled
def _measure(run: Floats, half_width: float, finger_length: float, row: Floats) -> int:
    """Fill in a row of `_runs` whose x and z are set. Return 1 if it is a grasp, and else 0."""
    tip, nearest, furthest = row[_Z], np.inf, -np.inf
    # The run's extent along y: on each half of the pad (0, 1), at the tips (2), behind them (3).
    low, high = np.full(4, np.inf), np.full(4, -np.inf)
    for i in range(len(run)):
        x, y, z = run[i, 0], run[i, 1], run[i, 2]
        if z <= tip:
            nearest, furthest = min(nearest, z), max(furthest, z)
            if abs(x) > half_width / _PAD_MIDDLE_DIVISOR:
                half = 0 if x < 0 else 1
                low[half], high[half] = min(low[half], y), max(high[half], y)
            if z > tip - 2 * _TIP_BAND_M:
                band = 2 if z > tip - _TIP_BAND_M else 3
                low[band], high[band] = min(low[band], y), max(high[band], y)
    depth = tip - nearest
    if not _MIN_DEPTH_M <= depth <= finger_length or furthest < tip - _MAX_TIP_OVERSHOOT_M:
        return 0
    row[_Y] = (run[0, 1] + run[-1, 1]) / 2
    row[_WIDTH] = run[-1, 1] - run[0, 1]
    row[_DEPTH] = depth
    row[_SLANT], row[_TAPER], row[_SHEAR] = _UNKNOWN_SLANT, 0.0, 0.0
    if low[0] < np.inf and low[1] < np.inf:
        mean_step = (abs(low[0] - low[1]) + abs(high[0] - high[1])) / 2
        row[_SLANT] = mean_step / (_HALVES_APART * half_width)
    if low[2] < np.inf and low[3] < np.inf:
        row[_TAPER] = (high[2] - low[2] - high[3] + low[3]) / _TIP_BAND_M
        row[_SHEAR] = abs(high[2] + low[2] - high[3] - low[3]) / 2 / _TIP_BAND_M
    return 1
