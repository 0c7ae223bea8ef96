"""What the controls show is what their buttons do, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, call
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.state.view_model import ViewModel
from tests.browser import press
from tests.helpers import FINISH, STUB, coder, scripted, wait_until

pytestmark = pytest.mark.slow

SCREEN = {"viewport": {"width": 1280, "height": 720}}
GRIP = call("set_gripper", gripper=1, steps=1)
# Whether all of an element is on the screen, with nothing over it.
IS_IN_REACH = """element => {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  const found = [top + 2, bottom - 2].map(y => document.elementFromPoint((left + right) / 2, y));
  return found.every(one => element.contains(one));
}"""


def controls_of(page_on, session):
    return page_on(session, **SCREEN).locator(".rp-controls")


def button(controls, name):
    return controls.get_by_role("button", name=name, exact=True)


def field(controls, name):
    return controls.get_by_label(name, exact=True).locator("visible=true")


def wait_for_run(session, number):
    """The result, once the episode's run of this number has ended."""
    wait_until(lambda: len(session.result.runs) == number and session.latest_run)
    return session.latest_run.wait(120)


def assert_in_reach(controls, name):
    expect(button(controls, name)).to_be_visible()
    wait_until(lambda: button(controls, name).evaluate(IS_IN_REACH))


def test_run_starts_what_the_task_pickers_show(page_on, session):
    session.run(planner=scripted(*GRIP.calls))
    saved = session.output_dir / "result.json"
    before = saved.read_bytes()
    controls = controls_of(page_on, session)
    press(controls, "Task")
    field(controls, "Seed").fill("3")
    expect(controls).to_contain_text("Run opens a new episode: stub_basket task 0 seed 3.")
    press(controls, "Keep this episode")
    expect(field(controls, "Seed")).to_have_value("0")
    expect(controls.get_by_text("Run opens a new episode")).to_be_hidden()

    field(controls, "Suite").select_option("stub_lift")
    field(controls, "Seed").fill("4")
    press(controls, "Run")
    wait_until(lambda: session.result.seed == 4)
    assert wait_for_run(session, 1).episode == "stub_lift task 0 seed 4"
    assert saved.read_bytes() == before

    session.reset(5, suite="stub_basket", task=1)
    expect(controls.page.locator(".rp-panel")).to_contain_text("stub_basket task 1 seed 5")
    press(controls, "Task")
    expect(field(controls, "Suite")).to_have_value("stub_basket")
    expect(field(controls, "Seed")).to_have_value("5")

    field(controls, "Suite").select_option("stub_lift")
    expect(controls).to_contain_text("Run opens a new episode: stub_lift")
    panel_of(session).controls.complain("A long error. " * 300)
    assert_in_reach(controls, "Dismiss")
    assert_in_reach(controls, "New episode")
    press(controls, "Dismiss")
    expect(controls.get_by_text("A long error.")).to_be_hidden()


