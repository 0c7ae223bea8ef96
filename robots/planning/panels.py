"""Find the upright panel that was pointed at, such as a drawer front or a door, and its handle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.planning.poses import (
    UP,
    in_frame,
    pose_of,
    principal_axes,
    rotation_about,
    transformed,
)

HANDLE_DEPTH_M = 0.065
"""A handle stands at most this far out from its panel."""
_ROOM_HANDLE_DEPTH_M = 0.08  # The same in a kitchen, whose handles stand further out.

# The furniture.
_BODY_RADIUS_M = 0.5  # Points further from the pixel are ignored.
_LINK_M = 0.008  # The scale of the gaps across which points count as connected.
_FURNITURE_LINK_M = 1.5 * _LINK_M  # Its points in neighbouring cubes of this side are connected.
_BEHIND_M = 0.035  # What is further behind a panel's face is not the panel itself.
_MIN_BODY_POINTS = 300  # The fewest points behind a panel.

# Planes.
_SEARCH_RADIUS_M = 0.15  # Planes are looked for within this horizontal distance of the pixel.
_BAND_M = 0.03  # They are looked for this far above and below it.
_HEADINGS_RAD = np.radians(np.arange(0, 180, 2))  # The directions of the normals that are tried.
_ON_PLANE_M = 0.004  # A point this close to a plane is on it.
_INLIER_M = _ON_PLANE_M * 0.7  # Only points this close are used to refit it.
_REFITS = 2  # How many times a plane is refitted to its inliers.
_MIN_PLANE_POINTS = 60  # The fewest points on a plane.
_MAX_PLANES = 6  # The most planes that are tried.

# The face.
_PANEL_LINK_M = 0.016  # A panel is still one across a gap, such as a handle's shadow.
_MAX_FACE_GAP_M = 0.05  # A face comes this close to the pixel's place on its plane.
_MIN_FILL = 0.2  # The least share of a face's outline that its points cover.
_MIN_AREA_M2 = 0.004  # The least area that they cover.
_MIN_WIDTH_M = 0.1  # The least width of a face.
_MIN_HEIGHT_M = 0.03  # Its least height.

# The handle.
_HANDLE_LINK_M = _LINK_M * 0.75  # Its points in neighbouring cubes of this side are connected.
_MIN_STANDOFF_M = 0.012  # A handle's points are at least this far out from its panel.
_MIN_DEPTH_M = 0.023  # What stands out less leaves no room for a finger.
_MAX_HANDLE_OFFSET_M = 0.35  # The furthest that a handle is from the pixel, along the face.
_MIN_HANDLE_POINTS = 15  # The fewest points on a handle.
_FACE_MARGIN_M = 0.01  # A handle's middle may be this far beyond the face's outline.
_MAX_THICKNESS_M = 0.045  # A handle is narrower than this, in width or in height.
_ABOVE_TABLE_M = 0.012  # What comes closer to the table stands on it, and is no handle.
_OFFSET_WEIGHTS = (0.3, 1)  # Of a handle's offset along and up. Drawers are stacked, so up counts.

# Choosing among panels.
_ON_HANDLE_M = 0.02  # A pixel this close to a handle is on it.
_HANDLE_SCORE = 2.0  # For having a handle.
_BEHIND_SCORE_PER_M = 15  # Taken off for how far the pixel is behind the face.


@dataclass(frozen=True, eq=False)
class FrontPanel:
    """A flat, upright face of a piece of furniture.

    Attributes:
        frame: Its origin is on the face, in front of or behind the pixel. x points out of the face,
            y along it, and z up. Shape (4, 4).
        face: The face's points, in that frame. Shape (n, 3).
        handle: Those of its handle that is nearest to the pixel. It is empty if none was seen.
        body: Those of the furniture behind it.
        recessed: Those that are behind the face, but nearer than the body.
    """

    frame: Floats
    face: Floats
    handle: Floats
    body: Floats
    recessed: Floats

    @property
    def outward(self) -> Floats:
        """The face's unit normal, in the world."""
        return self.frame[:3, 0]

    def in_world(self, points: Floats) -> Floats:
        """Return the world coordinates of points in the panel's frame."""
        return transformed(self.frame, points)


def find_panel(scene: SceneMap, place: Floats) -> FrontPanel | None:
    """Return the panel whose face or handle is at a place, or None if there is none."""
    nearby = scene.near(place, _BODY_RADIUS_M)
    if not len(nearby):
        return None
    labels = cluster_labels(nearby, _FURNITURE_LINK_M)
    furniture = nearby[labels == labels[np.linalg.norm(nearby - place, axis=1).argmin()]]
    best, best_score = None, -math.inf
    for normal, offset, size in _upright_planes(furniture - place, _max_depth(scene)):
        for side in (1, -1):
            axes = np.column_stack([side * normal, np.cross(UP, side * normal), UP])
            frame = pose_of(place + offset * normal, axes)
            panel = _panel_in(frame, furniture, scene)
            if panel is None:
                continue
            panel = _panel_in(_refitted(panel), furniture, scene) or panel
            score = _score(panel, -side * offset, size)
            if score > best_score:
                best, best_score = panel, score
    return best


def _max_depth(scene: SceneMap) -> float:
    return _ROOM_HANDLE_DEPTH_M if scene.is_room else HANDLE_DEPTH_M


def _refitted(panel: FrontPanel) -> Floats:
    """Return a panel's frame, turned to fit the whole of its face."""
    slope, offset = np.polyfit(panel.face[:, 1], panel.face[:, 0], 1)
    return panel.frame @ pose_of([offset, 0, 0], rotation_about(-math.atan(slope) * UP))


