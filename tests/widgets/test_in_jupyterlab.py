import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.testing import Reply, ScriptedServer, ToolCall, known_episode
from tests import browser
from tests.browser import picture, press, run_cell
from tests.helpers import KNOWN, all_bytes, read_json, wait_until

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> $x^2$'
BLOCKING = """%load_ext rpent_nb
import pathlib, time
class Waits(rp.Planner):
    async def run(self, *, prompt_bundle, toolkit, output_dir):
        toolkit.dispatch("move_to", xyz=[0, 0.1, 0.3])
        while not pathlib.Path("seen").exists():
            time.sleep(0.1)
rp.register_planner("waits", Waits)
result = %rpent run --seed 1 --planner waits"""
SWEEP = """%rpent sweep --robot stub --suite stub_basket --tasks 2 --seeds 0-1 --planner waits \
--workers 1"""


def shows(panel, state):
    expect(panel.locator(".rp-cameras")).to_have_attribute("data-state", f"{state} {state}")
    expect(panel.locator(".rp-cameras")).to_have_attribute("data-fine", "true")


def is_swept(path, seed):
    result = read_json(path)
    return (result["suite"], result["seed"]) == ("stub_basket", seed)


@pytest.mark.slow
def test_a_run_is_debugged_in_jupyterlab(tmp_path, monkeypatch):
    bad = Reply(MARKUP, [ToolCall("read_text_file", {"path": MARKUP})])
    first, second, *rest = known_episode()
    thought = Reply(calls=second.calls, thinking=MARKUP)
    with ScriptedServer([Reply(MARKUP, first.calls), thought, bad, *rest]) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", server.api_key)
        opening = f"import rpent_nb as rp\ns = rp.Session(**{KNOWN}, output_dir='run')\ns"
        with browser.lab(tmp_path, [opening, BLOCKING, SWEEP]) as url, browser.open_page() as page:
            browser.open_notebook(page, url)
            panel = run_cell(page, 0).locator(".rp-panel")
            debug(page, panel)
            assert not page.evaluate("window.hacked")

            page.keyboard.press("Control+s")
            wait_until(lambda: "model_id" in Path("a.ipynb").read_text())
            expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
            browser.reload(page, url)
            panel.locator(".rp-tiles").scroll_into_view_if_needed()
            expect(panel.locator(".rp-verdict")).to_have_text(re.compile("^solved"))
            panel.get_by_label("Timeline").fill("3")
            shows(panel, 3)
            panel.get_by_label("Timeline").press("ArrowRight")
            shows(panel, 4)
            panel.locator(".rp-trace").scroll_into_view_if_needed()
            expect(panel.locator(".rp-card:not(.rp-start)")).to_have_count(9)

            live = run_cell(page, 1, wait=False).locator(".rp-panel")
            expect(live.locator(".rp-code")).to_have_text(re.compile(r"move_to\(xyz=\[0.0, 0.1"))
            shows(live, rp.load("run-2").result.steps)
            Path("seen").touch()
            expect(live.locator(".rp-verdict")).to_contain_text("no_tool_call")

            swept = run_cell(page, 2)
            expect(swept).to_contain_text(re.compile(r"2/2 .* 0% solved, \$0.00"))
            swept.locator('.rpent-is-failed[data-index="1"]').click()
            expect(swept.locator(".rp-head")).to_contain_text("task 2 seed 1")
            swept.locator(".rp-tiles").scroll_into_view_if_needed()
            [episode] = [path for path in tmp_path.rglob("result.json") if is_swept(path, seed=1)]
            shows(swept, rp.load(episode.parent).result.steps)
            press(swept, "Back to the grid")
            expect(first := swept.locator('[data-index="0"]')).to_be_visible()
            first.dispatch_event("keydown", {"key": "Enter"})  # The focus may still be moving.
            expect(swept.locator(".rp-head")).to_contain_text("task 2 seed 0")
            swept.locator(".rp-tiles").scroll_into_view_if_needed()
            press(swept, "Fork before this")
            expect(swept.get_by_role("button", name="Start paused")).to_be_visible()
            press(swept, "Jog")
            swept.locator(".rp-jog button").first.click()
            expect(folder := swept.locator(".rp-folder")).to_contain_text("Saved in")
            copy = folder.inner_text().split()[-1]
            press(swept, "Back to the original")
            expect(swept.locator(".rp-head")).to_contain_text("saved run")
            wait_until(lambda: rp.load(copy).result.termination_reason == "closed")
            assert not page.problems

    saved = rp.load("run")
    assert (saved.result.environment_success, saved.result.intervened) == (True, True)
    assert saved.trace[0].arguments["xyz"] == [-0.2, -0.08, 0.24]
    assert saved.branches["main"].trace[1].author == "person"
    assert server.api_key.encode() not in all_bytes(tmp_path)
    assert len(list(tmp_path.glob("0*.ipynb"))) == 9


def debug(page, panel):
    panel.scroll_into_view_if_needed()
    shows(panel, 0)
    press(panel, "Start paused")
    expect(panel.locator(".rp-error:visible")).to_contain_text("needs the Model field")
    panel.get_by_label("Model").fill("anthropic:scripted")
    press(panel, "Start paused")
    expect(panel.locator(".rp-message")).to_have_text(MARKUP)
    canvas = panel.locator("canvas").first
    expect(canvas).to_have_attribute("data-marks", "target path")

    before = picture(panel, 1)
    height = panel.get_by_role("textbox", name="xyz z")
    height.fill("0.24")
    press(panel, "Step")
    expect(panel.locator(".rp-title")).to_have_text("2. move_to")
    expect(panel.locator('[data-n="1"] .rp-outcome')).to_contain_text("edited")
    steps = rp.load("run").result.steps
    shows(panel, steps)
    assert picture(panel, 1) != before

    press(panel, "Tools")
    box = canvas.bounding_box()
    floor = {"x": box["width"] * 0.5, "y": box["height"] * 0.9}
    canvas.hover(position=floor)
    expect(panel.locator(".rp-readout").first).to_contain_text(
        re.compile(r"row 46\d.*z -?0\.00", re.S)
    )
    canvas.click(position=floor)
    expect(height).to_have_value(re.compile(r"^-?0(\.00\d*)?$"))
    expect(panel.get_by_role("button", name="Pick up")).to_be_enabled()
    height.fill("0.3")
    press(panel, "Call")
    expect(panel.locator('[data-n="2"]')).to_contain_text("by hand")

    press(panel.locator('[data-n="1"]'), "Rewind here")
    expect(panel.get_by_label("Branch", exact=True)).to_have_value("branch-2")
    shows(panel, steps)
    panel.get_by_label("Words for the planner").fill("Go on.")
    page.keyboard.press("Enter")
    expect(panel.get_by_label("Words for the planner")).to_have_value("")
    press(panel, "Resume")
    expect(panel.locator(".rp-verdict")).to_have_text("solved, finish(success), intervened")
    expect(panel.get_by_role("img", name="Holds:", exact=True)).to_be_visible()
    panel.get_by_role("button", name="picked up salad_dressing_1").click()
    expect(panel.get_by_role("img", name="Does not hold:")).to_be_visible()
    expect(panel.locator(".rp-person")).to_have_text("You: Go on.")
    expect(panel.locator(".rp-failed .rp-said.rp-assistant")).to_have_text(MARKUP)
    expect(panel.locator('[data-n="2"] .rp-reasoning')).to_have_text(MARKUP)
    press(panel.locator('[data-n="1"]'), "Details")
    expect(panel.locator(".rp-sent img")).to_have_count(2)
