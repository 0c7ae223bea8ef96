"""Clearances, against measuring every point."""

import numpy as np
import pytest

from rpent_nb.robots.arm.model import ArmModel, Hull, box_corners
from rpent_nb.robots.planning.collision import (
    FAR_M,
    HullSet,
    Obstacles,
    clearances,
    least_clearances,
)
from rpent_nb.robots.planning.poses import in_frame, pose_of, transformed
from tests.robots.planning.shapes import random_pose

HULLS = ArmModel.floating_gripper(0.08).hulls
SURFACE_Z = -0.25
DEEP_M = -0.02  # A deeper overlap need not be measured exactly.


def brute_force(hull, gap, pose, points):
    shift = np.array([0, hull.finger * gap / 2, 0])
    to_points = hull.distances(in_frame(pose, points) - shift).min()
    to_surface = transformed(pose, hull.corners + shift)[:, 2].min() - SURFACE_Z
    return min(to_points, to_surface, FAR_M)


@pytest.mark.parametrize("seed", range(5))
def test_no_point_is_missed(seed):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-0.2, 0.2, (25, 1, 3))
    points = (centres + rng.normal(0, 0.01, (25, 40, 3))).reshape(-1, 3)
    poses, gap = np.array([random_pose(rng, 0.22) for _ in range(60)]), rng.uniform(0, 0.08)
    expected = np.array([[brute_force(hull, gap, at, points) for hull in HULLS] for at in poses])
    assert (expected < 0).any()
    assert ((expected > 0) & (expected < FAR_M)).any()

    hulls, obstacles = HullSet.of(HULLS, gap), Obstacles.of(points, SURFACE_Z)
    found = clearances(hulls, poses[:, None].copy(), obstacles)
    assert found.clip(DEEP_M) == pytest.approx(expected.clip(DEEP_M), abs=1e-9)
    least = least_clearances(hulls, poses, obstacles, 0.01)
    assert least.clip(0) == pytest.approx(expected.min(axis=1).clip(0, 0.01), abs=1e-9)
    assert list(least < 0) == list(expected.min(axis=1) < 0)


def test_with_no_points_only_the_table_is_in_the_way():
    cube = HullSet.of([Hull.around("cube", box_corners([-0.01] * 3, [0.01] * 3))], 0)
    frames = np.array([[pose_of([0, 0, z])] for z in (0.005, 0.02, 1)])
    found = clearances(cube, frames, Obstacles.of(np.empty((0, 3)), 0))
    assert found[:, 0] == pytest.approx([-0.005, 0.01, FAR_M])


def test_a_hull_holds_its_points_and_never_overstates_a_distance():
    rng = np.random.default_rng(0)
    points, others = rng.normal(0, 0.03, (50, 3)), rng.normal(0, 0.2, (200, 3))
    hull = Hull.around("blob", points)
    assert hull.distances(points).max() < 1e-12
    true = np.linalg.norm(others[:, None] - points, axis=2).min(axis=1)
    assert (hull.distances(others) <= true).all()
