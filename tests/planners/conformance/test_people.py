"""A person who stops, speaks, steps and forks."""

import json
import re
import threading
import time
from pathlib import Path

import rpent_nb as rp
from rpent_nb.planners.common.history import NOT_RUN
from rpent_nb.testing import Reply, ToolCall
from rpent_nb.testing.stub import StubEnv
from tests import helpers
from tests.helpers import BACKENDS, FINISH, LOOK, PROFILE_OF, ending, grip, wait_until, write


def test_a_stop_halts_the_arm_and_the_session_goes_on(session, name, serve, monkeypatch):
    def slow_step(env, action):
        """Make the move last most of a minute, so that it can't end before the stop."""
        if not stopped.is_set():
            time.sleep(0.05)
        return step(env, action)

    step, stopped = StubEnv.step, threading.Event()
    monkeypatch.setattr(StubEnv, "step", slow_step)
    with serve([Reply(calls=[helpers.SLOW] * 3)]) as server:
        running = session.start(**server.options(*BACKENDS[name]), no_images=True)
        wait_until(lambda: session._episode.states.steps > 3 or running.done)
        result = running.stop()
    stopped.set()
    assert (*ending(result), len(server.requests)) == ("stopped", None, 1)
    assert session.trace[-1].result.data["stopped_by"] == "interrupted"
    calls = len(session.trace)
    assert session.robo.release().error is None
    assert len(session.trace) == calls + 1


def test_a_persons_message_arrives_and_the_projects_files_do_not(session, name, serve, home):
    skill = "---\nname: lifting\ndescription: CANARY\n---\nCANARY\n"
    for root in (Path(), home):
        for path in ("", ".claude", ".codex"):
            write(root / path / "CLAUDE.md", "CANARY")
            write(root / path / "AGENTS.md", "CANARY")
        for path in (".claude", ".codex", ".agents"):
            write(root / path / "skills/lifting/SKILL.md", skill)
        write(root / ".claude/settings.json", '{"language": "CANARY"}')
        write(root / ".codex/config.toml", 'developer_instructions = "CANARY"')
    message = "/lifting $lifting @CLAUDE.md"
    started = threading.Event()

    def script(request):
        if not request.tool_results:
            started.wait(60)
            running.say(message)
        return FINISH if request.tool_results else LOOK

    with serve(script) as server:
        options = server.options(*BACKENDS[name])
        running = session.start(**options, no_images=True, user_prompt=f"{message} Go.")
        started.set()
        result = running.wait(120)
    assert (result.termination_reason, result.intervened) == ("finish", True)
    assert sum(text.count(message) for text in map(json.dumps, server.requests[1].messages)) == 2
    assert "CANARY" not in json.dumps([request.body for request in server.requests])
    (said,) = (m for m in rp.load(session.output_dir).transcript if m.author == "person")
    assert said.text == message


def test_a_person_steps_edits_rejects_moves_speaks_and_stops(session, name, serve):
    script = [Reply("Close, then open.", [grip(1), grip(2, -1)]), Reply("Again.", [grip(3)]), LOOK]
    with serve(script) as server:
        running = session.start(**server.options(*BACKENDS[name]), no_images=True, paused=True)
        first = running.next(120)
        assert (first.tool, first.arguments) == ("set_gripper", {"gripper": 1, "steps": 1})
        assert (first.text, len(session.trace)) == ("Close, then open.", 0)
        running.edit(steps=4)
        assert running.step().data["steps"] == 4
        assert running.next(120).arguments["gripper"] == -1
        running.say("Mind the milk.")
        assert len(server.requests) == 1
        running.reject("Too early.")
        assert running.next(120).text == "Again."
        session.robo.move_to([-0.1, 0.05, 0.3], max_steps=2)
        running.step()
        assert running.next(120).tool == "view_env_state"
        result = running.stop()
    assert (*ending(result), result.intervened, result.steps) == ("stopped", None, True, 9)
    assert [c.author for c in session.trace] == ["planner", "planner", "person", "planner"]
    _, second, third = server.requests
    edited, rejected = second.tool_results
    assert "A person edited this call" in edited
    assert "set_gripper(gripper=1.0, steps=4)" in edited
    assert "A person rejected this call, so it did not run: Too early." in rejected
    assert "Mind the milk." in json.dumps(second.messages)
    assert "A person moved the robot with move_to(xyz=[-0.1, 0.05, 0.3]" in third.tool_results[2]
    told = [m.text for m in rp.load(session.output_dir).transcript if m.role == "tool"]
    assert all(text in sent for text, sent in zip(told, third.tool_results, strict=True))


def test_a_fork_goes_on_with_the_backends_own_history(session, name, serve):
    script = [
        Reply("First.", [grip(1)], thinking="Pondering."),
        Reply("Second.", [grip(2), grip(77)]),
        Reply("Dropped.", FINISH.calls),
        Reply("Instead.", [grip(3), *FINISH.calls]),
    ]
    with serve(script) as server:
        options = server.options(*BACKENDS[name])
        first = session.start(**options, image_size=32, break_on="finish")
        assert first.next(120).tool == "finish"
        result = first.fork(at=2, say="Grasp lower.").wait(120)
    assert first.wait().termination_reason == "stopped"
    assert (result.termination_reason, result.intervened, result.steps) == ("finish", True, 6)
    assert (result.planner.turns, result.planner.resumed_at) == (1, 2)
    assert result.planner.tokens.input == 1000
    assert [branch.steps for branch in session.branches.values()] == [80, 6]

    *_, old, new = server.requests
    assert len(server.requests) == 4
    assert (new.system, new.tools, new.images) == (old.system, old.tools, old.images[:6])
    assert [text.strip() for text in new.user_texts[-1:]] == ["Grasp lower."]
    for text, made in zip(new.tool_results[:2], session.trace[:2], strict=True):
        assert made.result.text in text
    before, after = (helpers.model_output(request) for request in (old, new))
    assert "Pondering." in json.dumps(after)
    if PROFILE_OF[name] == "anthropic":  # Its replies go back whole.
        assert (after, new.tool_results[2:]) == (before, [NOT_RUN])
    else:
        assert after == [part for part in before if not re.search(r"steps\W+77", json.dumps(part))]
        assert len(new.tool_results) == 2


def test_reasoning_survives_a_bad_call_edits_messages_rewinds_and_forks(session, name, serve):
    calls = [[grip(1), ToolCall("fly"), grip(2)], [grip(3)], [], [grip(4)], [grip(5)]]
    calls += [FINISH.calls, [grip(6)], FINISH.calls, FINISH.calls]
    script = [Reply("Words.", made, thinking=f"Thought{n}.") for n, made in enumerate(calls)]
    with serve(script) as server:
        first = session.start(**server.options(*BACKENDS[name]), image_size=32, say="Hello.")
        first.break_on(lambda call: call.arguments.get("steps") in (3, 5))
        first.next(120)
        first.edit(steps=9)
        first.say("Gently.")
        first.resume()
        first.next(120)
        session.rewind(1)
        first.resume()
        first.wait(120)
        session.rewind(2)
        session.robo.release()
        second = first.fork(say="Again.", max_turns=7)
        second.wait(120)
        result = second.fork(at=4).wait(120)
    assert (result.termination_reason, len(server.requests)) == ("finish", 9)
    thoughts = re.findall(r"Thought(\d)", json.dumps(helpers.model_output(server.requests[-1])))
    assert sorted(set(thoughts)) == list("012346")
    assert "You have 7 replies" in json.dumps(server.requests[-1].body)
