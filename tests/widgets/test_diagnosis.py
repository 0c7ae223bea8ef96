"""The checklist, the marks and the diagnosis on its card."""

import gc
import sys
import threading
import weakref

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.env.registry import robot_registry
from rpent_nb.session.episode_view import EpisodeView
from rpent_nb.testing import BareStubRobot, ScriptedServer, ToolCall, known_episode
from rpent_nb.testing.stub.inspector import StubInspector
from rpent_nb.widgets import GoalView, latest_fork
from rpent_nb.widgets.dashboard.server import dashboard_of
from rpent_nb.widgets.panel import panel_of
from tests import browser
from tests.browser import press
from tests.helpers import (
    KNOWN_CALLS,
    STUB,
    all_bytes,
    coder,
    grip,
    known_code,
    play_known,
    run_process,
    scripted,
    wait_until,
)

CLAIM = ToolCall("finish", {"status": "success"})
APART = """marks => marks.length > 5 && marks.map((mark) => mark.getBoundingClientRect())
    .every((box, i, boxes) => i === 0 || box.left >= boxes[i - 1].right - 0.5)"""
EXITS_MIDWAY = f"""
import threading, rpent_nb as rp
from rpent_nb.testing import StubRobot
from rpent_nb.widgets import GoalView

with rp.Session(**{STUB}) as session:
    view = GoalView(session)
began, load = threading.Event(), StubRobot.load

def slow_load(*arguments):
    began.set()
    threading.Event().wait(0.5)
    print("loaded")
    return load(*arguments)

StubRobot.load = slow_load
view._handle_custom_msg(dict(type="hello"), [])
assert began.wait(60)
"""


@pytest.fixture
def mistaken():
    """A session whose task is the ketchup. The known calls pick up the salad dressing at call 3."""
    with rp.Session(**{**STUB, "task": 1}) as session:
        yield session


def goal_of(panel, condition=lambda goal: True, phase="ready"):
    return panel.checklist.wait("goal", lambda goal: goal["phase"] == phase and condition(goal))


def fault_of(panel):
    return panel.cards.wait("page", lambda page: page["fault"])["fault"]


def marks_of(panel):
    """The marks that a page has, after all the messages so far."""
    marks = []
    for message in panel.eye.all("events"):
        marks[message["kept"] :] = message["added"]
    return marks


def is_hidden(panel):
    """Whether no message has given any ground truth away."""
    panel._view_model.refresh()
    return not (
        any(goal["clauses"] or goal["title"] or goal["note"] for goal in panel.checklist.heard)
        or any(message["added"] or message["fault"] for message in panel.eye.all("events"))
        or any(page["fault"] for page in panel.cards.all("page"))
    )


def test_the_checklist_follows_the_timeline(session, panel):
    session.run(planner=scripted(*KNOWN_CALLS))
    goal = goal_of(panel)
    diagnosis = rp.load(session.output_dir).diagnose()
    [clause] = diagnosis.goal
    assert goal["clauses"] == [[clause.text, True]]
    assert (goal["title"], goal["note"]) == ("", diagnosis.summary)
    for position, holds in ((clause.changes[0] - 1, False), (clause.changes[0], True)):
        panel.eye.send("seek", position=position)
        goal_of(panel, lambda goal, holds=holds: goal["clauses"][0][1] == holds)
    assert [mark[:2] for mark in marks_of(panel)] == [
        (event.position, event.kind) for event in diagnosis.events
    ]
    assert "picked up salad_dressing_1" in marks_of(panel)[0][2]
    assert not any(page["fault"] for page in panel.cards.all("page"))


