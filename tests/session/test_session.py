import gc
import json
import signal
import threading

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.record.writer import RunWriter
from tests.episode.stub_helpers import move_stub_object, slow_down
from tests.helpers import (
    STUB,
    planner,
    play_known,
    read_json,
    wait_until,
)

UP = [0, 0, 0.5, 0, 0, 0, -1]


def test_looking_is_no_intervention(session):
    session.call("view_env_state")
    session.sim.render()
    assert not session.result.intervened


def test_reading_the_result_writes_nothing(session, monkeypatch):
    session.robo.release()
    with monkeypatch.context() as patch:
        patch.delattr(RunWriter, "add")
        assert session.result.steps > 0
        assert "wrist" in session.images


def test_success_lasts_and_calls_still_work(solved):
    move_stub_object(solved, "salad_dressing_1", dy=-0.6)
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
    lines = (session.output_dir / "trace.jsonl").read_text().splitlines()
    assert {json.loads(line)["id"] for line in lines} == {0, 1, 2}


@pytest.mark.parametrize("action", [[0] * 6, [np.nan] * 7, "up", None, [[0] * 7]])
def test_a_bad_action_moves_nothing(session, action):
    with pytest.raises(rp.UsageError, match="7 finite numbers"):
        session.sim.step(action)
    assert session.result.steps == 0


def test_an_interrupt_halts_a_persons_call(session, monkeypatch):
    slow_down(session, monkeypatch)

    def interrupt():
        wait_until(lambda: session._episode.states.steps > 5)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        session.robo.move_to([0.1, 0.3, 0.4], step_clip=0.001, max_steps=1000)
    assert session.trace[-1].result.data["stopped_by"] == "interrupted"
    assert session.robo.move_to([-0.1, 0, 0.3]).data["arrived"]


def check_that_a_dropped_session_closes(episode):
    before = set(threading.enumerate())
    session = rp.Session(**episode, output_dir="run")
    session.robo.release()
    del session
    gc.collect()
    assert set(threading.enumerate()) <= before
    assert read_json("run/result.json")["termination_reason"] == "closed"


def test_a_dropped_session_closes():
    check_that_a_dropped_session_closes(STUB)


def test_a_run_keeps_its_session_open():
    def body(toolkit):
        dropped.wait(60)
        toolkit.dispatch("finish", status="stuck")

    dropped = threading.Event()
    run = rp.Session(**STUB).start(planner=planner(body))
    gc.collect()
    dropped.set()
    assert run.wait().termination_reason == "finish"
