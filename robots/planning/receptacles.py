"""Work out what kind of place was pointed at: a surface, a slope, a container or a recess."""

import functools
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M, SceneMap
from rpent_nb.robots.planning.height_map import (
    Cells,
    HeightMap,
    cells_of,
    centres_of,
    depth_inside,
    part_nearest,
    within,
)
from rpent_nb.robots.planning.poses import (
    UP,
    level,
    pose_of,
    rotation_about,
    swing,
    transformed,
    unit,
)

_LEVEL_COS = 0.96  # The least vertical component of a level surface's normal.
_WALL_COS = 0.35  # The greatest one of a wall's.
_SAME_LEVEL_M = 0.007
_PLANE_RADIUS_M = 0.04  # A slope is flat over at least this radius.
_MIN_PLANE_POINTS = 60
_DRAIN_RADII_M = (0.14, 0.245)  # A dish is looked for first, since it may stand in a larger one.
_MIN_BASIN_DEPTH_M = 0.006
_MIN_BASIN_RADIUS_M = 0.011
_BASIN_FLOOR_M = 0.03  # A divider that is this much higher than a floor makes a compartment.
_OVERHANG_M = 0.015
_NEARBY_M = 0.16
_NEAR_BASIN_M = 0.04  # A pixel on a wall or rim means a container that is this close.
_PROBE_M = 0.025  # The place in front of a wall, or above a floor, that is tested for a roof.
_MIN_HEADROOM_M = 0.03
_RECESS_WALL_M = 0.035  # In a recess, the map leaves out what is this far above the floor.


@dataclass(frozen=True, eq=False)
class Receptacle:
    """A place where an object can be put.

    Attributes:
        kind: A `container` has walls all round, and a `recess` has a roof.
        map: The heights around it. The map's middle is what was pointed at.
        area: The cells over which the object's middle may be.
        floor: The height of its floor in the map.
        rim: The height of a container's lowest wall. For the other kinds, that of the floor.
        entrance: For a recess, the level unit vector that points out of its opening.
    """

    kind: Literal["surface", "slope", "container", "recess"]
    map: HeightMap
    area: Cells
    floor: float
    rim: float
    entrance: Floats = field(default_factory=lambda: np.zeros(3))

    @functools.cached_property
    def mouth(self) -> float:
        """For a recess, the position of its opening along `entrance`, in world metres."""
        edge = (centres_of(self.area) @ self.entrance[:2]).max() + 0.01
        return float(self.map.frame[:3, 3] @ self.entrance + edge)

    def blind_spot(self, max_unseen: float) -> Floats | None:
        """Return the world point to look at, if over a share of it and its edges is unseen."""
        nearby = ndimage.binary_dilation(self.area, iterations=7) & within(np.zeros(2), _NEARBY_M)
        if self.map.unseen[nearby].mean() < max_unseen:
            return None
        middle = (centres_of(self.map.unseen & nearby).mean(axis=0) + self.aim(_NEARBY_M / 2)) / 2
        return transformed(self.map.frame, np.append(middle, self.rim))

    def aim(self, margin: float) -> Floats:
        """Return the x and y nearest to the pixel that are `margin` inside, or else the middle."""
        if self.kind == "recess":
            return np.asarray(centres_of(self.area).mean(axis=0))
        depth = depth_inside(ndimage.binary_fill_holes(self.area))
        deep = centres_of(depth >= min(margin, depth.max() - 0.003))
        if depth.max() < margin and np.ptp(deep, axis=0).max() < 0.1:
            return np.asarray(deep.mean(axis=0))
        return np.asarray(deep[np.linalg.norm(deep, axis=1).argmin()])


def find_receptacle(scene: SceneMap, place: Floats, normal: Floats) -> Receptacle:
    """Return the receptacle that a point of a surface stands for.

    A container's wall or rim means its inside, and the side of anything else means its top.

    Args:
        scene: What has been seen.
        place: The point. Shape (3,).
        normal: The surface's unit normal there. Shape (3,).
    """
    top = HeightMap.of(scene, pose_of(place))
    probe = _PROBE_M * normal
    around = within(probe[:2], _PROBE_M / 2)
    is_roofed = np.mean(top.heights[around] > probe[2] + _MIN_HEADROOM_M / 2) > 0.8
    is_wall = normal[2] < _WALL_COS
    is_table = place[2] < scene.surface_z + ABOVE_SURFACE_M
    is_flat = normal[2] > _LEVEL_COS and np.ptp(top.heights[around]) < _SAME_LEVEL_M
    reach = 0.004 if (is_table or is_flat) and not is_roofed else _NEAR_BASIN_M
    if container := _container(top, 0.012 * level(normal) * is_wall, reach):
        # What overhangs it, such as the handle of the drawer above, is left out of the heights.
        return replace(container, map=top.without_overhangs(scene, container.rim + _OVERHANG_M))
    if not is_wall and not is_table and (slope := _slope(scene, place, normal)):
        return slope
    if is_roofed and (recess := _recess(scene, top, probe, is_wall)):
        return recess
    inside = -_PROBE_M * level(normal)[:2] * is_wall
    floor = float(np.median(top.heights[within(inside, 0.01)])) if is_wall else 0.0
    return _surface("surface", top.without_overhangs(scene, floor + _RECESS_WALL_M), floor, inside)


def _surface(
    kind: Literal["surface", "slope"], top: HeightMap, floor: float, at: Floats
) -> Receptacle:
    level_cells = ndimage.binary_closing(abs(top.heights - floor) < _SAME_LEVEL_M, iterations=2)
    level_cells[cells_of(at)] = True
    return Receptacle(kind, top, part_nearest(level_cells, at), floor, floor)