def test_a_failure_shows_by_itself_and_a_fork_before_it_is_not_privileged(mistaken, panel_on):
    panel = panel_on(mistaken)
    with ScriptedServer(known_episode() * 2) as server:
        mistaken.run(**server.options())
        fault, goal = fault_of(panel), goal_of(panel)
        assert (fault["n"], fault["title"], fault["fork"]) == (3, "Wrong object", "run")
        assert (goal["call"], goal["false_claim"], goal["final"]) == (3, True, True)
        diagnosis = rp.load(mistaken.output_dir).diagnose()
        assert fault["summary"] == diagnosis.summary
        panel.checklist.send("show_fault")
        panel.cards.wait("page", lambda page: page["chosen"] == 3)
        panel.eye.wait("frame", lambda frame: frame["tiles"][0]["state"] == diagnosis.state)

        first = mistaken.latest_run
        panel.cards.send("fork_before", branch="main", n=3)
        wait_until(lambda: mistaken.latest_run != first)
        assert mistaken.latest_run.next(60).n == 3
        goal_of(panel, phase="offered")
        panel.cards.wait("page", lambda page: not page["fault"])
        wait_until(lambda: not marks_of(panel))
        mistaken.latest_run.step()
        panel.cards.send("show", branch="main")
        assert fault_of(panel) == fault
        assert not mistaken.latest_run.stop().privileged


def test_in_mid_episode_it_takes_a_click_and_going_on_is_privileged(mistaken, panel_on):
    panel = panel_on(mistaken)
    run = mistaken.start(planner=scripted(*KNOWN_CALLS), paused=True)
    run.step(), run.step()
    goal_of(panel, phase="offered")
    assert is_hidden(panel)
    panel.checklist.send("diagnose")
    goal = goal_of(panel)
    assert (len(goal["clauses"]), goal["title"], goal["final"]) == (1, "", False)
    assert "Not solved yet" in goal["note"]
    assert not mistaken.result.privileged

    run.step(), run.step()
    assert mistaken.result.privileged
    assert fault_of(panel)["title"] == "So far: wrong object"
    run.resume(), run.wait(60)
    goal_of(panel, lambda goal: goal["title"] == "Wrong object")
    sent = [mark for message in panel.eye.all("events") for mark in message["added"]]
    assert sent == marks_of(panel) != []

    mistaken.reset()
    goal_of(panel, phase="offered")


def test_driving_by_hand_hides_it_until_the_session_closes(mistaken, panel_on):
    mistaken.run(planner=scripted(KNOWN_CALLS[0]))
    play_known(mistaken, 1, 4)
    panel = panel_on(mistaken)
    goal_of(panel, phase="offered")
    assert is_hidden(panel)
    mistaken.close()
    fault = fault_of(panel)
    assert (fault["title"], fault["fork"]) == ("Wrong object", "copy")
    panel.cards.send("fork_before", branch="main", n=fault["n"])
    wait_until(lambda: panel.fork)
    assert len(panel.fork.trace) == fault["n"] - 1


def test_a_mistake_inside_a_cell_is_forked_from_inside_it(mistaken, panel_on):
    mistaken.run(**coder(known_code(last=4)))
    panel, first = panel_on(mistaken), mistaken.latest_run
    n = fault_of(panel)["n"]
    assert mistaken.trace[n - 1].cell is not None
    panel.cards.send("fork_before", branch="main", n=n)
    wait_until(lambda: mistaken.latest_run != first or panel.trace.error)
    assert mistaken.latest_run.next(60).n == n


def test_a_saved_run_is_forked_as_a_copy_that_asks_no_model(mistaken, panel_on):
    with ScriptedServer(known_episode()) as server:
        mistaken.run(**server.options())
        mistaken.close()
        before, requests = all_bytes(mistaken.output_dir), len(server.requests)
        panel = panel_on(rp.load(mistaken.output_dir))
        with eval(fault_of(panel)["code"], {"rp": rp}) as typed:
            assert len(typed.trace) == 2
        del typed
        panel.cards.send("fork_before", branch="main", n=3)
        panel.hands.read("from just before call 3")
        assert latest_fork() is panel.fork
        assert (len(panel.fork.trace), panel.fork.latest_run) == (2, None)
        assert panel.hands.find("Model").value == server.options()["model"]
        assert len(server.requests) == requests
    fork, directory = weakref.ref(panel.fork), panel.fork.output_dir
    panel.hands.press("Back to the original")
    wait_until(lambda: rp.load(directory).result.termination_reason == "closed")
    assert fork() is None
    assert "saved run" in panel.hands.text
    assert all_bytes(mistaken.output_dir) == before
    with pytest.raises(rp.UsageError, match="No fork is open"):
        latest_fork()


