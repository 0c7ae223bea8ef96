"""Work out what kind of place was pointed at: a surface, a slope, a container or a recess."""

import functools
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.scene_map import ABOVE_SURFACE_M, SceneMap
from rpent_nb.robots.planning.height_map import (
    Cells,
    HeightMap,
    cells_of,
    centre_nearest,
    centres_of,
    depth_inside,
    part_nearest,
    within,
)
from rpent_nb.robots.planning.poses import (
    UP,
    level,
    pose_of,
    principal_axes,
    rotation_about,
    swing,
    transformed,
    unit,
)

# What was pointed at.
_LEVEL_COS = 0.96  # The least vertical component of a level surface's normal.
_WALL_COS = 0.35  # The greatest one of a wall's.
_SAME_LEVEL_M = 0.007  # Heights that differ by less belong to one surface.
_PROBE_M = 0.025  # The place in front of a wall, or above a floor, that is tested for a roof.
_MIN_ROOF_M = 0.015  # A roof is at least this far above that probe.
_ROOFED_SHARE = 0.8  # It covers more than this share of the cells around the probe.
_WALL_TOP_RADIUS_M = 0.01  # The height of what is behind a wall is measured over this radius.
_SPECKLE_CELLS = 2  # The radius of the holes and specks that are cleaned from a mask.

# Aiming and looking.
_MIDDLE_BAND_M = 0.003  # Cells this near to the greatest depth inside an area are its middle.
_MAX_MIDDLE_M = 0.1  # A middle that is longer than this is a line, on which the pixel chooses.
_EDGE_CELLS = 7  # How far around an area its edges should have been seen.
_NEARBY_M = 0.16  # Unseen cells further from the pixel don't matter.

# Containers.
_DRAIN_RADII_M = (0.14, 0.245)  # A dish is looked for first, since it may stand in a larger one.
_DRAIN_MARGIN_M = 0.006  # A basin that comes this close to the drain may go on beyond it.
_WET_M = 0.001  # A basin extends over the cells where water would stand deeper than this.
_MIN_BASIN_DEPTH_M = 0.006  # A basin is this deep over a disc of `_MIN_BASIN_RADIUS_M`.
_MIN_BASIN_RADIUS_M = 0.011  # Anything narrower is a crack.
_ON_BASIN_M = 0.004  # A pixel on a floor means a container only if it is this close.
_NEAR_BASIN_M = 0.04  # A pixel on a wall or rim means a container or recess that is this close.
_OFF_WALL_M = 0.012  # For a pixel on a wall, the search begins this far in front of it.
_BASIN_TIE_DECIMALS = 2  # Basins as near as each other to the centimetre tie: the first wins.
_LOCAL_FLOOR_RADIUS_M = 0.025  # The floor near the pixel is measured over this radius.
_LOCAL_FLOOR_PERCENTILE = 20  # It is this percentile of the heights there.
_DIVIDER_M = 0.03  # A divider that is this much higher than that floor makes a compartment.
_FLOOR_PERCENTILE = 25  # A container's floor is this percentile of its heights.
_OVERHANG_M = 0.015  # What is this far above a rim may overhang the container.

# Slopes.
_PLANE_RADIUS_M = 0.04  # A slope is flat over at least this radius.
_MIN_PLANE_POINTS = 60  # The fewest points to which a plane is fitted.
_PIXEL_PLANE_SHARE = 0.5  # If more of them are in the pixel's own plane, the rest are ignored.
_PLANE_TOLERANCES_M = (0.01, 0.005, 0.003)  # For each round of fitting, the limit for an inlier.
_MIN_INLIER_SHARE = 0.7  # Each round must keep this share of the points.

