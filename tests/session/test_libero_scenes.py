"""Opening, changing and closing real scenes. Each test holds its scenes only while it runs."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rpent_nb as rp
from tests.helpers import KNOWN, read_json, run_process, wait_until
from tests.session import test_session

pytestmark = pytest.mark.slow


def test_a_script_is_silent_and_leaves_the_home_folder_alone(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    # It is never closed, and gets a run directory only because it asks for one.
    code = f"import rpent_nb as rp; s = rp.Session(**{KNOWN}); s.sim.render(); s.output_dir"
    done = run_process(sys.executable, "-c", code, HOME=str(home))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not [path for path in home.rglob("*") if "libero" in path.name.lower()]
    (result,) = tmp_path.glob("runs/*/result.json")
    assert read_json(result)["termination_reason"] == "closed"


def test_a_lazy_image_is_right_after_rewind_reset_and_close(tmp_path):
    with rp.Session(suite="libero_goal", task=7, image_size=128, output_dir="run") as session:
        results, seen = [], []
        for y in (0.1, -0.1, 0.2):
            results.append(session.robo.move_to([-0.2, y, 1.2]))
            seen.append(session.sim.render("agentview"))
        session.rewind(0)
        assert np.array_equal(results[0].images["agentview"], seen[0])
        session.reset(seed=1)  # The fixtures stand elsewhere now.
        assert np.array_equal(results[1].images["agentview"], seen[1])
    assert np.array_equal(results[2].images["agentview"], seen[2])
    assert not np.array_equal(seen[0], seen[1])
    assert session.output_dir == tmp_path / "run-2"
    assert read_json("run/result.json")["termination_reason"] == "closed"
    for use in (session.reset, session.sim.render, lambda: session.call("release"), session.run):
        with pytest.raises(rp.RPentError):
            use()
    session.close()


def test_a_dropped_session_closes():
    test_session.check_that_a_dropped_session_closes(KNOWN)


def test_a_reset_can_load_another_task_and_a_bad_one_loses_nothing():
    with rp.Session(**KNOWN, output_dir="run") as session:
        sim, before = session.sim, session.robo.set_gripper(1)
        with pytest.raises(rp.UsageError, match="No task 12 in libero_goal"):
            session.reset(suite="libero_goal", task=12)
        assert len(session.trace) == 1
        old = session._sim_thread
        session.reset(suite="libero_goal", task=7)
        assert old.closed
        assert (session.instruction, session.output_dir.name) == ("turn on the stove", "run-2")
        assert sim.model.body("flat_stove_1_main")
        assert not sim.step([0] * 7)
        session.reset(seed=1)
        assert session.result.episode == "libero_goal task 7 seed 1"
    assert rp.load("run").trace[0].result.data == before.data
    assert rp.load("run").result.termination_reason == "closed"


def test_a_session_that_is_collected_on_its_render_copys_thread_still_closes():
    held = [rp.Session(suite="libero_goal", task=7)]
    sim_thread = held[0]._sim_thread
    render_copy = sim_thread.render_copy()
    render_copy.executor.submit(held.clear).result(60)
    wait_until(lambda: sim_thread.closed and render_copy.closed)


def test_two_sessions_render_from_any_thread():
    with rp.Session(suite="libero_goal", task=7) as table, rp.Session(**KNOWN) as floor:
        alone = [one.sim.render(size=128) for one in (floor, table)]
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda one: one.sim.render(size=128), [floor, table] * 4))
    assert all(np.array_equal(a, b) for a, b in zip(together, alone * 4, strict=True))
    assert all(image.std() > 20 for image in alone)
