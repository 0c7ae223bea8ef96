"""List the poses in which an object could rest in a receptacle, whatever the grasp."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.planning.height_map import CELL_M, HALF_CELLS, cells_of, depth_inside
from rpent_nb.robots.planning.kinematics import compiled
from rpent_nb.robots.planning.poses import UP, pose_of, rotation_about
from rpent_nb.robots.planning.receptacles import Receptacle

_CENTRED_MARGIN_M = 0.075  # An object is centred, or else put this far from the edges.
_EDGE_MARGIN_M = 0.008
_DEEP_M = 0.09
_OFFSET_COST = 20.0  # For each metre from the aim.
_ON_FLOOR_M = 0.02  # An object that rests higher than this is perched on something.
_MAX_PERCHED_M = 0.075
_PERCHED_COST = 1.2
_SLACK_CELLS = (1, 2, 4)  # A pose costs more for each of these margins that it lacks.
_TIGHT_COSTS = (0.3, 0.12, 0.05)
_SIDESTEP_COST = 0.6
_MAX_SIDESTEP_M = 0.07
_HIDDEN_M = 0.012  # An overhang's underside is not seen, and may be this much lower.
_UNDER_ROOF_M = 0.004
_LIP_COST = 120.0  # For each metre that an object on a slope would ride up on its lip.
_MAX_TIP_RAD = 0.25
_TIPPED_COST = 0.5
_PROTRUDING_COST = (
    40.0  # For each metre that an object sticks out of a recess, where a door may shut.
)
_MAX_PROTRUDING_M = 0.04
_LYING_COST = 1.0
_STICKS_OUT_COST = 3.5  # For standing in a container that is less than half as deep.
_TALL = 1.6  # An object this many times as high as it is thick topples easily.
_LEANS_RAD = (0.35, 0.6, 0.85)
_LEAN_COST = 0.8  # For each radian.
_LEAN_ROOM_M = 0.01  # Its base is set back by this, because its top end may slide as it falls.
_UPRIGHT_YAWS = 72
_LYING_YAWS = 24
_SPACINGS_M = (0.012, 0.02, 0.03, 0.04, 0.04, 0.04)
"""An orientation gets one pose for each of these, and later ones keep that far from it."""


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
    radius = min(np.ptp(points[:, :2], axis=0)) / 2
    depth = receptacle.rim - receptacle.floor
    # In a deep container the object stays on the pixel's side, which leaves room for the next one.
    is_centred = receptacle.kind != "surface" and depth < _DEEP_M
    aim = receptacle.aim(_CENTRED_MARGIN_M if is_centred else radius + _EDGE_MARGIN_M)
    spots = _spots(receptacle, aim)
    heights = receptacle.map.heights - receptacle.floor
    widened = np.stack([heights, *(_dilated(heights, cells) for cells in _SLACK_CELLS)])
    spot_cells = np.stack(cells_of(spots))
    offset_costs = _OFFSET_COST * np.linalg.norm(spots - aim, axis=1)
    max_rest = max(_MAX_PERCHED_M, depth) if receptacle.kind == "container" else _ON_FLOOR_M

    roofs = -_dilated(receptacle.floor - receptacle.map.roofs, 2)
    has_overhang = receptacle.kind != "recess" and np.isfinite(roofs).any()

    found: list[RestingPose] = []
    for tip, yaws, tip_cost in _attitudes(points, receptacle, side):
        tipped = points @ tip.T
        middle = np.zeros(3)
        if tip[2, 2] < 1:
            middle[:] = *(tipped.min(axis=0) + tipped.max(axis=0))[:2] / 2, tipped[:, 2].min()
        underside = _underside(tipped - middle)
        for yaw in np.linspace(-math.pi, math.pi, yaws, endpoint=False):
            turn = rotation_about(yaw * UP)
            turned = underside @ turn.T
            cells = np.round(turned[:, :2] / CELL_M).astype(np.intp)
            rests = _rests(widened, spot_cells, cells, turned[:, 2].copy())
            rest = rests[0]
            costs = offset_costs + tip_cost + _TIGHT_COSTS @ (rests[1:] > rest + _ON_FLOOR_M)
            costs += np.where(rest > _ON_FLOOR_M, _PERCHED_COST + 8 * rest, 0)
            costs[rest > (max_rest if tip[2, 2] == 1 else _ON_FLOOR_M)] = np.inf
            if receptacle.kind == "recess":
                front = (spots + receptacle.map.frame[:2, 3]) @ receptacle.entrance[:2] + (
                    turned @ receptacle.entrance
                ).max()
                costs += _PROTRUDING_COST * (front - receptacle.mouth).clip(0, _MAX_PROTRUDING_M)
            if receptacle.kind == "slope":
                costs += _LIP_COST * rests[1:].clip(0).mean(axis=0)
            headroom = np.full(len(spots), np.inf)
            if has_overhang:
                headroom = -_rests(-roofs[None], spot_cells, cells, np.zeros(len(cells)))[0]
                headroom -= rest + np.ptp(tipped[:, 2]) + _UNDER_ROOF_M
                costs += np.where(headroom < 0, np.inf, _SIDESTEP_COST * np.isfinite(headroom))
            if receptacle.kind == "slope" and tip[2, 2] < 1:
                # It lies along the slope with its base downhill, or else it would roll.
                uphill = (receptacle.map.frame[:3, :3] @ turn @ tip)[2, 2]
                costs += 12 * (math.sqrt(1 - receptacle.map.frame[2, 2] ** 2) - uphill)
            for spacing in _SPACINGS_M:
                if np.isinf(costs[best := costs.argmin()]):
                    break
                position = np.array([*spots[best], receptacle.floor + rest[best]]) - turn @ middle
                pose = receptacle.map.frame @ pose_of(position, turn @ tip)
                resting = RestingPose(pose, float(rest[best]), float(costs[best]))
                if np.isinf(headroom[best]):
                    found.append(resting)
                else:
                    steps = spots[np.isinf(headroom)] - spots[best]
                    lengths = np.linalg.norm(steps, axis=1)
                    if lengths.min(initial=np.inf) < _MAX_SIDESTEP_M:
                        sidestep = np.append(
                            steps[lengths.argmin()],
                            np.clip(headroom[best] - _HIDDEN_M, 0, max(depth, _ON_FLOOR_M)),
                        )
                        found.append(replace(resting, sidestep=sidestep))
                if receptacle.kind == "recess":  # The hand may not get that far in.
                    costs[(spots - spots[best]) @ receptacle.entrance[:2] < _SPACINGS_M[0]] = np.inf
                costs[np.linalg.norm(spots - spots[best], axis=1) < spacing] = np.inf
    if receptacle.kind == "container":
        lying = [resting for resting in found if abs(resting.pose[2, 2]) < 0.1]
        found += [leaning for resting in lying for leaning in _leaning(resting, points)]
    return sorted(found, key=lambda resting: resting.cost)


def _attitudes(
    points: Floats, receptacle: Receptacle, side: Floats
) -> Iterator[tuple[Floats, int, float]]:
    """Yield each way to stand or lay the object: its rotation, how many yaws to try, and a cost."""
    across = np.cross(UP, side)
    height = points[:, 2].max()
    is_tall = height > _TALL * min(np.ptp(points @ side), np.ptp(points @ across))
    depth = receptacle.rim - receptacle.floor
    if not (is_tall and receptacle.kind == "slope"):
        sticks_out = is_tall and _ON_FLOOR_M < depth < height / 2
        yield np.eye(3), _UPRIGHT_YAWS, _STICKS_OUT_COST * sticks_out
    if is_tall and (receptacle.kind in ("slope", "recess") or depth > _ON_FLOOR_M):
        for axis in (side, -side, across, -across):
            tip = rotation_about(axis * math.pi / 2)
            if receptacle.kind != "container" or np.ptp(points @ tip[2]) < depth + _EDGE_MARGIN_M:
                yield tip, _LYING_YAWS, _LYING_COST


def _leaning(lying: RestingPose, points: Floats) -> Iterator[RestingPose]:
    """Yield a lying pose with its top end raised. Let go like that, the object falls flat."""
    along = lying.pose[:3, 2]
    for lean in _LEANS_RAD:
        rotation = rotation_about(lean * np.cross(along, UP)) @ lying.pose[:3, :3]
        rise = (points @ lying.pose[2, :3]).min() - (points @ rotation[2]).min()
        pose = pose_of(lying.pose[:3, 3] + rise * UP - _LEAN_ROOM_M * along, rotation)
        yield replace(lying, pose=pose, cost=lying.cost + _LEAN_COST * lean)


def tipped_back(poses: Sequence[RestingPose], points: Floats, toward: Floats) -> list[RestingPose]:
    """Return upright poses with the object's top leaning a little along a level unit vector.

    Let go like that, it rocks back onto its base. The hand gains reach, or room under a roof.
    """
    width, height = min(np.ptp(points[:, :2], axis=0)), np.ptp(points[:, 2])
    angle = min(_MAX_TIP_RAD, math.atan2(width, height) / 2)
    tipped = []
    for resting in poses:
        if resting.pose[2, 2] > 0.99:
            rotation = rotation_about(angle * np.cross(UP, toward)) @ resting.pose[:3, :3]
            pose = pose_of(resting.pose[:3, 3] - (points @ rotation[2]).min() * UP, rotation)
            tipped.append(replace(resting, pose=pose, cost=resting.cost + _TIPPED_COST))
    return tipped


def _spots(receptacle: Receptacle, aim: Floats) -> Floats:
    """Return the places to try: close together near the aim, and sparser further out."""
    grids = [
        np.stack(np.meshgrid(*[np.arange(-count, count + 1) * step] * 2), axis=-1).reshape(-1, 2)
        for count, step in ((5, CELL_M), (7, 3 * CELL_M))
    ]
    spots = np.round(aim / CELL_M) * CELL_M + np.unique(np.concatenate(grids).round(4), axis=0)
    depth = depth_inside(ndimage.binary_fill_holes(receptacle.area))
    return np.asarray(
        spots[depth[cells_of(spots)] >= min(0.015, depth[cells_of(aim)] - CELL_M) + 1e-9]
    )


def _dilated(heights: Floats, cells: int) -> Floats:
    along = np.arange(-cells, cells + 1)
    disc = along[:, None] ** 2 + along**2 <= cells**2 + 1
    return np.asarray(ndimage.grey_dilation(heights, footprint=disc))


def _underside(points: Floats) -> Floats:
    """Return the lowest point over each cell of an object's footprint."""
    points = points[np.argsort(points[:, 2], kind="stable")]
    cells = np.floor(points[:, :2] / (1.5 * CELL_M))
    return np.asarray(points[np.unique(cells, axis=0, return_index=True)[1]])


@compiled
def _rests(maps: Floats, spots: NDArray[np.intp], cells: NDArray[np.intp], lows: Floats) -> Floats:
    """Return the height at which an underside first touches each map, at each spot."""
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
