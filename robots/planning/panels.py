"""Find the upright panel that was pointed at, such as a drawer's front or a door, and its handle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rpent_nb._util.arrays import Floats
from rpent_nb.robots.perception.clusters import cluster_labels
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.planning.poses import UP, in_frame, pose_of, rotation_about, transformed

HANDLE_DEPTH_M = 0.065
"""A handle stands at most this far out from its panel."""

_SEARCH_RADIUS_M = 0.15
_BAND_M = 0.03  # Planes are looked for this far above and below the pixel.
_HEADINGS = np.radians(np.arange(0, 180, 2))
_ON_PLANE_M = 0.004
_MIN_PLANE_POINTS = 60
_MAX_PLANES = 6
_MIN_FILL = 0.2  # The least share of a face's outline that its points cover.
_MIN_AREA_M2 = 0.004
_MIN_WIDTH_M = 0.1
_MIN_HEIGHT_M = 0.03
_LINK_M = 0.008  # Points in neighbouring cubes of this side are connected.
_PANEL_LINK_M = 0.016  # A panel is still one across a gap, such as a handle's shadow.
_MIN_STANDOFF_M = 0.012  # A handle's points are at least this far out from its panel.
_MIN_DEPTH_M = 0.023  # What stands out less leaves no room for a finger.
_MAX_HANDLE_OFFSET_M = 0.35
_MIN_HANDLE_POINTS = 15
_BEHIND_M = 0.035  # What is further behind a panel's face is not the panel itself.
_BODY_RADIUS_M = 0.5
_MIN_BODY_POINTS = 300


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
    labels = cluster_labels(nearby, 1.5 * _LINK_M)
    furniture = nearby[labels == labels[np.linalg.norm(nearby - place, axis=1).argmin()]]
    best, best_score = None, -math.inf
    for normal, offset, size in _upright_planes(furniture - place):
        for side in (1, -1):
            axes = np.column_stack([side * normal, np.cross(UP, side * normal), UP])
            frame = pose_of(place + offset * normal, axes)
            if panel := _panel_in(frame, furniture, scene.surface_z):
                panel = _panel_in(_refitted(panel), furniture, scene.surface_z) or panel
                score = _score(panel, -side * offset, size)
                if score > best_score:
                    best, best_score = panel, score
    return best


def _refitted(panel: FrontPanel) -> Floats:
    """Return a panel's frame, turned to fit the whole of its face."""
    slope, offset = np.polyfit(panel.face[:, 1], panel.face[:, 0], 1)
    return panel.frame @ pose_of([offset, 0, 0], rotation_about(-math.atan(slope) * UP))


def _score(panel: FrontPanel, pixel_x: float, size: int) -> float:
    """Judge how likely a panel is the one meant, by its handle, its size and the pixel's place."""
    on_face = -_BEHIND_M < pixel_x < _MIN_DEPTH_M
    on_handle = (
        len(panel.handle) and np.linalg.norm(panel.handle - [pixel_x, 0, 0], axis=1).min() < 0.02
    )
    if not (on_face or on_handle):
        return -math.inf
    return 2.0 * bool(len(panel.handle)) + math.log(size) / 2 + 15 * min(pixel_x, 0)


def _upright_planes(points: Floats) -> Iterator[tuple[Floats, float, int]]:
    """Yield the normal, offset and point count of the upright planes near the origin."""
    near = (abs(points[:, 2]) < _BAND_M) & (
        np.linalg.norm(points[:, :2], axis=1) < _SEARCH_RADIUS_M
    )
    xy = points[near, :2]
    normals = np.stack([np.cos(_HEADINGS), np.sin(_HEADINGS)])
    edges = np.arange(-HANDLE_DEPTH_M, HANDLE_DEPTH_M, _ON_PLANE_M / 2)
    for _ in range(_MAX_PLANES):
        counts = np.array([np.histogram(offsets, edges)[0] for offsets in (xy @ normals).T])
        counts = counts[:, 1:] + counts[:, :-1]
        heading, slot = np.unravel_index(counts.argmax(), counts.shape)
        if counts[heading, slot] < _MIN_PLANE_POINTS:
            return
        normal, offset = normals[:, heading], edges[slot + 1]
        for _ in range(2):
            inliers = xy[abs(xy @ normal - offset) < _ON_PLANE_M * 0.7]
            normal = np.linalg.svd(inliers - inliers.mean(axis=0), full_matrices=False)[2][-1]
            offset = float(np.median(inliers @ normal))
        yield np.append(normal, 0), offset, len(inliers)
        xy = xy[abs(xy @ normal - offset) > _ON_PLANE_M * 0.7]


def _panel_in(frame: Floats, furniture: Floats, surface_z: float) -> FrontPanel | None:
    """Return the panel whose face is the plane x = 0 of a frame, if that is the furniture's outside."""
    points = in_frame(frame, furniture)
    face = points[abs(points[:, 0]) < _ON_PLANE_M]
    labels = cluster_labels(face, _PANEL_LINK_M)
    large = np.bincount(labels)[labels] > _MIN_PLANE_POINTS / 2
    if not large.any():
        return None
    gaps = np.where(large, np.linalg.norm(face, axis=1), np.inf)
    face = face[labels == labels[gaps.argmin()]]
    low, high = face.min(axis=0), face.max(axis=0)
    if gaps.min() > 0.05 or high[1] - low[1] < _MIN_WIDTH_M or high[2] - low[2] < _MIN_HEIGHT_M:
        return None
    if len(face) * _ON_PLANE_M**2 < max(_MIN_FILL * np.prod((high - low)[1:]), _MIN_AREA_M2):
        return None  # The plane only cuts through curved things.
    body = points[points[:, 0] < -_BEHIND_M]
    if len(body) < max(_MIN_BODY_POINTS, (points[:, 0] > HANDLE_DEPTH_M).sum()):
        return None
    handle = _nearest_handle(points, low, high, surface_z - frame[2, 3])
    recessed = points[(points[:, 0] >= -_BEHIND_M) & (points[:, 0] < -_ON_PLANE_M)]
    return FrontPanel(frame, face, handle, body, recessed)


def _nearest_handle(points: Floats, low: Floats, high: Floats, table_z: float) -> Floats:
    """Return the nearest thing that stands out a little from a face, and not on the table."""
    ahead = points[(points[:, 0] > _MIN_STANDOFF_M) & (points[:, 0] < 2 * HANDLE_DEPTH_M)]
    handles = []
    if len(ahead):
        labels = cluster_labels(ahead, _LINK_M * 0.75)
        for label in np.flatnonzero(np.bincount(labels) >= _MIN_HANDLE_POINTS):
            part = ahead[labels == label]
            middle = part.mean(axis=0)
            is_on_face = (low[1:] - 0.01 < middle[1:]).all() and (
                middle[1:] < high[1:] + 0.01
            ).all()
            is_slim = min(np.ptp(part[:, 1:], axis=0)) < 0.045
            is_near = abs(part[:, 1]).min() < _MAX_HANDLE_OFFSET_M
            is_raised = part[:, 2].min() > table_z + 0.012
            if (
                is_on_face
                and is_slim
                and is_raised
                and is_near
                and _MIN_DEPTH_M < part[:, 0].max() < HANDLE_DEPTH_M
            ):
                handles.append(part)
    # Drawers are stacked, so a difference of height counts most.
    return min(
        handles, key=lambda part: (abs(part[:, 1:]) @ [0.3, 1]).min(), default=np.empty((0, 3))
    )
