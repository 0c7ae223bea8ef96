"""Synthetic objects and scenes, whose right answers follow from their dimensions."""

import numpy as np
from scipy.spatial.transform import Rotation

from rpent_nb.env.camera import Orbit
from rpent_nb.robots.perception.scene_map import SceneMap
from rpent_nb.robots.perception.view import CameraView
from rpent_nb.robots.planning.poses import pose_of
from rpent_nb.testing.stub.raycast import Cuboid, RaycastImage

_SPACING_M = 0.003


def _span(low, high):
    return np.linspace(low, high, round((high - low) / _SPACING_M) + 1)


def box(length, width, height):
    """Points that fill a box that stands on the origin."""
    axes = _span(-length / 2, length / 2), _span(-width / 2, width / 2), _span(0, height)
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


def cylinder(radius, height, wall=np.inf):
    """Points that fill an upright cylinder, or only its wall."""
    points = box(2 * radius, 2 * radius, height)
    inside = radius - np.linalg.norm(points[:, :2], axis=1)
    return points[(inside >= 0) & (inside <= wall)]


def outside_of_box(*sides):
    points = box(*sides)
    return points[((points == points.min(axis=0)) | (points == points.max(axis=0))).any(axis=1)]


def about_z(angle):
    return Rotation.from_euler("z", angle).as_matrix()


def random_pose(rng, metres):
    return pose_of(
        rng.uniform(-metres, metres, 3), Rotation.from_quat(rng.normal(size=4)).as_matrix()
    )


def slab(low, high, frame):
    """A box between two corners that are given in a frame."""
    low, high = np.array(low, float), np.array(high, float)
    centre = frame[:3, :3] @ (low + high) / 2 + frame[:3, 3]
    return Cuboid(centre, frame[:3, :3], (high - low) / 2, np.ones(3), 0)


def tray(half_side, height, frame, wall=0.008):
    """A square container whose floor is as thick as its walls."""
    outer = half_side + wall
    return [
        slab([-outer, -outer, 0], [outer, outer, wall], frame),
        slab([-outer, -outer, 0], [-half_side, outer, height], frame),
        slab([half_side, -outer, 0], [outer, outer, height], frame),
        slab([-outer, -outer, 0], [outer, -half_side, height], frame),
        slab([-outer, half_side, 0], [outer, outer, height], frame),
    ]


def seen(boxes, target, views=((0, -89), (20, -50), (140, -50), (260, -50))):
    """The map of some boxes on the floor, from each azimuth and elevation in degrees."""
    scene = SceneMap(np.array([-0.5, 0, 0]), 0.0)
    for azimuth, elevation in views:
        camera = Orbit(azimuth, elevation, 0.6, tuple(target)).calibration(45, 224)
        scene.add(CameraView(None, RaycastImage(camera, boxes).depth(), camera, 0.0))
    return scene
