"""A robot that can't redraw is recorded truly even when its cameras fail."""

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.testing.stub import BareStubEnv, BareStubRobot
from tests.env.plugins import registered, stub_session


class FlakyEnv(BareStubEnv):
    failure = None

    def capture(self, camera):
        if self.failure:
            raise self.failure
        return super().capture(camera)


class Flaky(BareStubRobot):
    env_class = FlakyEnv


@pytest.fixture
def flaky():
    with registered(flaky=Flaky), stub_session("flaky") as session:
        yield session


@pytest.mark.parametrize("failure", [OSError("unplugged"), rp.SimulatorError("unplugged")])
def test_every_move_is_recorded_and_no_other_image_stands_in(flaky, failure):
    env, down = flaky._sim_thread.simulator, [0, 0, -1, 0, 0, 0, -1]
    flaky.sim.step(down)
    env.failure = failure
    flaky.sim.step(down)
    moved = flaky.robo.move_to([0, 0, 0.2])
    env.failure = None
    flaky.robo.move_to([0.1, 0, 0.2])
    saved = rp.load(flaky.output_dir)
    assert [call.tool for call in saved.trace] == ["sim.step", "move_to", "move_to"]
    assert saved.result.steps == sum(call.result.data["steps"] for call in saved.trace) > 2
    assert "unplugged" in (flaky.output_dir / "run.log").read_text()
    for images in (moved.images, saved.trace[0].result.images, saved.trace[1].result.images):
        with pytest.raises(rp.SimulatorError, match="could not be read"):
            images["front"]
    assert saved.trace[2].result.images["front"].any()


def test_the_present_is_captured_once_the_cameras_work_again(flaky):
    env, before = flaky._sim_thread.simulator, flaky.images["gripper"]
    env.failure = OSError("unplugged")
    flaky.robo.move_to([0, 0, 0.2])
    env.failure = None
    assert not np.array_equal(flaky.images["gripper"], before)
    assert np.array_equal(flaky.sim.render(), flaky.images["front"])
