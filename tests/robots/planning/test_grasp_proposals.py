"""Grasps of boxes, cylinders and rims."""

import numpy as np
import pytest

from rpent_nb.robots.arm.model import ArmModel
from rpent_nb.robots.perception.solid import Solid
from rpent_nb.robots.planning.grasp_proposals import grasps_of, straight_down
from rpent_nb.robots.planning.poses import in_frame, pose_of, transformed
from tests.robots.planning.shapes import about_z, box, cylinder

MAX_GAP_M = 0.08
MODEL = ArmModel.floating_gripper(MAX_GAP_M)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def placed(points, rng):
    """Stand a shape somewhere. Return its frame, its points there, and its grasps, best first."""
    frame = pose_of([*rng.uniform(-0.3, 0.3, 2), 0.9], about_z(rng.uniform(-np.pi, np.pi)))
    points = transformed(frame, points)
    solid = Solid(points, frame[:3, 3], points)
    return frame, points, grasps_of(solid, straight_down(), MODEL, MAX_GAP_M)


def test_a_box_is_taken_across_its_narrow_side(rng):
    width = rng.uniform(0.025, 0.055)
    frame, _, (best, *_) = placed(box(0.12, width, rng.uniform(0.03, 0.08)), rng)
    assert abs(best.pose[:3, 1] @ frame[:3, 1]) > 0.98
    assert best.width == pytest.approx(width, abs=0.006)
    assert in_frame(frame, best.pose[:3, 3])[:2] == pytest.approx([0, 0], abs=0.01)


def test_a_cylinder_is_taken_across_its_diameter(rng):
    radius = rng.uniform(0.015, 0.03)
    frame, _, (best, *_) = placed(cylinder(radius, 0.08), rng)
    assert best.width == pytest.approx(2 * radius, abs=0.006)
    assert in_frame(frame, best.pose[:3, 3])[:2] == pytest.approx([0, 0], abs=0.006)


def test_a_wide_cup_is_taken_by_its_rim(rng):
    radius = rng.uniform(0.05, 0.07)
    frame, _, (best, *_) = placed(cylinder(radius, 0.05, wall=0.005), rng)
    outward = (best.pose[:3, 3] - frame[:3, 3])[:2]
    assert np.linalg.norm(outward) == pytest.approx(radius, abs=0.007)
    assert abs(best.pose[:2, 1] @ outward) > 0.95 * np.linalg.norm(outward)
    assert best.width < 0.012


def test_every_grasp_has_the_object_between_the_pads_and_clear_of_the_palm(rng):
    _, points, grasps = placed(box(*rng.uniform(0.025, 0.06, 3)), rng)
    assert len(grasps) > 10
    assert [grasp.cost for grasp in grasps] == sorted(grasp.cost for grasp in grasps)
    for grasp in grasps:
        x, y, z = in_frame(grasp.pose, points).T
        between = (abs(x) < MODEL.pad_half_width + 0.002) & (z <= MODEL.fingertip_z)
        assert abs(y[between]).max() <= grasp.width / 2 + 1e-6 < MAX_GAP_M / 2
        assert z[between].min() > MODEL.palm_z


def test_a_drum_that_is_wider_than_the_fingers_has_no_grasp_of_its_middle(rng):
    frame, _, grasps = placed(cylinder(0.06, 0.03), rng)
    assert all(np.linalg.norm((one.pose - frame)[:2, 3]) > 0.04 for one in grasps)