def test_a_copy_that_only_a_cycle_holds_is_closed_too(mistaken, panel_on):
    with ScriptedServer(known_episode()) as server:
        mistaken.run(**server.options())
    mistaken.close()
    panel = panel_on(saved := rp.load(mistaken.output_dir))
    fault_of(panel)
    panel.cards.send("fork_before", branch=saved.tree.name, n=3)
    panel.hands.read("from just before call 3")
    cycle, directory = [panel.fork], panel.fork.output_dir
    cycle.append(cycle)
    del cycle
    gc.disable()
    try:
        panel.hands.press("Back to the original")
        wait_until(lambda: rp.load(directory).result.termination_reason == "closed")
    finally:
        gc.enable()


def test_in_a_notebook_a_copy_neither_stays_open_nor_closes_the_session_on_show(
    mistaken, panel_on, shell
):
    mistaken.run(planner=scripted(*KNOWN_CALLS))
    mistaken.close()
    panel = panel_on(saved := rp.load(mistaken.output_dir))
    unnamed = rp.Session(**STUB)
    panel_on(unnamed)
    unnamed = weakref.ref(unnamed)
    fault_of(panel)
    panel.cards.send("fork_before", branch=saved.tree.name, n=3)
    panel.hands.read("from just before call 3")
    gc.collect()
    assert unnamed() is not None
    unnamed().close()
    directory = panel.fork.output_dir
    panel.hands.press("Back to the original")
    wait_until(lambda: rp.load(directory).result.termination_reason == "closed")


def test_a_diagnosis_with_no_call_is_beside_the_checklist(session, panel):
    session.close()
    goal = goal_of(panel)
    assert (goal["title"], goal["call"], len(goal["clauses"])) == ("No motion", None, 1)
    assert "no call" in goal["note"]


def test_a_robot_with_no_ground_truth_has_no_button_and_no_checklist(monkeypatch, panel_on):
    monkeypatch.setitem(robot_registry._registered, "bare", BareStubRobot)
    with rp.Session(**{**STUB, "robot": "bare"}) as session:
        panel = panel_on(session)
        goal_of(panel, phase="absent")
        session.run(planner=scripted(KNOWN_CALLS[0], CLAIM))
        goal = goal_of(panel)
    assert (goal["clauses"], goal["title"], goal["false_claim"]) == ([], "Cause unknown", True)
    assert "no ground truth" in goal["note"]


def test_an_unended_saved_run_is_no_failure_and_a_damaged_one_says_so(session, wire, monkeypatch):
    run = session.start(planner=scripted(*KNOWN_CALLS), paused=True)
    run.step(), run.next(60)
    view = wire(GoalView, rp.load(session.output_dir))
    goal = view.wait("goal", lambda goal: goal["phase"] == "ready")
    assert (goal["title"], len(goal["clauses"])) == ("", 1)
    assert "had not ended" in goal["note"]

    monkeypatch.setattr(StubInspector, "inspect", lambda *_: 1 / 0)
    view = wire(GoalView, rp.load(session.output_dir))
    assert "division by zero" in view.wait("goal", lambda goal: goal["phase"] == "failed")["note"]

    session.close()
    [states] = session.output_dir.glob("states*")
    states.write_bytes(states.read_bytes()[:100])
    view = wire(GoalView, rp.load(session.output_dir))
    assert f"{states.name} is damaged" in view.part.error


