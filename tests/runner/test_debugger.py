import asyncio
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.testing import ToolCall
from tests.episode.stub_helpers import move_stub_object
from tests.helpers import (
    KNOWN_CALLS,
    SLOW,
    STUB,
    grip,
    interrupt,
    planner,
    read_json,
    scripted,
    wait_until,
)


def paused(session, *calls, heard=None, **options):
    return session.start(planner=scripted(*calls, heard=heard), paused=True, **options)


def test_watching_previewing_and_approving_are_no_intervention(session):
    heard = []
    run = paused(session, *KNOWN_CALLS, heard=heard)
    while call := run.next(60):
        assert (call.n, call) == (len(session.trace) + 1, run.pending)
        call.arguments.clear()  # That is only a copy.
        run.edit(**run.next().arguments)
        foreseen = run.preview()
        assert run.step().data == foreseen.data
    result = run.wait()
    assert (result.environment_success, result.intervened) == (True, False)
    assert heard == [call.result.data for call in session.trace]
    assert (run.done, run.paused, run.pending, run.next()) == (True, False, None, None)


def test_a_persons_look_is_not_passed_on(session):
    heard = []
    run = paused(session, grip(1), heard=heard)
    session.robo.view_env_state()
    session.rewind(-1)
    run.resume()
    assert not run.wait(60).intervened
    assert "notice" not in heard[0]


@pytest.mark.parametrize(
    ("deed", "told"),
    [
        (lambda s, run: run.edit(steps=3), "edited this call"),
        (lambda s, run: run.reject(), "rejected this call"),
        (lambda s, run: run.say("Hello."), "Hello."),
        (lambda s, run: s.robo.release(), "moved the robot with release()"),
        (lambda s, run: s.sim.step([0] * 7), "moved the robot by hand for 1 step."),
        (lambda s, run: move_stub_object(s, "milk_1", dx=0.0123), "changed the scene"),
        (lambda s, run: s.rewind(0), "rewound the world to how it was at the start"),
    ],
)
def test_each_intervention_is_marked_and_told_once(session, deed, told):
    heard = []
    run = paused(session, grip(1), grip(2), heard=heard)
    run.step()
    run.next(60)
    assert not session.result.intervened
    deed(session, run)
    run.resume()
    assert run.wait(60).intervened
    assert [told in str(data) for data in heard] == [False, True, False]
    assert "qpos" not in str(heard)


def test_an_edit_merges_and_is_recorded(session):
    run = paused(session, ToolCall("move_to", {"xyz": [0, 0, 0.3], "tol": 0.5, "gripper": 1}))
    assert run.preview(tol=0.01, max_steps=2).data["steps"] == 2
    assert not run.next().edited
    run.edit(xyz=np.array([0, 0.1, 0.3]), tol=None)
    assert read_json(session.output_dir / "result.json")["intervened"]
    assert run.edit(max_steps=3).edited
    run.step()
    for call in (session.trace[0], rp.load(session.output_dir).trace[0]):
        assert call.arguments == {"xyz": [0, 0.1, 0.3], "gripper": 1, "max_steps": 3}
        assert call.proposed == {"xyz": [0, 0, 0.3], "tol": 0.5, "gripper": 1}


def test_a_bad_edit_leaves_the_call_pending_and_a_bad_call_can_be_mended(session):
    run = paused(session, grip(2), ToolCall("release", {"force": 3}))
    before = run.next(60)
    for arguments, message in (({"steps": -1}, "steps=-1"), ({"stepz": None}, "Did you mean")):
        with pytest.raises(rp.ToolError, match=message):
            run.edit(**arguments)
    with pytest.raises(rp.UsageError, match="A reason is text"):
        run.reject(3)
    assert (run.next(), session.result.intervened) == (before, False)
    run.step()
    assert run.next(60).error == run.preview().error
    assert "No argument 'force'" in run.next().error
    assert run.edit(force=None).error is None
    assert run.step().error is None


def test_a_rejected_call_takes_a_place_and_a_rejected_finish_ends_nothing(session):
    run = paused(session, ToolCall("finish", {"status": "success"}))
    assert "Not yet." in run.reject("Not yet.").error
    assert run.next(60).arguments == {"status": "stuck"}
    assert (session.trace[0].rejected, session.trace[0].author) == (True, "planner")


def test_a_pause_is_not_timed(session):
    run = paused(session, grip(1), planner_timeout_s=1)
    run.next(60)
    time.sleep(1.25)
    run.resume()
    result = run.wait(60)
    assert (result.termination_reason, result.elapsed_s < 1) == ("finish", True)


