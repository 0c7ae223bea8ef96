"""Closing a session frees its scene, whatever else the user keeps."""

import gc
import weakref

import pytest

import rpent_nb as rp
from tests.helpers import KNOWN, STUB, wait_until


class Mover(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("move_to", xyz=[0, 0, 0.3])
        raise RuntimeError("Gave up.")


def objects_of_a_run(session):
    run = session.start(planner=Mover())
    return run, run.wait(), session.trace, session.branches, session.sim, session.robo


def test_close_frees_the_robot_and_images_stay_usable():
    session = rp.Session(**STUB, image_size=32)
    robot = weakref.ref(session._sim_thread.simulator)
    kept = objects_of_a_run(session), session._repr_mimebundle_()
    session.close()
    gc.collect()
    assert robot() is None
    assert session.trace[0].result.images["wrist"].shape == (32, 32, 3)
    assert kept[0][0].wait().termination_reason == "error"


def test_a_reset_to_another_task_frees_the_first_robot():
    with rp.Session(**STUB, no_images=True) as session:
        robot = weakref.ref(session._sim_thread.simulator)
        run, *_ = objects_of_a_run(session)
        session.reset(task=1)
        gc.collect()
        assert robot() is None
        assert run.done


@pytest.mark.slow
def test_close_frees_the_mujoco_model_after_a_run_and_an_error():
    with rp.Session(**KNOWN, no_images=True) as session:
        model = weakref.ref(session.sim.model)
        run, *_ = objects_of_a_run(session)
        session.sim.model.body_mass[:] = 0
        with pytest.raises(rp.SimulatorError) as error:
            session.robo.move_to([0, 0, 0.2])
    assert model() is None
    assert run.done
    assert error.traceback  # A notebook keeps the last one, with the variables of each frame.


def test_a_reopened_session_closes_when_it_is_dropped_with_no_garbage_collection(session):
    session.robo.set_gripper(1)
    gc.disable()
    try:
        directory = rp.load(session.output_dir).session().output_dir
        wait_until(lambda: rp.load(directory).result.termination_reason == "closed", 20)
    finally:
        gc.enable()
