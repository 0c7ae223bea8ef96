import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import rpent_nb as rp
from rpent_nb.cli import main
from rpent_nb.runner.replay.compare import first_difference
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call, known_episode
from rpent_nb.tools.result import ToolResult
from tests.episode.stub_helpers import move_stub_object
from tests.helpers import (
    BACKENDS,
    FINISH,
    LOOK,
    PROFILE_OF,
    cell,
    ending,
    grip,
    known_code,
    model_output,
    run_strictly,
    scripted,
    snapshot,
    strict_server,
    write,
)
from tests.sdk_marks import sdks_slow

OBJECTS = call("list_objects")
SCRIPT = [
    Reply("Close.", [grip(1), grip(2)], thinking="Thought."),
    Reply("Hm."),
    Reply("Measure.", OBJECTS.calls, thinking="Another."),
    Reply("Done.", FINISH.calls),
]


def record(session, script=SCRIPT, profile="anthropic", *backend, **options):
    """Run a script, and give a copy of its directory. The session is reset."""
    run_strictly(session, script, profile, *backend, **{"image_size": 128, **options})
    folder = shutil.copytree(session.output_dir, Path("saved").absolute())
    session.reset()
    return folder


def conversation(folder):
    messages = rp.load(folder).transcript
    return [(m.role, m.text, m.reasoning, m.usage and m.usage.tokens) for m in messages]


def rewrite_results(folder, change):
    calls = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
    for one in calls:
        change(one["result"])
    write(folder / "trace.jsonl", "".join(f"{json.dumps(one)}\n" for one in calls))


@pytest.mark.parametrize("name", sdks_slow(["anthropic", "chat", "claude_code", "codex"]))
def test_any_backends_run_is_played_again_for_nothing(session, name):
    slips = Reply(calls=[ToolCall("fly"), ToolCall("move_to", {"xyz": [9, 9, 9]})])
    folder = record(session, [slips, *SCRIPT], PROFILE_OF[name], *BACKENDS[name])
    saved, result = rp.load(folder).result, session.run(replay=folder)
    assert conversation(session.output_dir) == conversation(folder)
    assert (result.verdict, result.replayed_from) == (f"{saved.verdict}, replayed", "saved")
    assert (result.planner.name, result.planner.model) == ("replay", saved.planner.model)
    assert (result.planner.cost, result.planner.tokens) == (0, saved.planner.tokens)
    assert result.planner.turns == result.planner.replayed_turns == 5
    assert rp.load(session.output_dir).session().result.replayed


def test_the_command_takes_its_episode_and_settings_from_the_saved_run(session, capsys):
    script = [cell(known_code()), call("finish", status="success")]
    folder = record(session, script, policy_mode="code")
    assert main(["play", "--replay", str(folder), "--out", "again"]) == 0
    assert "Solved, finish(success), replayed." in capsys.readouterr().out
    again = rp.load("again")
    assert (again.actions == rp.load(folder).actions).all()
    assert (again.result.options["image_size"], Path("again/episode.ipynb").exists()) == (128, True)


def test_broken_arguments_and_a_limit_are_repeated(session):
    script = [Reply(calls=[ToolCall("release", '{"a": ')]), Reply(refusal="No robots.")]
    folder = record(session, script, "vllm", "chat")
    result = session.run(replay=folder)
    assert (*ending(result), result.steps) == ("refusal", "stuck", 0)
    assert "No robots." in result.planner_error


def test_the_first_difference_ends_it_and_is_named(session):
    folder = record(session)
    move_stub_object(session, "milk_1", dx=0.05)
    result = session.run(replay=folder)
    assert (*ending(result), len(session.trace)) == ("drift", None, 4)
    assert result.planner_error.startswith("The replay drifted at call 4, list_objects: objects[")
    assert session.latest_run.fork(at=4).wait(60).planner_error == result.planner_error


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        (lambda data: data.pop("opening", None), None),  # As if a later release had added it.
        (lambda data: data.update(yaw=data["yaw"] + 0.001) if "yaw" in data else None, None),
        (lambda data: data.update(yaw=0.5), "yaw is 0.0"),
        (lambda data: data.update(steps=2), "steps is 1, and was 2 in the saved run."),
        (lambda data: data.update(success=True), "success is False, and was True"),
        (lambda data: data.update(gone=1), "gone is None, and was 1"),
    ],
)
def test_numbers_have_a_tolerance_and_new_keys_are_ignored(session, change, difference):
    folder = record(session, no_images=True)
    rewrite_results(folder, change)
    result = session.run(replay=folder)
    assert result.termination_reason == ("drift" if difference else "finish")
    assert not difference or f"call 1, set_gripper: {difference}" in result.planner_error


