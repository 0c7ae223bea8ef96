"""List the poses in which an object could rest in a receptacle, whatever the grasp."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.height_map import CELL_M, HALF_CELLS, cells_of, depth_inside
from rpent_nb.robots.planning.jit import compiled
from rpent_nb.robots.planning.poses import UP, pose_of, rotation_about
from rpent_nb.robots.planning.receptacles import Receptacle

# Where to try.
_CENTRED_MARGIN_M = 0.075  # An object is centred, or else put this far from the edges.
_EDGE_MARGIN_M = 0.008  # Between an object that is not centred and the edge or rim.
_DEEP_M = 0.09  # In a container this deep, an object is not centred.
_SPOT_GRIDS = ((5, CELL_M), (7, 3 * CELL_M))  # Steps each way from the aim, and their length.
_SPOT_INSET_M = 0.015  # The object's middle stays this far inside the area, if the aim does.
_UNDERSIDE_CELL_M = 1.5 * CELL_M  # The object's underside is sampled at this spacing.
_UPRIGHT_YAWS = 72  # How many yaws are tried for a standing object.
_LYING_YAWS = 24  # How many for each way to lay it down.
_SPACINGS_M = (0.012, 0.02, 0.03, 0.04, 0.04, 0.04)
"""An orientation gets one pose for each of these, and later ones keep that far from it."""

# How well it fits.
_OFFSET_COST_PER_M = 20.0  # For the distance from the aim.
_ON_FLOOR_M = 0.02  # An object that rests higher than this is perched on something.
_MAX_PERCHED_M = 0.075  # In a container, it may perch this high, or as high as the rim.
_PERCHED_COST = 1.2  # For being perched at all.
_PERCHED_COST_PER_M = 8  # For how high.
_SLACK_CELLS = (1, 2, 4)  # The sideways margins that a pose should have.
_TIGHT_COSTS = (0.3, 0.12, 0.05)  # For lacking each of those.
_LIP_COST_PER_M = 120.0  # For how far an object on a slope would ride up on its lip.
_ASKEW_COST = 12  # For a lying object's axis, by how much less it rises than the slope does.
_PROTRUDING_COST_PER_M = 40.0  # For sticking out of a recess, where a door may shut.
_MAX_PROTRUDING_M = 0.04  # More costs no more.

# Overhangs.
_ROOF_MARGIN_CELLS = 2  # An overhang is taken to be this much wider than it was seen.
_UNDER_ROOF_M = 0.004  # The least gap between the object's top and an overhang.
_HIDDEN_M = 0.012  # An overhang's underside is not seen, and may be this much lower.
_SIDESTEP_COST = 0.6  # For having to move in sideways under one.
_MAX_SIDESTEP_M = 0.07  # The longest such move.

# Standing, lying and leaning.
_TALL_RATIO = 1.6  # An object this many times as high as it is thick topples easily.
_STICKS_OUT_COST = 3.5  # For standing such an object in a container less than half as deep.
_LYING_COST = 1.0  # For laying it down.
_UPRIGHT_COS = 0.99  # An object stands if the vertical component of its axis is greater.
_LYING_COS = 0.1  # It lies if that is less.
_LEANS_RAD = (0.35, 0.6, 0.85)  # How far a lying object's top end may be raised as it is let go.
_LEAN_COST_PER_RAD = 0.8  # For that angle.
_LEAN_ROOM_M = 0.01  # Its base is set back by this, because its top end may slide as it falls.
_MAX_TIP_RAD = 0.25  # The most that a standing object is tipped back.
_TIPPED_COST = 0.5  # For being tipped back.


@dataclass(frozen=True, eq=False)
class RestingPose:
    """One way for an object to rest.

    Attributes:
        pose: The object's frame in the world. Shape (4, 4).
        height: How far its lowest point is above the receptacle's floor, in metres.
        cost: How poor it is. About 1 is one clear flaw.
        sidestep: If it is under an overhang, the offset from which it moves in, having come
            straight down beside that. Shape (3,).
    """

    pose: Floats
    height: float
    cost: float
    sidestep: Floats | None = None


def resting_poses(points: Floats, receptacle: Receptacle, side: Floats) -> list[RestingPose]:
    """Return the poses in which an object fits a receptacle, best first.

    Args:
        points: The object, upright, with the origin under its middle. Shape (n, 3).
        receptacle: Where it goes.
        side: A level unit vector in the object's frame. It may be laid down about that, or across.
    """
    search = _SpotSearch(receptacle, _aim(points, receptacle))
    found: list[RestingPose] = []
    for attitude in _attitudes(points, receptacle, side):
        found += search.poses(points, attitude)
    if receptacle.kind == "container":
        lying = [resting for resting in found if abs(resting.pose[2, 2]) < _LYING_COS]
        for resting in lying:
            found += _leaning(resting, points)
    return sorted(found, key=lambda resting: resting.cost)


class _Attitude(NamedTuple):
    """One way to stand or lay an object, at any yaw.

    Attributes:
        rotation: From upright. Shape (3, 3).
        yaws: How many yaws to try.
        cost: What it adds to a pose's cost.
    """

    rotation: Floats
    yaws: int
    cost: float

    @property
    def is_lying(self) -> bool:
        return bool(self.rotation[2, 2] < 1)


class _SpotSearch:
    """Lowers an object onto a receptacle's height map, at each of a grid of spots around an aim.

    Positions are in the map's frame, and heights are above the receptacle's floor. An array of
    costs, rests or headroom has a value for each spot.
    """

    def __init__(self, receptacle: Receptacle, aim: Floats) -> None:
        self._receptacle = receptacle
        self._spots = _spots(receptacle, aim)
        self._spot_cells = np.stack(cells_of(self._spots))
        self._offset_costs = _OFFSET_COST_PER_M * np.linalg.norm(self._spots - aim, axis=1)
        heights = receptacle.map.heights - receptacle.floor
        self._maps = np.stack([heights, *(_dilated(heights, cells) for cells in _SLACK_CELLS)])
        # The roofs are negated, so that `_rests` finds the lowest one over the object.
        self._negated_roofs = _dilated(receptacle.floor - receptacle.map.roofs, _ROOF_MARGIN_CELLS)
        self._has_overhang = receptacle.kind != "recess" and np.isfinite(self._negated_roofs).any()

    def poses(self, points: Floats, attitude: _Attitude) -> Iterator[RestingPose]:
        """Yield the best few poses of an object at each yaw of an attitude."""
        receptacle = self._receptacle
        tipped = points @ attitude.rotation.T
        base = np.zeros(3)  # The point under its middle.
        if attitude.is_lying:
            base[:2] = (tipped.min(axis=0) + tipped.max(axis=0))[:2] / 2
            base[2] = tipped[:, 2].min()
        underside = _underside(tipped - base)
        for yaw in np.linspace(-math.pi, math.pi, attitude.yaws, endpoint=False):
            yawing = rotation_about(yaw * UP)
            footprint = underside @ yawing.T
            cells = np.round(footprint[:, :2] / CELL_M).astype(np.intp)
            rests = _rests(self._maps, self._spot_cells, cells, footprint[:, 2].copy())
            rest = rests[0]
            headroom = self._headroom(cells, rest + np.ptp(tipped[:, 2]))
            costs = self._fit_costs(rests, footprint, attitude)
            costs += np.where(headroom < 0, np.inf, _SIDESTEP_COST * np.isfinite(headroom))
            if receptacle.kind == "slope" and attitude.is_lying:
                costs += self._askew_cost(yawing, attitude)
            for spot in self._best_spots(costs):
                sidestep = None
                if not np.isinf(headroom[spot]):
                    sidestep = self._sidestep(spot, headroom)
                    if sidestep is None:
                        continue
                position = np.array([*self._spots[spot], receptacle.floor + rest[spot]])
                in_map = pose_of(position - yawing @ base, yawing @ attitude.rotation)
                pose = receptacle.map.frame @ in_map
                yield RestingPose(pose, float(rest[spot]), float(costs[spot]), sidestep)

    def _fit_costs(self, rests: Floats, footprint: Floats, attitude: _Attitude) -> Floats:
        """Return the costs of being off the aim, tight, perched, protruding or on a lip."""
        receptacle = self._receptacle
        rest, widened_rests = rests[0], rests[1:]
        tight_costs = _TIGHT_COSTS @ (widened_rests > rest + _ON_FLOOR_M)
        costs = self._offset_costs + attitude.cost + tight_costs
        costs += np.where(rest > _ON_FLOOR_M, _PERCHED_COST + _PERCHED_COST_PER_M * rest, 0)
        max_rest = _ON_FLOOR_M
        if receptacle.kind == "container" and not attitude.is_lying:
            max_rest = max(_MAX_PERCHED_M, receptacle.depth)
        costs[rest > max_rest] = np.inf
        if receptacle.kind == "recess":
            middles = (self._spots + receptacle.map.frame[:2, 3]) @ receptacle.entrance[:2]
            fronts = middles + (footprint @ receptacle.entrance).max()
            costs += _PROTRUDING_COST_PER_M * (fronts - receptacle.mouth).clip(0, _MAX_PROTRUDING_M)
        if receptacle.kind == "slope":
            costs += _LIP_COST_PER_M * widened_rests.clip(0).mean(axis=0)
        return costs

    def _askew_cost(self, yawing: Floats, attitude: _Attitude) -> float:
        """Return the cost of not lying along a slope with the base downhill, and so rolling."""
        frame = self._receptacle.map.frame
        rise = (frame[:3, :3] @ yawing @ attitude.rotation)[2, 2]
        return _ASKEW_COST * (math.sqrt(1 - frame[2, 2] ** 2) - rise)

    def _headroom(self, cells: NDArray[np.intp], tops: Floats) -> Floats:
        """Return the spare height between the object's top and an overhang, or infinity."""
        if not self._has_overhang:
            return np.full(len(self._spots), np.inf)
        roofs = -_rests(self._negated_roofs[None], self._spot_cells, cells, np.zeros(len(cells)))[0]
        return roofs - (tops + _UNDER_ROOF_M)

    def _best_spots(self, costs: Floats) -> Iterator[int]:
        """Yield the indices of the cheapest spots that are well apart."""
        costs = costs.copy()
        for spacing in _SPACINGS_M:
            best = int(costs.argmin())
            if np.isinf(costs[best]):
                return
            yield best
            offsets = self._spots - self._spots[best]
            if self._receptacle.kind == "recess":  # The gripper may not get that far in.
                costs[offsets @ self._receptacle.entrance[:2] < _SPACINGS_M[0]] = np.inf
            costs[np.linalg.norm(offsets, axis=1) < spacing] = np.inf

    def _sidestep(self, spot: int, headroom: Floats) -> Floats | None:
        """Return the offset to the nearest spot that is open from above, or None if it is far."""
        steps = self._spots[np.isinf(headroom)] - self._spots[spot]
        lengths = np.linalg.norm(steps, axis=1)
        if lengths.min(initial=np.inf) >= _MAX_SIDESTEP_M:
            return None
        rise = np.clip(headroom[spot] - _HIDDEN_M, 0, max(self._receptacle.depth, _ON_FLOOR_M))
        return np.append(steps[lengths.argmin()], rise)


