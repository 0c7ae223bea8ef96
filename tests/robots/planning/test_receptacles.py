"""What a pixel stands for, and how an object rests there, in scenes that are built of boxes."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rpent_nb.robots.planning.height_map import centres_of
from rpent_nb.robots.planning.poses import UP, in_frame, pose_of, transformed
from rpent_nb.robots.planning.receptacles import find_receptacle
from rpent_nb.robots.planning.resting_poses import resting_poses
from tests.robots.planning.shapes import about_z, outside_of_box, seen, slab, tray

SIDE = np.array([0.0, 1.0, 0.0])


@pytest.fixture(params=range(2))
def frame(request):
    rng = np.random.default_rng(request.param)
    return pose_of([*rng.uniform(-0.1, 0.1, 2), 0], about_z(rng.uniform(-np.pi, np.pi)))


def receptacle_at(boxes, frame, place, normal=UP, **views):
    place = transformed(frame, np.array(place, float))
    return find_receptacle(seen(boxes, place, **views), place, frame[:3, :3] @ normal)


def area_in(frame, receptacle):
    """The x and y of a receptacle's cells, in a frame."""
    xy = centres_of(receptacle.area)
    cells = np.column_stack([xy, np.zeros(len(xy))])
    return in_frame(frame, transformed(receptacle.map.frame, cells))[:, :2]


def best_fit(points, receptacle, frame):
    """An object's points in its best resting pose, in a frame."""
    return in_frame(frame, transformed(resting_poses(points, receptacle, SIDE)[0].pose, points))


def test_the_top_of_a_block_is_a_surface_that_ends_at_its_edges(frame):
    top = receptacle_at([slab([-0.08, -0.06, 0], [0.08, 0.06, 0.1], frame)], frame, [0, 0, 0.1])
    assert top.kind == "surface"
    assert abs(area_in(frame, top)).max(axis=0) == pytest.approx([0.08, 0.06], abs=0.01)
    rested = best_fit(outside_of_box(0.04, 0.04, 0.06), top, frame)
    assert (rested[:, 2].min(), rested[:, 2].max()) == pytest.approx((0.1, 0.16), abs=0.005)


@pytest.mark.parametrize(
    ("place", "normal"),
    [([0.01, 0, 0.008], UP), ([0.06, 0, 0.04], [-1.0, 0, 0]), ([0.064, 0, 0.07], UP)],
    ids=["floor", "wall", "rim"],
)
def test_any_part_of_a_container_means_its_inside(frame, place, normal):
    found = receptacle_at(tray(0.06, 0.07, frame), frame, place, normal)
    assert found.kind == "container"
    assert (place[2] + found.floor, place[2] + found.rim) == pytest.approx((0.008, 0.07), abs=0.006)
    assert abs(area_in(frame, found)).max(axis=0) == pytest.approx([0.06, 0.06], abs=0.01)


def test_a_book_is_turned_to_fit_a_slot(frame):
    divider = slab([-0.08, -0.035, 0], [0.08, -0.027, 0.07], frame)
    slot = receptacle_at([*tray(0.08, 0.07, frame), divider], frame, [0, -0.058, 0.008])
    x, y, z = best_fit(outside_of_box(0.025, 0.11, 0.13), slot, frame).T
    assert abs(x).max() < 0.083
    assert -0.083 < y.min() < y.max() < -0.032
    assert z.min() == pytest.approx(0.008, abs=0.006)


def test_a_ramp_is_a_slope_with_its_normal(frame):
    ramp = frame @ pose_of([0, 0, 0.1], Rotation.from_euler("y", 0.5).as_matrix())
    found = receptacle_at([slab([-0.1, -0.1, -0.01], [0.1, 0.1, 0], ramp)], ramp, [0, 0, 0])
    assert found.kind == "slope"
    assert found.map.frame[:3, 2] == pytest.approx(ramp[:3, 2], abs=0.03)


def test_a_shelf_is_a_recess_that_takes_only_what_fits(frame):
    shelf = [
        slab([-0.1, -0.11, 0], [0.1, 0.11, 0.02], frame),
        slab([-0.1, -0.11, 0.15], [0.1, 0.11, 0.16], frame),
        slab([0.09, -0.11, 0], [0.1, 0.11, 0.16], frame),
        slab([-0.1, -0.11, 0], [0.1, -0.1, 0.16], frame),
        slab([-0.1, 0.1, 0], [0.1, 0.11, 0.16], frame),
    ]
    front = np.degrees(np.arctan2(frame[1, 0], frame[0, 0]))
    views = (front, -15), (front + 15, -30), (front - 15, -30), (front, -89)
    found = receptacle_at(shelf, frame, [-0.02, 0, 0.02], views=views)
    assert found.kind == "recess"
    assert found.entrance @ frame[:3, 0] < -0.95
    rested = best_fit(outside_of_box(0.05, 0.05, 0.08), found, frame)
    assert abs(rested[:, :2]).max() < 0.1
    assert rested[:, 2].min() == pytest.approx(0.02, abs=0.006)
    assert resting_poses(outside_of_box(0.25, 0.25, 0.25)[::7], found, SIDE) == []