def _score(panel: FrontPanel, pixel_x: float, size: int) -> float:
    """Judge how likely a panel is the one meant, by its handle, its size and the pixel's place."""
    on_face = -_BEHIND_M < pixel_x < _MIN_DEPTH_M
    handle_gap = np.linalg.norm(panel.handle - [pixel_x, 0, 0], axis=1).min(initial=np.inf)
    if not (on_face or handle_gap < _ON_HANDLE_M):
        return -math.inf
    handle_score = _HANDLE_SCORE if len(panel.handle) else 0.0
    return handle_score + math.log(size) / 2 + _BEHIND_SCORE_PER_M * min(pixel_x, 0)


def _upright_planes(points: Floats, max_depth: float) -> Iterator[tuple[Floats, float, int]]:
    """Yield the normal, offset and point count of the upright planes near the origin.

    Each is the peak of a Hough transform of the points that no earlier plane took.
    """
    near = abs(points[:, 2]) < _BAND_M
    near &= np.linalg.norm(points[:, :2], axis=1) < _SEARCH_RADIUS_M
    xy = points[near, :2]
    normals = np.stack([np.cos(_HEADINGS_RAD), np.sin(_HEADINGS_RAD)])
    edges = np.arange(-max_depth, max_depth, _ON_PLANE_M / 2)
    for _ in range(_MAX_PLANES):
        counts = np.array([np.histogram(offsets, edges)[0] for offsets in (xy @ normals).T])
        counts = counts[:, 1:] + counts[:, :-1]
        heading, slot = np.unravel_index(counts.argmax(), counts.shape)
        if counts[heading, slot] < _MIN_PLANE_POINTS:
            return
        normal, offset = normals[:, heading], edges[slot + 1]
        for _ in range(_REFITS):
            inliers = xy[abs(xy @ normal - offset) < _INLIER_M]
            normal = principal_axes(inliers)[-1]
            offset = float(np.median(inliers @ normal))
        yield np.append(normal, 0), offset, len(inliers)
        xy = xy[abs(xy @ normal - offset) > _INLIER_M]


def _panel_in(frame: Floats, furniture: Floats, scene: SceneMap) -> FrontPanel | None:
    """Return the panel on a frame's plane x = 0, if that is the outside of the furniture."""
    points = in_frame(frame, furniture)
    face = _face(points)
    if face is None:
        return None
    body = points[points[:, 0] < -_BEHIND_M]
    count_in_front = (points[:, 0] > HANDLE_DEPTH_M).sum()
    if scene.is_room:  # Nothing shows behind a built-in front. Its outside is the robot's side.
        if (scene.base_position - frame[:3, 3]) @ frame[:3, 0] < 0:
            return None
    elif len(body) < max(_MIN_BODY_POINTS, count_in_front):
        return None
    handle = _nearest_handle(points, face, scene.surface_z - frame[2, 3], _max_depth(scene))
    recessed = points[(points[:, 0] >= -_BEHIND_M) & (points[:, 0] < -_ON_PLANE_M)]
    return FrontPanel(frame, face, handle, body, recessed)


def _face(points: Floats) -> Floats | None:
    """Return the patch of the plane x = 0 nearest to the origin, if it is large and solid."""
    on_plane = points[abs(points[:, 0]) < _ON_PLANE_M]
    labels = cluster_labels(on_plane, _PANEL_LINK_M)
    large = np.bincount(labels)[labels] > _MIN_PLANE_POINTS / 2
    if not large.any():
        return None
    gaps = np.where(large, np.linalg.norm(on_plane, axis=1), np.inf)
    face = on_plane[labels == labels[gaps.argmin()]]
    _, width, height = np.ptp(face, axis=0)
    if gaps.min() > _MAX_FACE_GAP_M or width < _MIN_WIDTH_M or height < _MIN_HEIGHT_M:
        return None
    if len(face) * _ON_PLANE_M**2 < max(_MIN_FILL * (width * height), _MIN_AREA_M2):
        return None  # The plane only cuts through curved things.
    return face


def _nearest_handle(points: Floats, face: Floats, table_z: float, max_depth: float) -> Floats:
    """Return the points of the handle nearest to the origin. They are empty if there is none."""
    ahead = points[(points[:, 0] > _MIN_STANDOFF_M) & (points[:, 0] < 2 * HANDLE_DEPTH_M)]
    if not len(ahead):
        return np.empty((0, 3))
    labels = cluster_labels(ahead, _HANDLE_LINK_M)
    large_labels = np.flatnonzero(np.bincount(labels) >= _MIN_HANDLE_POINTS)
    parts = [ahead[labels == label] for label in large_labels]
    handles = [part for part in parts if _is_handle(part, face, table_z, max_depth)]
    if not handles:
        return np.empty((0, 3))
    return min(handles, key=lambda part: (abs(part[:, 1:]) @ _OFFSET_WEIGHTS).min())


def _is_handle(part: Floats, face: Floats, table_z: float, max_depth: float) -> bool:
    """Return whether a cluster is slim, stands out a little from a face, and is off the table."""
    middle = part.mean(axis=0)[1:]
    low = face.min(axis=0)[1:] - _FACE_MARGIN_M
    high = face.max(axis=0)[1:] + _FACE_MARGIN_M
    is_on_face = (low < middle).all() and (middle < high).all()
    is_slim = min(np.ptp(part[:, 1:], axis=0)) < _MAX_THICKNESS_M
    is_near = abs(part[:, 1]).min() < _MAX_HANDLE_OFFSET_M
    is_raised = part[:, 2].min() > table_z + _ABOVE_TABLE_M
    stands_out = _MIN_DEPTH_M < part[:, 0].max() < max_depth
    return bool(is_on_face and is_slim and is_near and is_raised and stands_out)
