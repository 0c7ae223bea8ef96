"""A forked child process works, or raises an error that names `spawn`. It never hangs."""

import multiprocessing
import sys

import pytest

import rpent_nb as rp
from tests.helpers import KNOWN, STUB, all_bytes, run_process

_jobs = []  # A forked child inherits these, so they need not be picklable.


def _run_job():
    return _jobs[-1]()


def in_child(job):
    """Return what a function returns in a forked child, or raise what it raises there."""
    _jobs.append(job)
    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply_async(_run_job).get(timeout=60)
    finally:
        _jobs.pop()


class Idle(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("finish", status="stuck")


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s.robo.move_to([0, 0, 0.3]),
        lambda s: s.preview("release"),
        lambda s: s.sim.step([0] * 7),
        lambda s: s.sim.render(),
        lambda s: s.run(planner=Idle()),
        lambda s: s.rewind(0),
        lambda s: s.reset(),
    ],
)
def test_the_parents_session_is_refused(session, use):
    files = all_bytes(session.output_dir)
    with pytest.raises(rp.UsageError, match="spawn"):
        in_child(lambda: use(session))
    assert all_bytes(session.output_dir) == files


def test_a_child_can_read_and_close_its_copy_of_the_parents_session(session):
    moved = session.robo.move_to([0, 0, 0.3])
    files = all_bytes(session.output_dir)

    def read():
        with session:
            return len(session.trace), moved.images.render("wrist", 32).shape

    assert in_child(read) == (1, (32, 32, 3))
    assert all_bytes(session.output_dir) == files
    assert session.robo.move_to([0, 0, 0.2]).data["arrived"]


def test_the_parents_run_in_progress_is_refused_and_left_alone(session):
    run = session.start(planner=Idle(), paused=True)
    run.next()
    for use in (run.step, run.wait, run.stop, run.fork, session.reset):
        with pytest.raises(rp.UsageError, match="spawn"):
            in_child(use)
    in_child(session.close)  # As its exit would.
    run.resume()
    assert run.wait().termination_reason == "finish"


def test_a_planners_child_cannot_make_its_calls(session):
    class Forking(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            in_child(lambda: toolkit.dispatch("release"))

    assert "spawn" in session.run(planner=Forking()).planner_error
    assert len(session.trace) == 0


def test_a_child_draws_a_saved_run_that_its_parent_has_drawn(session):
    session.robo.release()
    session.close()
    images = rp.load(session.output_dir).trace[0].result.images
    expected = images.render("wrist", 32).tolist()
    assert in_child(lambda: images.render("wrist", 32).tolist()) == expected


def test_a_robot_without_opengl_works_in_a_child(session):
    def play():
        with rp.Session(**STUB) as own:
            return own.robo.move_to([0, 0, 0.3]).data["arrived"]

    assert in_child(play)


def test_a_closed_sessions_error_reaches_the_parent():
    def use_closed():
        with rp.Session(**STUB) as own:
            pass
        own.robo.release()

    with pytest.raises(rp.UsageError, match="closed"):
        in_child(use_closed)


@pytest.mark.on_libero
def test_a_child_is_refused_opengl_once_its_parent_has_loaded_a_scene(session):
    with pytest.raises(rp.SetupError, match="spawn"):
        in_child(lambda: rp.Session(**KNOWN))
    assert in_child(lambda: session.sim.data.qpos.tolist()) == session.sim.data.qpos.tolist()


EXIT_AFTER_DRAWING = """
import os, signal, sys
from rpent_nb.robots.mujoco_sim import setup
setup.prepare()
import mujoco
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer

model = mujoco.MjModel.from_xml_string("<mujoco><worldbody><camera/></worldbody></mujoco>")
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
renderer = Renderer(model)
renderer.colour(data, 0, 16, "exact")
if os.fork() == 0:
    signal.alarm(60)
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), renderer.colour(data, 0, 16, "exact").shape)
renderer.close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["egl", "osmesa"])
def test_a_child_exits_without_waiting_for_the_gl_drivers_threads(backend):
    done = run_process(
        sys.executable, "-c", EXIT_AFTER_DRAWING, MUJOCO_GL=backend, LP_NUM_THREADS="2"
    )
    assert (done.stdout, done.stderr) == ("7 (16, 16, 3)\n", "")