def _aim(points: Floats, receptacle: Receptacle) -> Floats:
    """Return the x and y in a receptacle's map at which an object would best stand."""
    # In a deep container the object stays on the pixel's side, which leaves room for the next one.
    if receptacle.kind != "surface" and receptacle.depth < _DEEP_M:
        return receptacle.aim(_CENTRED_MARGIN_M)
    radius = min(np.ptp(points[:, :2], axis=0)) / 2
    return receptacle.aim(radius + _EDGE_MARGIN_M)


def _attitudes(points: Floats, receptacle: Receptacle, side: Floats) -> Iterator[_Attitude]:
    """Yield each way to stand or lay an object. Only a tall one is laid down."""
    across = np.cross(UP, side)
    height = points[:, 2].max()
    is_tall = height > _TALL_RATIO * min(np.ptp(points @ side), np.ptp(points @ across))
    depth = receptacle.depth
    if not (is_tall and receptacle.kind == "slope"):
        sticks_out = is_tall and _ON_FLOOR_M < depth < height / 2
        yield _Attitude(np.eye(3), _UPRIGHT_YAWS, _STICKS_OUT_COST if sticks_out else 0.0)
    if is_tall and (receptacle.kind in ("slope", "recess") or depth > _ON_FLOOR_M):
        for axis in (side, -side, across, -across):
            rotation = rotation_about(axis * math.pi / 2)
            lying_height = np.ptp(points @ rotation[2])
            if receptacle.kind != "container" or lying_height < depth + _EDGE_MARGIN_M:
                yield _Attitude(rotation, _LYING_YAWS, _LYING_COST)