# Recesses.
_RECESS_WALL_M = 0.035  # In a recess, the map leaves out what is this far above the floor.
_UNDER_PIXEL_M = 0.005  # The floor in front of a wall is at least this far below the pixel.
_FLOOR_PROBES = 1.6  # It is measured this many times as far out as the probe.
_FLOOR_RADIUS_M = 0.02  # It is measured over this radius.
_EDGE_RING_CELLS = 4  # The way in is looked for on a ring this far outside the area.
_EDGE_BLUR_CELLS = 4  # The area is blurred by this, to find the inward direction on that ring.
_WAY_IN_PROBES_M = (-0.01, 0.0, 0.008, 0.016)  # How far inward of the ring a way in must be free.
_SAME_WAY_COS = 0.9  # Directions that agree this well belong to one opening.
_MOUTH_M = 0.01  # The opening is this far beyond the area's outermost cell.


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

    @property
    def depth(self) -> float:
        """How far the rim is above the floor, in metres. It is 0 for all but a container."""
        return self.rim - self.floor

    @functools.cached_property
    def mouth(self) -> float:
        """For a recess, the position of its opening along `entrance`, in world metres."""
        edge = (centres_of(self.area) @ self.entrance[:2]).max() + _MOUTH_M
        return float(self.map.frame[:3, 3] @ self.entrance + edge)

    def blind_spot(self, max_unseen: float) -> Floats | None:
        """Return a world point to look at, or None if less than a share of it is unseen."""
        nearby = ndimage.binary_dilation(self.area, iterations=_EDGE_CELLS) & within(
            np.zeros(2), _NEARBY_M
        )
        if self.map.unseen[nearby].mean() < max_unseen:
            return None
        middle = (centres_of(self.map.unseen & nearby).mean(axis=0) + self.aim(_NEARBY_M / 2)) / 2
        return transformed(self.map.frame, np.append(middle, self.rim))

    def aim(self, margin: float) -> Floats:
        """Return the x and y nearest to the pixel that are `margin` inside, or else the middle."""
        if self.kind == "recess":
            return np.asarray(centres_of(self.area).mean(axis=0))
        depth = depth_inside(ndimage.binary_fill_holes(self.area))
        deep = centres_of(depth >= min(margin, depth.max() - _MIDDLE_BAND_M))
        if depth.max() < margin and np.ptp(deep, axis=0).max() < _MAX_MIDDLE_M:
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
    is_roofed = np.mean(top.heights[around] > probe[2] + _MIN_ROOF_M) > _ROOFED_SHARE
    is_wall = normal[2] < _WALL_COS
    is_table = place[2] < scene.surface_z + ABOVE_SURFACE_M
    is_flat = normal[2] > _LEVEL_COS and np.ptp(top.heights[around]) < _SAME_LEVEL_M
    is_open_floor = (is_table or is_flat) and not is_roofed
    off_wall = level(normal)[:2] * is_wall  # Zero for anything but a wall.

    reach = _ON_BASIN_M if is_open_floor else _NEAR_BASIN_M
    container = _container(top, _OFF_WALL_M * off_wall, reach)
    if container is not None:
        # What overhangs it, such as the handle of the drawer above, is left out of the heights.
        return replace(container, map=top.without_overhangs(scene, container.rim + _OVERHANG_M))
    if not is_wall and not is_table:
        slope = _slope(scene, place, normal)
        if slope is not None:
            return slope
    if is_roofed:
        recess = _recess(scene, top, probe[:2], is_wall)
        if recess is not None:
            return recess
    inside = -_PROBE_M * off_wall
    floor = 0.0
    if is_wall:
        floor = float(np.median(top.heights[within(inside, _WALL_TOP_RADIUS_M)]))
    return _surface("surface", top.without_overhangs(scene, floor + _RECESS_WALL_M), floor, inside)


def _surface(
    kind: Literal["surface", "slope"], top: HeightMap, floor: float, at: Floats
) -> Receptacle:
    """Return the connected part of a map around a point that is level with `floor`."""
    is_level = abs(top.heights - floor) < _SAME_LEVEL_M
    is_level = ndimage.binary_closing(is_level, iterations=_SPECKLE_CELLS)
    is_level[cells_of(at)] = True
    return Receptacle(kind, top, part_nearest(is_level, at), floor, floor)


def _container(top: HeightMap, seed: Floats, reach: float) -> Receptacle | None:
    """Return the hollow that would hold water within `reach` metres of an x and y, if any."""
    found = []
    for radius in _DRAIN_RADII_M:
        water = top.water_level(radius)
        basins = _basins(top, water)
        if not (basins & within(seed, reach)).any():
            continue
        basin = part_nearest(basins, seed)
        is_cut_off = (basin & ~within(np.zeros(2), radius - _DRAIN_MARGIN_M)).any()
        if is_cut_off and radius < _DRAIN_RADII_M[-1]:
            continue
        distance = np.linalg.norm(centres_of(basin) - seed, axis=1).min()
        found.append((round(distance, _BASIN_TIE_DECIMALS), basin, water))
    if not found:
        return None
    _, basin, water = min(found, key=lambda entry: entry[0])
    rim = max(float(np.median(water[basin])), 0.0)  # It is as high as the pixel, at least.
    area = _compartment(top, basin, seed)
    floor = float(np.percentile(top.heights[area], _FLOOR_PERCENTILE))
    return Receptacle("container", top, area, floor, rim)


def _basins(top: HeightMap, water: Floats) -> Cells:
    """Return the pools of a water level that are deep and wide, and not above the pixel."""
    depths = water - top.heights
    deep = (depths > _MIN_BASIN_DEPTH_M) & (top.heights < _SAME_LEVEL_M)
    return ndimage.binary_propagation(_wide_parts(deep), mask=depths > _WET_M)


def _wide_parts(cells: Cells) -> Cells:
    """Return the connected parts of a mask that are wider than a crack somewhere."""
    return ndimage.binary_propagation(depth_inside(cells) >= _MIN_BASIN_RADIUS_M, mask=cells)


