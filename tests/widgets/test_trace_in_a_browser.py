"""The trace and the cameras show what is true, in a real browser."""

import base64
import json
import re
import threading

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.planners.common import retries
from rpent_nb.testing import Reply, ScriptedServer, ToolCall
from rpent_nb.widgets import Cameras, TraceView
from rpent_nb.widgets.html import tile_images
from rpent_nb.widgets.panel import panel_of
from rpent_nb.widgets.trace_view import PAGE
from tests.browser import press
from tests.helpers import FINISH, LOOK, grip, play_known, run_log, scripted

pytestmark = pytest.mark.slow

# How many pixels of a canvas have the targets' yellow, within 12 pixels of a row and a column.
YELLOW_NEAR = """(canvas, [row, col]) => {
  const { data } = canvas.getContext("2d").getImageData(col - 12, row - 12, 25, 25);
  return data.filter((red, i) => i % 4 === 0 && red === 0xff && data[i + 1] === 0xd2).length;
}"""
AT_END = "list => list.scrollHeight - list.scrollTop - list.clientHeight < 2"


def card(page, n):
    return page.locator(f'.rp-card[data-n="{n}"]')


def test_a_retry_a_message_and_an_error_show_where_they_happened(session, page_on, monkeypatch):
    monkeypatch.setattr(retries, "_SHORTEST_WAIT_S", 0.01)
    limited = Reply("Slow <b>down</b>.", status=429, headers={"Retry-After": "0.2"})
    go_on = threading.Event()
    script = iter([limited, limited, LOOK, Reply("Out of order.", status=400), LOOK, LOOK])

    def answer(_request):
        if len(server.requests) == 3:
            go_on.wait(120)
        return next(script)

    page = page_on(session)
    with ScriptedServer(answer) as server:
        run = session.start(**server.options())
        retry = page.locator(".rp-incident-retry")
        expect(retry).to_contain_text(
            "Attempt 2 failed: rate limited (429). Retrying after 0.2 s (0.4 s in all)."
        )
        expect(retry).to_contain_text("Slow <b>down</b>.")
        view_model = panel_of(session)._view_model
        assert view_model.status.waiting == "rate limited (429), retrying"
        run.say("Mind the milk.")
        expect(page.locator(".rp-unheard")).to_have_text("You (not heard yet): Mind the milk.")
        go_on.set()
        assert not run.wait(120).intervened

        run = session.fork(paused=True)
        run.step(), run.next(60)
        assert "Mind the milk." not in json.dumps(server.requests[-1].body)
        run.say("Wait.")
        run.stop()

    for subject in (None, rp.load(session.output_dir)):
        if subject:
            page_on(subject)
        expect(card(page, 2).locator(".rp-unheard")).to_have_text("You (never heard): Wait.")
        expect(card(page, 1).locator("> :is(.rp-incident, .rp-call, .rp-unheard)")).to_contain_text(
            [
                "The wait was 0.2 s",
                "view_env_state",
                "never heard): Mind the milk.",
                "Out of order.",
            ]
        )
    assert (view_model.status.waiting, page.problems) == ("", [])


def test_a_cells_message_is_above_it_and_huge_values_are_abridged(session, page_on, opened):
    blob = base64.b64encode(bytes(range(256)) * 12).decode()

    @session.tool(privileged=False)
    def echo(data: str) -> dict:
        """Give it back."""
        return {"data": data, "numbers": list(range(3000))}

    result = session.robo.echo(blob)
    page = page_on(opened(TraceView, session))
    press(card(page, 1), "Details")
    expect(card(page, 1)).to_contain_text("(4,080 more characters)")
    assert blob[:100] not in page.content()
    card(page, 1).get_by_role("button", name="Show all").last.click()
    expect(card(page, 1).locator("pre").last).to_have_text(result.text)
    assert session.trace[0].arguments == {"data": blob}

    code = ToolCall("python", {"code": "robo.set_gripper(1)\nrobo.set_gripper(-1)"})
    with ScriptedServer([Reply("Clapping.", [code]), Reply("Done."), FINISH]) as server:
        run = session.start(**server.options(), policy_mode="code", paused=True)
        run.step(), run.step()
        expect(card(page, 3)).to_contain_text("set_gripper")
        for _ in ("running", "stopped in the middle"):
            expect(card(page, 2).locator("> *")).to_contain_text(["Clapping.", "python"])
            expect(page.get_by_text("Clapping.")).to_have_count(1)
            run.stop()
    assert page.problems == []