@pytest.mark.parametrize("closing", ["panel", "session"])
def test_it_comes_after_the_picture_on_no_busy_thread_and_survives_a_close(
    mistaken, panel_on, monkeypatch, closing
):
    mistaken.run(planner=scripted(*KNOWN_CALLS[:4]))
    began, go_on, ended = threading.Event(), threading.Event(), threading.Event()
    inspect, diagnose, seen = StubInspector.inspect, EpisodeView.diagnose, []

    def held_inspect(*arguments):
        seen.append((threading.current_thread().name, bool(panel.eye.all("frame"))))
        began.set()
        go_on.wait(60)
        return inspect(*arguments)

    def noted_diagnose(*arguments):
        diagnosis = diagnose(*arguments)
        ended.set()
        return diagnosis

    monkeypatch.setattr(StubInspector, "inspect", held_inspect)
    monkeypatch.setattr(EpisodeView, "diagnose", noted_diagnose)
    panel = panel_on(mistaken)
    assert began.wait(60)
    assert seen == [("rpent-view", True)]
    assert mistaken.result.steps  # The simulator thread is free.
    closer = threading.Thread(target={"panel": panel, "session": mistaken}[closing].close)
    closer.start()
    go_on.set()
    closer.join()
    assert ended.wait(60)
    if closing == "session":
        assert fault_of(panel)["n"] == 3
    assert panel.error == panel.goal.error == panel.trace.error == ""


def test_a_process_does_not_exit_while_a_diagnosis_loads_its_scene():
    done = run_process(sys.executable, "-c", EXITS_MIDWAY)
    assert (done.returncode, done.stdout, done.stderr) == (0, "loaded\n", "")


@pytest.mark.slow
def test_the_page_shows_it_and_hundreds_of_events_stay_legible(mistaken, tmp_path):
    fumbles = [grip(12), grip(12, -1)] * 210
    mistaken.run(
        planner=scripted(*KNOWN_CALLS, *fumbles, CLAIM), max_turns=999, max_episode_steps=9999
    )
    diagnosis = rp.load(mistaken.output_dir).diagnose()
    assert len(diagnosis.events) > 200
    dashboard = dashboard_of(mistaken, 0)
    panel_of(mistaken).show_call(diagnosis.call, diagnosis.position)
    with browser.open_page(viewport={"width": 1366, "height": 1000}) as page:
        page.goto(dashboard.url)
        card = page.locator('[data-n="3"]')
        note = card.get_by_role("note", name="Diagnosis")
        expect(note).to_contain_text(diagnosis.summary)
        expect(note).to_be_in_viewport(ratio=0.9)
        expect(page.get_by_role("status")).to_contain_text("False claim of success")
        expect(page.get_by_role("list", name="Goal")).to_have_text(diagnosis.goal[0].text)
        expect(page.get_by_role("img", name="Does not hold")).to_be_visible()

        marks, timeline = page.locator(".rp-mark"), page.get_by_label("Timeline")
        expect(timeline).to_have_value(str(diagnosis.position))
        page.screenshot(path=tmp_path / "panel.png")
        for width in (1366, 420):
            page.set_viewport_size({"width": width, "height": 768})
            wait_until(lambda: marks.evaluate_all(APART))
        marks.last.click()
        positions = [event.position for event in diagnosis.events]
        at = positions.index(int(timeline.input_value()))
        marks.last.press("Enter")
        expect(timeline).to_have_value(str(positions[at + 1]))
        page.get_by_role("button", name="Wrong object. Call 3").click()
        expect(page.locator(".rp-cameras")).to_have_attribute(
            "data-state", f"{diagnosis.state} {diagnosis.state}"
        )

        press(card, "Fork before this")
        expect(page.locator(".rp-head")).to_contain_text("paused before call 3")
        expect(marks).to_have_count(0)
        ask = page.get_by_role("button", name="Diagnose")
        assert "privileged" in ask.get_attribute("title")
        ask.click()
        expect(page.get_by_role("status")).to_contain_text("Not solved yet")
        press(page, "Step")
        expect(page.locator(".rp-verdict")).to_contain_text("privileged")
        assert not page.problems
