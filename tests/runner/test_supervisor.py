import asyncio
import threading

import numpy as np
import pytest

import rpent_nb as rp
from tests.episode.stub_helpers import slow_down
from tests.helpers import KNOWN_CALLS, SLOW, planner, read_json, scripted, wait_until


def look_forever(toolkit):
    while True:
        toolkit.dispatch("view_env_state")


def test_a_user_defined_planner(session):
    class Mine(rp.Planner):
        async def run(self, *, prompt_bundle, toolkit, output_dir):
            assert session.instruction in prompt_bundle.user
            assert output_dir == session.output_dir
            for call in KNOWN_CALLS:
                await toolkit.adispatch(call.name, **call.arguments)
            await toolkit.adispatch("finish", status="success")
            await asyncio.sleep(0.05)
            (output_dir / "after").touch()

    rp.register_planner("mine", Mine)
    threads = set(threading.enumerate())
    result = session.run(planner="mine")
    assert (result.environment_success, result.finish_status) == (True, "success")
    assert (result.planner.name, result.planner.turns, result.intervened) == ("mine", 8, False)
    assert {call.author for call in session.trace} == {"planner"}
    assert set(result.hashes) == {"prompts", "tools"}
    assert result.versions["numpy"] == np.__version__
    assert rp.load(result.output_dir).result.model_dump() == result.model_dump()
    assert (result.output_dir / "after").exists()
    assert set(threading.enumerate()) <= threads


def test_the_simulator_judges_and_no_call_follows_finish(session):
    def body(toolkit):
        toolkit.dispatch("finish", status="success")
        toolkit.dispatch("release")

    result = session.run(planner=planner(body))
    assert (result.finish_status, result.environment_success) == ("success", False)
    assert (result.termination_reason, len(session.trace)) == ("finish", 1)


def test_without_reports_each_call_is_a_turn(session):
    result = session.run(planner=planner(look_forever), max_turns=3)
    assert (result.termination_reason, result.finish_status) == ("max_turns", "stuck")
    assert (result.planner.turns, len(session.trace), result.planner_error) == (3, 3, None)


def test_a_reported_turn_keeps_all_its_calls(session):
    def body(toolkit):
        while True:
            toolkit.report_turn("hm", usage={"tokens": {"input": 5}, "cost": 0.25})
            toolkit.dispatch("view_env_state")
            toolkit.dispatch("view_env_state")

    result = session.run(planner=planner(body), max_turns=2)
    assert (result.planner.turns, len(session.trace)) == (2, 4)
    assert (result.planner.tokens.input, result.planner.cost) == (15, 0.75)  # The third was paid.


def test_the_step_limit_cuts_a_motion(session):
    def body(toolkit):
        while True:
            toolkit.dispatch("move_to", xyz=[0.1, 0.2, 0.3])

    result = session.run(planner=planner(body), max_episode_steps=12)
    assert (result.termination_reason, result.finish_status) == ("episode_steps", "stuck")
    assert result.steps == 12
    assert session.trace[-1].result.data["stopped_by"] == "episode_steps"


def test_a_blocked_planner_times_out_and_can_call_no_more(session, monkeypatch):
    monkeypatch.setattr("rpent_nb.runner.supervisor._GRACE_S", 0.1)
    free, seen = threading.Event(), []

    def body(toolkit):
        free.wait(60)
        try:
            toolkit.dispatch("release")
        except rp.RunEnded as error:
            seen.append(error)

    result = session.run(planner=planner(body), planner_timeout_s=0.2)
    assert (result.termination_reason, result.finish_status) == ("timeout", "stuck")
    assert "0.2 s" in result.planner_error
    assert result.planner_error in (session.output_dir / "run.log").read_text()
    free.set()
    wait_until(lambda: seen)
    assert len(session.trace) == 0


def test_a_crash_becomes_a_result(session):
    result = session.run(planner=planner(lambda toolkit: 1 / 0))
    assert (result.termination_reason, result.finish_status) == ("error", None)
    assert result.planner_error == "ZeroDivisionError: division by zero"
    assert "Traceback" in (session.output_dir / "run.log").read_text()


def test_a_second_run_goes_on_from_the_first(session):
    first = session.run(planner=planner(lambda toolkit: toolkit.dispatch("set_gripper", gripper=1)))
    assert (first.termination_reason, first.finish_status) == ("no_tool_call", "stuck")
    second = session.run(
        planner=planner(lambda toolkit: toolkit.dispatch("finish", status="failure"))
    )
    assert (second.steps, second.finish_status, second.planner.turns) == (5, "failure", 1)
    assert [message.run for message in rp.load(session.output_dir).transcript] == [1] * 3 + [2] * 3


def test_a_busy_session_refuses_and_a_stop_halts_the_arm(session, monkeypatch):
    slow_down(session, monkeypatch)
    run = session.start(planner=scripted(SLOW))
    wait_until(lambda: session._episode.states.steps > 3)
    for attempt in (session.reset, lambda: session.rewind(0)):
        with pytest.raises(rp.UsageError, match="in progress"):
            attempt()
    result = run.stop()
    assert (result.termination_reason, result.finish_status) == ("stopped", None)
    assert session.trace[-1].result.data["stopped_by"] == "interrupted"
    assert read_json(session.output_dir / "result.json")["steps"] == result.steps < 1000


def test_a_run_cannot_change_the_episode(session):
    with pytest.raises(rp.UsageError, match="can't change seed"):
        session.run(planner=planner(look_forever), seed=1)
    with pytest.raises(
        rp.UsageError, match=r"No planner 'flsh'.*api, chat, claude_code, codex, flash"
    ):
        session.run(planner="flsh")
    assert session.result.planner is None