def _container(top: HeightMap, seed: Floats, reach: float) -> Receptacle | None:
    """Return the hollow that would hold water within `reach` metres of a point, if there is one."""
    found = []
    for radius in _DRAIN_RADII_M:
        water = top.water_level(radius)
        basins = (water - top.heights > _MIN_BASIN_DEPTH_M) & (top.heights < _SAME_LEVEL_M)
        wide = depth_inside(basins) >= _MIN_BASIN_RADIUS_M
        basins = ndimage.binary_propagation(wide, mask=basins)
        basins = ndimage.binary_propagation(basins, mask=water - top.heights > 0.001)
        if (basins & within(seed[:2], reach)).any():
            basin = part_nearest(basins, seed[:2])
            is_cut_off = (basin & ~within(np.zeros(2), radius - 0.006)).any()
            if is_cut_off and radius < _DRAIN_RADII_M[-1]:
                continue
            found.append((np.linalg.norm(centres_of(basin) - seed[:2], axis=1).min(), basin, water))
    if not found:
        return None
    _, basin, water = min(found, key=lambda entry: round(entry[0], 2))
    rim = max(float(np.median(water[basin])), 0.0)  # It is as high as the pixel, at least.
    nearby = basin & within(
        centres_of(basin)[np.linalg.norm(centres_of(basin) - seed[:2], axis=1).argmin()], 0.025
    )
    lower = basin & (top.heights < np.percentile(top.heights[nearby], 20) + _BASIN_FLOOR_M)
    compartments = ndimage.label(lower)[1]
    wide = ndimage.binary_propagation(depth_inside(lower) >= _MIN_BASIN_RADIUS_M, mask=lower)
    area = part_nearest(wide, seed[:2]) if wide.any() and compartments > 1 else basin
    return Receptacle("container", top, area, float(np.percentile(top.heights[area], 25)), rim)


def _slope(scene: SceneMap, place: Floats, normal: Floats) -> Receptacle | None:
    """Return the inclined plane at a place, if there is one."""
    points = scene.near(place, _PLANE_RADIUS_M)
    with_pixel = abs((points - place) @ normal) < _SAME_LEVEL_M
    if with_pixel.mean() > 0.5:  # The rest is a post or a lip.
        points = points[with_pixel]
    if len(points) < _MIN_PLANE_POINTS:
        return None
    for tolerance in (0.01, 0.005, 0.003):
        normal = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][-1]
        gaps = (points - points.mean(axis=0)) @ normal
        on_plane = abs(gaps - np.median(gaps)) < tolerance
        if on_plane.mean() < 0.7:
            return None
        points = points[on_plane]
    normal *= np.sign(normal[2])
    if not _WALL_COS < normal[2] < _LEVEL_COS:
        return None
    on_plane = place + normal * ((points.mean(axis=0) - place) @ normal)
    top = HeightMap.of(scene, pose_of(on_plane, rotation_about(swing(UP, normal))))
    return _surface("slope", top, 0.0, np.zeros(2))


def _recess(scene: SceneMap, top: HeightMap, probe: Floats, is_wall: bool) -> Receptacle | None:
    """Return the space under the roof that is over a probe, if it has a way in."""
    place = top.frame[:3, 3]
    floor = 0.0
    if is_wall:
        below = HeightMap.of(scene, top.frame, ceiling=-0.005)
        floor = float(np.median(below.heights[within(1.6 * probe[:2], 0.02)]))
    low = HeightMap.of(scene, top.frame, ceiling=floor + _RECESS_WALL_M)
    roofed = ndimage.binary_erosion(top.heights > floor + _RECESS_WALL_M, iterations=2)
    room = roofed & (low.heights < floor + 2 * _SAME_LEVEL_M)
    room = ndimage.binary_opening(room, iterations=2)
    if not (room & within(probe[:2], _NEAR_BASIN_M)).any():
        return None
    area = part_nearest(room, probe[:2])

    # The way in is wherever the cameras have seen free space lead out from the roof's edge.
    edge = ndimage.binary_dilation(area, iterations=4) & ~ndimage.binary_dilation(
        area, iterations=3
    )
    edge_xy = centres_of(edge)
    height = np.full(len(edge_xy), floor + _RECESS_WALL_M)
    inward = np.stack(np.gradient(ndimage.gaussian_filter(area * 1.0, 4)), axis=-1)[edge]
    inward /= np.linalg.norm(inward, axis=1, keepdims=True) + 1e-12
    is_open = np.ones(len(edge_xy), bool)
    for along in (-0.01, 0.0, 0.008, 0.016):
        is_open &= scene.seen_empty(place + np.column_stack([edge_xy + along * inward, height]))
    if not is_open.any():
        return None
    outward = -inward[is_open]
    support = outward @ outward.T > 0.9
    entrance = unit(np.append(outward[support[support.sum(axis=1).argmax()]].mean(axis=0), 0))
    inside = centres_of(area)
    seen = np.zeros_like(area)
    seen[area] = scene.seen_empty(
        place + np.column_stack([inside, np.full(len(inside), height[0])])
    )
    seen = ndimage.binary_opening(seen, iterations=2)
    if seen.any():  # What was not seen may be the inside of a thick wall.
        low = replace(low, unseen=area & ~seen)
        area = part_nearest(seen, probe[:2])
    return Receptacle("recess", low, area, floor, floor, entrance)
