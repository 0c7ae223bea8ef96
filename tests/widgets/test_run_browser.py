import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import rpent_nb as rp
from rpent_nb.env.scene_pool import scene_pool
from rpent_nb.record.writer import RESULT, TRACE
from rpent_nb.sweeps.manifest import Configuration, Manifest
from rpent_nb.sweeps.store import Store
from rpent_nb.testing import StubRobot, ToolCall
from rpent_nb.widgets import Grid, RunBrowser, latest_fork
from tests.browser import press
from tests.helpers import STUB, read_json, scripted
from tests.sweeps.failing import MARKUP, MILK, carry


@pytest.fixture
def wrong():
    """A run that took the milk at call 3, and was killed. Its first branch, `main`, is solved."""
    with rp.Session(**STUB, output_dir="source") as session:
        for name, arguments in carry(0):
            session.call(name, **arguments)
        session.rewind(0)
        for name, arguments in carry(MILK):
            session.call(name, **arguments)
        return Path(shutil.copytree(session.output_dir, "runs/wrong")).absolute()


@pytest.fixture
def loading(monkeypatch):
    """While this event is clear, no scene finishes loading."""
    may_load, load = threading.Event(), StubRobot.load
    may_load.set()
    monkeypatch.setattr(StubRobot, "load", lambda *given: may_load.wait() and load(*given))
    yield may_load
    may_load.set()


def copy_run(source, target, written, **changes):
    result = shutil.copytree(source, target) / RESULT
    result.write_text(json.dumps(read_json(result) | changes))
    os.utime(result, (written, written))


def make_sweep(directory, tasks):
    """A sweep with a row for each task, of which only the first and the last have run."""
    episodes = {"stub_basket": {task: [0, 1] for task in range(tasks)}}
    configs = {name: Configuration(options={}, episodes=episodes) for name in "ab"}
    manifest, store = Manifest(robot="stub", configs=configs), Store(Path(directory).absolute())
    store.path.mkdir(parents=True)
    manifest.write(store.path)
    for config, index in {"a": 0, "b": MILK}.items():
        with rp.Session(**STUB, output_dir=f"episode-{config}") as session:
            calls = [ToolCall(*one) for one in carry(index)]
            source = session.run(planner=scripted(*calls)).output_dir
        for entry in manifest.entries():
            if (entry.config, entry.seed) == (config, 0) and entry.task in (0, tasks - 1):
                shutil.copytree(source, store.place(entry))
    return rp.load_sweep(store.path)


@pytest.mark.slow
def test_finding_opening_and_continuing_a_run(wrong, opened, page_on, loading):
    for number in range(60):
        ending = {"termination_reason": "closed", "environment_success": True}
        copy_run(wrong, Path(f"runs/old-{number}"), 1e9 - number, **ending)
    copy_run(wrong, Path("runs/<img src=x>"), 2e9, instruction=MARKUP, termination_reason="closed")
    copy_run(wrong, Path("runs/garbled"), 3e9)
    with open(f"runs/garbled/{TRACE}", "r+") as file:  # Only parsing it shows this.
        file.write("!")
    os.utime(wrong / RESULT, (4e9, 4e9))
    browser, sent = opened(RunBrowser, rp.runs()), set()
    browser._rows.listeners.append(lambda m, _: sent.update(r["index"] for r in m.get("rows", ())))
    page = page_on(browser)
    rows = page.locator(".rp-run")
    expect(rows.nth(0)).to_contain_text("killed, not solved")
    expect(rows.nth(0).locator(".rp-cause")).to_have_text("wrong object")
    expect(rows.nth(0).locator("img")).to_have_js_property("naturalWidth", 256)
    expect(rows.nth(1)).to_contain_text(f"{TRACE} is damaged")
    expect(rows.nth(2).locator(".rp-run-title")).to_have_text(MARKUP)
    assert max(sent) < 15
    rows.nth(1).click()
    expect(page.locator(".rp-panel .rp-error:visible").first).to_contain_text("is damaged")
    press(page, "All runs")
    expect(rows.nth(1)).to_be_focused()
    page.locator(".rp-runs-scroll").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(rows.last).to_contain_text("old-59")
    assert not sent & set(range(15, 45))

    page.get_by_label("Search").fill("milk killed")
    expect(rows).to_have_count(1)
    rows.click()
    expect(page.locator(".rp-panel")).to_be_in_viewport()
    page.locator(".rp-trace select").first.select_option("main")
    page.locator('.rp-card[data-n="2"] .rp-call').click()
    expect(page.locator(".rp-resume-from")).to_have_text("after call 2 of main")
    loading.clear()
    press(page, "Continue from here")
    expect(page.locator(".rp-opened .rp-doing")).to_have_text("Loading the scene…")
    loading.set()
    expect(page.locator(".rp-fork-bar")).to_contain_text("rpent_nb.widgets.latest_fork()")
    session = latest_fork()
    kept = rp.load(wrong).branches["main"].trace[:2]
    assert [call.id for call in session.trace] == [call.id for call in kept]

    session.robo.set_gripper(1)
    press(page, "All runs")
    expect(page.locator(".rp-opened")).to_contain_text("Still live")
    page.get_by_label("Search").fill("still going")
    expect(page.locator(".rp-runs")).to_contain_text("Nothing matches.")
    press(page, "Reload")
    expect(rows).to_contain_text([session.output_dir.name])
    expect(rows.locator(".rp-cause")).to_have_count(0)
    press(page, "Show it")
    expect(page.locator(".rp-controls")).to_be_visible()
    session.close()
    assert (page.problems, page.evaluate("window.hacked")) == ([], None)


