"""A person's hold on cells, and what a rewind does to their variables."""

import shutil

import pytest

import rpent_nb as rp
from rpent_nb.testing import ScriptedServer
from tests.helpers import FINISH, cell, coder, known_code, python, snapshot, wait_until
from tests.sdk_marks import sdks_slow

THREE = "log = []\nfor n in (1, 2, 3):\n    log.append(robo.set_gripper(1, n).data['steps'])\nlog"


def held(run):
    call = run.next(60)
    return call.tool, call.arguments.get("steps")


def test_a_cell_and_each_of_its_calls_can_be_held_edited_and_rejected(session):
    heard = []
    run = session.start(**coder("1 / 0", heard=heard), paused=True)
    assert (run.next(60).tool, run.pending.cell) == ("python", None)
    run.edit(code=THREE.replace("log = []", "log = [0]"))
    assert run.preview().data["value"] == "[0, 1, 2, 3]"
    assert run.step().running
    assert (held(run), run.pending.cell, run.pending.n) == (("set_gripper", 1), 0, 2)
    with pytest.raises(rp.UsageError, match="Another cell is running"):
        python(session, "log")
    assert run.step().data["steps"] == 1
    run.edit(steps=9)
    assert run.preview().data["steps"] == run.step().data["steps"] == 9
    session.robo.set_gripper(-1, 4)
    run.reject("too much")
    assert held(run) == ("finish", None)
    assert "A person rejected this call, so it did not run: too much" in heard[0]["error"]
    for words in ("It ran as python(", "set_gripper(gripper=1.0, steps=9)", "moved the robot"):
        assert words in heard[0]["notice"]
    assert python(session, "log").data["value"] == "[0, 1, 9]"
    assert [call.cell for call in session.trace] == [None, 0, 0, None, 0, None]
    assert run.stop().intervened


def test_breakpoints_and_pauses_take_none_of_the_codes_time(session):
    heard = []
    run = session.start(**coder(THREE, heard=heard), code_timeout_s=1, break_on="set_gripper")
    assert held(run) == ("set_gripper", 1)
    with pytest.raises(TimeoutError):
        run.wait(2.2)
    run.clear_breakpoints()
    run.resume()
    assert not run.wait(60).intervened
    assert heard[0]["value"] == "[1, 2, 3]"


def test_a_rewind_within_the_running_cell_takes_its_code_back_too(session):
    heard = []
    run = session.start(**coder("base = 10", THREE + ", base", heard=heard), paused=True)
    for _ in range(4):
        run.step()
    assert held(run) == ("set_gripper", 3)
    session.rewind(3)
    assert (run.pending.arguments["steps"], session.result.steps) == (2, 1)
    session.checkout("main")
    assert run.pending.arguments["steps"] == 3
    session.rewind(2)
    run.edit(steps=7)
    run.resume()
    assert run.wait(60).steps == 12
    assert heard[1]["value"] == "([7, 2, 3], 10)"
    assert len(rp.load(session.output_dir).branches["main"].trace) == 4


def test_a_rewind_to_before_the_running_cell_stops_it(session):
    heard = []
    run = session.start(**coder("log = 'old'", THREE, "log", heard=heard), paused=True)
    for _ in range(3):
        run.step()
    session.rewind(1)
    run.resume()
    assert run.wait(60).steps == 0
    assert heard[1]["stopped_by"] == "rewind"
    assert "after call 1. The 2 calls after that are undone. Your variables" in heard[1]["notice"]
    assert (heard[2]["value"], heard[2].get("notice")) == ("'old'", None)


def test_variables_follow_the_branch_and_restoring_them_moves_nothing(session):
    python(session, "draw = np.random.default_rng().random(); seen = robo.view_env_state()")
    drawn = python(session, f"{THREE}\ndraw").data["value"]
    python(session, "late = True")
    session.rewind(5)
    state = snapshot(session)
    result = python(session, "log, 'late' in dir(), draw, seen.images['wrist'].shape")
    assert result.data["value"] == f"([1, 2], False, {drawn}, (512, 512, 3))"
    assert (snapshot(session), len(session.trace)) == (state, 6)
    session.checkout("main")
    assert python(session, "log, late").data["value"] == "([1, 2, 3], True)"
    session.reset()
    assert "NameError" in python(session, "log").error


def test_code_that_goes_otherwise_the_second_time_is_named(session):
    python(session, "import os; robo.set_gripper(1, 1 + os.path.exists('a')); open('a', 'w')")
    python(session, "assert os.path.exists('b') is False or os._exit(1); open('b', 'w')")
    python(session, "kept = 1")
    python(session, "0")
    session.rewind(4)
    result = python(session, "kept")
    assert result.data["value"] == "1"
    assert result.data["notice"].endswith("went otherwise: <cell 1>, <cell 2>.")


@pytest.mark.parametrize("backend", sdks_slow(["chat", "claude_code", "codex"]))
def test_a_fork_has_the_variables_and_hears_nothing_of_its_future(session, backend):
    script = [cell("base = 10"), cell(THREE), FINISH, cell("base, log"), FINISH]
    with ScriptedServer(script) as server:
        run = session.start(**server.options(backend), arm="cells", images="none")
        run.wait(120)
        assert run.fork(at=3).wait(120).termination_reason == "finish"
    opening, last = server.requests[3:]
    assert len(opening.tool_results) == 1
    assert "The robot moved with set_gripper(gripper=1.0, steps=1)" in str(opening.user_texts)
    assert "(10, [1])" in last.tool_results[-1]


def test_a_persons_variables_count_as_an_intervention(session):
    python(session, "target = [0.1, 0.2]")
    assert not session.result.intervened
    assert session.run(**coder("target")).intervened


@pytest.mark.filterwarnings("ignore:The sandbox is")
def test_a_run_that_was_killed_in_a_cell_reopens_with_its_variables_and_confined(session):
    code = f"open('a', 'w').write('file'); x = 5\n{known_code(0, 1)}\nwhile True: pass"
    run = session.start(**coder(code), sandbox="none")
    wait_until(lambda: session._episode.result.steps)
    shutil.copytree(session.output_dir, "killed")
    run.stop()
    saved = rp.load("killed")
    assert saved.trace[0].outcome == "not ended"
    with saved.session() as again:
        assert again.options.sandbox == "auto"
        assert python(again, "x, open('a').read()").data["value"] == "(5, 'file')"
        assert again.result.steps == saved.result.steps > 0