def test_a_cell_drifts_by_its_calls_or_by_what_it_prints(session):
    script = [cell("print(robo.release().data)"), cell("_ = robo.list_objects()"), FINISH]
    folder = record(session, script, policy_mode="code")
    move_stub_object(session, "milk_1", dx=0.05)
    assert "python: in its robo call 1, list_objects," in session.run(replay=folder).planner_error
    for old, new, reason in (("'roll': 0.0, ", "", "finish"), ("'open'", "'shut'", "drift")):
        assert old in rp.load(folder).trace[0].result.data["output"]
        rewrite_results(
            folder,
            lambda data: (
                data.update(output=data["output"].replace(old, new))  # noqa: B023
                if "output" in data
                else None
            ),
        )
        session.reset()
        assert session.run(replay=folder).termination_reason == reason


def test_it_is_stepped_and_forked(session):
    folder = record(session, [Reply(f"Step {n}.", r.calls) for n, r in enumerate(known_episode())])
    running = session.start(replay=folder, paused=True)
    assert (running.next(60).text, running.next().tool) == ("Step 0.", "move_to")
    running.step()
    running.edit(xyz=[-0.2, -0.08, 0.2])
    running.step()
    assert "drifted at call 2, move_to: hand_xyz[" in running.wait(60).planner_error
    with pytest.warns(UserWarning, match="can't hear"):
        result = running.fork(at=1, say="Lower.").wait(60)
    assert (result.environment_success, result.planner.turns) == (True, 7)
    saved = rp.load(folder)
    assert snapshot(session) == saved.state(saved.last_row).tobytes()

    with ScriptedServer([FINISH]) as server:
        result = running.fork(at=1, **server.options("chat")).wait(60)
    assert (result.planner.name, result.planner.replayed_turns) == ("chat", 0)
    assert (result.replayed, result.options["image_size"]) == (True, 128)
    assert "Step 0." in json.dumps(server.requests[0].messages)


@pytest.mark.parametrize("name", sdks_slow(["anthropic", "claude_code", "codex"]))
def test_a_model_takes_over_at_the_first_difference(session, name):
    folder = record(session)
    with strict_server([LOOK, FINISH], PROFILE_OF[name]) as server:
        options = {"replay": folder, **server.options(*BACKENDS[name])}
        assert (session.run(**options).planner.cost, server.requests) == (0, [])
        session.reset()
        move_stub_object(session, "milk_1", dx=0.05)
        session.rewind(1)
        result = session.run(**options)
    stats, first = result.planner, server.requests[0]
    assert (result.termination_reason, stats.turns, stats.replayed_turns) == ("finish", 5, 3)
    assert stats.tokens.input == 5000
    paid = [m.usage.cost for m in rp.load(session.output_dir).transcript if m.usage]
    assert (paid[:3], stats.cost) == ([0, 0, 0], pytest.approx(sum(paid)))
    assert session.trace[3].result.text in first.tool_results[-1]
    assert "Measure." in json.dumps(model_output(first))


def test_the_same_model_takes_over_with_its_reasoning_when_a_person_speaks(session):
    folder = record(session)
    with strict_server([FINISH], "anthropic") as server:
        running = session.start(replay=folder, **server.options(), break_on="list_objects")
        running.next(60)
        running.say("Stop there.")
        running.resume()
        assert running.wait(60).planner.replayed_turns == 3
    (request,) = server.requests
    assert request.user_texts[-1] == "Stop there."
    assert all(words in json.dumps(request.messages) for words in ("Thought.", "Another."))


def test_the_help_that_the_saved_run_had_is_marked(session):
    folder = record(session, perception="sim", say="The milk is on the left.")
    result = session.run(replay=folder)
    assert result.verdict == "not solved, finish(stuck), privileged, intervened, replayed"


def test_a_run_that_was_cut_short_or_had_another_task_drifts(session):
    folder = record(session, [LOOK, Reply(status=401)])
    assert session.run(replay=folder).planner_error == "The saved run has no more replies."
    session.reset(task=1)
    assert "another instruction" in session.run(replay=folder).planner_error


def test_a_bad_folder_is_one_line_before_the_simulator_starts(session, monkeypatch, capsys):
    good = record(session, no_images=True)
    session.run(planner=scripted(grip(1)))
    problems = {"missing": "no such folder", "example:x": "no example 'x'", ".": "no result.json"}
    problems[str(session.output_dir)] = "has no model's reply"
    for name, text in (("result.json", "{"), ("transcript.jsonl", "[1"), ("trace.jsonl", "")):
        write(shutil.copytree(good, Path(f"bad-{name}")) / name, text)
        problems[f"bad-{name}"] = name
    monkeypatch.setattr("rpent_nb.session.session.open_episode", None)
    for folder, words in problems.items():
        assert main(["--replay", folder]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert words in line
        with pytest.raises(rp.UsageError, match=words):
            rp.Session(replay=folder)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("saved", "drifts"),
    [({}, False), ({"problem": "It got no further"}, False), ({"problem": "It fell."}, True)],
)
def test_a_result_may_gain_a_problem_or_its_cause(session, saved, drifts):
    session.robo.move_to([-0.3, 0.25, -0.1])
    now = session.trace[0]
    old = dataclasses.replace(now, result=ToolResult({"stopped_by": "stalled"} | saved))
    assert bool(first_difference([old], [now])) == drifts
