import numpy as np
import pytest

from rpent_nb.env.camera import PinholeCamera
from rpent_nb.robots.perception.rgbd import RgbdSegmenter, propose
from rpent_nb.robots.perception.view import CameraView

pytestmark = pytest.mark.filterwarnings("error")


def from_above(heights):
    camera = PinholeCamera.from_mujoco(np.array([0, 0, 0.6]), np.eye(3), 45, len(heights))
    return CameraView(None, 0.6 - heights, camera, 0.0)


@pytest.mark.parametrize("height", [np.nan, 0.0, -0.9])
def test_an_empty_view_has_no_proposals(height):
    view = from_above(np.full((32, 32), height))
    assert not propose(view).any()
    assert RgbdSegmenter().at(view, 5, 5, 0.2) is None


def test_a_view_that_one_thing_fills_has_that_thing():
    assert (propose(from_above(np.full((64, 64), 0.4))) == 1).all()


def test_a_flat_thing_a_block_and_a_block_on_that_are_three_from_left_to_right():
    heights = np.zeros((256, 256))
    heights[100:130, 20:50], heights[80:180, 100:200], heights[100:130, 160:190] = 0.008, 0.04, 0.08
    labels = propose(from_above(heights))
    for number, height in enumerate((0.0, 0.008, 0.04, 0.08)):
        assert np.array_equal(labels == number, heights == height)