def test_the_time_limit_goes_on_after_a_pause(session):
    def body(toolkit):
        toolkit.dispatch("view_env_state")
        wait_until(lambda: run._run_state.ending)

    run = session.start(planner=planner(body), paused=True, planner_timeout_s=1)
    run.step()
    assert run.wait(60).termination_reason == "timeout"


def test_calls_that_are_made_together_are_held_one_at_a_time(session):
    class Eager(rp.Planner):
        async def run(self, *, toolkit, **_):
            calls = [toolkit.adispatch("set_gripper", gripper=1, steps=n) for n in range(1, 7)]
            await asyncio.gather(*calls)

    run = session.start(planner=Eager(), paused=True)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: run.step(), range(4)))
    assert len({result.data["steps"] for result in results}) == len(session.trace) == 4
    assert run.stop().termination_reason == "stopped"
    assert len(session.trace) == 4


def test_a_finished_run_cannot_be_stepped(session):
    run = paused(session)
    assert run.step().data["status"] == "stuck"
    session.rewind(0)  # A run that is only winding down is not in the way.
    for use in (run.step, run.preview, run.reject, lambda: run.edit(status="success")):
        with pytest.raises(rp.UsageError, match=r"has ended \(finish\)"):
            use()
    run.pause()
    run.resume()
    assert run.stop().termination_reason == "finish"


def test_a_busy_session_refuses_and_the_call_stays_pending(session):
    run = paused(session, grip(1))
    before = run.next(60)
    attempts = {
        "in progress": lambda: session.start(planner=scripted()),
        "stop it": session.reset,
        "No step 1": lambda: session.rewind(1),
        "No step 5": lambda: run.fork(at=5),
        "No branch 'other'": lambda: session.checkout("other"),
        "No planner": lambda: run.fork(planner="nobody"),
        "some text": lambda: run.fork(say=""),
    }
    for message, attempt in attempts.items():
        with pytest.raises(rp.UsageError, match=message):
            attempt()
    session.sim.data.qpos[0] = np.nan
    with pytest.raises(rp.UsageError, match=r"NaN.*undone"):
        run.step()
    assert (run.next(), session.latest_run) == (before, run)
    assert not session.result.intervened
    assert run.step().error is None


@pytest.mark.parametrize("mover", ["planner", "person"])
def test_no_rewind_while_a_call_is_moving(session, mover):
    run = paused(session, SLOW)
    run.next(60)
    free, step = threading.Event(), session._sim_thread.simulator.step
    move = run.step if mover == "planner" else session.robo.release
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(session._sim_thread.simulator, "step", lambda a: free.wait(60) and step(a))
        moving = pool.submit(move)
        wait_until(lambda: session._episode.in_call)
        for attempt in (lambda: session.rewind(0), lambda: session.checkout("main")):
            with pytest.raises(rp.UsageError, match="A call is in progress"):
                attempt()
        assert (run.pending is None) == (mover == "planner")
        run._run_state.end("stopped")
        free.set()
        assert moving.result().error is None


def test_timeouts_and_interrupts_leave_the_run_controllable(session):
    thought = threading.Event()

    def body(toolkit):
        thought.wait(60)
        toolkit.dispatch("finish", status="stuck")

    run = session.start(planner=planner(body))
    with pytest.raises(rp.UsageError, match="not paused"):
        run.edit(status="failure")
    run.pause()
    for waiting in (run.next, run.step, run.wait):
        with pytest.raises(TimeoutError):
            waiting(timeout=0.01)
        interrupt(waiting)
    thought.set()
    assert run.next(60).tool == "finish"
    interrupt(run.wait)
    run.edit(status="failure")
    run.resume()
    assert run.wait(60).finish_status == "failure"


def test_closing_or_dropping_a_session_ends_its_paused_run():
    before = set(threading.enumerate())
    with rp.Session(**STUB, output_dir="closed") as session:
        run = paused(session, grip(1))
        run.next(60)
    assert (run.next(), run.wait().termination_reason) == (None, "stopped")
    with pytest.raises(rp.UsageError, match="has ended"):
        run.step()
    for use in (
        run.fork,
        lambda: session.rewind(0),
        lambda: session.preview("release"),
        lambda: session.checkout("main"),
        lambda: session.name_branch("late"),
        lambda: session.start(planner=scripted()),
    ):
        with pytest.raises(rp.UsageError, match="session is closed"):
            use()

    paused(rp.Session(**STUB, output_dir="dropped"), grip(1)).next(60)
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before)
    assert read_json("dropped/result.json")["termination_reason"] == "stopped"
