import gc
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.record.writer import RunWriter
from rpent_nb.robots.mujoco_sim.render.renderer import Renderer
from tests.helpers import (
    KNOWN,
    move_object,
    planner,
    play_known,
    read_json,
    run_process,
    wait_until,
)

UP = [0, 0, 0.5, 0, 0, 0, -1]


def test_the_known_episode(session):
    assert session.instruction == "pick the salad dressing and place it in the basket"
    assert (len(session.trace), session.success) == (0, False)
    results = play_known(session)
    assert [result.data["success"] for result in results] == [False] * 6 + [True]
    result = session.result
    assert 160 <= result.steps <= 230
    assert result.steps - 20 < result.steps_to_success <= result.steps
    assert (result.intervened, result.privileged, result.replayable) == (True, False, True)
    frame = session.trace.to_dataframe()
    assert list(frame.tool[:3]) == ["move_to", "move_to", "set_gripper"]
    assert set(frame.author) == {"person"}


def test_looking_is_no_intervention(session):
    session.call("view_env_state")
    session.sim.render()
    assert not session.result.intervened


def test_reading_the_result_writes_nothing(session, monkeypatch):
    session.robo.release()
    monkeypatch.delattr(RunWriter, "write_result")
    assert session.result.steps > 0
    assert "wrist" in session.images


def test_success_lasts_and_calls_still_work(solved):
    move_object(solved, "salad_dressing_1", dy=-0.6)
    assert solved.robo.move_to([0, 0.1, 0.3]).data["success"]
    solved.rewind(6)
    assert not solved.success
    assert solved.result.steps_to_success is None


def test_a_rewind_in_mid_grasp_is_exact(solved):
    end, actions = solved.sim.data.qpos.copy(), np.load(solved.output_dir / "actions.npy")
    for n in (4, 3, 0):
        solved.rewind(n)
        assert len(solved.trace) == n
        play_known(solved, n)
        assert np.array_equal(solved.sim.data.qpos, end)
        assert np.array_equal(np.load(solved.output_dir / "actions.npy"), actions)
    assert solved.success


@pytest.mark.parametrize("n", [1, -2, 0.5, "0", True])
def test_a_rewind_out_of_range(session, n):
    with pytest.raises(rp.UsageError, match="choose from 0-0, or -1"):
        session.rewind(n)


def test_nothing_is_rendered_until_somebody_looks(session, monkeypatch):
    drawn, draw = [], Renderer._draw
    monkeypatch.setattr(Renderer, "_draw", lambda *a, **k: drawn.append(1) or draw(*a, **k))
    result = session.call("move_to", xyz=[-0.1, 0.0123, 0.3])
    assert list(result.images) == ["agentview", "wrist"]
    assert "wrist" in result.images
    assert not drawn
    assert (result.images["wrist"].shape, result.images["wrist"].dtype) == ((512, 512, 3), np.uint8)
    assert len(drawn) == 1


def test_a_lazy_image_is_right_after_rewind_reset_and_close(tmp_path):
    with rp.Session(suite="libero_goal", task=0, image_size=128, output_dir="run") as session:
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


def test_two_sessions_render_from_any_thread(session, table):
    alone = [one.sim.render(size=128) for one in (session, table)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda one: one.sim.render(size=128), [session, table] * 4))
    assert all(np.array_equal(a, b) for a, b in zip(together, alone * 4, strict=True))
    assert all(image.std() > 20 for image in alone)


def test_a_series_of_raw_steps_takes_one_place(session):
    for _ in range(3):
        session.sim.step(UP)
    wait_until(lambda: read_json(session.output_dir / "result.json")["steps"] == 3)
    session.sim.step(UP)
    session.call("view_env_state")
    session.sim.step(UP)
    assert [call.tool for call in session.trace] == ["sim.step", "view_env_state", "sim.step"]
    assert session.result.intervened
    saved = rp.load(session.output_dir)
    assert [call.result.data.get("steps") for call in saved.trace] == [4, None, 1]
    assert saved.actions.tolist() == [[0, 0, 0, 0, 0, 0, -1]] * 10 + [UP] * 5
    assert len((session.output_dir / "trace.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize("action", [[0] * 6, [np.nan] * 7, "up", None, [[0] * 7]])
def test_a_bad_action_moves_nothing(session, action):
    with pytest.raises(rp.UsageError, match="7 finite numbers"):
        session.sim.step(action)
    assert session.result.steps == 0


def test_only_max_episode_steps_ends_an_episode(session):
    for _ in range(1010):  # robosuite's horizon is 1000.
        session.sim.step([0, 0, 0, 0, 0, 0, -1])
    assert session.result.steps == 1010


def test_a_write_to_the_state_is_recorded_but_mj_forward_is_not(session):
    import mujoco

    mujoco.mj_forward(session.sim.model, session.sim.data)
    assert (session.result.replayable, session.result.intervened) == (True, False)
    move_object(session, "milk_1", dx=0.05)
    assert (session.result.replayable, session.result.intervened) == (False, True)
    session.rewind(0)
    assert session.result.replayable


def test_diverging_physics_is_an_error_and_not_a_silent_reset(session):
    session.sim.data.qvel[:] = 1e12
    with pytest.raises(rp.SimulatorError, match="diverged"):
        session.sim.step(UP)
    session.rewind(0)
    assert session.robo.move_to([-0.1, 0, 0.3]).data["arrived"]


def test_an_interrupt_halts_a_persons_call(session):
    def interrupt():
        wait_until(lambda: session._episode.states.steps > 5)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        session.robo.move_to([0.1, 0.3, 0.4], step_clip=0.001, max_steps=1000)
    assert session.trace[-1].result.data["stopped_by"] == "interrupted"
    assert session.robo.move_to([-0.1, 0, 0.3]).data["arrived"]


def test_a_dropped_session_closes():
    before = set(threading.enumerate())
    session = rp.Session(**KNOWN, output_dir="run")
    session.robo.release()
    del session
    gc.collect()
    assert set(threading.enumerate()) <= before
    assert read_json("run/result.json")["termination_reason"] == "closed"


def test_a_run_keeps_its_session_open():
    def body(toolkit):
        dropped.wait(60)
        toolkit.dispatch("finish", status="stuck")

    dropped = threading.Event()
    run = rp.Session(**KNOWN).start(planner=planner(body))
    gc.collect()
    dropped.set()
    assert run.wait().termination_reason == "finish"


def test_a_script_is_silent_and_leaves_the_home_folder_alone(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    code = f"import rpent_nb as rp; s = rp.Session(**{KNOWN}); s.sim.render()"  # Never closed.
    done = run_process(sys.executable, "-c", code, HOME=str(home))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not [path for path in home.rglob("*") if "libero" in path.name.lower()]
    (result,) = tmp_path.glob("runs/*/result.json")
    assert read_json(result)["termination_reason"] == "closed"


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


def test_a_session_that_is_collected_on_its_twins_thread_still_closes():
    held = [rp.Session(suite="libero_goal", task=7)]
    sim_thread = held[0]._sim_thread
    twin = sim_thread.render_copy()
    twin.executor.submit(held.clear).result(60)
    wait_until(lambda: sim_thread.closed and twin.closed)