@pytest.mark.parametrize("given_to", ["session", "run"])
def test_a_planner_keeps_its_options_and_a_failed_conversation_goes_on(page_on, given_to):
    script = [FINISH] * (given_to == "run") + [GRIP, Reply("Give --model.", status=400), FINISH]
    with ScriptedServer([*script, FINISH]) as server:
        api = server.options("openai-chat") | {"max_turns": 7}
        with rp.Session(**STUB, no_images=True, **api if given_to == "session" else {}) as session:
            if given_to == "run":
                session.run(**api)
                session.reset()
            controls = controls_of(page_on, session)
            route = controls.locator(".rp-route")
            expect(route).to_have_text(f"Requests go to {server.url}.")

            def run_the_oracle_and_pick_the_model():
                field(controls, "Planner").select_option("oracle")
                expect(route).to_have_text("The oracle planner sends no requests.")
                press(controls, "Start paused")
                press(controls, "Stop")
                field(controls, "Planner").select_option("claude_code")
                expect(route).to_have_text("Requests go to api.anthropic.com.")
                field(controls, "Planner").select_option("api")
                expect(field(controls, "Model")).to_have_value(api["model"])
                expect(route).to_have_text(f"Requests go to {server.url}.")

            run_the_oracle_and_pick_the_model()
            press(controls, "Run")
            failed = wait_for_run(session, 2)
            assert (failed.error_kind, failed.options["max_turns"]) == ("provider", 7)
            expect(controls.locator(".rp-transport .rp-primary:visible")).to_have_text("Continue")
            expect(controls).to_contain_text("Run begins a new one")
            press(controls, "Continue")
            assert wait_for_run(session, 3).planner.resumed_at == 1
            assert server.requests[-1].messages == server.requests[-2].messages
            expect(button(controls, "Run")).to_be_visible()
            expect(button(controls, "Continue")).to_be_hidden()

            run_the_oracle_and_pick_the_model()
            controls.page.get_by_role("button", name="Fork here").first.click()
            expect(button(controls, "Step")).to_be_enabled()
            expect(route).to_have_text(f"Requests go to {server.url}.")
            forked = session.latest_run.stop().options
            assert (forked["model"], forked["max_turns"]) == (api["model"], 7)
            assert server.api_key not in controls.page.content()


def test_the_picture_shows_what_step_does_and_stop_loses_no_words(page_on, session):
    move, heard = ToolCall("move_to", {"xyz": [0, 0, 0.3]}), []
    session.start(planner=scripted(move, move, move, heard=heard), paused=True)
    controls, view_model = controls_of(page_on, session), ViewModel.of(session)

    def drawn():
        view_model.refresh(), view_model.refresh()
        return view_model.next_call.arguments

    controls.get_by_role("button", name="more").click()
    field(controls, "xyz z").fill("0.25")  # The field keeps the focus.
    wait_until(lambda: drawn() == {"xyz": [0, 0, 0.25]})
    assert_in_reach(controls, "Apply")
    press(controls, "Tools")
    field(controls, "Tool").select_option("move_to")
    field(controls, "xyz x").fill("0.1")
    expect(controls.get_by_text("Only the pending call is drawn")).to_be_visible()
    assert drawn() == {"xyz": [0, 0, 0.25]}
    press(controls, "Jog")
    expect(button(controls, "+z")).to_be_visible()
    expect(controls.get_by_text("Step and Resume use your edits")).to_be_visible()
    shown = drawn()
    press(controls, "Step")
    wait_until(lambda: heard and session.latest_run.pending)
    assert session.trace[0].arguments == shown == {"xyz": [0, 0, 0.25]}

    words = field(controls, "Words for the planner")
    words.fill("Go left.")
    press(controls, "Say")
    expect(words).to_have_value("")
    words.fill("Slowly.")
    press(controls, "Stop")
    expect(words).to_have_value("Go left. Slowly.")
    heard.clear()
    press(controls, "Continue")
    wait_for_run(session, 2)
    assert "Go left. Slowly." in json.dumps(heard)
    expect(words).to_have_value("")


def test_the_code_editor_is_large_and_tab_indents(page_on, session):
    session.start(**coder("a = 1\nprint(a)"), paused=True)
    controls = controls_of(page_on, session)
    editor, keys = field(controls, "code"), controls.page.keyboard
    expect(editor).to_have_value("a = 1\nprint(a)")
    wait_until(lambda: editor.bounding_box()["width"] > 500)
    assert editor.bounding_box()["height"] >= 240
    editor.click()
    for key in ("ControlOrMeta+a", "Tab", "Tab", "Shift+Tab", "ControlOrMeta+Home"):
        keys.press(key)
    expect(editor).to_have_value("    a = 1\n    print(a)")
    keys.insert_text("if True:\n")
    assert_in_reach(controls, "Apply")
    keys.press("Escape")
    expect(button(controls, "Apply")).to_be_focused()
    keys.press("Enter")
    code = "if True:\n    a = 1\n    print(a)"
    wait_until(lambda: session.latest_run.pending.arguments == {"code": code})