@pytest.mark.slow
def test_a_long_grid_opens_an_episode_in_sight_and_leads_back(opened, page_on, loading):
    sweep = make_sweep("runs/sweep", tasks=90)
    page = page_on(opened(RunBrowser, rp.runs()))
    page.locator(".rp-run", has_text="2 of 360 solved").click()
    page.get_by_role("radio", name="wrong_object").check()
    expect(page.locator(".rpent-grid tr:visible")).to_have_count(3)
    page.get_by_role("radio", name="all").check()
    expect(page.locator(".rpent-grid tr:visible")).to_have_count(91)

    for index in (180, 358):  # The first failure, and one that is screens below it.
        assert sweep.records[index].outcome == "failed"
        cell = page.locator(f'[data-index="{index}"]')
        scene_pool.close()
        loading.clear()
        cell.click()
        doing = page.locator(".rp-opened .rp-doing:visible")
        expect(doing).to_have_text("Loading the scene…")
        expect(doing).to_be_in_viewport()
        loading.set()
        expect(page.locator(".rp-card.rp-chosen")).to_have_attribute("data-n", "3")
        expect(page.locator(".rp-tile").first).to_be_in_viewport(ratio=1)
        press(page, "Back to the grid")
        expect(cell).to_be_in_viewport()
        expect(cell).to_be_focused()

    page.locator("[data-pair]").first.click()
    expect(page.locator(".rpent-went-wrong img")).to_be_visible()
    press(page, "Back to the grid")
    page.locator('[data-index="1"]').click()
    expect(page.locator(".rp-opened .rp-error:visible")).to_contain_text("has no run of")
    assert page.problems == []


def test_the_browser_can_be_worked_in_code(wrong, opened):
    make_sweep("runs/sweep", tasks=1)
    browser = opened(RunBrowser, rp.runs())
    browser.show("sweep")
    grid = browser.grid
    assert (type(grid), browser.panel) == (Grid, None)
    browser.search("killed")
    browser.show(0)
    panel = browser.panel
    assert (repr(panel), grid.comm) == ("<Panel of stub_basket task 0 seed 0>", None)
    browser.back()
    assert (browser.panel, panel.comm) == (None, None)
    shutil.copytree(wrong, "runs/new")
    browser.reload()
    assert {entry.name for entry in browser.shown} == {"wrong", "new"}
    with pytest.raises(rp.UsageError, match="Did you mean wrong"):
        browser.show("wrng")
    with pytest.raises(rp.UsageError, match="not 'runs'"):
        RunBrowser("runs")


def test_a_notebook_keeps_a_small_table_however_many_runs_there_are(wrong):
    entry = rp.runs()[0]
    many = type(rp.runs())(Path("runs").absolute(), [entry] * 2000)
    data = many._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in data
    assert "2000 runs" in data["text/html"]
    assert len(json.dumps(data)) < 60_000
