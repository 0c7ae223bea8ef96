import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from rpent_nb.robots.arm.end_effector import Angles, EndEffectorState, rotation_vector
from rpent_nb.robots.perception.shape import measure

TURN = st.floats(-3.1, 3.1)


@given(TURN, TURN, st.floats(-1.5, 1.5))
def test_angles_survive_the_round_trip(yaw, pitch, roll):
    hand = EndEffectorState(np.zeros(3), Angles(yaw, pitch, roll).matrix(), 0, 0)
    assert hand.angles == pytest.approx((yaw, pitch, roll), abs=1e-9)


@pytest.mark.parametrize(
    ("angles", "pointing", "closing"),
    [
        ((0, 0, 0), (0, 0, -1), (0, 1, 0)),
        ((math.pi / 2, 0, 0), (0, 0, -1), (1, 0, 0)),
        ((0, math.pi / 2, 0), (0, 1, 0), (0, 0, 1)),
        ((0, 0, -math.pi / 2), (1, 0, 0), (0, 1, 0)),
    ],
)
def test_the_angles_mean_what_the_tools_say(angles, pointing, closing):
    matrix = Angles(*angles).matrix()
    assert matrix[:, 2] == pytest.approx(pointing, abs=1e-9)
    assert abs(matrix[:, 1]) == pytest.approx(closing, abs=1e-9)


@given(st.tuples(TURN, TURN, TURN))
@example((0, 0, math.pi))
def test_rotation_vector(vector):
    matrix = Rotation.from_rotvec(vector).as_matrix()
    assert Rotation.from_rotvec(rotation_vector(matrix)).as_matrix() == pytest.approx(
        matrix, abs=1e-5
    )


@given(st.floats(-1.5, 1.5))
def test_the_top_of_a_turned_box(heading):
    grid = np.stack(
        np.meshgrid(np.linspace(-0.04, 0.04, 9), np.linspace(-0.02, 0.02, 5), [0, 0.05])
    )
    points = Rotation.from_rotvec([0, 0, heading]).apply(grid.reshape(3, -1).T)
    shape = measure(np.add(points, [0.1, -0.2, 0.9]))
    assert shape.top_center == pytest.approx([0.1, -0.2, 0.95], abs=1e-6)
    assert shape.top_size == pytest.approx([0.08, 0.04], abs=0.002)
    assert shape.heading == pytest.approx(heading, abs=0.02)
