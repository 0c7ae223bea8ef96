import numpy as np
import pytest

import rpent_nb as rp


@pytest.mark.on_libero
def test_a_resting_object_wakes_when_it_is_pushed(session):
    masks = session.sim.model.geom_contype.copy()
    start = session.sim.data.body("milk_1_main").xpos.copy()
    session.robo.move_to([0.07, 0.03, 0.26], gripper=1)
    session.robo.move_to([0.07, 0.03, 0.12])
    assert session._sim_thread.simulator._controller._sleeping.still.all()
    session.robo.move_to([0.135, 0.03, 0.12], step_clip=0.01)
    assert np.linalg.norm(session.sim.data.body("milk_1_main").xpos - start) > 0.003
    assert np.array_equal(session.sim.model.geom_contype, masks)
    assert not session.sim.data.qfrc_applied.any()
    replay = (saved := rp.load(session.output_dir)).robot.replay(saved.task, 0, saved.actions)
    assert np.abs(session.sim.data.qpos - replay.qpos).max() < 1e-6
