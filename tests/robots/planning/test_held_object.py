"""Where an object sits in the fingers."""

import json

import numpy as np
import pytest

from rpent_nb.robots.planning.held_object import HeldObject
from rpent_nb.robots.planning.poses import pose_of, rotation_about, transformed
from tests.robots.planning.shapes import outside_of_box

DOWN = np.array([0.0, 0.0, 1.0])  # In the frame of a gripper that points down.
POINTS = outside_of_box(0.1, 0.04, 0.06)[::3]
HELD = HeldObject(POINTS, pose_of([0.03, 0, 0.045], rotation_about(np.array([np.pi, 0, 0]))))


def seen_at(pose, rng):
    """Noisy points of the object's top and two of its sides."""
    points = outside_of_box(0.1, 0.04, 0.06)
    points = points[(points == points.max(axis=0)).any(axis=1)]
    return transformed(pose, points) + rng.normal(0, 0.0005, points.shape)


def error(held, pose):
    gaps = transformed(held.pose, POINTS) - transformed(pose, POINTS)
    return np.linalg.norm(gaps, axis=1).mean()


@pytest.mark.parametrize("seed", range(5))
def test_a_slip_is_measured(seed):
    rng = np.random.default_rng(seed)
    slip = rng.choice([-1, 1], 3) * rng.uniform(0.005, 0.008, 3)
    true = pose_of(slip, rotation_about(rng.uniform(-0.1, 0.1, 3))) @ HELD.pose
    assert error(HELD.registered(seen_at(true, rng), DOWN), true) < 0.004 < error(HELD, true) / 2


@pytest.mark.parametrize("angle", [0.4, 0.8, 1.2])
def test_a_swing_under_its_own_weight_is_measured(angle):
    true = pose_of(np.zeros(3), rotation_about(np.array([0, -angle, 0]))) @ HELD.pose
    assert error(HELD.registered(seen_at(true, np.random.default_rng(0)), DOWN), true) < 0.004


def test_a_pose_is_kept_unless_what_is_seen_contradicts_it():
    seen = seen_at(HELD.pose, np.random.default_rng(0))
    for points in (seen, seen[:5] + 0.01, seen + 0.5, np.empty((0, 3))):
        assert error(HELD.registered(points, DOWN), HELD.pose) < 0.002


def test_it_covers_its_own_outside_and_nothing_beyond():
    own = transformed(HELD.pose, POINTS)
    assert HELD.covers(own + 0.002, 0.01).all()
    assert not HELD.covers(own + np.array([0, 0.06, 0]), 0.01).any()


def test_cutting_off_its_underside_leaves_the_rest_in_place():
    cut = HELD.cut_at(0.02)
    assert (cut.points[:, 2].min(), cut.points[:, 2].max()) == pytest.approx((0, 0.04))
    top = transformed(HELD.pose, POINTS)[:, 2].min()
    assert transformed(cut.pose, cut.points)[:, 2].min() == pytest.approx(top)


def test_it_survives_json():
    copy = HeldObject.from_json(json.loads(json.dumps(HELD.to_json())))
    assert copy.points == pytest.approx(POINTS, abs=1e-4)
    assert copy.pose == pytest.approx(HELD.pose, abs=1e-6)
