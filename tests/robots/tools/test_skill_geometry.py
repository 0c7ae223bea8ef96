import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rpent_nb.robots.tools.skills.geometry import direction, orientation


@given(st.floats(-6.3, 6.3), st.floats(-2, 2), st.booleans())
def test_the_fingers_point_along_the_heading_and_close_as_asked(heading, tilt, along):
    axes = orientation(heading, tilt, along=along)
    assert axes[:, 2] == pytest.approx(direction(heading, tilt), abs=1e-9)
    across = axes[:, 1] @ direction(heading + math.pi / 2)
    assert abs(across) == pytest.approx(0 if along else 1, abs=1e-9)
