import base64
import contextlib
import json
import random

import ipywidgets
import numpy as np
import pytest

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, ToolCall
from rpent_nb.widgets import Controls, Panel
from rpent_nb.widgets._base.factory import WidgetFactory
from rpent_nb.widgets.controls.argument_form import Form
from tests.helpers import FINISH, coder, grip, planner, scripted, wait_until

MARKUP = "<img src=x onerror=alert(1)>"


def hand(session):
    return np.array(session.preview("view_env_state").data["hand_xyz"])


def test_a_pending_call_is_edited_stepped_rejected_and_stopped(panel, session):
    hands, heard, exact = panel.hands, [], -0.123456789
    calls = (
        ToolCall("move_to", {"xyz": [exact, 0, 0.3], "gripper": -1}),
        grip(1),
        grip(2),
        grip(3),
    )
    run = session.start(planner=scripted(*calls, heard=heard), paused=True)
    hands.set("xyz z", "high")
    hands.press("Step")
    hands.read("xyz[2]")
    assert not session.trace
    hands.set("xyz z", " 0.25 ")
    hands.set("gripper", "")
    hands.press("Step")
    hands.read("2. set_gripper")
    assert session.trace[0].arguments == {"xyz": [exact, 0, 0.25]}

    hands.set("steps", "9")
    hands.press("Revert")
    wait_until(lambda: hands.find("steps").value == "1")
    step = hands.find("Step", "click")
    with panel._view_model._refreshing:  # A double click, before the panel can show the next call.
        step.click(), step.click()
    hands.read("3. set_gripper")
    hands.set("Words for the planner", "Too soon.")
    hands.press("Reject")
    hands.read("4. set_gripper")
    assert session.trace[1].proposed is None
    assert heard[2]["error"].endswith("Too soon.")
    wait_until(lambda: hands.find("Words for the planner").value == "")
    hands.press("Stop")
    assert run.wait(60).termination_reason == "stopped"


def test_a_pending_cell_is_edited_as_text_and_its_calls_stand_under_it(panel, session):
    hands = panel.hands
    run = session.start(**coder("print('<b>')"), paused=True)
    assert isinstance(hands.find("code"), ipywidgets.Textarea)
    hands.set("code", "if True:\n    print('<i>', robo.set_gripper(1, 2).data['steps'])\n")
    hands.press("Step")
    hands.read("called by its code")
    hands.set("steps", "3")
    hands.press("Step")
    hands.read("3. finish")
    cards = {}

    def ended():
        cards.update(
            {c["n"]: c for page in panel.cards.all("page") for c in page["cards"].values()}
        )
        return 2 in cards and cards[1]["outcome"] == "edited, 1 call, 3 steps"

    wait_until(ended)
    assert (cards[1]["source"][:8], cards[1]["result"][:6]) == ("if True:", "<i> 3\n")
    assert [cards[n]["nested"] for n in (1, 2)] == [False, True]
    html = session.trace._repr_html_()
    assert ("&lt;i&gt; 3" in html, "<i>" in html) == (True, False)
    assert run.stop().intervened


def test_a_bad_call_runs_as_it_is_unless_it_is_applied(panel, session):
    bad = ToolCall("set_gripper", {"gripper": 1, "force": 3})
    run = session.start(planner=scripted(bad, bad), paused=True)
    panel.hands.read("No argument")
    panel.hands.press("Step")
    panel.hands.read("2. set_gripper")
    panel.hands.press("Apply")
    panel.hands.read("edited")
    panel.hands.press("Resume")
    run.wait(60)
    assert [call.result.error is None for call in session.trace] == [False, True, True]


def test_a_click_fills_in_the_pending_call_or_else_a_move(panel, session):
    hands, place = panel.hands, {"index": 0, "x": 0.3, "y": 0.6, "centre": False}
    xyz = session.preview("back_project", row=307, col=153).data["xyz"]
    panel.eye.wait("frame")
    look = ToolCall("back_project", {"row": 1, "col": 1})
    run = session.start(planner=scripted(look, grip(1)), paused=True)
    hands.read("1. back_project")
    panel.eye.send("click", **place)
    wait_until(lambda: hands.find("camera").value == "agentview")
    hands.press("Step")
    hands.read("2. set_gripper")
    assert session.trace[0].result.data["xyz"] == xyz

    panel.eye.send("click", **place)
    hands.press("Call")
    wait_until(lambda: len(session.trace) == 2)
    assert (session.trace[1].author, session.trace[1].arguments) == ("person", {"xyz": xyz})
    assert run.pending.tool == "set_gripper"