def _leaning(lying: RestingPose, points: Floats) -> Iterator[RestingPose]:
    """Yield a lying pose with its top end raised. Let go like that, the object falls flat."""
    along = lying.pose[:3, 2]
    for lean in _LEANS_RAD:
        rotation = rotation_about(lean * np.cross(along, UP)) @ lying.pose[:3, :3]
        rise = (points @ lying.pose[2, :3]).min() - (points @ rotation[2]).min()
        pose = pose_of(lying.pose[:3, 3] + rise * UP - _LEAN_ROOM_M * along, rotation)
        yield replace(lying, pose=pose, cost=lying.cost + _LEAN_COST_PER_RAD * lean)


def tipped_back(poses: Sequence[RestingPose], points: Floats, toward: Floats) -> list[RestingPose]:
    """Return upright poses with the object's top leaning a little along a level unit vector.

    Let go like that, it rocks back onto its base. The gripper gains reach, or room under a roof.
    """
    width, height = min(np.ptp(points[:, :2], axis=0)), np.ptp(points[:, 2])
    angle = min(_MAX_TIP_RAD, math.atan2(width, height) / 2)
    tipped = []
    for resting in poses:
        if resting.pose[2, 2] > _UPRIGHT_COS:
            rotation = rotation_about(angle * np.cross(UP, toward)) @ resting.pose[:3, :3]
            pose = pose_of(resting.pose[:3, 3] - (points @ rotation[2]).min() * UP, rotation)
            tipped.append(replace(resting, pose=pose, cost=resting.cost + _TIPPED_COST))
    return tipped


