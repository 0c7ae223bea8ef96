"""The real model, from the model hub. `make test-sam` runs this, and `make test` does not."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from rpent_nb.config.options import Options
from rpent_nb.robots.perception.segmenter_factory import segmenter_for
from rpent_nb.robots.tools.camera import CameraTools
from tests.helpers import tool_context


@pytest.fixture(autouse=True)
def _no_provider_is_contacted():
    """In place of the usual trap, which would keep the model from being downloaded."""


@pytest.mark.on_libero
def test_each_object_is_found_from_a_point_on_it(session):
    simulator = session._sim_thread.simulator
    tools = CameraTools(tool_context(session))

    def look():
        return tools.view(-1, "agentview"), simulator.segmentation(
            tools.state(-1), "agentview", 512
        )[0]

    view, bodies = session._sim_thread.executor.call(look)
    sam2 = segmenter_for(Options.build(perception="sam2"))
    for name, own in simulator.scene.objects.items():
        truth = np.isin(bodies, own)
        row, col = np.unravel_index(distance_transform_edt(truth).argmax(), truth.shape)
        found = sam2.at(view, int(row), int(col), 0.2).pixels
        assert (found & truth).sum() / (found | truth).sum() > 0.9, name
    assert sam2.at(view, int(row), int(col), 1.0) is None