def click(panel, x=0.3, y=0.6):
    """Click on the first camera, once it shows the state that the timeline is at."""
    cameras, view_model = panel.cameras, panel._view_model
    view_model.refresh()
    state = view_model.state_index if view_model.following else view_model.cursor.position

    def is_shown():
        panel.eye.send("taken", number=panel.eye.wait("frame")["number"])
        shown = cameras._streamer.shown  # None for a moment, after a page has said hello.
        return shown is not None and shown.tiles[0].state_index == state

    wait_until(is_shown)
    panel.eye.send("click", index=0, x=x, y=y, centre=False)


def buttons(panel):
    panel._view_model.refresh()
    return {widget.description for widget in panel.hands.visible() if hasattr(widget, "click")}


def test_a_click_offers_the_pointing_tools_for_the_present_state(panel, session):
    session.disable_tools("turn_off")
    assert "Pick up" not in buttons(panel)
    click(panel, y=0.95)  # The bare table, where the tools refuse at once.
    panel.hands.read("At [486, 153] in agentview")
    assert {"Pull open", "Push shut", "Turn on", "Look at"} <= buttons(panel)
    assert "Turn off" not in buttons(panel)
    panel.hands.press("Put down")
    wait_until(lambda: session.trace)
    assert (session.trace[0].tool, session.trace[0].author) == ("put_down", "person")
    assert session.trace[0].arguments == {"point": [486, 153], "camera": "agentview"}

    click(panel)
    panel.hands.find("Pick up", "click")
    session.robo.set_gripper(1, steps=2)
    assert "Pick up" not in buttons(panel)  # That pixel was in an earlier image.
    panel._view_model.move_cursor(position=1)
    click(panel, x=0.5)
    wait_until(lambda: panel.controls._click_actions._click[1].col == 256)
    assert "Pick up" not in buttons(panel)


def test_a_click_gives_a_pointing_tool_one_target(panel, session):
    run = session.start(planner=scripted(ToolCall("put_down", {"xyz": [0, 0, 0]})), paused=True)
    panel.hands.read("1. put_down")
    click(panel)
    wait_until(lambda: panel.hands.find("point 1").value == "307")
    panel.hands.press("Apply")
    wait_until(lambda: run.pending.arguments == {"point": [307, 153], "camera": "agentview"})
    run.stop()


def test_jogging_makes_ordinary_calls(panel, session):
    start = hand(session)
    for name in ("Jog", "+z", "+z", "\N{MINUS SIGN}y", "+yaw", "Close"):
        panel.hands.press(name)
    wait_until(lambda: len(session.trace) == 5)
    assert hand(session) - start == pytest.approx([0, -0.02, 0.04], abs=0.007)
    last = session.trace[-1].result.data
    assert (last["gripper"], last["yaw"]) == ("close", pytest.approx(0.17, abs=0.03))
    assert session.result.intervened


def test_the_form_follows_a_users_tools(panel, session):
    hands, tried = panel.hands, []

    def offered():
        return hands.find("Tool").options

    @session.tool(privileged=False)
    def point(xyz: tuple[float, float, float]):
        tried.append(xyz)

    hands.press("Tools")
    wait_until(lambda: "point" in offered())
    hands.set("Tool", "point")
    for axis in "xyz":
        hands.set(f"xyz {axis}", "0.25")
    hands.press("Call")
    wait_until(lambda: len(session.trace) == 1)
    assert tried == [(0.25,) * 3], "Filling the form in must not run a user's function."

    @session.tool
    def point(label: str):  # noqa: F811
        return label

    hands.set("label", MARKUP)
    hands.press("Call")
    wait_until(lambda: len(session.trace) == 2)
    assert session.trace[1].result.data == {"result": MARKUP}
    session.disable_tools("point")
    wait_until(lambda: "point" not in offered())


@pytest.mark.slow
def test_every_tool_has_a_form_that_gives_back_what_it_was_given(table):
    factory = WidgetFactory(contextlib.nullcontext)
    samples = {"string": "1", "integer": 2, "number": 0.25, "boolean": False}
    for tool in (tool for tool in table.tools.values() if tool.listed):
        arguments = {
            name: [samples[field["items"]["type"]]] * field["maxItems"]
            if field["type"] == "array"
            else field.get("enum", [samples[field["type"]]])[-1]
            for name, field in tool.schema.parameters["properties"].items()
        }
        form = Form(factory, tool.schema, lambda: None)
        assert form.arguments == {}
        for name, value in arguments.items():
            form._fields[name].fill(value)
        assert form.arguments == arguments
    factory.close()