def _spots(receptacle: Receptacle, aim: Floats) -> Floats:
    """Return the places to try: close together near the aim, and sparser further out."""
    grids = []
    for count, step in _SPOT_GRIDS:
        along = np.arange(-count, count + 1) * step
        grids.append(np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2))
    offsets = np.unique(np.concatenate(grids).round(4), axis=0)
    spots = np.round(aim / CELL_M) * CELL_M + offsets
    insets = depth_inside(ndimage.binary_fill_holes(receptacle.area))
    min_inset = min(_SPOT_INSET_M, float(insets[cells_of(aim)]) - CELL_M) + 1e-9
    return np.asarray(spots[insets[cells_of(spots)] >= min_inset])


def _dilated(heights: Floats, cells: int) -> Floats:
    """Return the greatest height within a radius of `cells` of each cell."""
    along = np.arange(-cells, cells + 1)
    disc = along[:, None] ** 2 + along**2 <= cells**2 + 1
    return np.asarray(ndimage.grey_dilation(heights, footprint=disc))


def _underside(points: Floats) -> Floats:
    """Return the lowest point over each cell of an object's footprint."""
    points = points[np.argsort(points[:, 2], kind="stable")]
    cells = np.floor(points[:, :2] / _UNDERSIDE_CELL_M)
    return np.asarray(points[np.unique(cells, axis=0, return_index=True)[1]])


@compiled
def _rests(maps: Floats, spots: NDArray[np.intp], cells: NDArray[np.intp], lows: Floats) -> Floats:
    """Return the height at which an underside first touches each map, at each spot.

    Args:
        maps: Height maps. Shape (layers, side, side).
        spots: The row and column of each spot. Shape (2, spots).
        cells: The offset of each point of the underside from a spot, in cells. Shape (n, 2).
        lows: The height of each of those points. Shape (n,).

    Returns:
        Metres. Shape (layers, spots).
    """
    rests = np.full((len(maps), spots.shape[1]), -np.inf)
    for layer in range(len(maps)):
        for spot in range(spots.shape[1]):
            highest = -np.inf
            for point in range(len(lows)):
                row = min(max(spots[0, spot] + cells[point, 0], 0), 2 * HALF_CELLS)
                col = min(max(spots[1, spot] + cells[point, 1], 0), 2 * HALF_CELLS)
                highest = max(highest, maps[layer, row, col] - lows[point])
            rests[layer, spot] = highest
    return rests