def _compartment(top: HeightMap, basin: Cells, seed: Floats) -> Cells:
    """Return the compartment of a basin nearest to an x and y, or all of it if it is undivided."""
    nearby = basin & within(centre_nearest(basin, seed), _LOCAL_FLOOR_RADIUS_M)
    floor = np.percentile(top.heights[nearby], _LOCAL_FLOOR_PERCENTILE)
    lower = basin & (top.heights < floor + _DIVIDER_M)
    compartments = ndimage.label(lower)[1]
    wide = _wide_parts(lower)
    if wide.any() and compartments > 1:
        return part_nearest(wide, seed)
    return basin


def _slope(scene: SceneMap, place: Floats, normal: Floats) -> Receptacle | None:
    """Return the inclined plane at a place, if there is one."""
    points = scene.near(place, _PLANE_RADIUS_M)
    if len(points) < _MIN_PLANE_POINTS:
        return None
    with_pixel = abs((points - place) @ normal) < _SAME_LEVEL_M
    if with_pixel.mean() > _PIXEL_PLANE_SHARE:  # The rest is a post or a lip.
        points = points[with_pixel]
    if len(points) < _MIN_PLANE_POINTS:
        return None
    for tolerance in _PLANE_TOLERANCES_M:
        normal = principal_axes(points)[-1]
        gaps = (points - points.mean(axis=0)) @ normal
        is_inlier = abs(gaps - np.median(gaps)) < tolerance
        if is_inlier.mean() < _MIN_INLIER_SHARE:
            return None
        points = points[is_inlier]
    normal *= np.sign(normal[2])
    if not _WALL_COS < normal[2] < _LEVEL_COS:
        return None
    on_plane = place + normal * ((points.mean(axis=0) - place) @ normal)
    top = HeightMap.of(scene, pose_of(on_plane, rotation_about(swing(UP, normal))))
    return _surface("slope", top, 0.0, np.zeros(2))


def _recess(scene: SceneMap, top: HeightMap, probe: Floats, is_wall: bool) -> Receptacle | None:
    """Return the space under the roof that is over a probe's x and y, if it has a way in."""
    floor = 0.0
    if is_wall:
        below = HeightMap.of(scene, top.frame, ceiling=-_UNDER_PIXEL_M)
        floor = float(np.median(below.heights[within(_FLOOR_PROBES * probe, _FLOOR_RADIUS_M)]))
    ceiling = floor + _RECESS_WALL_M
    low = HeightMap.of(scene, top.frame, ceiling)
    roofed = ndimage.binary_erosion(top.heights > ceiling, iterations=_SPECKLE_CELLS)
    room = roofed & (low.heights < floor + 2 * _SAME_LEVEL_M)
    room = ndimage.binary_opening(room, iterations=_SPECKLE_CELLS)
    if not (room & within(probe, _NEAR_BASIN_M)).any():
        return None
    area = part_nearest(room, probe)
    entrance = _entrance(scene, top, area, ceiling)
    if entrance is None:
        return None

    seen = np.zeros_like(area)
    seen[area] = _seen_empty(scene, top, centres_of(area), ceiling)
    seen = ndimage.binary_opening(seen, iterations=_SPECKLE_CELLS)
    if seen.any():  # What was not seen may be the inside of a thick wall.
        low = replace(low, unseen=area & ~seen)
        area = part_nearest(seen, probe)
    return Receptacle("recess", low, area, floor, floor, entrance)


def _entrance(scene: SceneMap, top: HeightMap, area: Cells, height: float) -> Floats | None:
    """Return the level direction in which free space was seen to lead out of an area, if any."""
    ring = ndimage.binary_dilation(area, iterations=_EDGE_RING_CELLS)
    ring &= ~ndimage.binary_dilation(area, iterations=_EDGE_RING_CELLS - 1)
    ring_xy = centres_of(ring)
    blurred = ndimage.gaussian_filter(area.astype(float), _EDGE_BLUR_CELLS)
    inward = np.stack(np.gradient(blurred), axis=-1)[ring]
    inward /= np.linalg.norm(inward, axis=1, keepdims=True) + 1e-12
    is_open = np.ones(len(ring_xy), bool)
    for along in _WAY_IN_PROBES_M:
        is_open &= _seen_empty(scene, top, ring_xy + along * inward, height)
    if not is_open.any():
        return None
    outward = -inward[is_open]
    agrees = outward @ outward.T > _SAME_WAY_COS
    widest_opening = outward[agrees[agrees.sum(axis=1).argmax()]]
    return unit(np.append(widest_opening.mean(axis=0), 0))


def _seen_empty(scene: SceneMap, top: HeightMap, xy: Floats, height: float) -> NDArray[np.bool_]:
    """Return which places of a level map, shape (n, 2), were seen to be free at a height."""
    return scene.seen_empty(top.frame[:3, 3] + np.column_stack([xy, np.full(len(xy), height)]))