def test_every_point_is_drawn_and_a_loading_scene_says_so(session, page_on, opened, monkeypatch):
    drawing, draw = threading.Event(), tile_images.draw
    monkeypatch.setattr(tile_images, "draw", lambda *a, **k: drawing.wait(120) and draw(*a, **k))
    cameras = opened(Cameras, session)
    page = page_on(cameras)
    notice, canvas = page.get_by_text("Loading the scene"), page.locator("canvas").first
    expect(notice).to_be_visible()
    assert cameras.last_pictures == {}
    drawing.set()
    expect(notice).to_be_hidden()
    assert list(cameras.last_pictures) == ["agentview", "wrist"]

    @session.tool(privileged=False)
    def visit(stops: list[list[float]]) -> dict:
        """Go by some places."""
        return {}

    play_known(session, last=3)  # So that there is something to pull.
    places = [[-0.1, -0.1, 0.1], [0.0, 0.15, 0.1]]
    pixels = session.images.calibration("agentview").project(places).round().tolist()
    calls = ToolCall("pull", {"to": places[0]}), ToolCall("visit", {"stops": places})
    run = session.start(planner=scripted(*calls), paused=True)
    for marks, shown in (("target path", [True, False]), ("target", [True, True])):
        expect(canvas).to_have_attribute("data-marks", marks)
        for pixel, is_shown in zip(pixels, shown, strict=True):
            is_yellow = f"([canvas, at]) => ({YELLOW_NEAR})(canvas, at) > 0 === {int(is_shown)} > 0"
            page.wait_for_function(is_yellow, arg=[canvas.element_handle(), pixel])
        run.reject()
    run.stop()

    cameras.set_placeholders()
    drawing.clear()
    session.reset(task=1)
    for _ in ("as it was", "reloaded"):
        expect(notice).to_be_visible()
        expect(canvas).to_be_hidden()
        page.reload()
    assert (cameras.last_pictures, cameras.posters) == ({}, [])
    drawing.set()
    expect(notice).to_be_hidden()
    expect(canvas).to_be_visible()

    monkeypatch.setattr(tile_images, "draw", lambda *a, **k: 1 / 0)
    session.reset()
    expect(page.get_by_text("The scene could not be drawn.")).to_be_visible()
    assert page.problems == []


def test_live_a_double_click_and_comparing(session, page_on):
    play_known(session, last=1)
    session.run(planner=scripted(*[ToolCall("list_dir")] * 2 * PAGE, grip(1)), max_turns=100)
    page, last = page_on(session), len(session.trace)
    cards = page.locator(".rp-cards")
    for leave in (lambda: page.get_by_text("earlier calls").click(), card(page, last - 20).hover):
        leave()
        page.wait_for_function(
            f"list => !({AT_END})(list) || /later/.test(list.textContent)",
            arg=cards.element_handle(),
        )
        press(page, "Live")
        expect(card(page, last)).to_be_attached()
        page.wait_for_function(AT_END, arg=cards.element_handle())

    def double_click(n, name):
        """Double-click so slowly that the cards have moved before the second click."""
        button = card(page, n).get_by_role("button", name=name)
        button.hover()
        page.mouse.down(), page.mouse.up()
        expect(card(page, n + 1)).not_to_be_attached()
        again = card(page, n - 1).get_by_role("button", name=name)
        again.hover()
        page.mouse.down(click_count=2), page.mouse.up(click_count=2)

    double_click(last - 3, "Rewind here")
    card(page, last - 6).get_by_role("button", name="Fork here").dblclick()
    expect(page.get_by_text(f"paused before call {last - 5}")).to_be_visible()
    session.latest_run.step()
    session.latest_run.stop()
    places = re.findall(r"person: on \S+, after call (\d+)", run_log(session))
    assert places == [str(last - 3), str(last - 6)]
    assert len(session.result.runs) == 2

    page.get_by_label("Compare with").select_option("main")
    expect(page.locator(".rp-trace.rp-comparing")).to_be_visible()
    for width in (1280, 420):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.locator(".rp-half .rp-code").first.bounding_box()["width"] > 200
    assert page.problems == []