def test_errors_and_a_models_words_appear_as_text(panel, session, monkeypatch):
    def body(toolkit):
        toolkit.report_turn(MARKUP)
        toolkit.dispatch(MARKUP)
        raise ValueError(MARKUP)

    run = session.start(planner=planner(body), paused=True)
    panel.hands.read("&lt;img")
    assert "<" not in panel.hands.text
    monkeypatch.setenv("SOME_API_KEY", "sk-very-secret")
    with monkeypatch.context() as patch:
        patch.setattr(rp.Run, "step", lambda _: {}[f"{MARKUP} sk-very-secret"])
        panel.hands.press("Step")
        panel.hands.read("KeyError")
    assert "<" not in panel.hands.text
    assert "sk-very" not in panel.hands.text
    panel.hands.press("Resume")
    run.wait(60)
    panel.hands.read("ValueError: &lt;img")
    assert "KeyError" not in panel.hands.text


def test_the_pickers_run_check_and_change_the_task(opened, hands_on):
    with ScriptedServer([Reply("OK"), FINISH]) as server:
        session = rp.Session(robot="stub", suite="stub_basket", task=0, **server.options())
        panel = opened(Panel, session)
        hands = hands_on(panel)
        hands.set("Model", "openai-chat:other")
        hands.read(f"Requests go to {server.url}")
        hands.press("Check connection")
        hands.read("ok: The model answered")
        hands.set("Words for the planner", "Hurry.")
        hands.press("Run")
        hands.read("finish(stuck)")
    assert session.result.planner.model == "openai-chat:other"
    assert "Hurry." in json.dumps(server.requests[1].body)
    assert server.api_key not in str([widget.get_state() for widget in hands.visible()])

    hands.press("Task")
    hands.set("Seed", "many")
    hands.press("New episode")
    hands.read("many")
    hands.set("Suite", "stub_lift")
    hands.set("Task", 1)
    hands.set("Seed", "3")
    hands.press("New episode")
    wait_until(lambda: session.result.episode == "stub_lift task 1 seed 3")
    assert "stub_lift-t1" in session.output_dir.name

    session.close()
    hands.read("session closed")
    assert not [widget for widget in hands.visible() if hasattr(widget, "click")]


@pytest.mark.slow
def test_the_pickers_switch_from_a_model_to_flash(opened, hands_on):
    with (
        ScriptedServer([FINISH]) as server,
        rp.Session(suite="libero_object", task=1, seed=3, **server.options()) as session,
    ):
        hands = hands_on(opened(Controls, session))
        hands.set("Planner", "flash")
        hands.set("Perception", "sim")
        hands.press("Run")
        wait_until(lambda: session.latest_run)
        assert "finish(success), privileged" in session.latest_run.wait(120).verdict
        assert session.success
        assert session.result.options["base_url"] is None
        hands.set("Planner", "api")
        hands.read(f"Requests go to {server.url}")
        assert hands.find("Model").value == server.options()["model"]


def test_encoded_data_is_abridged_in_the_form_and_the_static_display_but_sent_whole(session, panel):
    blob = base64.b64encode(random.Random(0).randbytes(3000)).decode()

    @session.tool
    def match(looks: dict[str, str], tries: int = 1) -> dict:
        """Find some objects."""
        return {"got": looks}

    run = session.start(planner=scripted(ToolCall("match", {"looks": {"milk": blob}})), paused=True)
    panel.hands.set("tries", "2")
    [looks] = [w for w in panel.hands.visible() if getattr(w, "description", "") == "looks"]
    assert looks.disabled
    assert len(looks.value) < 100
    panel.hands.press("Resume")
    run.wait(120)
    assert session.trace[0].arguments == {"looks": {"milk": blob}, "tries": 2}
    assert blob[:100] not in session._repr_html_()


def test_the_panel_follows_an_explorations_attempts_and_stops_it(panel, session):
    options = {"explore": True, "memory_dir": "memory", "break_on": "set_gripper"}
    session.start(planner=scripted(grip(1)), **options)
    panel.hands.read("1. set_gripper")
    panel.hands.press("Resume")
    wait_until(lambda: session.result.attempt == 2 and session.latest_run.pending)
    panel.hands.read("memory learned on the same seed")
    panel.hands.press("Stop")
    assert session.exploration.wait(30).verdict == "not solved in 2 attempts"
